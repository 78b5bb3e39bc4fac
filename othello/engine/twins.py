"""Games that differ from a game in the order of two moves."""

import numpy as np

from othello.engine.notation import CONTEXT, MAX_MOVES, PAD
from othello.engine.replay import check_games
from othello.engine.rules import STANDARD, Rules

_SWAPS = np.array([(i, i + gap) for gap in (2, 4, 6) for i in range(CONTEXT - gap)])


def swapped_twins(game: np.ndarray, rules: Rules = STANDARD) -> np.ndarray:
    """(n, 60): the game with each pair of nearby moves swapped, as far as that stays legal."""
    twins = np.tile(game, (len(_SWAPS), 1))
    twins[np.arange(len(twins))[:, None], _SWAPS] = game[_SWAPS[:, ::-1]]
    faults = check_games(twins, rules=rules).faults
    return cut(twins, np.where(faults < 0, MAX_MOVES, faults))


def cut(games: np.ndarray, lengths: np.ndarray | int) -> np.ndarray:
    """Their first moves, padded."""
    return np.where(np.arange(MAX_MOVES) < np.reshape(lengths, (-1, 1)), games, np.int8(PAD))
