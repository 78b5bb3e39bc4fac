"""Causal attention with many narrow heads: its plain PyTorch form, and its fused one for a CPU.

Stick-breaking attention is that of Tan et al. (arXiv 2410.17980). Here a move also attends to
itself, and scores are not scaled. q, k, v and z are (B, T, P * H): see `by_head`.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from models.kernels import launch, stick_loops
from models.kernels.simd import LANES
from othello.support.errors import require

FUSED_HEAD_WIDTH = 2
_FORWARD = {"stick_breaking": stick_loops.stick_forward, "softmax": stick_loops.softmax_forward}
_BACKWARD = {"stick_breaking": stick_loops.stick_backward, "softmax": stick_loops.softmax_backward}


def attention_weights(scores: Tensor, visible: Tensor, kind: str) -> Tensor:
    """Scores (..., moves attended to) to weights of that shape, which are 0 where not `visible`.

    Stick-breaking goes from the newest move to the oldest. Each takes a share `sigmoid(score)` of
    the weight that newer moves have left, so the weights add up to at most 1.
    """
    if kind == "softmax":
        return scores.masked_fill(~visible, -torch.inf).softmax(dim=-1)
    log_left = F.logsigmoid(-scores) * visible
    log_left_after = log_left.flip(-1).cumsum(dim=-1).flip(-1)
    # What a move takes is exp(score) times what it leaves.
    return (scores + log_left_after).masked_fill(~visible, -torch.inf).exp()


def plain_pattern(q: Tensor, k: Tensor, n_heads: int, kind: str) -> Tensor:
    """(B, H, T, T). Matrix products are slow for so few channels, so these go one at a time."""
    queries = q.mT.split(n_heads, dim=1)  # (B, H, T) for each channel
    keys = k.mT.split(n_heads, dim=1)
    products = [a[..., None] * b[..., None, :] for a, b in zip(queries, keys, strict=True)]
    scores = reduce(torch.add, products)
    visible = torch.ones(scores.shape[-2:], dtype=torch.bool, device=q.device).tril()
    return attention_weights(scores, visible, kind)


def weighted_values(pattern: Tensor, v: Tensor) -> Tensor:
    values = v.mT.split(pattern.shape[1], dim=1)
    outputs = [(pattern * channel[..., None, :]).sum(dim=-1) for channel in values]
    return torch.cat(outputs, dim=1).mT


def can_fuse(q: Tensor, k: Tensor, v: Tensor, n_heads: int) -> bool:
    """Forward-mode derivatives would pass the kernel by, so they get the plain form too."""
    return (
        launch.can_fuse(q, k, v)
        and q.shape == k.shape == v.shape
        and n_heads % LANES == 0
        and q.shape[2:] == (FUSED_HEAD_WIDTH * n_heads,)
        and (torch.compiler.is_compiling() or not _has_tangent(q, k, v))
    )


def _has_tangent(*tensors: Tensor) -> bool:
    return any(unpack_dual(each).tangent is not None for each in tensors)


def fused_attention(q: Tensor, k: Tensor, v: Tensor, n_heads: int, kind: str) -> Tensor:
    """`weighted_values(plain_pattern(...), v)`, for inputs that pass `can_fuse`."""
    require(  # the loops check no bounds
        can_fuse(q, k, v, n_heads),
        f"fused attention takes float32 CPU tensors of one shape, with a multiple of {LANES} "
        f"heads of width {FUSED_HEAD_WIDTH}",
    )
    return _attend(q, k, v, kind)


def by_head(x: Tensor, n_heads: int) -> Tensor:
    """(..., P * H) to (..., H, P). All the heads' first channels lie together, for the kernel."""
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
    dq, dk, dv = (q.new_empty(q.shape) for _ in range(3))
    launch.launch_by_game(_BACKWARD[kind], q, k, v, z, dz, dq, dk, dv)
    return dq, dk, dv


def _plain_form(kind: str) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
    """`_attend`, as a function that torch can differentiate any number of times."""

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return weighted_values(plain_pattern(q, k, q.shape[-1] // FUSED_HEAD_WIDTH, kind), v)

    return attend


def _save(ctx: Any, inputs: tuple[Tensor, Tensor, Tensor, str], output: Tensor) -> None:
    q, k, v, ctx.kind = inputs
    ctx.save_for_backward(q, k, v, output)


def _backward(ctx: Any, dz: Tensor) -> tuple[Tensor | None, ...]:
    q, k, v, z = ctx.saved_tensors
    if torch.is_grad_enabled():  # a higher derivative is to follow
        pull_back = torch.func.vjp(_plain_form(ctx.kind), q, k, v)[1]
        return *pull_back(dz), None
    return *_gradients(q, k, v, z, dz, ctx.kind), None


_attend.register_fake(lambda q, *_: q.new_empty(q.shape))
_gradients.register_fake(lambda q, *_: tuple(q.new_empty(q.shape) for _ in range(3)))
_attend.register_autograd(_backward, setup_context=_save)
