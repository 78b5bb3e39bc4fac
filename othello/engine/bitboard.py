"""The rules on bitboards: bit `8 * row + column` of a uint64 is one square.

The functions have no branches, so that a loop over many games compiles to SIMD instructions.
They take and return `np.uint64`: numba turns a mix of signed and unsigned integers into floats.
"""

from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

from othello.engine.rules import Masks

ZERO = np.uint64(0)
ONE = np.uint64(1)
START_BLACK = np.uint64(1 << 28 | 1 << 35)
START_WHITE = np.uint64(1 << 27 | 1 << 36)

# A line that moves sideways can only flip discs off the a and h columns. Masking those columns
# also keeps a shift from wrapping round the edge of the board.
_INNER = np.uint64(0x7E7E7E7E7E7E7E7E)
_NOT_A, _NOT_H = np.uint64(0xFEFEFEFEFEFEFEFE), np.uint64(0x7F7F7F7F7F7F7F7F)
_ALL = ~ZERO
_ACROSS, _ANTIDIAGONAL, _DOWN, _DIAGONAL = (np.uint64(shift) for shift in (1, 7, 8, 9))


@intrinsic
def popcount(typing_context: Any, bits: Any) -> Any:
    """The number of set bits. Callable from compiled code only."""
    return types.uint64(types.uint64), lambda context, builder, _, args: builder.ctpop(args[0])


@njit(inline="always")
def _runs(start: np.uint64, discs: np.uint64, step: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The unbroken runs of `discs` that begin next to `start`, in both directions of a line."""
    up, down = discs & (start << step), discs & (start >> step)
    up |= discs & (up << step)
    down |= discs & (down >> step)
    # A run has at most six discs: two so far, and two more in each of two double steps.
    pairs_up, pairs_down, double = discs & (discs << step), discs & (discs >> step), step + step
    up |= pairs_up & (up << double)
    up |= pairs_up & (up << double)
    down |= pairs_down & (down >> double)
    down |= pairs_down & (down >> double)
    return up, down


@njit(inline="always")
def _moves_along(me: np.uint64, discs: np.uint64, step: np.uint64) -> np.uint64:
    up, down = _runs(me, discs, step)
    return (up << step) | (down >> step)


@njit(inline="always")
def _flips_along(
    move: np.uint64, me: np.uint64, discs: np.uint64, step: np.uint64, middles: np.uint64
) -> np.uint64:
    up, down = _runs(move, discs, step)
    closed_up, closed_down = np.uint64((up << step) & me != 0), np.uint64((down >> step) & me != 0)
    run = (up & (ZERO - closed_up)) | (down & (ZERO - closed_down))
    return run & (middles | ~((run << step) & (run >> step)))


@njit(inline="always")
def _flanked(me: np.uint64, opponent: np.uint64, move: np.uint64, middles: np.uint64) -> np.uint64:
    inner = opponent & _INNER
    return (
        _flips_along(move, me, inner, _ACROSS, middles)
        | _flips_along(move, me, inner, _ANTIDIAGONAL, middles)
        | _flips_along(move, me, opponent, _DOWN, middles)
        | _flips_along(move, me, inner, _DIAGONAL, middles)
    )


@njit(cache=True, forceinline=True)
def legal_moves(me: np.uint64, opponent: np.uint64) -> np.uint64:
    """The squares where `me` may play."""
    inner = opponent & _INNER
    return ~(me | opponent) & (
        _moves_along(me, inner, _ACROSS)
        | _moves_along(me, inner, _ANTIDIAGONAL)
        | _moves_along(me, opponent, _DOWN)
        | _moves_along(me, inner, _DIAGONAL)
    )


@njit(cache=True, forceinline=True)
def flips(me: np.uint64, opponent: np.uint64, move: np.uint64) -> np.uint64:
    """The discs that turn when `me` plays `move`, which is one bit (or none) on an empty square."""
    return _flanked(me, opponent, move, _ALL)


@njit(cache=True, forceinline=True)
def start_under(rules: Masks | None) -> tuple[np.uint64, np.uint64]:
    """Black's discs, and White's."""
    if rules is None:
        return START_BLACK, START_WHITE
    return rules.black, rules.white


@njit(cache=True, forceinline=True)
def moves_under(rules: Masks | None, me: np.uint64, opponent: np.uint64) -> np.uint64:
    """`legal_moves`, under any rules."""
    if rules is None:
        return legal_moves(me, opponent)
    row = me | ((me << _ACROSS) & _NOT_A) | ((me >> _ACROSS) & _NOT_H)
    touching = (row | (row << _DOWN) | (row >> _DOWN)) & ~(me | opponent)
    flanking = legal_moves(me, opponent)
    return rules.squares & ((touching & rules.by_touching) | (flanking & ~rules.by_touching))


@njit(cache=True, forceinline=True)
def play_under(
    rules: Masks | None, me: np.uint64, opponent: np.uint64, move: np.uint64
) -> tuple[np.uint64, np.uint64]:
    """The discs of `me`, and the opponent's, after the move."""
    if rules is None:
        turned = flips(me, opponent, move)
        return me | move | turned, opponent ^ turned
    changed = _flanked(me, opponent, move, rules.turns_middles)
    return me | move | (changed & rules.keeps_flanked), opponent ^ changed


def unpack(bitboards: np.ndarray) -> np.ndarray:
    """Bitboards (...) to booleans (..., 64), indexed by square."""
    as_bytes = np.ascontiguousarray(np.asarray(bitboards)[..., None], dtype="<u8").view(np.uint8)
    return np.unpackbits(as_bytes, axis=-1, bitorder="little").view(bool)
