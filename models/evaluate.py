"""How well a model predicts moves."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.base import SequenceModel
from models.hooks import residual_name
from models.lm import LanguageModel
from othello import replay, to_array, to_xy, unpack
from othello.data.vocabulary import PAD_TOKEN
from othello.intervals import estimate, with_intervals
from othello.support.errors import require

_MEASURES = ("loss", "loss_floor", "legal_top1", "legal_mass", "kl_from_uniform")


class Evaluation(NamedTuple):
    """Means over every position that has a next move."""

    n_games: int
    n_positions: int
    loss: float
    """Cross-entropy of the move that was played, in nats."""
    loss_floor: float
    """The mean log of the number of legal moves: the best loss possible on random games."""
    legal_top1: float
    """How often the likeliest of the 65 tokens is a legal move for the side that is to play."""
    legal_mass: float
    """The probability that the model gives to legal moves."""


class _Sums(NamedTuple):
    """By game."""

    scored: np.ndarray
    """(G, 59): whether a position has a next move."""
    is_legal: np.ndarray
    """(G, 59): whether the top move there is legal."""
    measures: np.ndarray
    """(G, layers of the lens + 1, measures). The model's own output is last."""


def evaluate_model(model: SequenceModel, games: np.ndarray, batch_size: int = 128) -> Evaluation:
    scored, _, measures = _measure(model, games, (), batch_size)
    means = measures[:, -1, :4].sum(axis=0) / scored.sum()
    return Evaluation(len(scored), int(scored.sum()), *means.tolist())


def evaluate_in_depth(
    model: SequenceModel, games: np.ndarray, seed: int = 0, batch_size: int = 128
) -> dict[str, Any]:
    """`Evaluation`'s figures with 95% intervals, and three more.

    `kl_from_uniform` is KL(uniform over the legal moves || model). `legal_by_move[i]` is the
    legality after i + 1 moves. `logit_lens` scores each layer through the final norm and the head;
    a wrapped model has none, since it does not say where its head is.
    """
    layers = model.layers[:-1] if isinstance(model, LanguageModel) else range(0)
    scored, is_legal, measures = _measure(model, games, layers, batch_size)

    def summary(layer: int) -> dict[str, Any]:
        found = {
            name: estimate(measures[:, layer, i], scored.sum(axis=1), seed)
            for i, name in enumerate(_MEASURES)
        }
        return with_intervals(found)

    lens = [summary(layer) for layer in range(len(layers) + 1)]
    return {
        "n_games": len(scored),
        "n_positions": int(scored.sum()),
        **lens[-1],
        "legal_by_move": estimate(is_legal, scored, seed).series(),
    } | ({"logit_lens": [{"layer": i, **row} for i, row in enumerate(lens)]} if layers else {})


def _measure(model: SequenceModel, games: np.ndarray, lens: Sequence[int], size: int) -> _Sums:
    games = to_array(games)
    require((games[:, 1] >= 0).any(), "these games have no position with a next move to score")
    sums = _Sums(*map(np.concatenate, zip(*_batches(model, games, lens, size), strict=True)))
    require(np.isfinite(sums.measures).all(), "the model's logits are not finite")
    return sums


@torch.no_grad()
def _batches(
    model: SequenceModel, games: np.ndarray, lens: Sequence[int], size: int
) -> Iterator[_Sums]:
    names = [residual_name(layer) for layer in lens]
    for first in range(0, len(games), size):
        batch = games[first : first + size]
        x, y = map(torch.from_numpy, to_xy(batch))
        legal = F.pad(
            torch.from_numpy(unpack(replay(batch, rules=model.rules).legal)), (1, 0)
        ).float()  # by token
        if names and isinstance(model, LanguageModel):
            logits, cache = model.run_with_cache(x.to(model.device), names)
            outputs = [*(model.unembed(cache[name]) for name in names), logits]
        else:
            outputs = [model(x.to(model.device))]
        scored = y != PAD_TOKEN
        values = torch.stack([_by_position(each.float().cpu(), y, legal) for each in outputs], 2)
        values[~scored] = 0
        is_legal = values[:, :, -1, _MEASURES.index("legal_top1")].bool()
        yield _Sums(scored.numpy(), is_legal.numpy(), values.sum(1, dtype=torch.float64).numpy())


def _by_position(logits: Tensor, y: Tensor, legal: Tensor) -> Tensor:
    log_p, n_legal = logits.log_softmax(dim=-1), legal.sum(dim=-1)
    measures = (
        -log_p.gather(-1, y[..., None])[..., 0],
        n_legal.log(),
        legal.gather(-1, log_p.max(dim=-1, keepdim=True).indices)[..., 0],
        (logits.softmax(dim=-1) * legal).sum(dim=-1),
        -(log_p * legal).sum(dim=-1) / n_legal - n_legal.log(),
    )
    return torch.stack(measures, dim=-1)
