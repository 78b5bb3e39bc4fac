"""Games with two moves swapped. A swap that reaches the same board is a transposition."""

import numpy as np

from othello.engine.notation import CONTEXT, MAX_MOVES, PAD
from othello.engine.replay import check_games
from othello.engine.rules import STANDARD, Rules

_GAPS = (2, 4, 6)
"""How far apart two swapped moves are. With an even gap and no pass, one side plays both."""
_SWAPS = np.array([(move, move + gap) for gap in _GAPS for move in range(CONTEXT - gap)])
"""(n, 2): the indices of the two moves of each swap."""


def swapped_twins(game: np.ndarray, rules: Rules = STANDARD) -> np.ndarray:
    """Copies (n, 60) of a game (60,), one for each swap of two moves that are 2, 4 or 6 apart.

    Each copy is cut before its first illegal move. It need not reach the game's boards: compare
    their replays to find the transpositions.
    """
    return with_swaps(game[None], _SWAPS, rules)


def with_swaps(games: np.ndarray, swaps: np.ndarray, rules: Rules) -> np.ndarray:
    """Copies (N * n, 60) of games (N, 60): for each game in turn, one for each of the swaps (n, 2).

    Each copy is cut before its first illegal move.
    """
    swapped = np.repeat(games[:, None], len(swaps), axis=1)
    swapped[:, np.arange(len(swaps))[:, None], swaps] = games[:, swaps[:, ::-1]]
    swapped = swapped.reshape(-1, MAX_MOVES)
    faults = check_games(swapped, rules=rules).faults
    legal_lengths = np.where(faults < 0, MAX_MOVES, faults)
    return cut(swapped, legal_lengths)


def cut(games: np.ndarray, lengths: np.ndarray | int) -> np.ndarray:
    """Keep the first `lengths` moves of (N, 60) games, and replace the rest with padding.

    `lengths` is one number for all the games, or (N,).
    """
    is_kept = np.arange(MAX_MOVES) < np.reshape(lengths, (-1, 1))
    return np.where(is_kept, games, np.int8(PAD))
