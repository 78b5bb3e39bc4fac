"""Mamba's selective scan:

    h_t = exp(delta_t A) h_{t-1} + delta_t B_t u_t        y_t = C_t . h_t

u, delta and y are (B, T, E); A is (E, N) and negative; B and C are (B, T, N).
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from models.layers import scan_kernels
from othello.engine.threads import run_in_slices


def selective_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    """The fused kernel on a CPU, and plain PyTorch elsewhere or in float64."""
    if u.device.type != "cpu" or u.dtype == torch.float64:
        return plain_scan(u, delta, A, B, C)
    return fused_scan(u.float(), delta.float(), A.float(), B.float(), C.float())


def plain_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    state, outputs = A.new_zeros(len(u), *A.shape), []
    for u_t, delta_t, B_t, C_t in zip(*(each.unbind(1) for each in (u, delta, B, C)), strict=True):
        state = (delta_t[..., None] * A).exp() * state + (delta_t * u_t)[..., None] * B_t[:, None]
        outputs.append((state * C_t[:, None]).sum(dim=-1))
    return torch.stack(outputs, dim=1)


# As custom operators, the kernels pass through torch.compile and autograd like built-in ones.
@torch.library.custom_op("othello::scan", mutates_args=())
def fused_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    y = u.new_empty(u.shape)
    _over_games(scan_kernels.forward, A, u, delta, B, C, y)
    return y


@torch.library.custom_op("othello::scan_backward", mutates_args=())
def _scan_backward(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, dy: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    du, ddelta, dB, dC = (each.new_empty(each.shape) for each in (u, delta, B, C))
    dA = A.new_empty(len(u), *A.T.shape)  # one for each game, so that no thread's order matters
    _over_games(scan_kernels.backward, A, u, delta, B, C, dy, du, ddelta, dA, dB, dC)
    return du, ddelta, dA.sum(dim=0).T.contiguous(), dB, dC


def _over_games(kernel: Callable[..., None], A: Tensor, *by_game: Tensor) -> None:
    by_state = np.ascontiguousarray(A.detach().numpy().T)
    arrays = [tensor.detach().contiguous().numpy() for tensor in by_game]

    def work(games: slice) -> None:
        kernel(by_state, *(array[games] for array in arrays))

    run_in_slices(work, len(arrays[0]), torch.get_num_threads(), grain=2)


def _save_inputs(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


fused_scan.register_fake(lambda u, *_: u.new_empty(u.shape))
_scan_backward.register_fake(lambda *inputs: tuple(x.new_empty(x.shape) for x in inputs[:5]))
fused_scan.register_autograd(
    lambda ctx, dy: _scan_backward(*ctx.saved_tensors, dy), setup_context=_save_inputs
)
