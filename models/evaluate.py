"""How well a model predicts moves."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.base import SequenceModel, in_eval_mode
from models.device import games_per_pass
from models.hooks import residual_name
from models.lm import LanguageModel
from othello import replay, to_array, to_xy, unpack
from othello.engine.notation import PAD
from othello.intervals import estimate, with_intervals
from othello.support.errors import require

_MEASURES = ("loss", "loss_floor", "legal_top1", "legal_mass", "kl_from_uniform")
_N_BASIC_MEASURES = 4
"""`Evaluation` holds this many of `_MEASURES`, from the first."""


class Evaluation(NamedTuple):
    """Means over every position that has a next move."""

    n_games: int
    n_positions: int
    loss: float
    """Cross-entropy of the move that was played, in nats."""
    loss_floor: float
    """The mean log of the number of legal moves: the best loss possible on random games."""
    legal_top1: float
    """How often the likeliest square is a legal move for the side that is to play."""
    legal_mass: float
    """The probability that the model gives to legal moves."""


class _GameScores(NamedTuple):
    """Scores for each of G games."""

    is_scored: np.ndarray
    """(G, 59): the positions that count, each of which has a next move."""
    top_is_legal: np.ndarray
    """(G, 59): `top_is_legal` at each position."""
    sums: np.ndarray
    """(G, outputs, measures): each of `_MEASURES`, summed over a game's positions. The outputs
    are the layers of the logit lens, and then the model's own logits."""


def evaluate_model(model: SequenceModel, games: np.ndarray, batch_size: int = 128) -> Evaluation:
    """The model's loss and how often its moves are legal, at every position of (G, 60) games."""
    scores = _score_games(model, games, (), batch_size)
    n_games = len(scores.is_scored)
    n_positions = scores.is_scored.sum()
    means = scores.sums[:, -1, :_N_BASIC_MEASURES].sum(axis=0) / n_positions
    return Evaluation(n_games, int(n_positions), *means.tolist())


def evaluate_in_depth(
    model: SequenceModel,
    games: np.ndarray,
    seed: int = 0,
    batch_size: int = 128,
    selected: np.ndarray | None = None,
) -> dict[str, Any]:
    """The figures of `Evaluation` with 95% intervals, and three more.

    - `kl_from_uniform` is KL(uniform over the legal moves || model).
    - `legal_by_move[i]` is how often the top move is legal after i + 1 moves.
    - `logit_lens` scores each layer through the final norm and the head. A wrapped model has no
      logit lens, since it does not say where its head is.

    With `selected`, booleans (G, 59), only those positions are scored.
    """
    lens_layers = model.layers[:-1] if isinstance(model, LanguageModel) else range(0)
    scores = _score_games(model, games, lens_layers, batch_size, selected)
    summaries = [_summarise(scores, output, seed) for output in range(len(lens_layers) + 1)]
    legal_by_move = estimate(scores.top_is_legal, scores.is_scored, seed)
    result: dict[str, Any] = {
        "n_games": len(scores.is_scored),
        "n_positions": int(scores.is_scored.sum()),
        **summaries[-1],
        "legal_by_move": legal_by_move.series(),
    }
    if lens_layers:
        result["logit_lens"] = [
            {"layer": layer, **summary} for layer, summary in enumerate(summaries)
        ]
    return result


def _summarise(scores: _GameScores, output: int, seed: int) -> dict[str, Any]:
    """The mean of each measure for one output, with its bootstrap interval."""
    positions_per_game = scores.is_scored.sum(axis=1)
    estimates = {
        name: estimate(scores.sums[:, output, index], positions_per_game, seed)
        for index, name in enumerate(_MEASURES)
    }
    return with_intervals(estimates)


def _score_games(
    model: SequenceModel,
    games: np.ndarray,
    lens_layers: Sequence[int],
    batch_size: int,
    selected: np.ndarray | None = None,
) -> _GameScores:
    games = to_array(games)
    is_scored = games[:, 1:] != PAD
    if selected is not None:
        is_scored &= selected
    require(is_scored.any(), "these games have no position with a next move to score")
    batch_size = games_per_pass(model.device, batch_size)
    parts = [slice(start, start + batch_size) for start in range(0, len(games), batch_size)]
    with in_eval_mode(model):
        batches = [_score_batch(model, games[part], is_scored[part], lens_layers) for part in parts]
    scores = _GameScores(
        is_scored=np.concatenate([batch.is_scored for batch in batches]),
        top_is_legal=np.concatenate([batch.top_is_legal for batch in batches]),
        sums=np.concatenate([batch.sums for batch in batches]),
    )
    require(np.isfinite(scores.sums).all(), "the model's logits are not finite")
    return scores


@torch.no_grad()
def _score_batch(
    model: SequenceModel, games: np.ndarray, is_scored: np.ndarray, lens_layers: Sequence[int]
) -> _GameScores:
    tokens, targets = map(torch.from_numpy, to_xy(games))
    legal_squares = torch.from_numpy(unpack(replay(games, rules=model.rules).legal))
    legal_tokens = F.pad(legal_squares, (1, 0)).float()  # token 0, the padding, is never legal

    outputs = _logits_by_output(model, tokens.to(model.device), lens_layers)
    measures = torch.stack(  # (B, T, outputs, measures)
        [_measures_by_position(logits.float().cpu(), targets, legal_tokens) for logits in outputs],
        dim=2,
    )
    measures[torch.from_numpy(~is_scored)] = 0
    legal_top1 = measures[:, :, -1, _MEASURES.index("legal_top1")].clone()
    sums = measures.sum(1, dtype=torch.float64)
    return _GameScores(is_scored, legal_top1.numpy(), sums.numpy())


def top_is_legal(logits: Tensor, legal: Tensor) -> Tensor:
    """Whether the likeliest square is legal, (...), for logits and legal tokens (..., 65).

    Padding is no move. Where squares tie, the result is the share of them that are legal.
    """
    squares = logits[..., 1:]
    is_top = squares == squares.amax(dim=-1, keepdim=True)
    return (is_top * legal[..., 1:]).sum(dim=-1) / is_top.sum(dim=-1)


def _logits_by_output(
    model: SequenceModel, tokens: Tensor, lens_layers: Sequence[int]
) -> list[Tensor]:
    """Logits (B, T, 65) from each layer of the logit lens, and then the model's own."""
    if not lens_layers or not isinstance(model, LanguageModel):
        return [model(tokens)]
    points = [residual_name(layer) for layer in lens_layers]
    logits, cache = model.run_with_cache(tokens, points)
    lens_logits = [model.unembed(cache[point]) for point in points]
    return [*lens_logits, logits]


def _measures_by_position(logits: Tensor, targets: Tensor, legal: Tensor) -> Tensor:
    """(B, T, measures), in the order of `_MEASURES`. `legal` (B, T, 65) is 1 at legal tokens."""
    log_p = logits.log_softmax(dim=-1)
    n_legal = legal.sum(dim=-1)

    loss = -log_p.gather(-1, targets[..., None])[..., 0]
    loss_floor = n_legal.log()
    legal_top1 = top_is_legal(logits, legal)
    legal_mass = (logits.softmax(dim=-1) * legal).sum(dim=-1)
    kl_from_uniform = -(log_p * legal).sum(dim=-1) / n_legal - n_legal.log()
    return torch.stack((loss, loss_floor, legal_top1, legal_mass, kl_from_uniform), dim=-1)
