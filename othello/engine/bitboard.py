"""The rules on bitboards: bit `8 * row + column` of a uint64 is one square.

The functions have no branches, so that a loop over many games compiles to SIMD instructions.
They take and return `np.uint64`: numba turns a mix of signed and unsigned integers into floats.
"""

from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

ZERO = np.uint64(0)
ONE = np.uint64(1)
START_BLACK = np.uint64(1 << 28 | 1 << 35)
START_WHITE = np.uint64(1 << 27 | 1 << 36)

# A line that moves sideways can only flip discs off the a and h columns. Masking those columns
# also keeps a shift from wrapping round the edge of the board.
_INNER = np.uint64(0x7E7E7E7E7E7E7E7E)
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
def _flips_along(move: np.uint64, me: np.uint64, discs: np.uint64, step: np.uint64) -> np.uint64:
    up, down = _runs(move, discs, step)
    closed_up, closed_down = np.uint64((up << step) & me != 0), np.uint64((down >> step) & me != 0)
    return (up & (ZERO - closed_up)) | (down & (ZERO - closed_down))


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
    inner = opponent & _INNER
    return (
        _flips_along(move, me, inner, _ACROSS)
        | _flips_along(move, me, inner, _ANTIDIAGONAL)
        | _flips_along(move, me, opponent, _DOWN)
        | _flips_along(move, me, inner, _DIAGONAL)
    )


def unpack(bitboards: np.ndarray) -> np.ndarray:
    """Bitboards (...) to booleans (..., 64), indexed by square."""
    as_bytes = np.ascontiguousarray(np.asarray(bitboards)[..., None], dtype="<u8").view(np.uint8)
    return np.unpackbits(as_bytes, axis=-1, bitorder="little").view(bool)
