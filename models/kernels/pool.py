"""The detector head's pooling: a soft maximum over the G detectors of each of 64 moves.

h is (..., D), U is (G * 64, D) and a is (G * 64,). Detector g of move j is row `64 * g + j`.
"""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numba import njit
from torch import Tensor

from models.kernels.launch import launch
from models.kernels.simd import LANES, exp2, full, load, maximum, store

_LOG2_E = np.float32(1 / math.log(2))


def plain_pool(detectors: Tensor) -> Tensor:
    """The detectors' values `U h + a`, as (..., G, 64), to each move's score (..., 64)."""
    return detectors.logsumexp(dim=-2)


def fused_pool(h: Tensor, U: Tensor, a: Tensor, quantum: float = 0.0) -> Tensor:
    """For float32 on a CPU, with D a multiple of 16.

    With a `quantum`, the backward pass rounds each detector's gradient that is smaller than that,
    at random and without bias, to it or to 0. Nearly all become 0, and cost nothing.
    """
    return _Fused.apply(h.reshape(-1, h.shape[-1]), U, a, quantum).view(*h.shape[:-1], 64)


def _plain_form(h: Tensor, U: Tensor, a: Tensor) -> Tensor:
    return plain_pool(F.linear(h, U, a).unflatten(-1, (-1, 64)))


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, h: Tensor, U: Tensor, a: Tensor, quantum: float) -> Tensor:
        shares, (peaks, sums) = h @ U.T, h.new_empty(2, len(h), 64)
        launch(_exponentiate, len(h), shares, a[None], peaks, sums, grain=128)
        ctx.save_for_backward(h, U, a, shares, sums)
        ctx.quantum = quantum
        return sums.log().add_(peaks)

    @staticmethod
    def backward(ctx: Any, dpooled: Tensor) -> tuple[Tensor | None, ...]:
        h, U, a, shares, sums = ctx.saved_tensors
        if torch.is_grad_enabled():  # a higher derivative is to follow
            return *torch.func.vjp(_plain_form, h, U, a)[1](dpooled), None
        parts = torch.get_num_threads()  # each sums its own rows' gradients
        dh, dU, da = h.new_zeros(h.shape), U.new_zeros(parts, *U.shape), U.new_zeros(parts, len(U))
        quantum = h.new_tensor([ctx.quantum])
        owed = quantum * (torch.rand(len(h), 2) if ctx.quantum else h.new_zeros(len(h), 2))
        launch(_backward, parts, quantum, owed, h, U, shares, sums, dpooled, dh, dU, da)
        return dh, dU.sum(dim=0), da.sum(dim=0), None


@njit(cache=True, nogil=True)
def _exponentiate(
    first: int, end: int, x: np.ndarray, bias: np.ndarray, peaks: np.ndarray, sums: np.ndarray
) -> None:
    """Turns rows of x into exp(x + bias - peak), where a peak is the greatest of one move's."""
    for row in range(first, end):
        for move in range(0, 64, LANES):
            peak, total = full(-np.inf), full(0)
            for at in range(move, x.shape[1], 64):
                peak = maximum(peak, load(x, row, at) + load(bias, 0, at))
            for at in range(move, x.shape[1], 64):
                share = exp2((load(x, row, at) + load(bias, 0, at) - peak) * full(_LOG2_E))
                store(x, row, at, share)
                total = total + share
            store(peaks, row, move, peak)
            store(sums, row, move, total)


@njit(cache=True, nogil=True, error_model="numpy")
def _backward(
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
    """The rounding is systematic sampling: small gradients add up, from a random offset, and the
    one that completes a quantum gets it. Half of the moves go at a time, so that their rows of U
    and dU stay in the cache."""
    (n, D), parts, step = h.shape, len(da), quantum[0]
    for part, half in np.ndindex(end - first, 2):
        part += first
        for row in range(n * part // parts, n * (part + 1) // parts):
            owed = offsets[row, half]
            for move in range(32 * half, 32 * half + 32):
                if owed + abs(dpooled[row, move]) <= step:
                    owed += abs(dpooled[row, move])
                    continue
                scale = dpooled[row, move] / sums[row, move]
                for i in range(move, len(U), 64):
                    gradient = shares[row, i] * scale
                    if abs(gradient) <= step:
                        owed += abs(gradient)
                        if owed <= step:
                            continue
                        owed, gradient = owed - step, np.copysign(step, gradient)
                    at = part * len(U) + i
                    da[part, i] += gradient
                    for d in range(0, D, LANES):
                        store(dh, row, d, load(dh, row, d) + full(gradient) * load(U, i, d))
                        store(dU, at, d, load(dU, at, d) + full(gradient) * load(h, row, d))
