"""The detector head's pooling as CPU loops, in float32. `pool.py` has the shapes.

The first axis of an activation is the position: one move of one game. There are 64 moves to score
at each position, so one move's detectors lie 64 apart.

`attention_loops.py` explains the numba flags.
"""

import math

import numpy as np

from models.kernels.simd import LANES, exp2, full, load, maximum, store
from othello.support.jit import cached_njit

_LOG2_E = np.float32(1 / math.log(2))


@cached_njit(nogil=True)
def exponentiate(
    first: int, end: int, x: np.ndarray, bias: np.ndarray, peaks: np.ndarray, sums: np.ndarray
) -> None:
    """Replace x by exp(x + bias - peak), in place, at positions `first` to `end`.

    A move's peak is the greatest `x + bias` among its detectors. `peaks` and `sums`, both
    (positions, 64), receive each move's peak and the sum of its exponentials.
    """
    for position in range(first, end):
        for move in range(0, 64, LANES):
            peak = full(-np.inf)
            total = full(0)
            for i in range(move, x.shape[1], 64):
                peak = maximum(peak, load(x, position, i) + load(bias, 0, i))
            for i in range(move, x.shape[1], 64):
                share = exp2((load(x, position, i) + load(bias, 0, i) - peak) * full(_LOG2_E))
                store(x, position, i, share)
                total = total + share
            store(peaks, position, move, peak)
            store(sums, position, move, total)


@cached_njit(nogil=True, error_model="numpy")
def backward(
    first: int,
    end: int,
    quantum: np.ndarray,
    offsets: np.ndarray,
    h: np.ndarray,
    U: np.ndarray,
    shares: np.ndarray,
    sums: np.ndarray,
    dpooled: np.ndarray,
    dh: np.ndarray,
    dU: np.ndarray,
    da: np.ndarray,
) -> None:
    """Add to dh, dU and da the gradients from parts `first` to `end` of the positions.

    Small gradients are rounded by systematic sampling. Their sizes add up in `owed`, which starts
    at a random offset. The detector that takes `owed` past a quantum gets a whole quantum as its
    gradient, and the others get 0.

    Half of the moves go at a time, so that their detectors' U and dU stay in the CPU's cache.
    """
    n_positions, D = h.shape
    n_parts = len(da)
    step = quantum[0]
    for part, half in np.ndindex(end - first, 2):
        part += first
        for position in range(n_positions * part // n_parts, n_positions * (part + 1) // n_parts):
            owed = offsets[position, half]
            for move in range(32 * half, 32 * half + 32):
                if owed + abs(dpooled[position, move]) <= step:
                    # All of this move's detectors together do not complete a quantum.
                    owed += abs(dpooled[position, move])
                    continue
                scale = dpooled[position, move] / sums[position, move]
                for detector in range(move, len(U), 64):
                    gradient = shares[position, detector] * scale
                    if abs(gradient) <= step:
                        owed += abs(gradient)
                        if owed <= step:
                            continue
                        owed = owed - step
                        gradient = np.copysign(step, gradient)
                    slot = part * len(U) + detector  # the detector, in this part's copy of dU
                    da[part, detector] += gradient
                    for d in range(0, D, LANES):
                        new_dh = load(dh, position, d) + full(gradient) * load(U, detector, d)
                        store(dh, position, d, new_dh)
                        new_dU = load(dU, slot, d) + full(gradient) * load(h, position, d)
                        store(dU, slot, d, new_dU)
