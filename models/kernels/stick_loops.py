"""Attention with heads of two channels, as CPU loops in float32. `stick.py` has the equations.

An array is (games, moves, 2 * heads). Its last axis has channel 0 of every head, and then channel 1
of every head. So one SIMD vector of 16 floats holds the same channel of 16 heads, and the loops
work on 16 heads at once. The whole attention pattern (moves, moves) is never stored.

`t` is the move that attends, and `u` the move attended to.
A value "in bits" has been multiplied by log2(e), so that `exp2` can take the place of exp.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from models.kernels.simd import LANES, exp2, full, load, maximum, store
from othello.support.jit import cached_njit

Array = np.ndarray
Pair = tuple[Any, Any]
"""Both channels of 16 heads."""

_LOG2_E = np.float32(1 / math.log(2))
_FLOOR_EXPONENT = -30
_FLOOR = np.float32(2.0**_FLOOR_EXPONENT)
"""A lower limit on `beta`, the share of the remaining attention that one move takes, and on
`stick`, the attention that remains. Smaller values would lead to denormal floats, which are slow.
"""

# `attention_loops.py` explains these numba flags.
_kernel = cached_njit(nogil=True, error_model="numpy")
_inline = njit(forceinline=True, error_model="numpy", _nrt=False)


@_inline
def _load(x: Array, move: int, head: int) -> Pair:
    """Both channels of the 16 heads that start at `head`, from one game's array."""
    return load(x, move, head), load(x, move, head + x.shape[1] // 2)


@_inline
def _store(x: Array, move: int, head: int, pair: Pair) -> None:
    """The inverse of `_load`."""
    store(x, move, head, pair[0])
    store(x, move, head + x.shape[1] // 2, pair[1])


@_inline
def _dot(a: Pair, b: Pair) -> Any:
    return a[0] * b[0] + a[1] * b[1]


@_inline
def _scaled(scale: Any, a: Pair) -> Pair:
    return scale * a[0], scale * a[1]


@_inline
def _plus(a: Pair, scale: Any, b: Pair) -> Pair:
    """`a + scale * b`"""
    return a[0] + scale * b[0], a[1] + scale * b[1]


@_inline
def _sigmoid(score_in_bits: Any) -> Any:
    floored = maximum(full(_FLOOR_EXPONENT), score_in_bits)
    return full(1) / (full(1) + exp2(full(0) - floored))


@_inline
def _copy(source: Array, source_head: int, target: Array, target_head: int) -> None:
    """Copy 16 heads, at every move, from one array to another."""
    for move in range(len(source)):
        _store(target, move, target_head, _load(source, move, source_head))


@_kernel
def _buffers(count: int, n_moves: int) -> Array:
    """`count` compact arrays, each for the keys, the values or a gradient of 16 heads.

    In the full arrays, successive moves lie a power of two apart in memory, and so would evict one
    another from the CPU's cache.
    """
    return np.zeros((count, n_moves, 2 * LANES), np.float32)


@_kernel
def stick_forward(queries: Array, keys: Array, values: Array, outputs: Array) -> None:
    """Fill `outputs` by stick-breaking attention.

    From the oldest move to the newest, each move's value overwrites a share `beta` of the output.
    """
    buffers = _buffers(2, queries.shape[1])
    k = buffers[0]
    v = buffers[1]
    for game in range(len(queries)):
        q = queries[game]
        z = outputs[game]
        for head in range(0, q.shape[1] // 2, LANES):
            _copy(keys[game], head, k, 0)
            _copy(values[game], head, v, 0)
            for t in range(len(q)):
                query = _scaled(full(_LOG2_E), _load(q, t, head))
                output = full(0), full(0)
                for u in range(t + 1):
                    beta = _sigmoid(_dot(query, _load(k, u, 0)))
                    output = _plus(_scaled(full(1) - beta, output), beta, _load(v, u, 0))
                _store(z, t, head, output)


@_kernel
def stick_backward(
    queries: Array,
    keys: Array,
    values: Array,
    outputs: Array,
    doutputs: Array,
    dqueries: Array,
    dkeys: Array,
    dvalues: Array,
) -> None:
    """Fill `dqueries`, `dkeys` and `dvalues` for stick-breaking attention.

    The loop goes from the newest move to the oldest. `stick` is the weight that newer moves have
    left, `part` is move u's part of `doutput . output`, and `rest` is the sum of the parts of move
    u and all older moves. Raising u's score adds `part`, and takes away a share `beta` of `rest`.
    """
    betas = np.empty((queries.shape[1], LANES), np.float32)
    buffers = _buffers(4, queries.shape[1])
    k = buffers[0]
    v = buffers[1]
    dk = buffers[2]
    dv = buffers[3]
    for game in range(len(queries)):
        q = queries[game]
        z = outputs[game]
        dq = dqueries[game]
        dz = doutputs[game]
        for head in range(0, q.shape[1] // 2, LANES):
            _copy(keys[game], head, k, 0)
            _copy(values[game], head, v, 0)
            dk[:] = 0
            dv[:] = 0
            for t in range(len(q)):
                query = _load(q, t, head)
                query_in_bits = _scaled(full(_LOG2_E), query)
                for u in range(t + 1):
                    store(betas, u, 0, _sigmoid(_dot(query_in_bits, _load(k, u, 0))))
                doutput = _load(dz, t, head)
                dquery = full(0), full(0)
                stick = full(1)
                rest = _dot(doutput, _load(z, t, head))
                for u in range(t, -1, -1):
                    beta = load(betas, u, 0)
                    weight = stick * beta
                    part = weight * _dot(doutput, _load(v, u, 0))
                    dscore = part - beta * rest
                    rest = rest - part
                    stick = maximum(full(_FLOOR), stick * (full(1) - beta))
                    dquery = _plus(dquery, dscore, _load(k, u, 0))
                    _store(dk, u, 0, _plus(_load(dk, u, 0), dscore, query))
                    _store(dv, u, 0, _plus(_load(dv, u, 0), weight, doutput))
                _store(dq, t, head, dquery)
            _copy(dk, 0, dkeys[game], head)
            _copy(dv, 0, dvalues[game], head)


@_inline
def _exponentiate(query: Pair, k: Array, t: int, weights: Array) -> Any:
    """Fill `weights[: t + 1]` with the softmax's numerators, and return their sum."""
    query_in_bits = _scaled(full(_LOG2_E), query)
    peak = full(-np.inf)
    for u in range(t + 1):
        score = _dot(query_in_bits, _load(k, u, 0))
        store(weights, u, 0, score)
        peak = maximum(peak, score)
    total = full(0)
    for u in range(t + 1):
        weight = exp2(load(weights, u, 0) - peak)
        store(weights, u, 0, weight)
        total = total + weight
    return total


@_kernel
def softmax_forward(queries: Array, keys: Array, values: Array, outputs: Array) -> None:
    """Fill `outputs` by softmax attention."""
    weights = np.empty((queries.shape[1], LANES), np.float32)
    buffers = _buffers(2, queries.shape[1])
    k = buffers[0]
    v = buffers[1]
    for game in range(len(queries)):
        q = queries[game]
        z = outputs[game]
        for head in range(0, q.shape[1] // 2, LANES):
            _copy(keys[game], head, k, 0)
            _copy(values[game], head, v, 0)
            for t in range(len(q)):
                total = _exponentiate(_load(q, t, head), k, t, weights)
                output = full(0), full(0)
                for u in range(t + 1):
                    output = _plus(output, load(weights, u, 0), _load(v, u, 0))
                _store(z, t, head, _scaled(full(1) / total, output))


@_kernel
def softmax_backward(
    queries: Array,
    keys: Array,
    values: Array,
    outputs: Array,
    doutputs: Array,
    dqueries: Array,
    dkeys: Array,
    dvalues: Array,
) -> None:
    """Fill `dqueries`, `dkeys` and `dvalues` for softmax attention."""
    weights = np.empty((queries.shape[1], LANES), np.float32)
    buffers = _buffers(4, queries.shape[1])
    k = buffers[0]
    v = buffers[1]
    dk = buffers[2]
    dv = buffers[3]
    for game in range(len(queries)):
        q = queries[game]
        z = outputs[game]
        dq = dqueries[game]
        dz = doutputs[game]
        for head in range(0, q.shape[1] // 2, LANES):
            _copy(keys[game], head, k, 0)
            _copy(values[game], head, v, 0)
            dk[:] = 0
            dv[:] = 0
            for t in range(len(q)):
                query = _load(q, t, head)
                total = _exponentiate(query, k, t, weights)
                # `weights` holds only the softmax's numerators. Dividing `doutput` by their total,
                # once, saves dividing each weight.
                doutput = _scaled(full(1) / total, _load(dz, t, head))
                # The attention-weighted mean of `doutput . value`, over the moves attended to.
                mean = _dot(doutput, _load(z, t, head))
                dquery = full(0), full(0)
                for u in range(t + 1):
                    weight = load(weights, u, 0)
                    dscore = weight * (_dot(doutput, _load(v, u, 0)) - mean)
                    dquery = _plus(dquery, dscore, _load(k, u, 0))
                    _store(dk, u, 0, _plus(_load(dk, u, 0), dscore, query))
                    _store(dv, u, 0, _plus(_load(dv, u, 0), weight, doutput))
                _store(dq, t, head, dquery)
            _copy(dk, 0, dkeys[game], head)
            _copy(dv, 0, dvalues[game], head)
