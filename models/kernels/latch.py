"""The latch's recurrence. Each token has K detectors, and the state is D wide.

Tokens are (B, T). Their values, and the states that result, are (B, T, D). The letters are those of
the equations in `docs/models.md`.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from models.hooks import Tap
from models.kernels import derivatives, latch_loops
from models.kernels.launch import can_fuse, launch
from models.kernels.simd import LANES
from othello.support.errors import require

_MIN_GAMES_PER_THREAD = 2


class Weights(NamedTuple):
    """The parameters of the recurrence."""

    h0: Tensor
    """(D,): the state before the first move."""
    W: Tensor
    """(tokens, K, D): the weights with which each detector reads the state."""
    b: Tensor
    """(tokens, K): the detectors' biases."""
    O: Tensor  # noqa: E741
    """(tokens, K, D): the weights with which each detector opens the gates."""
    e: Tensor
    """(tokens, D): the gates' biases, which alone set the gates when no detector is on."""


def _no_tap(name: str, move: int, x: Tensor) -> Tensor:
    return x


def plain_latch(tokens: Tensor, values: Tensor, weights: Weights, tap: Tap = _no_tap) -> Tensor:
    """Return the state after each move, (B, T, D), computed move by move in plain PyTorch.

    `tap` sees the "detectors", the "gate" and the "state" at each move, and may replace them.
    """
    h = weights.h0.expand(len(tokens), -1)
    sign = torch.ones_like(weights.h0)
    sign[: len(sign) // 2] = -1  # the first half of the state changes sign at every move
    states = []
    for move, (m, c) in enumerate(zip(tokens.unbind(1), values.unbind(1), strict=True)):
        detector_input = (weights.W[m] @ h[..., None])[..., 0] + weights.b[m]
        u = tap("detectors", move, detector_input.relu())
        gate_input = (u[:, None] @ weights.O[m])[:, 0] + weights.e[m]
        z = tap("gate", move, gate_input.sigmoid())
        h = tap("state", move, (1 - z) * sign * h + z * c)
        states.append(h)
    return torch.stack(states, dim=1)


def fused_latch(tokens: Tensor, values: Tensor, weights: Weights) -> Tensor:
    """`plain_latch` as a kernel, for float32 on a CPU."""
    if derivatives.is_transformed():
        return plain_latch(tokens, values, weights)
    n_tokens, K, D = weights.W.shape
    shapes = [tensor.shape for tensor in (values, *weights)]
    expected_shapes = [
        (*tokens.shape, D),  # values
        (D,),  # h0
        (n_tokens, K, D),  # W
        (n_tokens, K),  # b
        (n_tokens, K, D),  # O
        (n_tokens, D),  # e
    ]
    require(  # the loops check no bounds
        can_fuse(values, *weights)
        and shapes == expected_shapes
        and D % (2 * LANES) == 0
        and ((tokens >= 0) & (tokens < n_tokens)).all(),
        f"the fused latch takes float32 CPU tensors, a width that is a multiple of {2 * LANES}, "
        f"and tokens from 0 to {n_tokens - 1}, one for each value",
    )
    return _Fused.apply(tokens.int(), values, *weights)


class _Fused(torch.autograd.Function):
    """Joins the kernels in `latch_loops` to autograd. The kernels fill their outputs in place."""

    @staticmethod
    def forward(ctx: Any, tokens: Tensor, values: Tensor, *parameters: Tensor) -> Tensor:
        weights = Weights(*parameters)
        n_detectors = weights.b.shape[1]
        states = values.new_empty(values.shape)
        gates = values.new_empty(values.shape)
        detectors = values.new_empty(*tokens.shape, n_detectors)
        inputs = (tokens, values, weights.h0[None], weights.W, weights.b, weights.O, weights.e)
        outputs = (states, gates, detectors)
        launch(latch_loops.forward, len(tokens), *inputs, *outputs, grain=_MIN_GAMES_PER_THREAD)
        ctx.save_for_backward(tokens, values, states, gates, detectors, *weights)
        return states

    @staticmethod
    def backward(ctx: Any, dstates: Tensor) -> tuple[Tensor | None, ...]:
        tokens, values, states, gates, detectors, *parameters = ctx.saved_tensors
        if derivatives.needs_plain_backward():

            def plain_form(values: Tensor, *parameters: Tensor) -> Tensor:
                return plain_latch(tokens, values, Weights(*parameters))

            return None, *derivatives.plain_backward(plain_form, (values, *parameters), dstates)

        weights = Weights(*parameters)
        n_games = len(tokens)
        n_tokens = len(weights.W)
        from_forward = (tokens, weights.h0[None], states, detectors)

        # First the activations' gradients, with the games shared between the threads.
        dh = states.new_zeros(n_games, states.shape[-1])
        dvalues = values.new_empty(values.shape)
        dgates = gates.new_empty(gates.shape)
        ddetectors = detectors.new_empty(detectors.shape)
        inputs = (*from_forward, gates, values, weights.W, weights.O, dstates)
        outputs = (dh, dvalues, dgates, ddetectors)
        launch(latch_loops.backward, n_games, *inputs, *outputs, grain=_MIN_GAMES_PER_THREAD)

        # Then the weights' gradients, with the tokens shared between the threads.
        dweights = [
            weight.new_empty(weight.shape)
            for weight in (weights.W, weights.b, weights.O, weights.e)
        ]
        launch(latch_loops.weight_gradients, n_tokens, *from_forward, dgates, ddetectors, *dweights)

        dh0 = dh.sum(dim=0)
        return None, dvalues, dh0, *dweights
