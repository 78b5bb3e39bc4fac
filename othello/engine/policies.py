"""The built-in styles of play. Each scores the legal moves, and keeps those that score best."""

from typing import Literal, NamedTuple

import numpy as np
from numba import njit

from othello.engine.bitboard import (
    ONE,
    ZERO,
    legal_moves,
    moves_under,
    play_under,
    popcount,
    touching_moves,
)
from othello.engine.rules import Masks, Rules
from othello.support.jit import cached_njit

PolicyName = Literal["random", "greedy", "corners", "mobility"]
RANDOM_OPENING = 8
"""The number of moves at the start of a game that every built-in policy plays at random."""

_GREEDY = 0
_CORNERS = 1
_MOBILITY = 2
_CODES = {"greedy": _GREEDY, "corners": _CORNERS, "mobility": _MOBILITY}
_N_SQUARES = np.uint64(64)


class Style(NamedTuple):
    """A built-in policy, for the numba kernels."""

    code: int
    corners: np.uint64
    """The four corners of the board, as a bitboard."""


def style_of(policy: PolicyName, rules: Rules) -> Style | None:
    """None for random play, for which numba then compiles kernels with no policy in them."""
    if policy == "random":
        return None
    squares, side = rules.squares, rules.board_size
    corners = (squares[0], squares[side - 1], squares[-side], squares[-1])
    return Style(_CODES[policy], np.uint64(sum(1 << corner for corner in corners)))


@cached_njit(nogil=True)
def keep_best(
    style: Style,
    rules: Masks | None,
    me: np.ndarray,
    opponent: np.ndarray,
    legal: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Narrow the `legal` moves of N positions, in place, to those that the policy likes best.

    `scratch` is (4, 64 * N) uint64.
    """
    if style.code == _CORNERS:
        for i in range(len(legal)):
            legal[i] = _preferring(legal[i], style.corners)
        return
    if style.code == _GREEDY:  # where a move need not flank, most do not, and need no score
        for i in range(len(legal)):
            legal[i] = _preferring(legal[i], legal_moves(me[i], opponent[i]))

    # All the positions' moves go in one list, so that one vectorised loop can score them.
    moves, mine, theirs, scores = scratch[0], scratch[1], scratch[2], scratch[3]
    n_moves = _list_moves(me, opponent, legal, moves, mine, theirs)
    if style.code == _GREEDY:
        for j in range(n_moves):
            _, theirs_after = play_under(rules, mine[j], theirs[j], moves[j])
            scores[j] = popcount(theirs[j] ^ theirs_after)
    elif rules is not None and rules.by_touching:  # as below, but looks for no flanking replies
        for j in range(n_moves):
            mine_after, theirs_after = play_under(rules, mine[j], theirs[j], moves[j])
            replies = rules.squares & touching_moves(theirs_after, mine_after)
            scores[j] = _N_SQUARES - popcount(replies)
    else:
        for j in range(n_moves):
            mine_after, theirs_after = play_under(rules, mine[j], theirs[j], moves[j])
            replies = moves_under(rules, theirs_after, mine_after)
            scores[j] = _N_SQUARES - popcount(replies)
    _keep_highest(legal, moves, scores)


@njit(inline="always")
def _preferring(moves: np.uint64, preferred: np.uint64) -> np.uint64:
    """The `preferred` ones among `moves`, or all of `moves` if none is."""
    return moves & preferred if moves & preferred else moves


@njit(inline="always")
def _list_moves(
    me: np.ndarray,
    opponent: np.ndarray,
    legal: np.ndarray,
    moves: np.ndarray,
    mine: np.ndarray,
    theirs: np.ndarray,
) -> np.uint64:
    """Write each legal move to `moves`, and its position to `mine` and `theirs`. Count them."""
    n_moves = ZERO
    for i in range(len(legal)):
        remaining, my_discs, their_discs = legal[i], me[i], opponent[i]
        while remaining:
            move = remaining & (ZERO - remaining)  # the lowest set bit
            remaining ^= move
            moves[n_moves] = move
            mine[n_moves] = my_discs
            theirs[n_moves] = their_discs
            n_moves += ONE
    return n_moves


@njit(inline="always")
def _keep_highest(legal: np.ndarray, moves: np.ndarray, scores: np.ndarray) -> None:
    """Narrow each position's `legal` moves to those of its listed `moves` that score highest."""
    first = ZERO
    for i in range(len(legal)):
        end = first + popcount(legal[i])
        best_score = ZERO
        best_moves = ZERO
        for j in range(first, end):
            # Masks of all ones or all zeros stand in for branches, which would be mispredicted.
            still_best = ZERO - np.uint64(scores[j] <= best_score)
            among_best = ZERO - np.uint64(scores[j] >= best_score)
            best_moves = (best_moves & still_best) | (moves[j] & among_best)
            best_score = max(best_score, scores[j])
        legal[i] = best_moves
        first = end
