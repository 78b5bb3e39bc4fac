"""Causal attention with many narrow heads: its plain PyTorch form, and its fused one for a CPU.

Stick-breaking attention is that of Tan et al. (arXiv 2410.17980). Here a move also attends to
itself, and scores are not scaled. The queries q, keys k, values v and outputs z are (B, T, P * H),
for H heads of P channels: see `by_head`. `kind` is "stick_breaking" or "softmax".
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from models.kernels import derivatives, launch, stick_loops
from models.kernels.simd import LANES
from othello.support.errors import require

FUSED_HEAD_WIDTH = 2
"""The only number of channels in a head that the kernels take."""
_FORWARD = {"stick_breaking": stick_loops.stick_forward, "softmax": stick_loops.softmax_forward}
_BACKWARD = {"stick_breaking": stick_loops.stick_backward, "softmax": stick_loops.softmax_backward}


def attention_weights(scores: Tensor, visible: Tensor, kind: str) -> Tensor:
    """Turn scores (..., moves attended to) into weights of that shape, 0 where not `visible`.

    Stick-breaking goes from the newest move to the oldest. Each takes a share `sigmoid(score)` of
    the weight that newer moves have left, so the weights add up to at most 1.
    """
    if kind == "softmax":
        return scores.masked_fill(~visible, -torch.inf).softmax(dim=-1)
    log_share_left = F.logsigmoid(-scores) * visible
    # The weight that remains once a move, and all the newer moves, have taken their shares.
    log_remaining = log_share_left.flip(-1).cumsum(dim=-1).flip(-1)
    # The weight that a move takes is exp(score) times the weight that remains after it.
    return (scores + log_remaining).masked_fill(~visible, -torch.inf).exp()


def plain_pattern(q: Tensor, k: Tensor, n_heads: int, kind: str) -> Tensor:
    """The attention pattern (B, H, T, T), indexed [query, key].

    Matrix products are slow for so few channels, so the scores are summed one channel at a time.
    """
    queries = q.mT.split(n_heads, dim=1)  # (B, H, T) for each channel
    keys = k.mT.split(n_heads, dim=1)
    products = [
        query[..., None] * key[..., None, :] for query, key in zip(queries, keys, strict=True)
    ]
    scores = reduce(torch.add, products)
    visible = torch.ones(scores.shape[-2:], dtype=torch.bool, device=q.device).tril()
    return attention_weights(scores, visible, kind)


def weighted_values(pattern: Tensor, v: Tensor) -> Tensor:
    """Return z: each head's values, summed with the weights in `pattern`, (B, H, T, T)."""
    n_heads = pattern.shape[1]
    values = v.mT.split(n_heads, dim=1)  # (B, H, T) for each channel
    outputs = [(pattern * channel[..., None, :]).sum(dim=-1) for channel in values]
    return torch.cat(outputs, dim=1).mT


def can_fuse(q: Tensor, k: Tensor, v: Tensor, n_heads: int) -> bool:
    """Whether `fused_attention` accepts these inputs."""
    return (
        launch.can_fuse(q, k, v)
        and q.shape == k.shape == v.shape
        and n_heads % LANES == 0
        and q.shape[2:] == (FUSED_HEAD_WIDTH * n_heads,)
    )


def fused_attention(q: Tensor, k: Tensor, v: Tensor, n_heads: int, kind: str) -> Tensor:
    """`weighted_values(plain_pattern(...), v)`, for inputs that pass `can_fuse`."""
    require(  # the loops check no bounds
        can_fuse(q, k, v, n_heads),
        f"fused attention takes float32 CPU tensors of one shape, with a multiple of {LANES} "
        f"heads of width {FUSED_HEAD_WIDTH}",
    )
    if derivatives.is_transformed():
        return _plain_form(kind)(q, k, v)
    return _attend(q, k, v, kind)


def by_head(x: Tensor, n_heads: int) -> Tensor:
    """View (..., P * H) as (..., H, P).

    For the kernel's sake, the flat form has the first channel of every head, then the second.
    """
    return x.unflatten(-1, (-1, n_heads)).mT


def join_heads(x: Tensor) -> Tensor:
    """The inverse of `by_head`."""
    return x.mT.flatten(-2)


@torch.library.custom_op("othello::narrow_attention", mutates_args=())
def _attend(q: Tensor, k: Tensor, v: Tensor, kind: str) -> Tensor:
    z = q.new_empty(q.shape)
    launch.launch_by_game(_FORWARD[kind], q, k, v, z)
    return z


@torch.library.custom_op("othello::narrow_attention_backward", mutates_args=())
def _gradients(
    q: Tensor, k: Tensor, v: Tensor, z: Tensor, dz: Tensor, kind: str
) -> tuple[Tensor, Tensor, Tensor]:
    dq = q.new_empty(q.shape)
    dk = q.new_empty(q.shape)
    dv = q.new_empty(q.shape)
    launch.launch_by_game(_BACKWARD[kind], q, k, v, z, dz, dq, dk, dv)
    return dq, dk, dv


def _plain_form(kind: str) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
    """`_attend`, as a function that torch can differentiate any number of times."""

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        n_heads = q.shape[-1] // FUSED_HEAD_WIDTH
        pattern = plain_pattern(q, k, n_heads, kind)
        return weighted_values(pattern, v)

    return attend


def _save(ctx: Any, inputs: tuple[Tensor, Tensor, Tensor, str], output: Tensor) -> None:
    q, k, v, kind = inputs
    ctx.kind = kind
    ctx.save_for_backward(q, k, v, output)


def _backward(ctx: Any, dz: Tensor) -> tuple[Tensor | None, ...]:
    q, k, v, z = ctx.saved_tensors
    if derivatives.needs_plain_backward():
        return *derivatives.plain_backward(_plain_form(ctx.kind), (q, k, v), dz), None
    return *_gradients(q, k, v, z, dz, ctx.kind), None


# torch.compile traces with these "fake" functions, which give only the shapes of the outputs.
def _fake_output(q: Tensor, *_: object) -> Tensor:
    return q.new_empty(q.shape)


def _fake_gradients(q: Tensor, *_: object) -> tuple[Tensor, Tensor, Tensor]:
    return q.new_empty(q.shape), q.new_empty(q.shape), q.new_empty(q.shape)


_attend.register_fake(_fake_output)
_gradients.register_fake(_fake_gradients)
_attend.register_autograd(_backward, setup_context=_save)
