"""Games played by a user's own function, which weighs the legal moves."""

import reprlib
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from othello.engine.bitboard import unpack
from othello.engine.board import BLACK, WHITE, Board
from othello.engine.hashing import draw
from othello.engine.notation import PAD, to_transcript
from othello.engine.replay import replay
from othello.engine.rules import Rules
from othello.support.errors import OthelloError

PolicyFunction = Callable[[Board, list[int]], ArrayLike]
"""`policy(board, moves)` gives a weight for each of `moves`, the legal squares in ascending order.
A move is played with a probability in proportion to its weight."""

_GAMES_AT_ONCE = 64
"""Games played side by side, so that the fast engine replays them all in one call."""


def name_of(policy: PolicyFunction) -> str:
    """The function's name, for messages and manifests. An object goes by the name of its class."""
    function = getattr(policy, "func", policy)  # a functools.partial keeps its function there
    return getattr(function, "__name__", type(function).__name__)


def play_by_weights(
    games: np.ndarray, key: np.uint64, start: int, rules: Rules, policy: PolicyFunction
) -> None:
    """Fill (N, 60) `games` with the policy's games numbered from `start`."""
    games[:] = PAD
    with tqdm(total=len(games), desc=name_of(policy), disable=None, delay=1, leave=False) as bar:
        for first in range(0, len(games), _GAMES_AT_ONCE):
            batch = games[first : first + _GAMES_AT_ONCE]
            game_keys = [np.uint64(draw(key, start + first + i)) for i in range(len(batch))]
            for t in range(rules.max_moves):
                for i, board, moves in _positions(batch, t, rules):
                    weights = _checked_weights(policy, board, moves, batch[i])
                    batch[i, t] = moves[_choose(weights, int(draw(game_keys[i], t)))]
            bar.update(len(batch))


def _positions(games: np.ndarray, t: int, rules: Rules) -> Iterator[tuple[int, Board, list[int]]]:
    """For each game that goes on after `t` moves: its index, its board and its legal moves."""
    if t == 0:
        board = Board(rules=rules)
        moves = board.legal_moves()
        for i in range(len(games)):
            yield i, board, moves
        return
    states = replay(games, rules=rules)
    mover = states.mover[:, t - 1, None]
    cells = unpack(states.yours[:, t - 1]) * mover
    cells += unpack(states.mine[:, t - 1]) * (BLACK + WHITE - mover)
    to_play = states.to_play[:, t - 1]
    legal = unpack(states.legal[:, t - 1])
    for i in np.flatnonzero(to_play).tolist():
        board = Board(tuple(cells[i].tolist()), int(to_play[i]), rules)
        yield i, board, np.flatnonzero(legal[i]).tolist()


def _checked_weights(
    policy: PolicyFunction, board: Board, moves: list[int], game: np.ndarray
) -> np.ndarray:
    """The policy's weights for `moves`. It gets a copy of them, and a board is immutable."""
    given = policy(board, moves.copy())
    try:
        weights = np.asarray(given, np.float64)
    except (TypeError, ValueError, OverflowError):
        weights = None
    if weights is None or weights.shape != (len(moves),):
        fault = f"it must give {len(moves)} numbers, one for each legal move"
    elif not np.isfinite(weights).all():
        fault = "a weight cannot be NaN or infinite"
    elif weights.min() < 0:
        fault = "a weight cannot be negative"
    elif not weights.any():
        fault = "the weights cannot all be zero"
    else:
        return weights
    place = f"after {to_transcript(game)}" if game[0] != PAD else "at the start"
    raise OthelloError(f"the policy {name_of(policy)} gave {reprlib.repr(given)} {place}: {fault}")


def _choose(weights: np.ndarray, random_bits: int) -> int:
    """The index that 64 random bits pick. An index of weight zero is never picked."""
    totals = np.cumsum(weights / weights.max())  # divided first, so that the sum cannot overflow
    uniform = (random_bits >> 11) * 2.0**-53  # the 53 bits that a float holds, in [0, 1)
    return int(totals.searchsorted(uniform * totals[-1], side="right"))
