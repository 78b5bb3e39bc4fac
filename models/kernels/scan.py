"""Mamba's selective scan:

    h_t = exp(delta_t A) h_{t-1} + delta_t B_t u_t        y_t = C_t . h_t

u, delta and y are (B, T, E); A is (E, N) and negative; B and C are (B, T, N).
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.kernels import scan_loops
from models.kernels.launch import launch_by_game

_CHUNK = 8


def selective_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    """The fused kernel on a CPU, and plain PyTorch elsewhere or in float64."""
    if u.device.type != "cpu" or u.dtype == torch.float64:
        return chunked_scan(u, delta, A, B, C)
    return fused_scan(u.float(), delta.float(), A.float(), B.float(), C.float())


def chunked_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    """Every chunk of moves is scanned from zero at once, and then the chunks' ends are scanned.

    That is 14 steps in turn, not 59. No decay is ever divided by, so none can overflow.
    """
    length = u.shape[1]
    u, delta, B, C = (
        F.pad(each.to(A.dtype), (0, 0, 0, -length % _CHUNK)).unflatten(1, (-1, _CHUNK))
        for each in (u, delta, B, C)
    )
    within = _scan((delta[..., None] * A).exp(), (delta * u)[..., None] * B[..., None, :], dim=2)
    since_start = (delta.cumsum(dim=2)[..., None] * A).exp()
    ends = _scan(since_start[:, :, -1], within[:, :, -1], dim=1)
    before = F.pad(ends[:, :-1], (0, 0, 0, 0, 1, 0))
    states = torch.addcmul(within, since_start, before[:, :, None])
    return (states * C[..., None, :]).sum(dim=-1).flatten(1, 2)[:, :length]


def _scan(decay: Tensor, inputs: Tensor, dim: int) -> Tensor:
    state, *later = inputs.unbind(dim)
    states = [state]
    for factor, x in zip(decay.unbind(dim)[1:], later, strict=True):
        states.append(torch.addcmul(x, factor, states[-1]))
    return torch.stack(states, dim)


# As custom operators, the kernels pass through torch.compile and autograd like built-in ones.
@torch.library.custom_op("othello::scan", mutates_args=())
def fused_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    y = u.new_empty(u.shape)
    _over_games(scan_loops.forward, A, u, delta, B, C, y)
    return y


@torch.library.custom_op("othello::scan_backward", mutates_args=())
def _scan_backward(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, dy: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    du, ddelta, dB, dC = (each.new_empty(each.shape) for each in (u, delta, B, C))
    dA = A.new_empty(len(u), *A.T.shape)  # one for each game, so that no thread's order matters
    _over_games(scan_loops.backward, A, u, delta, B, C, dy, du, ddelta, dA, dB, dC)
    return du, ddelta, dA.sum(dim=0).T.contiguous(), dB, dC


def _over_games(kernel: Callable[..., None], A: Tensor, *by_game: Tensor) -> None:
    launch_by_game(partial(kernel, np.ascontiguousarray(A.detach().numpy().T)), *by_game)


def _save_inputs(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


fused_scan.register_fake(lambda u, *_: u.new_empty(u.shape))
_scan_backward.register_fake(lambda *inputs: tuple(x.new_empty(x.shape) for x in inputs[:5]))
fused_scan.register_autograd(
    lambda ctx, dy: _scan_backward(*ctx.saved_tensors, dy), setup_context=_save_inputs
)
