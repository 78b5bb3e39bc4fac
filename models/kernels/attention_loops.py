"""Causal attention's CPU kernels. q, k, v and z are (B, T, H * P), with T <= 64.

Those may be float32 or bfloat16. Either way, the arithmetic is in float32.

The kernels work on one head of one game at a time, which fits in the CPU's first-level cache. So
the whole pattern (B, H, T, T) is never stored, and its masked half is mostly skipped. A head's
pattern is indexed [key, query]: with 16 queries in a vector, the softmax needs no sum across lanes.

`width` is P, the number of channels in a head. Q, K and V hold one head, padded to (64, P).
"""

import math

import numpy as np
from numba import njit

from models.kernels.simd import LANES, broadcast, exp2, full, load, maximum, store, transpose_block
from othello.support.jit import cached_njit

_PADDED_LENGTH = 64
"""The moves of a game, rounded up to a whole number of vectors."""
_MASK = np.tril(np.full((_PADDED_LENGTH, _PADDED_LENGTH), -np.inf, np.float32), -1)
"""Indexed [key, query]: -inf where the key comes after the query, and 0 elsewhere."""

# The numba flags in this folder's kernels:
# - `_nrt=False` stops numba counting references to arrays. It counts with atomic operations, which
#   would take longer than the arithmetic.
# - `forceinline=True` compiles a helper into the loop that calls it.
# - `nogil=True` releases Python's lock, so that `launch.py` can run a kernel on several threads.
# - `cache=True` keeps the compiled code on disk for later processes.
# - `error_model="numpy"` makes a division by zero give inf or NaN, so numba adds no check for it.
_inline = njit(_nrt=False, forceinline=True)


@_inline
def _multiply_tile(
    out: np.ndarray, a: np.ndarray, b: np.ndarray, row: int, column: int, start: int, stop: int
) -> None:
    """Fill 4 rows and 16 columns of `out = a[:, start:stop] @ b[start:stop]`.

    The tile's top left corner is (`row`, `column`). The four rows' sums stay in registers.
    """
    s0 = full(0)
    s1 = full(0)
    s2 = full(0)
    s3 = full(0)
    for i in range(start, stop):
        vector = load(b, i, column)
        s0 = s0 + broadcast(a, row, i) * vector
        s1 = s1 + broadcast(a, row + 1, i) * vector
        s2 = s2 + broadcast(a, row + 2, i) * vector
        s3 = s3 + broadcast(a, row + 3, i) * vector
    store(out, row, column, s0)
    store(out, row + 1, column, s1)
    store(out, row + 2, column, s2)
    store(out, row + 3, column, s3)


@_inline
def _dot_products(
    out: np.ndarray, by_key: np.ndarray, by_query: np.ndarray, transposed: np.ndarray
) -> None:
    """`out = by_key @ by_query.T`, except where the key is masked for a whole vector of queries.

    `transposed` is scratch space for `by_query.T`.
    """
    for t in range(0, _PADDED_LENGTH, LANES):
        for p in range(0, len(transposed), LANES):
            transpose_block(by_query, t, p, transposed)
    for query in range(0, _PADDED_LENGTH, LANES):
        for key in range(0, query + LANES, 4):
            _multiply_tile(out, by_key, transposed, key, query, 0, len(transposed))


@_inline
def _sum_over_keys(out: np.ndarray, weights: np.ndarray, by_key: np.ndarray, length: int) -> None:
    """`out = weights.T @ by_key`, for `length` queries, skipping most of the masked keys."""
    for query in range(0, length, 4):
        for column in range(0, out.shape[1], LANES):
            _multiply_tile(out, weights.T, by_key, query, column, 0, query + 4)


@_inline
def _sum_over_queries(
    out: np.ndarray, weights: np.ndarray, by_query: np.ndarray, length: int
) -> None:
    """`out = weights @ by_query`, for `length` keys, skipping most of the masked queries."""
    for key in range(0, length, 4):
        for column in range(0, out.shape[1], LANES):
            _multiply_tile(out, weights, by_query, key, column, key, length)


@_inline
def _softmax(scores: np.ndarray, scale: float) -> None:
    """Scale and mask the scores, and replace them by their softmax over the keys, in place."""
    factor = full(scale / math.log(2))  # exp(x) is exp2(x / log(2))
    for query in range(0, _PADDED_LENGTH, LANES):
        peak = full(-np.inf)
        total = full(0)
        for key in range(query + LANES):
            score = load(scores, key, query) * factor + load(_MASK, key, query)
            store(scores, key, query, score)
            peak = maximum(peak, score)
        for key in range(query + LANES):
            weight = exp2(load(scores, key, query) - peak)
            store(scores, key, query, weight)
            total = total + weight
        reciprocal = full(1) / total
        for key in range(query + LANES):
            store(scores, key, query, load(scores, key, query) * reciprocal)


@_inline
def _softmax_backward(gradient: np.ndarray, pattern: np.ndarray, scale: float) -> None:
    """Turn the pattern's gradient into the unscaled scores' gradient, in place."""
    for query in range(0, _PADDED_LENGTH, LANES):
        mean = full(0)
        for key in range(query + LANES):
            mean = mean + load(pattern, key, query) * load(gradient, key, query)
        for key in range(query + LANES):
            centred = load(gradient, key, query) - mean
            store(gradient, key, query, centred * load(pattern, key, query) * full(scale))


@_inline
def _read_head(head: np.ndarray, game: np.ndarray, first: int) -> None:
    """Copy the head that starts at channel `first` of `game`, (T, H * P), to `head`."""
    for t in range(len(game)):
        for p in range(0, head.shape[1], LANES):
            store(head, t, p, load(game, t, first + p))


@_inline
def _write_head(game: np.ndarray, head: np.ndarray, first: int) -> None:
    """The inverse of `_read_head`."""
    for t in range(len(game)):
        for p in range(0, head.shape[1], LANES):
            store(game, t, first + p, load(head, t, p))


@cached_njit(nogil=True)
def _scratch(count: int, height: int, width: int) -> np.ndarray:
    """`count` matrices of zeros, placed so that no vector lies across two cache lines."""
    size = count * height * width
    memory = np.zeros(size + LANES, np.float32)
    skipped = -(np.int64(memory.ctypes.data) // memory.itemsize) % LANES
    return memory[skipped : skipped + size].reshape(count, height, width)


@cached_njit(nogil=True)
def _forward_game(width: int, q: np.ndarray, k: np.ndarray, v: np.ndarray, z: np.ndarray) -> None:
    buffers = _scratch(4, _PADDED_LENGTH, width)
    Q = buffers[0]
    K = buffers[1]
    V = buffers[2]
    out = buffers[3]
    transposed = _scratch(1, width, _PADDED_LENGTH)[0]
    pattern = _scratch(1, _PADDED_LENGTH, _PADDED_LENGTH)[0]
    for first in range(0, q.shape[1], width):
        _read_head(Q, q, first)
        _read_head(K, k, first)
        _read_head(V, v, first)
        _dot_products(pattern, K, Q, transposed)
        _softmax(pattern, width**-0.5)
        _sum_over_keys(out, pattern, V, len(q))
        _write_head(z, out, first)


@cached_njit(nogil=True)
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
    buffers = _scratch(5, _PADDED_LENGTH, width)
    Q = buffers[0]
    K = buffers[1]
    V = buffers[2]
    dZ = buffers[3]
    out = buffers[4]
    transposed = _scratch(1, width, _PADDED_LENGTH)[0]
    matrices = _scratch(2, _PADDED_LENGTH, _PADDED_LENGTH)
    pattern = matrices[0]
    dscores = matrices[1]
    for first in range(0, q.shape[1], width):
        _read_head(Q, q, first)
        _read_head(K, k, first)
        _read_head(V, v, first)
        _read_head(dZ, dz, first)
        # The forward pass did not store the pattern, so compute it again.
        _dot_products(pattern, K, Q, transposed)
        _softmax(pattern, width**-0.5)
        # The gradient of the scores, and from that the gradients of q, k and v.
        _dot_products(dscores, V, dZ, transposed)
        _softmax_backward(dscores, pattern, width**-0.5)
        _sum_over_keys(out, dscores, K, len(q))
        _write_head(dq, out, first)
        _sum_over_queries(out, dscores, Q, len(q))
        _write_head(dk, out, first)
        _sum_over_queries(out, pattern, dZ, len(q))
        _write_head(dv, out, first)


@cached_njit(nogil=True)
def forward(width: int, q: np.ndarray, k: np.ndarray, v: np.ndarray, z: np.ndarray) -> None:
    """Fill z with the attention's output."""
    for game in range(len(q)):
        _forward_game(width, q[game], k[game], v[game], z[game])


@cached_njit(nogil=True)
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
    """Fill dq, dk and dv, given dz."""
    for game in range(len(q)):
        _backward_game(width, q[game], k[game], v[game], dz[game], dq[game], dk[game], dv[game])
