"""Facts about each square of a position, which the papers' figures select or sort by."""

from itertools import product

import numpy as np

from othello import Replay, unpack
from othello.engine.notation import CONTEXT

_DIRECTIONS = [step for step in product((-1, 0, 1), repeat=2) if any(step)]
_LONGEST_LINE = 7


def ages(states: Replay) -> np.ndarray:
    """(games, 59, 64): the moves since each square last changed, or since the game began."""
    changed = unpack(states.flipped) | (states.moves[..., None] == np.arange(64))
    move_numbers = np.arange(1, CONTEXT + 1, dtype=np.int8)[:, None]
    return move_numbers - np.maximum.accumulate(changed * move_numbers, axis=1)


def line_discs(states: Replay, moves: np.ndarray) -> np.ndarray:
    """The discs that make some legal moves legal: those that a move flanks, and those that close
    its lines. `moves` and the result are booleans (..., 64), for the positions (...) of `states`.
    """
    goes_again = states.to_play == states.mover
    own, other = (
        _as_grid(unpack(np.where(goes_again, first, second)))
        for first, second in ((states.yours, states.mine), (states.mine, states.yours))
    )
    found = np.zeros_like(own)
    for down, right in _DIRECTIONS:
        flanked = _shifted(_as_grid(moves), down, right) & other
        for length in range(2, _LONGEST_LINE + 1):
            reached = _shifted(flanked, down, right)
            line = reached & own
            for _ in range(length):  # from the closing disc back towards the move
                found |= line
                line = _shifted(line, -down, -right)
            flanked = reached & other
    return found.reshape(moves.shape)


def _as_grid(squares: np.ndarray) -> np.ndarray:
    return squares.reshape(-1, 8, 8)


def _shifted(grids: np.ndarray, down: int, right: int) -> np.ndarray:
    padded = np.pad(grids, [(0, 0), (1, 1), (1, 1)])
    return padded[:, 1 - down : 9 - down, 1 - right : 9 - right]
