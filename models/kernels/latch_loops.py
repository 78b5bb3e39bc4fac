"""The latch's recurrence as CPU loops, in float32. `plain_latch` has the equations.

Every array has two axes. The first axis of an activation is the position, `T * game + move`. The
first axis of W and O is the detector, `K * m + k` for detector k of token m. `detectors` holds the
values before the ReLU. Few detectors are on at a time, and the loops skip the others' weights.

In each kernel, `h[previous]` is the state before the move: h0, if it is a game's first move.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from models.kernels.simd import LANES, exp2, full, load, maximum, store, total
from othello.support.jit import cached_njit

Array = np.ndarray
_LOG2_E = np.float32(1 / math.log(2))

# `attention_loops.py` explains these numba flags.
_kernel = cached_njit(nogil=True, error_model="numpy")
_inline = njit(forceinline=True, error_model="numpy", _nrt=False)


@_inline
def _sigmoid(x: Any) -> Any:
    """The sigmoid, floored at 2**-40. A smaller gate would lead to slow denormal numbers."""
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
def _order_by_token(tokens: Array, n_tokens: int) -> Array:
    """Return the positions of the games `tokens`, (B, T), in the order in which to compute them.

    Each game's moves stay in sequence. Moves with the same token go together where they can, so
    that the token's weights are fetched from memory less often.
    """
    n_games, length = tokens.shape
    order = np.empty(n_games * length, np.int64)
    done = 0
    # Each game's next position waits in its token's queue, `waiting[token, : counts[token]]`.
    waiting = np.empty((n_tokens, n_games), np.int64)
    counts = np.zeros(n_tokens, np.int64)
    for game in range(n_games):
        waiting[tokens[game, 0], counts[tokens[game, 0]]] = game * length
        counts[tokens[game, 0]] += 1
    while done < len(order):
        # Empty the longest queue into the order.
        token = counts.argmax()
        first = done
        done = done + counts[token]
        order[first:done] = waiting[token, : counts[token]]
        counts[token] = 0
        # Queue the next move of each of those games, unless the game is over.
        for position in order[first:done] + 1:
            if position % length:
                token = tokens[position // length, position % length]
                waiting[token, counts[token]] = position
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
    """Fill `states`, `gates` and `detectors` for games `first` to `end`."""
    length = tokens.shape[1]
    K = b.shape[1]
    D = e.shape[1]
    for position in _order_by_token(tokens[first:end], len(b)) + first * length:
        m = tokens[position // length, position % length]
        h, previous = (states, position - 1) if position % length else (h0, 0)
        for d in range(0, D, LANES):
            store(gates, position, d, load(e, m, d))
        for k in range(K):
            detectors[position, k] = _dot(W, K * m + k, h, previous) + b[m, k]
        for k in range(K):
            if not detectors[position, k] <= 0:  # NaN must spread, so that training notices it
                _add(gates, position, detectors[position, k], O, K * m + k)
        for d in range(0, D, LANES):
            z = _sigmoid(load(gates, position, d))
            old = load(h, previous, d) * full(-1 if d < D // 2 else 1)
            store(gates, position, d, z)
            store(states, position, d, old + z * (load(values, position, d) - old))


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
    """Fill `dvalues`, `dgates` and `ddetectors` for games `first` to `end`, last move first.

    `dh`, (B, D), must start at 0. It carries the gradient of each game's state from move to move,
    and ends as the gradient of h0. `dgates` is the gradient before the sigmoid. `ddetectors` is
    filled only where the detector is on.
    """
    length = tokens.shape[1]
    K = detectors.shape[1]
    D = states.shape[1]
    for position in _order_by_token(tokens[first:end], len(W) // K)[::-1] + first * length:
        game = position // length
        m = tokens[position // length, position % length]
        h, previous = (states, position - 1) if position % length else (h0, 0)
        for d in range(0, D, LANES):
            dnew = load(dh, game, d) + load(dstates, position, d)
            z = load(gates, position, d)
            dold = dnew * (full(1) - z)
            sign = full(-1 if d < D // 2 else 1)
            store(dvalues, position, d, dnew * z)
            dgate = dold * z * (load(values, position, d) - sign * load(h, previous, d))
            store(dgates, position, d, dgate)
            store(dh, game, d, dold * sign)
        for k in range(K):
            if detectors[position, k] > 0:
                ddetectors[position, k] = _dot(O, K * m + k, dgates, position)
                _add(dh, game, ddetectors[position, k], W, K * m + k)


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
    """Fill dW, db, dO and de for tokens `first` to `end`.

    Each token's gradients are summed in the same order, however many threads there are.
    """
    length = tokens.shape[1]
    K = detectors.shape[1]
    token_by_position = tokens.ravel()
    for m in range(first, end):
        dW[K * m : K * (m + 1)] = 0
        dO[K * m : K * (m + 1)] = 0
        db[m] = 0
        de[m] = 0
        for position in np.flatnonzero(token_by_position == m):
            h, previous = (states, position - 1) if position % length else (h0, 0)
            _add(de, m, 1, dgates, position)
            for k in range(K):
                if detectors[position, k] > 0:
                    db[m, k] += ddetectors[position, k]
                    _add(dW, K * m + k, ddetectors[position, k], h, previous)
                    _add(dO, K * m + k, detectors[position, k], dgates, position)
