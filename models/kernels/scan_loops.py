"""The selective scan's CPU kernels, in float32. `scan.py` has the equations and the shapes.

The kernels take one game and one state index `n` at a time. They loop over the moves `t`, and
innermost, for SIMD, over the channels `e`. So here A is (N, E), with the channels contiguous. The
backward pass recomputes each (T, E) slice of the states, so all (B, T, E, N) are never stored.
"""

import math
from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

from othello.support.jit import cached_njit

_TAYLOR = tuple(np.float32(math.log(2) ** k / math.factorial(k)) for k in range(6, -1, -1))
"""The coefficients of the Taylor series of 2**x, with the highest power first."""
_LOG2_E = np.float32(1 / math.log(2))
# Sums may be reordered, which SIMD needs, but NaN must still spread, so that training notices it.
_MATH = {"reassoc", "contract", "nsz"}


@intrinsic
def _as_float(typing_context: Any, bits: Any) -> Any:
    """The float32 that has the same bits as an int32."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(types.float32))

    return types.float32(types.int32), generate


@njit(fastmath={"contract"}, forceinline=True)
def _exp(x: np.float32) -> np.float32:
    """exp(x), to about 2e-7, as 2**whole * 2**fraction. A call to libm would not vectorise."""
    z = x * _LOG2_E
    z = z if z > np.float32(-100) else np.float32(-100)
    z = z if z < np.float32(127) else np.float32(127)
    whole = np.rint(z)
    fraction = z - whole
    power = np.float32(0)
    for coefficient in _TAYLOR:
        power = power * fraction + coefficient
    # A float32 keeps its exponent plus 127 above 23 bits of mantissa, so these bits are 2**whole.
    return power * _as_float(np.int32((np.int32(whole) + 127) << 23))


@cached_njit(nogil=True, fastmath=_MATH)
def forward(
    A: np.ndarray, u: np.ndarray, delta: np.ndarray, B: np.ndarray, C: np.ndarray, y: np.ndarray
) -> None:
    """Fill y with the scan's output."""
    n_games, length, n_channels = u.shape
    h = np.empty(n_channels, np.float32)
    for game in range(n_games):
        y[game] = 0
        for n in range(len(A)):
            h[:] = 0
            for t in range(length):
                b = B[game, t, n]
                c = C[game, t, n]
                for e in range(n_channels):
                    step = delta[game, t, e]
                    state = _exp(step * A[n, e]) * h[e] + step * u[game, t, e] * b
                    h[e] = state
                    y[game, t, e] += c * state


@cached_njit(nogil=True, fastmath=_MATH)
def backward(
    A: np.ndarray,
    u: np.ndarray,
    delta: np.ndarray,
    B: np.ndarray,
    C: np.ndarray,
    dy: np.ndarray,
    du: np.ndarray,
    ddelta: np.ndarray,
    dA: np.ndarray,
    dB: np.ndarray,
    dC: np.ndarray,
) -> None:
    """Fill du, ddelta, dA, dB and dC, given dy. dA is (B, N, E): one gradient for each game."""
    n_games, length, n_channels = u.shape
    decay = np.empty((length, n_channels), np.float32)
    kept = np.empty((length, n_channels), np.float32)  # the previous state, after its decay
    h = np.empty(n_channels, np.float32)
    dh = np.empty(n_channels, np.float32)
    for game in range(n_games):
        drive = delta[game] * u[game]
        du[game] = 0  # du holds the gradient of `drive` until the last loop
        ddelta[game] = 0
        dA[game] = 0
        for n in range(len(A)):
            # Forwards through the moves, to recompute the states.
            h[:] = 0
            for t in range(length):
                b = B[game, t, n]
                total = np.float32(0)
                for e in range(n_channels):
                    decay[t, e] = _exp(delta[game, t, e] * A[n, e])
                for e in range(n_channels):
                    old = decay[t, e] * h[e]
                    state = old + drive[t, e] * b
                    kept[t, e] = old
                    h[e] = state
                    total += dy[game, t, e] * state
                dC[game, t, n] = total
            # Backwards through the moves, with the state's gradient in dh.
            dh[:] = 0
            for t in range(length - 1, -1, -1):
                b = B[game, t, n]
                c = C[game, t, n]
                total = np.float32(0)
                for e in range(n_channels):
                    dstate = dh[e] + dy[game, t, e] * c
                    dh[e] = dstate
                    du[game, t, e] += dstate * b
                    total += dstate * drive[t, e]
                dB[game, t, n] = total
                for e in range(n_channels):
                    dexponent = dh[e] * kept[t, e]
                    ddelta[game, t, e] += dexponent * A[n, e]
                    dA[game, n, e] += dexponent * delta[game, t, e]
                    dh[e] *= decay[t, e]
        # Pass the gradient of `drive = delta * u` on to delta and u.
        for t in range(length):
            for e in range(n_channels):
                ddelta[game, t, e] += du[game, t, e] * u[game, t, e]
                du[game, t, e] *= delta[game, t, e]
