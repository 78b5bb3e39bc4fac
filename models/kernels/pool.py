"""The detector head's pooling: a soft maximum over the G detectors of each of 64 moves.

The input h is (..., D), the weights U are (G * 64, D) and the biases a are (G * 64,). Detector g of
move j has the index `64 * g + j`.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from models.kernels import derivatives, pool_loops
from models.kernels.launch import can_fuse, launch
from models.kernels.simd import LANES
from othello.support.errors import require

N_SQUARES = 64
"""The number of moves that the head scores: one for each square."""
_MIN_POSITIONS_PER_THREAD = 128
"""The fewest positions that are worth a thread: about two games, as in `launch_by_game`."""


def plain_pool(detectors: Tensor) -> Tensor:
    """Pool the detectors' values `U h + a`, (..., G, 64), into each move's score, (..., 64)."""
    return detectors.logsumexp(dim=-2)


def can_fuse_pool(h: Tensor, U: Tensor, a: Tensor) -> bool:
    """Whether `fused_pool` accepts tensors of these devices, dtypes and shapes."""
    return (
        can_fuse(h, U, a)
        and a.ndim == 1
        and len(a) > 0
        and len(a) % N_SQUARES == 0
        and h.ndim > 0
        and U.shape == (len(a), h.shape[-1])
        and h.shape[-1] % LANES == 0
    )


def fused_pool(h: Tensor, U: Tensor, a: Tensor, quantum: float = 0.0) -> Tensor:
    """Compute the detectors and pool them into (..., 64), for inputs that pass `can_fuse_pool`.

    With a `quantum`, the backward pass rounds each detector's gradient that is smaller than the
    quantum, at random and without bias, to either the quantum or 0. Nearly all of them become 0,
    and so cost nothing.
    """
    require(  # the loops check no bounds
        can_fuse_pool(h, U, a),
        f"the fused pooling takes float32 CPU tensors: h (..., D) with D a multiple of {LANES}, "
        "U (G * 64, D) and a (G * 64,)",
    )
    if derivatives.is_transformed():
        return _plain_form(h, U, a)
    positions = h.reshape(-1, h.shape[-1])
    scores = _Fused.apply(positions, U, a, quantum)
    return scores.view(*h.shape[:-1], N_SQUARES)


def _plain_form(h: Tensor, U: Tensor, a: Tensor) -> Tensor:
    """`fused_pool`, as a function that torch can differentiate any number of times."""
    detectors = F.linear(h, U, a).unflatten(-1, (-1, N_SQUARES))
    return plain_pool(detectors)


class _Fused(torch.autograd.Function):
    """Joins the kernels in `pool_loops` to autograd. Here h is (positions, D)."""

    @staticmethod
    def forward(ctx: Any, h: Tensor, U: Tensor, a: Tensor, quantum: float) -> Tensor:
        shares = h @ U.T  # the kernel turns these, in place, into the softmax's numerators
        peaks, sums = h.new_empty(2, len(h), N_SQUARES)
        arguments = (shares, a[None], peaks, sums)
        launch(pool_loops.exponentiate, len(h), *arguments, grain=_MIN_POSITIONS_PER_THREAD)
        ctx.save_for_backward(h, U, a, shares, sums)
        ctx.quantum = quantum
        return sums.log().add_(peaks)

    @staticmethod
    def backward(ctx: Any, dpooled: Tensor) -> tuple[Tensor | None, ...]:
        h, U, a, shares, sums = ctx.saved_tensors
        if derivatives.needs_plain_backward():
            return *derivatives.plain_backward(_plain_form, (h, U, a), dpooled), None

        # Each thread takes one part of the positions, and adds to its own copy of dU and da.
        n_parts = torch.get_num_threads()
        dh = h.new_zeros(h.shape)
        dU = U.new_zeros(n_parts, *U.shape)
        da = U.new_zeros(n_parts, len(U))

        # The rounding starts from a random offset, for each position and each half of the moves.
        quantum = h.new_tensor([ctx.quantum])
        fractions = torch.rand(len(h), 2) if ctx.quantum else h.new_zeros(len(h), 2)
        offsets = quantum * fractions

        inputs = (quantum, offsets, h, U, shares, sums, dpooled)
        launch(pool_loops.backward, n_parts, *inputs, dh, dU, da)
        return dh, dU.sum(dim=0), da.sum(dim=0), None
