"""The latch's recurrence as CPU loops, in float32. `plain_latch` has the equations.

A row is one position, `T * game + move`, and a table of detectors has rows `K * token + k`.
Few detectors are on at a time, and the loops skip the weights of the others.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from models.kernels.simd import LANES, exp2, full, load, maximum, store, total

Array = np.ndarray
_LOG2_E = np.float32(1 / math.log(2))
_kernel = njit(cache=True, nogil=True, error_model="numpy")
_inline = njit(forceinline=True, error_model="numpy", _nrt=False)


@_inline
def _sigmoid(x: Any) -> Any:
    """Floored at 2**-40, since a smaller gate would breed denormal numbers, which are slow."""
    exponent = maximum(full(-40), x * full(_LOG2_E))
    return full(1) / (full(1) + exp2(full(0) - exponent))


@_inline
def _dot(a: Array, i: int, b: Array, j: int) -> np.float32:
    """`a[i] @ b[j]`"""
    sums = full(0)
    for d in range(0, a.shape[1], LANES):
        sums = sums + load(a, i, d) * load(b, j, d)
    return total(sums)


@_inline
def _add(a: Array, i: int, scale: float, b: Array, j: int) -> None:
    """`a[i] += scale * b[j]`"""
    for d in range(0, a.shape[1], LANES):
        store(a, i, d, load(a, i, d) + full(scale) * load(b, j, d))


@_kernel
def _by_token(tokens: Array, n_tokens: int) -> Array:
    """An order for the rows of some games, (B, T), that keeps each game's moves in sequence and
    puts moves of one token together, so that its weights are fetched from memory less often."""
    games, length = tokens.shape
    order, done = np.empty(games * length, np.int64), 0
    waiting, counts = np.empty((n_tokens, games), np.int64), np.zeros(n_tokens, np.int64)
    for g in range(games):
        waiting[tokens[g, 0], counts[tokens[g, 0]]] = g * length
        counts[tokens[g, 0]] += 1
    while done < len(order):
        token = counts.argmax()
        first, done = done, done + counts[token]
        order[first:done], counts[token] = waiting[token, : counts[token]], 0
        for row in order[first:done] + 1:
            if row % length:
                token = tokens[row // length, row % length]
                waiting[token, counts[token]] = row
                counts[token] += 1
    return order


@_kernel
def forward(
    first: int,
    end: int,
    tokens: Array,
    values: Array,
    h0: Array,
    W: Array,
    b: Array,
    O: Array,  # noqa: E741
    e: Array,
    states: Array,
    gates: Array,
    detectors: Array,
) -> None:
    """Fills the last three arrays for games `first` to `end`."""
    length, K, D = tokens.shape[1], b.shape[1], e.shape[1]
    for row in _by_token(tokens[first:end], len(b)) + first * length:
        m = tokens[row // length, row % length]
        h, at = (states, row - 1) if row % length else (h0, 0)
        for d in range(0, D, LANES):
            store(gates, row, d, load(e, m, d))
        for k in range(K):
            detectors[row, k] = _dot(W, K * m + k, h, at) + b[m, k]
        for k in range(K):
            if not detectors[row, k] <= 0:  # NaN must spread, so that training notices it
                _add(gates, row, detectors[row, k], O, K * m + k)
        for d in range(0, D, LANES):
            z, old = _sigmoid(load(gates, row, d)), load(h, at, d) * full(-1 if d < D // 2 else 1)
            store(gates, row, d, z)
            store(states, row, d, old + z * (load(values, row, d) - old))


@_kernel
def backward(
    first: int,
    end: int,
    tokens: Array,
    h0: Array,
    states: Array,
    detectors: Array,
    gates: Array,
    values: Array,
    W: Array,
    O: Array,  # noqa: E741
    dstates: Array,
    dh: Array,
    dvalues: Array,
    dgates: Array,
    ddetectors: Array,
) -> None:
    """Games `first` to `end`, from the last move back. `dh` starts at 0 and carries each game's
    gradient from move to move. `dgates` is the gradient before the sigmoid."""
    length, K, D = tokens.shape[1], detectors.shape[1], states.shape[1]
    for row in _by_token(tokens[first:end], len(W) // K)[::-1] + first * length:
        g, m = row // length, tokens[row // length, row % length]
        h, at = (states, row - 1) if row % length else (h0, 0)
        for d in range(0, D, LANES):
            dnew, z = load(dh, g, d) + load(dstates, row, d), load(gates, row, d)
            dold, sign = dnew * (full(1) - z), full(-1 if d < D // 2 else 1)
            store(dvalues, row, d, dnew * z)
            store(dgates, row, d, dold * z * (load(values, row, d) - sign * load(h, at, d)))
            store(dh, g, d, dold * sign)
        for k in range(K):
            if detectors[row, k] > 0:
                ddetectors[row, k] = _dot(O, K * m + k, dgates, row)
                _add(dh, g, ddetectors[row, k], W, K * m + k)


@_kernel
def weight_gradients(
    first: int,
    end: int,
    tokens: Array,
    h0: Array,
    states: Array,
    detectors: Array,
    dgates: Array,
    ddetectors: Array,
    dW: Array,
    db: Array,
    dO: Array,
    de: Array,
) -> None:
    """Tokens `first` to `end`. Each is summed in one order, however many threads there are."""
    length, K, flat = tokens.shape[1], detectors.shape[1], tokens.ravel()
    for m in range(first, end):
        dW[K * m : K * (m + 1)], dO[K * m : K * (m + 1)], db[m], de[m] = 0, 0, 0, 0
        for row in np.flatnonzero(flat == m):
            h, at = (states, row - 1) if row % length else (h0, 0)
            _add(de, m, 1, dgates, row)
            for k in range(K):
                if detectors[row, k] > 0:
                    db[m, k] += ddetectors[row, k]
                    _add(dW, K * m + k, ddetectors[row, k], h, at)
                    _add(dO, K * m + k, detectors[row, k], dgates, row)
