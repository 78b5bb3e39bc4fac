"""Causal attention as one operation, for training on a CPU.

The queries q, keys k, values v and outputs z are (B, T, H, P): H heads of P channels each.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from models.kernels import attention_loops, derivatives
from models.kernels.launch import launch_by_game
from models.kernels.simd import LANES
from othello.engine.notation import CONTEXT
from othello.support.errors import require


def can_fuse(q: Tensor) -> bool:
    """Whether `fused_attention` accepts tensors of this device, dtype and shape."""
    is_readable = q.device.type == "cpu" and q.dtype in (torch.float32, torch.bfloat16)
    return is_readable and q.ndim == 4 and q.shape[1] <= CONTEXT and q.shape[-1] % LANES == 0


def plain_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Return z = softmax(q . k / sqrt(P)) v, under the causal mask, in plain PyTorch."""
    length = q.shape[1]
    future = torch.ones(length, length, dtype=torch.bool, device=q.device).triu(1)
    scores = torch.einsum("bthp,bshp->bhts", q, k) * q.shape[-1] ** -0.5
    pattern = scores.masked_fill(future, -torch.inf).softmax(dim=-1)
    return torch.einsum("bhts,bshp->bthp", pattern, v)


@torch.library.custom_op("othello::attention", mutates_args=())
def _attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    z = q.new_empty(q.shape)
    _launch(attention_loops.forward, q, k, v, z)
    return z


fused_attention = derivatives.fused_or_plain(_attend, plain_attention)
"""`plain_attention` as a kernel, for inputs that pass `can_fuse`."""


@torch.library.custom_op("othello::attention_backward", mutates_args=())
def _gradients(q: Tensor, k: Tensor, v: Tensor, dz: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    dq = q.new_empty(q.shape)
    dk = q.new_empty(q.shape)
    dv = q.new_empty(q.shape)
    _launch(attention_loops.backward, q, k, v, dz, dq, dk, dv)
    return dq, dk, dv


def _launch(kernel: Callable[..., None], *tensors: Tensor) -> None:
    shape = tensors[0].shape
    require(  # the kernels check no bounds
        all(can_fuse(tensor) and tensor.shape == shape for tensor in tensors),
        "fused attention takes float32 or bfloat16 CPU tensors of one shape, with heads a "
        f"multiple of {LANES}",
    )
    head_width = shape[-1]
    with_heads_joined = [tensor.flatten(2) for tensor in tensors]
    launch_by_game(partial(kernel, head_width), *with_heads_joined)


def _save_inputs(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _backward(ctx: Any, dz: Tensor) -> tuple[Tensor, ...]:
    q, k, v = ctx.saved_tensors
    if derivatives.needs_plain_backward():
        return derivatives.plain_backward(plain_attention, (q, k, v), dz)
    return _gradients(q, k, v, dz)


# torch.compile traces with these "fake" functions, which give only the shapes of the outputs.
def _fake_output(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return q.new_empty(q.shape)


def _fake_gradients(q: Tensor, *_: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return q.new_empty(q.shape), q.new_empty(q.shape), q.new_empty(q.shape)


_attend.register_fake(_fake_output)
_gradients.register_fake(_fake_gradients)
_attend.register_autograd(_backward, setup_context=_save_inputs)
