"""The rules on bitboards: bit `8 * row + column` of a uint64 is one square.

The functions have no branches, so that a loop over many games compiles to SIMD instructions.
They take and return `np.uint64`: numba turns a mix of signed and unsigned integers into floats.

Throughout, `me` is the discs of the side to play. "Up" means towards higher square numbers (a left
shift), and "down" towards lower ones. `rules=None` means the standard rules: numba settles that
test at compile time, so it costs no branch.
"""

from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

from othello.engine.rules import Masks
from othello.support.jit import cached_njit

ZERO = np.uint64(0)
ONE = np.uint64(1)
START_BLACK = np.uint64(1 << 28 | 1 << 35)  # e4 and d5
START_WHITE = np.uint64(1 << 27 | 1 << 36)  # d4 and e5

# A line that moves sideways can only flip discs off the a and h columns. Masking those columns
# also keeps a shift from wrapping round the edge of the board.
_INNER_COLUMNS = np.uint64(0x7E7E7E7E7E7E7E7E)
_NOT_COLUMN_A = np.uint64(0xFEFEFEFEFEFEFEFE)
_NOT_COLUMN_H = np.uint64(0x7F7F7F7F7F7F7F7F)
_ALL_SQUARES = ~ZERO

# The shift that moves a disc by one square along each of the four lines.
_HORIZONTAL = np.uint64(1)
_ANTIDIAGONAL = np.uint64(7)
_VERTICAL = np.uint64(8)
_DIAGONAL = np.uint64(9)


@intrinsic
def popcount(typing_context: Any, bits: Any) -> Any:
    """The number of set bits. Callable from compiled code only."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.uint64(types.uint64), generate_code


@njit(inline="always")
def _runs(start: np.uint64, discs: np.uint64, step: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The unbroken runs of `discs` that begin next to `start`, in both directions of a line."""
    up = discs & (start << step)
    down = discs & (start >> step)
    up |= discs & (up << step)
    down |= discs & (down >> step)

    # A run has at most six discs: two so far, and two more in each of two double steps.
    pairs_up = discs & (discs << step)
    pairs_down = discs & (discs >> step)
    double_step = step + step
    up |= pairs_up & (up << double_step)
    up |= pairs_up & (up << double_step)
    down |= pairs_down & (down >> double_step)
    down |= pairs_down & (down >> double_step)
    return up, down


@njit(inline="always")
def _moves_along(me: np.uint64, discs: np.uint64, step: np.uint64) -> np.uint64:
    """The squares just past each run of `discs` that begins next to `me`, along one line."""
    up, down = _runs(me, discs, step)
    return (up << step) | (down >> step)


@njit(inline="always")
def _flips_along(
    move: np.uint64, me: np.uint64, discs: np.uint64, step: np.uint64, middles: np.uint64
) -> np.uint64:
    """The `discs` that lie between `move` and a disc of `me`, along one line.

    `middles` is all ones to return whole runs, or zero to return only the ends of each run.
    """
    up, down = _runs(move, discs, step)
    is_closed_up = np.uint64(((up << step) & me) != 0)
    is_closed_down = np.uint64(((down >> step) & me) != 0)
    # ZERO - 1 is all ones, so this keeps a run only if a disc of `me` closes it.
    flanked = (up & (ZERO - is_closed_up)) | (down & (ZERO - is_closed_down))
    interior = (flanked << step) & (flanked >> step)
    return flanked & (middles | ~interior)


@njit(inline="always")
def _flanked(me: np.uint64, opponent: np.uint64, move: np.uint64, middles: np.uint64) -> np.uint64:
    """`_flips_along`, for all four lines."""
    inner = opponent & _INNER_COLUMNS
    return (
        _flips_along(move, me, inner, _HORIZONTAL, middles)
        | _flips_along(move, me, inner, _ANTIDIAGONAL, middles)
        | _flips_along(move, me, opponent, _VERTICAL, middles)
        | _flips_along(move, me, inner, _DIAGONAL, middles)
    )


@cached_njit(forceinline=True)
def legal_moves(me: np.uint64, opponent: np.uint64) -> np.uint64:
    """The squares where `me` may play, under the standard rules."""
    inner = opponent & _INNER_COLUMNS
    empty = ~(me | opponent)
    return empty & (
        _moves_along(me, inner, _HORIZONTAL)
        | _moves_along(me, inner, _ANTIDIAGONAL)
        | _moves_along(me, opponent, _VERTICAL)
        | _moves_along(me, inner, _DIAGONAL)
    )


@cached_njit(forceinline=True)
def flips(me: np.uint64, opponent: np.uint64, move: np.uint64) -> np.uint64:
    """The discs that flip when `me` plays `move`, which is one bit (or none) on an empty square."""
    return _flanked(me, opponent, move, _ALL_SQUARES)


@cached_njit(forceinline=True)
def touching_moves(me: np.uint64, opponent: np.uint64) -> np.uint64:
    """The empty squares next to a disc of `me`."""
    # Spread `me` by one square sideways, then by one vertically, to reach all eight neighbours.
    widened = me | ((me << _HORIZONTAL) & _NOT_COLUMN_A) | ((me >> _HORIZONTAL) & _NOT_COLUMN_H)
    return (widened | (widened << _VERTICAL) | (widened >> _VERTICAL)) & ~(me | opponent)


@cached_njit(forceinline=True)
def start_under(rules: Masks | None) -> tuple[np.uint64, np.uint64]:
    """Black's discs and White's discs at the start of a game."""
    if rules is None:
        return START_BLACK, START_WHITE
    return rules.black, rules.white


@cached_njit(forceinline=True)
def moves_under(rules: Masks | None, me: np.uint64, opponent: np.uint64) -> np.uint64:
    """The squares where `me` may play, under any rules."""
    if rules is None:
        return legal_moves(me, opponent)
    touching = touching_moves(me, opponent)
    flanking = legal_moves(me, opponent)
    return rules.squares & ((touching & rules.by_touching) | (flanking & ~rules.by_touching))


@cached_njit(forceinline=True)
def play_under(
    rules: Masks | None, me: np.uint64, opponent: np.uint64, move: np.uint64
) -> tuple[np.uint64, np.uint64]:
    """The mover's discs and the opponent's discs after `me` plays `move`, under any rules."""
    if rules is None:
        flipped = flips(me, opponent, move)
        return me | move | flipped, opponent ^ flipped
    changed = _flanked(me, opponent, move, rules.turns_middles)
    return me | move | (changed & rules.keeps_flanked), opponent ^ changed


def unpack(bitboards: np.ndarray) -> np.ndarray:
    """Bitboards (...) to booleans (..., 64), indexed by square."""
    little_endian = np.ascontiguousarray(np.asarray(bitboards)[..., None], dtype="<u8")
    as_bytes = little_endian.view(np.uint8)
    return np.unpackbits(as_bytes, axis=-1, bitorder="little").view(bool)
