"""Causal attention as one operation, for training on a CPU. q, k, v and z are (B, T, H, P)."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from models.kernels import attention_loops
from models.kernels.launch import launch_by_game
from models.kernels.simd import LANES
from othello.engine.notation import CONTEXT
from othello.support.errors import require


def can_fuse(q: Tensor) -> bool:
    is_plain = q.device.type == "cpu" and q.dtype == torch.float32
    return is_plain and q.shape[1] <= CONTEXT and q.shape[-1] % LANES == 0


@torch.library.custom_op("othello::attention", mutates_args=())
def fused_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    z = q.new_empty(q.shape)
    _launch(attention_loops.forward, q, k, v, z)
    return z


@torch.library.custom_op("othello::attention_backward", mutates_args=())
def _backward(q: Tensor, k: Tensor, v: Tensor, dz: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    dq, dk, dv = (q.new_empty(q.shape) for _ in range(3))
    _launch(attention_loops.backward, q, k, v, dz, dq, dk, dv)
    return dq, dk, dv


def _launch(kernel: Callable[..., None], *tensors: Tensor) -> None:
    shape = tensors[0].shape
    require(  # the kernels check no bounds
        all(can_fuse(each) and each.shape == shape for each in tensors),
        f"fused attention takes float32 CPU tensors of one shape, with heads a multiple of {LANES}",
    )
    launch_by_game(partial(kernel, shape[-1]), *(each.flatten(2) for each in tensors))


def _save_inputs(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


fused_attention.register_fake(lambda q, k, v: q.new_empty(q.shape))
_backward.register_fake(lambda q, *_: tuple(q.new_empty(q.shape) for _ in range(3)))
fused_attention.register_autograd(
    lambda ctx, dz: _backward(*ctx.saved_tensors, dz), setup_context=_save_inputs
)
