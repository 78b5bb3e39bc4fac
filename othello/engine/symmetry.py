"""The four symmetries of the start position. Games that differ only by a symmetry count as one."""

import numpy as np

from othello.engine.hashing import GOLDEN, derive_key, mix
from othello.engine.notation import MAX_MOVES, PAD, SQUARES
from othello.support.jit import cached_njit

_GRID = np.arange(64).reshape(8, 8)
_HALF_TURN = _GRID[::-1, ::-1]
SYMMETRIES = np.array(
    [[*grid.flat, PAD] for grid in (_GRID, _HALF_TURN, _GRID.T, _HALF_TURN.T)],
    dtype=np.int8,
)
"""(4, 65): where the identity, the half turn and the two diagonal mirrors send each square.
The last column, which index -1 reaches, keeps padding as it is."""
TRANSPOSE = 2
"""The symmetry that swaps rows and columns."""

# Of a game's four symmetric forms, the canonical form is the one whose moves sort first. Moves
# sort by square, except that f5 comes before everything else, even padding.
_F5_RANK = -2
_RANKS = np.where(np.equal(SYMMETRIES, SQUARES["f5"]), _F5_RANK, SYMMETRIES)
"""(4, 65): where each square sorts after each symmetry."""
_SYMMETRY_BY_OPENING = _RANKS.argmin(axis=0)
"""(65,): for each first move, the symmetry that gives the canonical form."""
_OPENING_IS_TIED = np.equal(_RANKS, _RANKS.min(axis=0)).sum(axis=0) > 1
"""(65,): whether later moves must decide the symmetry, as for a first move on a diagonal."""

_MOVES_PER_WORD = 6
"""Moves packed into a uint64, a byte each, so that a hash needs 10 mixing steps and not 60."""


def transform(games: np.ndarray, symmetry: int | np.ndarray) -> np.ndarray:
    """Apply one symmetry (0 to 3), or one for each game, to (N, 60) games."""
    return SYMMETRIES[np.asarray(symmetry)[..., None], games]


def canonical(games: np.ndarray) -> np.ndarray:
    """The canonical form of (N, 60) games: games that differ only by a symmetry become equal.

    A standard game in canonical form opens with f5.
    """
    return transform(games, _canonical_symmetries(games))


def game_hashes(games: np.ndarray, seed: int = 0) -> np.ndarray:
    """A seeded uint64 hash (N,) of each game, the same for its four symmetric forms."""
    return _hashes(games, SYMMETRIES, _canonical_symmetries(games), derive_key(seed, "split"))


@cached_njit(nogil=True)
def _hashes(
    games: np.ndarray, symmetries: np.ndarray, chosen: np.ndarray, key: np.uint64
) -> np.ndarray:
    """Hash each game after applying its `chosen` symmetry, without copying the games."""
    hashes = np.empty(len(games), np.uint64)
    for game in range(len(games)):
        square_map = symmetries[chosen[game]]
        state = key
        for first in range(0, MAX_MOVES, _MOVES_PER_WORD):
            word = np.uint64(0)
            for t in range(first, first + _MOVES_PER_WORD):
                byte = np.uint64(square_map[games[game, t]] + 1)  # padding becomes 0
                word = (word << np.uint64(8)) | byte
            state = mix((state ^ word) + GOLDEN)
        hashes[game] = state
    return hashes


def _canonical_symmetries(games: np.ndarray) -> np.ndarray:
    """(N,): for each game, the symmetry that gives its canonical form."""
    openings = games[:, 0]
    chosen = _SYMMETRY_BY_OPENING[openings]
    tied = np.flatnonzero(_OPENING_IS_TIED[openings])
    if len(tied):
        ranks = _RANKS[:, games[tied]].transpose(2, 1, 0)  # (move, game, symmetry)
        # lexsort sorts by its last key first, so reverse the moves.
        chosen[tied] = np.lexsort(ranks[::-1])[:, 0]
    return chosen


def shared_moves(games: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(N,): the most first moves that each game shares with one of `others`, up to symmetry."""
    if not len(others):
        return np.zeros(len(games), int)
    games = canonical(games)
    others = canonical(others)
    others = others[np.argsort(_as_words(others))]
    # In dictionary order, the game that shares the most is one of the two on either side.
    places = np.searchsorted(_as_words(others), _as_words(games))
    neighbours = others[np.clip([places - 1, places], 0, len(others) - 1)]
    agrees = (neighbours == games) & (games != PAD)
    return np.logical_and.accumulate(agrees, axis=-1).sum(axis=-1).max(axis=0)


def _as_words(games: np.ndarray) -> np.ndarray:
    """Each game as one string of bytes, none of which is zero."""
    return np.ascontiguousarray(games + 2, np.uint8).view(f"S{MAX_MOVES}")[:, 0]
