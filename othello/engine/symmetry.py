"""The four symmetries of the start position, and what makes two games the same game."""

import numpy as np
from numba import njit

from othello.engine.hashing import GOLDEN, derive_key, mix
from othello.engine.notation import PAD, SQUARES

_GRID = np.arange(64).reshape(8, 8)
SYMMETRIES = np.array(
    [[*grid.flat, PAD] for grid in (_GRID, _GRID[::-1, ::-1], _GRID.T, _GRID[::-1, ::-1].T)],
    dtype=np.int8,
)
"""(4, 65): where the identity, the half turn and the two diagonal mirrors send each square.
The last column, which index -1 reaches, keeps padding as it is."""
TRANSPOSE = 2
"""The symmetry that swaps rows and columns."""

# A game's canonical form is that of its four which comes first in this order of the squares. The
# first move settles it, unless that is on a diagonal.
_RANKS = np.where(np.equal(SYMMETRIES, SQUARES["f5"]), -2, SYMMETRIES)
_BY_OPENING, _IS_TIED = _RANKS.argmin(axis=0), np.equal(_RANKS, _RANKS.min(axis=0)).sum(axis=0) > 1


def transform(games: np.ndarray, symmetry: int | np.ndarray) -> np.ndarray:
    """Apply one symmetry (0 to 3), or one for each game, to (N, 60) games."""
    return SYMMETRIES[np.asarray(symmetry)[..., None], games]


def canonical(games: np.ndarray) -> np.ndarray:
    """(N, 60) games, turned so that those which differ only by a symmetry become equal. A standard
    game then opens f5."""
    return transform(games, _forms(games))


def game_hashes(games: np.ndarray, seed: int = 0) -> np.ndarray:
    """A seeded uint64 for each game, the same for its four symmetric forms."""
    return _hashes(games, SYMMETRIES, _forms(games), derive_key(seed, "split"))


@njit(cache=True, nogil=True)
def _hashes(
    games: np.ndarray, symmetries: np.ndarray, forms: np.ndarray, key: np.uint64
) -> np.ndarray:
    hashes = np.empty(len(games), np.uint64)
    for g in range(len(games)):
        table, state = symmetries[forms[g]], key
        for first in range(0, 60, 6):  # six moves to a word: a tenth of the mixing
            word = np.uint64(0)
            for t in range(first, first + 6):
                word = (word << np.uint64(8)) | np.uint64(table[games[g, t]] + 1)
            state = mix((state ^ word) + GOLDEN)
        hashes[g] = state
    return hashes


def _forms(games: np.ndarray) -> np.ndarray:
    """For each game, the symmetry that gives its canonical form."""
    forms = _BY_OPENING[games[:, 0]]
    if len(tied := np.flatnonzero(_IS_TIED[games[:, 0]])):
        ranks = _RANKS[:, games[tied]].transpose(2, 1, 0)  # by move, game and symmetry
        forms[tied] = np.lexsort(ranks[::-1])[:, 0]
    return forms
