"""The two ways round that a game may be written.

In the standard start, the first player has d5 and e4. In its mirror image, that player has d4 and
e5. No game is legal from both, since they share no first move. The readers find games of either
kind, and keep their squares as written.
"""

from collections.abc import Sequence

import numpy as np

from othello.engine.notation import MAX_MOVES, PAD, SQUARES, to_array
from othello.engine.replay import check_games

MIRROR = np.array([*np.arange(64).reshape(8, 8)[:, ::-1].flat, PAD], np.int8)
"""(65,): each square with left and right swapped. The last entry, at index -1, keeps padding."""
MIRRORED_OPENINGS = frozenset(SQUARES[name] for name in ("e3", "f4", "c5", "d6"))
"""The four legal first moves from the mirrored start."""
N_TELLING_MOVES = 12
"""So many moves are not legal by chance.

A few moves can be: a game that lacks its first move often starts like a mirrored game.
"""


def is_legal_either_way(squares: Sequence[int]) -> bool:
    """Whether the moves are a legal game, from the standard start or from the mirrored one."""
    if not 0 < len(squares) <= MAX_MOVES:
        return False
    game = to_array([list(squares)])
    if squares[0] in MIRRORED_OPENINGS:
        game = MIRROR[game]
    return bool(check_games(game).faults[0] < 0)


def opens_mirrored(squares: Sequence[int]) -> bool:
    """Whether the first `N_TELLING_MOVES` moves are legal from the mirrored start."""
    if not squares or squares[0] not in MIRRORED_OPENINGS:
        return False
    return is_legal_either_way(squares[:N_TELLING_MOVES])
