"""Scores a model at each position of some games. `score_positions` gives the scores as a table."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from models.base import SequenceModel, in_eval_mode, require_model
from models.evaluate import top_is_legal
from othello import Replay, replay, to_array, to_xy, unpack
from othello.engine.notation import CONTEXT, NAMES, PAD, Moves
from othello.support.errors import require
from probing.seen import seen_positions

DISTANCES = range(1, 7)
"""How many squares from a move a flipped disc can be, along its line."""

_BATCH_SIZE = 128


class Facts(NamedTuple):
    """What the rules say of each position. Each field is (games, 59)."""

    move: np.ndarray
    """The number of moves played, from 1."""
    last_move: np.ndarray
    """The square that has just been played."""
    next_move: np.ndarray
    """The square that the game plays next, or -1 if it stops here."""
    to_play: np.ndarray
    passes: np.ndarray
    """The number of passes before the last move."""
    must_pass: np.ndarray
    """Whether the other side has no move, so that the side that has just moved plays again."""
    n_legal: np.ndarray
    n_flipped: np.ndarray
    flip_distance: np.ndarray
    """The distance from the last move to the farthest disc that it flipped. 0 if there is none."""

    @property
    def is_scored(self) -> np.ndarray:
        """The positions that have a next move, as `analyze.py evaluate` scores."""
        return self.next_move != PAD


class Scores(NamedTuple):
    """What a model predicts at each position. Each field is (games, 59)."""

    top_move: np.ndarray
    """The likeliest square. Where squares tie, it is the first of them."""
    is_legal: np.ndarray
    legal_share: np.ndarray
    """`is_legal`, but where squares tie it is the share of them that are legal."""
    legal_mass: np.ndarray
    top_probability: np.ndarray
    loss: np.ndarray
    """The cross-entropy of the next move, or NaN if there is none."""


def score_positions(model: SequenceModel, games: Iterable[Moves] | np.ndarray) -> Any:
    """A pandas DataFrame with a row for each position at which a move can be played.

    `game` is an index into `games`, and `move` is the number of moves played, so a row's position
    is `games[game][:move]`. Squares are numbers. `docs/analyses.md` describes all the columns.
    """
    import pandas as pd  # slow to load, and the command has no need of it

    require_model(model)
    squares = to_array(games)
    require(len(squares), "no games were given")
    states = replay(squares, rules=model.rules)
    fields = facts_of(squares, states)._asdict() | scores_of(model, squares, states)._asdict()

    can_play = states.legal != 0
    game_numbers, _ = np.nonzero(can_play)
    columns: dict[str, Any] = {"game": game_numbers}
    for name in ("move", *Scores._fields, *Facts._fields):
        columns[name] = _widened(fields[name][can_play])
    columns["is_seen"] = seen_positions(model, squares)[can_play]
    columns["top_move_name"] = np.array(NAMES)[columns["top_move"]]
    return pd.DataFrame(columns)


def _widened(values: np.ndarray) -> np.ndarray:
    """As 64-bit numbers, since a user's arithmetic on int8 would overflow with no warning."""
    if values.dtype.kind in "iu":
        return values.astype(np.int64)
    if values.dtype.kind == "f":
        return values.astype(np.float64)
    return values


def facts_of(games: np.ndarray, states: Replay, selected: np.ndarray | bool = True) -> Facts:
    """The facts of games (N, 60), given their replay. Only `selected` positions are scored."""
    flip_distance = np.zeros(states.mover.shape, np.int8)
    for distance in DISTANCES:
        flip_distance[flipped_at(states, distance) != 0] = distance
    to_play = states.to_play
    return Facts(
        move=np.broadcast_to(np.arange(1, CONTEXT + 1), states.mover.shape),
        last_move=states.moves,
        next_move=np.where(selected, games[:, 1:], PAD),
        to_play=to_play,
        passes=states.passes,
        must_pass=(to_play == states.mover) & (to_play != 0),
        n_legal=np.bitwise_count(states.legal),
        n_flipped=np.bitwise_count(states.flipped),
        flip_distance=flip_distance,
    )


def flipped_at(states: Replay, distance: int) -> np.ndarray:
    """Bitboards (N, 59) of the discs that each move flipped at this distance from itself."""
    rows, columns = np.divmod(np.arange(64), 8)
    distances = np.maximum(abs(rows[:, None] - rows), abs(columns[:, None] - columns))
    bits = np.uint64(1) << np.arange(64, dtype=np.uint64)
    rings = (bits * (distances == distance)).sum(axis=1)
    return states.flipped & rings[states.moves]


def scores_of(model: SequenceModel, games: np.ndarray, states: Replay) -> Scores:
    """The model's scores on games (N, 60), given their replay."""
    batches = [
        _score_batch(logits, games[part], states.legal[part])
        for part, logits in logits_by_batch(model, games, "positions")
    ]
    scores = Scores(*map(np.concatenate, zip(*batches, strict=True)))
    is_finite = np.isfinite(scores.legal_mass[states.legal != 0])
    require(is_finite.all(), "the model's logits are not finite")
    return scores


def logits_by_batch(
    model: SequenceModel, games: np.ndarray, description: str
) -> Iterator[tuple[slice, Tensor]]:
    """Each batch's slice of the games (N, 60), and its logits (B, 59, 65) on the CPU."""
    for part in batches_with_progress(len(games), description):
        tokens = torch.from_numpy(to_xy(games[part])[0]).to(model.device)
        with torch.no_grad(), in_eval_mode(model):
            logits = model(tokens)
        yield part, logits.float().cpu()


def batches_with_progress(n_games: int, description: str) -> Iterator[slice]:
    """Slices that cover the games in order, with a progress bar."""
    with tqdm(total=n_games, desc=description, unit="game", leave=False, disable=None) as progress:
        for start in range(0, n_games, _BATCH_SIZE):
            stop = min(start + _BATCH_SIZE, n_games)
            yield slice(start, stop)
            progress.update(stop - start)


def _score_batch(logits: Tensor, games: np.ndarray, legal: np.ndarray) -> Scores:
    is_legal_token = F.pad(torch.from_numpy(unpack(legal)), (1, 0))  # padding is never legal
    next_token = torch.from_numpy(to_xy(games)[1])[..., None]
    top_token = 1 + logits[..., 1:].max(dim=-1, keepdim=True).indices
    log_p = logits.log_softmax(dim=-1)
    probabilities = logits.softmax(dim=-1)
    loss = -log_p.gather(-1, next_token)[..., 0].numpy()
    return Scores(
        top_move=(top_token[..., 0] - 1).to(torch.int8).numpy(),
        is_legal=is_legal_token.gather(-1, top_token)[..., 0].numpy(),
        legal_share=top_is_legal(logits, is_legal_token).numpy(),
        legal_mass=(probabilities * is_legal_token).sum(dim=-1).clamp(max=1).numpy(),
        top_probability=probabilities.gather(-1, top_token)[..., 0].numpy(),
        loss=np.where(games[:, 1:] == PAD, np.nan, loss),
    )
