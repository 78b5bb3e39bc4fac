"""The latch's recurrence. Each token has K detectors, and the state is D wide.

Tokens are (B, T). Their values, and the states that result, are (B, T, D).
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from models.hooks import Tap
from models.kernels import latch_loops
from models.kernels.launch import can_fuse, launch
from models.kernels.simd import LANES
from othello.support.errors import require


class Weights(NamedTuple):
    h0: Tensor
    """(D,): the state before the first move."""
    W: Tensor
    """(tokens, K, D): what the detectors read."""
    b: Tensor
    """(tokens, K)"""
    O: Tensor  # noqa: E741
    """(tokens, K, D): the gates that they open."""
    e: Tensor
    """(tokens, D): the gates when no detector is on."""


def plain_latch(
    tokens: Tensor, values: Tensor, weights: Weights, tap: Tap = lambda name, move, x: x
) -> Tensor:
    h, states = weights.h0.expand(len(tokens), -1), []
    sign = torch.ones_like(weights.h0)
    sign[: len(sign) // 2] = -1
    for t, (m, c) in enumerate(zip(tokens.unbind(1), values.unbind(1), strict=True)):
        u = tap("detectors", t, ((weights.W[m] @ h[..., None])[..., 0] + weights.b[m]).relu())
        z = tap("gate", t, ((u[:, None] @ weights.O[m])[:, 0] + weights.e[m]).sigmoid())
        h = tap("state", t, (1 - z) * sign * h + z * c)
        states.append(h)
    return torch.stack(states, dim=1)


def fused_latch(tokens: Tensor, values: Tensor, weights: Weights) -> Tensor:
    """For float32 on a CPU. It has first derivatives only."""
    n_tokens, K, D = weights.W.shape
    shapes = [
        (*tokens.shape, D),
        (D,),
        (n_tokens, K, D),
        (n_tokens, K),
        (n_tokens, K, D),
        (n_tokens, D),
    ]
    require(  # the loops check no bounds
        can_fuse(values, *weights)
        and [each.shape for each in (values, *weights)] == shapes
        and D % (2 * LANES) == 0
        and ((tokens >= 0) & (tokens < n_tokens)).all(),
        f"the fused latch takes float32 CPU tensors, a width that is a multiple of {2 * LANES}, "
        f"and tokens from 0 to {n_tokens - 1}, one for each value",
    )
    return _Fused.apply(tokens.int(), values, *weights)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tokens: Tensor, values: Tensor, *parameters: Tensor) -> Tensor:
        weights = Weights(*parameters)
        states, gates = values.new_empty(values.shape), values.new_empty(values.shape)
        detectors = values.new_empty(*tokens.shape, weights.b.shape[1])
        inputs, trace = (tokens, values, weights.h0[None]), (states, gates, detectors)
        launch(latch_loops.forward, len(tokens), *inputs, *weights[1:], *trace, grain=2)
        ctx.save_for_backward(tokens, values, *trace, *weights)
        return states

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dstates: Tensor) -> tuple[Tensor | None, ...]:
        tokens, values, states, gates, detectors, *parameters = ctx.saved_tensors
        weights, dh = Weights(*parameters), states.new_zeros(len(tokens), states.shape[-1])
        dvalues, dgates, ddetectors, *dweights = (
            each.new_empty(each.shape) for each in (values, gates, detectors, *weights[1:])
        )
        trace, dtrace = (tokens, weights.h0[None], states, detectors), (dgates, ddetectors)
        inputs = gates, values, weights.W, weights.O, dstates
        launch(latch_loops.backward, len(tokens), *trace, *inputs, dh, dvalues, *dtrace, grain=2)
        launch(latch_loops.weight_gradients, len(weights.W), *trace, *dtrace, *dweights)
        return None, dvalues, dh.sum(dim=0), *dweights
