"""Games in which every move is drawn uniformly from the legal ones."""

import numpy as np
from numba import njit

from othello.engine.bitboard import ONE, ZERO, moves_under, play_under, popcount, start_under
from othello.engine.hashing import derive_key, draw
from othello.engine.notation import MAX_MOVES, PAD
from othello.engine.rules import STANDARD, Masks, Rules, checked
from othello.engine.threads import run_in_slices

_LANES = 256  # games played side by side: enough for SIMD, few enough for the first-level cache

# A move is chosen with the top 56 bits of a draw. The other 8 leave room to multiply by the number
# of legal moves without overflow.
_RANDOM_BITS = np.uint64(56)
_SPARE_BITS = np.uint64(8)


def generate_games(
    n_games: int,
    seed: int = 0,
    *,
    start: int = 0,
    threads: int | None = None,
    rules: Rules = STANDARD,
) -> np.ndarray:
    """Games `start` to `start + n_games` of the seed's endless sequence, as (n_games, 60) int8.

    Game i depends on the seed and on i alone, so neither threads nor chunking change it.
    """
    if n_games < 0 or start < 0:
        raise ValueError(f"n_games and start cannot be negative: got {n_games} and {start}")
    games = np.empty((n_games, MAX_MOVES), np.int8)
    key = derive_key(seed, "games")
    masks = checked(rules).masks

    def play_slice(part: slice) -> None:
        _play(games[part], key, start + part.start, masks, rules.max_moves)

    run_in_slices(play_slice, n_games, threads)
    return games


@njit(cache=True, forceinline=True)
def _nth_square(bits: np.uint64, n: np.uint64) -> np.uint64:
    """The square of the n-th set bit, counted from 0, by a binary search with no branch."""
    square = ZERO
    for level in range(6):  # 2**6 = 64 squares
        width = np.uint64(32 >> level)
        n_in_lower_half = popcount((bits >> square) & ((ONE << width) - ONE))
        in_upper_half = ZERO - np.uint64(n >= n_in_lower_half)  # all ones, or all zeros
        n -= n_in_lower_half & in_upper_half
        square += width & in_upper_half
    return square


@njit(cache=True, nogil=True)
def _play(
    games: np.ndarray, key: np.uint64, start: int, rules: Masks | None, max_moves: int
) -> None:
    """Fill (N, 60) `games` with the random games numbered from `start`, `_LANES` at a time."""
    me = np.empty(_LANES, np.uint64)
    opponent = np.empty(_LANES, np.uint64)
    game_keys = np.empty(_LANES, np.uint64)
    legal = np.empty(_LANES, np.uint64)
    squares = np.empty(_LANES, np.uint64)
    for first in range(0, len(games), _LANES):
        lanes = min(_LANES, len(games) - first)
        for i in range(lanes):
            me[i], opponent[i] = start_under(rules)
            game_keys[i] = draw(key, start + first + i)
        games[first : first + lanes, max_moves:] = PAD
        # One short loop for each part of a move: the loops without a branch are vectorised.
        for t in range(max_moves):
            for i in range(lanes):
                legal[i] = moves_under(rules, me[i], opponent[i])
            for i in range(lanes):
                if legal[i] == 0:  # a forced pass, or the end of the game
                    me[i], opponent[i] = opponent[i], me[i]
                    legal[i] = moves_under(rules, me[i], opponent[i])
            for i in range(lanes):
                # Scaling 56 random bits by the number of moves is uniform to one part in 2**50.
                random_bits = draw(game_keys[i], t) >> _SPARE_BITS
                choice = (random_bits * popcount(legal[i])) >> _RANDOM_BITS
                squares[i] = _nth_square(legal[i], choice)
            for i in range(lanes):
                move = (ONE << squares[i]) & legal[i]  # no bit is set once the game is over
                # The turn changes sides: the mover's discs become the opponent's.
                opponent[i], me[i] = play_under(rules, me[i], opponent[i], move)
            for i in range(lanes):
                games[first + i, t] = np.int8(squares[i]) if legal[i] else PAD
