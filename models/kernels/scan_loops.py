"""The selective scan's CPU kernels, in float32. Here A is (N, E), so that channels are contiguous.

They go through one game and one state index at a time, with the channels innermost for SIMD. The
backward pass recomputes that (T, E) slice of the states, so (B, T, E, N) never exists.
"""

import math
from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

_TAYLOR = tuple(np.float32(math.log(2) ** k / math.factorial(k)) for k in range(6, -1, -1))
_LOG2_E = np.float32(1 / math.log(2))
# Sums may be reordered, which SIMD needs, but NaN must still spread, so that training notices it.
_MATH = {"reassoc", "contract", "nsz"}


@intrinsic
def _as_float(typing_context: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(types.float32))

    return types.float32(types.int32), generate


@njit(fastmath={"contract"}, forceinline=True)
def _exp(x: np.float32) -> np.float32:
    """exp(x), to about 2e-7, as 2**whole * 2**part. A call to libm would not vectorise."""
    z = x * _LOG2_E
    z = z if z > np.float32(-100) else np.float32(-100)
    z = z if z < np.float32(127) else np.float32(127)
    whole = np.rint(z)
    part, power = z - whole, np.float32(0)
    for coefficient in _TAYLOR:
        power = power * part + coefficient
    return power * _as_float(np.int32((np.int32(whole) + 127) << 23))


@njit(cache=True, nogil=True, fastmath=_MATH)
def forward(
    A: np.ndarray, u: np.ndarray, delta: np.ndarray, B: np.ndarray, C: np.ndarray, y: np.ndarray
) -> None:
    games, length, channels = u.shape
    h = np.empty(channels, np.float32)
    for g in range(games):
        y[g] = 0
        for n in range(len(A)):
            h[:] = 0
            for t in range(length):
                b, c = B[g, t, n], C[g, t, n]
                for e in range(channels):
                    step = delta[g, t, e]
                    state = _exp(step * A[n, e]) * h[e] + step * u[g, t, e] * b
                    h[e] = state
                    y[g, t, e] += c * state


@njit(cache=True, nogil=True, fastmath=_MATH)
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
    games, length, channels = u.shape
    decay, kept = np.empty((length, channels), np.float32), np.empty((length, channels), np.float32)
    h, dh = np.empty(channels, np.float32), np.empty(channels, np.float32)
    for g in range(games):
        drive = delta[g] * u[g]
        du[g], ddelta[g], dA[g] = 0, 0, 0  # du holds the gradient of `drive` until the end
        for n in range(len(A)):
            h[:] = 0
            for t in range(length):
                b, total = B[g, t, n], np.float32(0)
                for e in range(channels):
                    decay[t, e] = _exp(delta[g, t, e] * A[n, e])
                for e in range(channels):
                    old = decay[t, e] * h[e]
                    state = old + drive[t, e] * b
                    kept[t, e], h[e] = old, state
                    total += dy[g, t, e] * state
                dC[g, t, n] = total
            dh[:] = 0
            for t in range(length - 1, -1, -1):
                b, c, total = B[g, t, n], C[g, t, n], np.float32(0)
                for e in range(channels):
                    dstate = dh[e] + dy[g, t, e] * c
                    dh[e] = dstate
                    du[g, t, e] += dstate * b
                    total += dstate * drive[t, e]
                dB[g, t, n] = total
                for e in range(channels):
                    dexponent = dh[e] * kept[t, e]
                    ddelta[g, t, e] += dexponent * A[n, e]
                    dA[g, n, e] += dexponent * delta[g, t, e]
                    dh[e] *= decay[t, e]
        for t in range(length):
            for e in range(channels):
                ddelta[g, t, e] += du[g, t, e] * u[g, t, e]
                du[g, t, e] *= delta[g, t, e]
