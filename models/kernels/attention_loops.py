"""Causal attention's CPU kernels, in float32. q, k, v and z are (B, T, H * P), with T <= 64.

One head of one game fits in the first-level cache, so (B, H, T, T) never exists, and the masked
half is mostly skipped. A pattern is laid out [key, query]: with 16 queries in a vector, the softmax
needs no sum across lanes.
"""

import math

import numpy as np
from numba import njit

from models.kernels.simd import LANES, broadcast, exp2, full, load, maximum, store

_PADDED = 64
_MASK = np.tril(np.full((_PADDED, _PADDED), -np.inf, np.float32), -1)
# Counting references to arrays, with atomic operations, would take longer than the arithmetic.
_helper = njit(_nrt=False, forceinline=True)


@_helper
def _tile(
    out: np.ndarray, a: np.ndarray, b: np.ndarray, row: int, column: int, start: int, stop: int
) -> None:
    """4 rows and 16 columns of `out = a[:, start:stop] @ b[start:stop]`."""
    s0 = s1 = s2 = s3 = full(0)
    for i in range(start, stop):
        line = load(b, i, column)
        s0 = s0 + broadcast(a, row, i) * line
        s1 = s1 + broadcast(a, row + 1, i) * line
        s2 = s2 + broadcast(a, row + 2, i) * line
        s3 = s3 + broadcast(a, row + 3, i) * line
    store(out, row, column, s0)
    store(out, row + 1, column, s1)
    store(out, row + 2, column, s2)
    store(out, row + 3, column, s3)


@_helper
def _pairs(out: np.ndarray, by_key: np.ndarray, by_query: np.ndarray, turned: np.ndarray) -> None:
    """`out = by_key @ by_query.T`, wherever a query of a vector may see the key."""
    for t in range(_PADDED):
        for p in range(len(turned)):
            turned[p, t] = by_query[t, p]
    for query in range(0, _PADDED, LANES):
        for key in range(0, query + LANES, 4):
            _tile(out, by_key, turned, key, query, 0, len(turned))


@_helper
def _sum_over_keys(out: np.ndarray, weights: np.ndarray, by_key: np.ndarray, length: int) -> None:
    for query in range(0, length, 4):
        for column in range(0, out.shape[1], LANES):
            _tile(out, weights.T, by_key, query, column, 0, query + 4)


@_helper
def _sum_over_queries(
    out: np.ndarray, weights: np.ndarray, by_query: np.ndarray, length: int
) -> None:
    for key in range(0, length, 4):
        for column in range(0, out.shape[1], LANES):
            _tile(out, weights, by_query, key, column, key, length)


@_helper
def _softmax(scores: np.ndarray, scale: float) -> None:
    factor = full(scale / math.log(2))
    for query in range(0, _PADDED, LANES):
        top, total = full(-np.inf), full(0)
        for key in range(query + LANES):
            score = load(scores, key, query) * factor + load(_MASK, key, query)
            store(scores, key, query, score)
            top = maximum(top, score)
        for key in range(query + LANES):
            weight = exp2(load(scores, key, query) - top)
            store(scores, key, query, weight)
            total = total + weight
        share = full(1) / total
        for key in range(query + LANES):
            store(scores, key, query, load(scores, key, query) * share)


@_helper
def _softmax_backward(gradient: np.ndarray, pattern: np.ndarray, scale: float) -> None:
    for query in range(0, _PADDED, LANES):
        mean = full(0)
        for key in range(query + LANES):
            mean = mean + load(pattern, key, query) * load(gradient, key, query)
        for key in range(query + LANES):
            centred = load(gradient, key, query) - mean
            store(gradient, key, query, centred * load(pattern, key, query) * full(scale))


@_helper
def _read(head: np.ndarray, game: np.ndarray, first: int) -> None:
    for t in range(len(game)):
        for p in range(0, head.shape[1], LANES):
            store(head, t, p, load(game, t, first + p))


@_helper
def _write(game: np.ndarray, head: np.ndarray, first: int) -> None:
    for t in range(len(game)):
        for p in range(0, head.shape[1], LANES):
            store(game, t, first + p, load(head, t, p))


@njit(cache=True, nogil=True)
def _forward_game(width: int, q: np.ndarray, k: np.ndarray, v: np.ndarray, z: np.ndarray) -> None:
    heads = np.zeros((4, _PADDED, width), np.float32)
    Q, K, V, out = heads[0], heads[1], heads[2], heads[3]
    turned = np.empty((width, _PADDED), np.float32)
    pattern = np.empty((_PADDED, _PADDED), np.float32)
    for first in range(0, q.shape[1], width):
        _read(Q, q, first)
        _read(K, k, first)
        _read(V, v, first)
        _pairs(pattern, K, Q, turned)
        _softmax(pattern, width**-0.5)
        _sum_over_keys(out, pattern, V, len(q))
        _write(z, out, first)


@njit(cache=True, nogil=True)
def _backward_game(
    width: int,
    q: np.ndarray,
    k: np.ndarray,
    v: np.ndarray,
    dz: np.ndarray,
    dq: np.ndarray,
    dk: np.ndarray,
    dv: np.ndarray,
) -> None:
    heads = np.zeros((5, _PADDED, width), np.float32)
    Q, K, V, dZ, out = heads[0], heads[1], heads[2], heads[3], heads[4]
    turned = np.empty((width, _PADDED), np.float32)
    squares = np.empty((2, _PADDED, _PADDED), np.float32)
    pattern, dscores = squares[0], squares[1]
    for first in range(0, q.shape[1], width):
        _read(Q, q, first)
        _read(K, k, first)
        _read(V, v, first)
        _read(dZ, dz, first)
        _pairs(pattern, K, Q, turned)
        _softmax(pattern, width**-0.5)
        _pairs(dscores, V, dZ, turned)
        _softmax_backward(dscores, pattern, width**-0.5)
        _sum_over_keys(out, dscores, K, len(q))
        _write(dq, out, first)
        _sum_over_queries(out, dscores, Q, len(q))
        _write(dk, out, first)
        _sum_over_queries(out, pattern, dZ, len(q))
        _write(dv, out, first)


@njit(cache=True, nogil=True)
def forward(width: int, q: np.ndarray, k: np.ndarray, v: np.ndarray, z: np.ndarray) -> None:
    for g in range(len(q)):
        _forward_game(width, q[g], k[g], v[g], z[g])


@njit(cache=True, nogil=True)
def backward(
    width: int,
    q: np.ndarray,
    k: np.ndarray,
    v: np.ndarray,
    dz: np.ndarray,
    dq: np.ndarray,
    dk: np.ndarray,
    dv: np.ndarray,
) -> None:
    for g in range(len(q)):
        _backward_game(width, q[g], k[g], v[g], dz[g], dq[g], dk[g], dv[g])
