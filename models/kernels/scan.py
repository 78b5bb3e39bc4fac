"""Mamba's selective scan:

    h_t = exp(delta_t A) h_{t-1} + delta_t B_t u_t        y_t = C_t . h_t

There are E channels, each with a state h of size N. The input u, the step sizes delta and the
output y are (B, T, E); A is (E, N) and negative; B and C are (B, T, N).
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.kernels import derivatives, scan_loops
from models.kernels.launch import can_fuse, launch_by_game
from othello.support.errors import require

_CHUNK_LENGTH = 8


def selective_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    """Return y: by the fused kernel on a CPU, and by plain PyTorch elsewhere or in float64."""
    if u.device.type != "cpu" or u.dtype == torch.float64:
        return chunked_scan(u, delta, A, B, C)
    return fused_scan(u.float(), delta.float(), A.float(), B.float(), C.float())


def chunked_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    """Return y, computed in plain PyTorch on chunks of 8 moves.

    All the chunks are scanned at once, each from a state of zero. A second scan then carries the
    state from chunk to chunk. That takes 14 sequential steps, not 59. Nothing is divided by a
    decay, so nothing can overflow.
    """
    length = u.shape[1]
    u = _in_chunks(u.to(A.dtype))
    delta = _in_chunks(delta.to(A.dtype))
    B = _in_chunks(B.to(A.dtype))
    C = _in_chunks(C.to(A.dtype))

    # These two are (B, chunks, moves in a chunk, E, N).
    states_from_zero = _scan(
        decays=(delta[..., None] * A).exp(),
        inputs=(delta * u)[..., None] * B[..., None, :],
        dim=2,
    )
    decay_since_start = (delta.cumsum(dim=2)[..., None] * A).exp()

    # A chunk starts with the state at the end of the chunk before. Both are (B, chunks, E, N).
    end_states = _scan(decay_since_start[:, :, -1], states_from_zero[:, :, -1], dim=1)
    start_states = F.pad(end_states[:, :-1], (0, 0, 0, 0, 1, 0))

    states = torch.addcmul(states_from_zero, decay_since_start, start_states[:, :, None])
    y = (states * C[..., None, :]).sum(dim=-1)
    return y.flatten(1, 2)[:, :length]


def _in_chunks(x: Tensor) -> Tensor:
    """Reshape (B, T, width) to (B, chunks, moves in a chunk, width), with zeros at the end."""
    padding = -x.shape[1] % _CHUNK_LENGTH
    return F.pad(x, (0, 0, 0, padding)).unflatten(1, (-1, _CHUNK_LENGTH))


def _scan(decays: Tensor, inputs: Tensor, dim: int) -> Tensor:
    """The states `h_t = decay_t * h_{t-1} + input_t` along `dim`, starting from zero."""
    first_input, *later_inputs = inputs.unbind(dim)
    later_decays = decays.unbind(dim)[1:]
    states = [first_input]
    for decay, new_input in zip(later_decays, later_inputs, strict=True):
        states.append(torch.addcmul(new_input, decay, states[-1]))
    return torch.stack(states, dim)


# As custom operators, the kernels pass through torch.compile and autograd like built-in ones.
@torch.library.custom_op("othello::scan", mutates_args=())
def _run_kernel(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    _require_fit(u, delta, A, B, C)
    y = u.new_empty(u.shape)
    _launch(scan_loops.forward, A, u, delta, B, C, y)
    return y


fused_scan = derivatives.fused_or_plain(_run_kernel, chunked_scan)
"""`chunked_scan` as a kernel, for float32 on a CPU."""


def _require_fit(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor) -> None:
    """Refuse inputs that the loops, which check no bounds, would overrun."""
    shapes = ", ".join(str(tuple(tensor.shape)) for tensor in (u, delta, A, B, C))
    require(
        can_fuse(u, delta, A, B, C)
        and (u.ndim, A.ndim) == (3, 2)
        and delta.shape == u.shape
        and len(A) == u.shape[2]
        and B.shape == C.shape == (*u.shape[:2], A.shape[1]),
        "the fused scan takes float32 CPU tensors: u and delta (B, T, E), A (E, N), and B and C "
        f"(B, T, N). These are {shapes}",
    )


@torch.library.custom_op("othello::scan_backward", mutates_args=())
def _gradients(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, dy: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    du = u.new_empty(u.shape)
    ddelta = delta.new_empty(delta.shape)
    dB = B.new_empty(B.shape)
    dC = C.new_empty(C.shape)
    # Each game has its own dA, so that the sum does not depend on the order of the threads.
    dA_by_game = A.new_empty(len(u), *A.T.shape)
    _launch(scan_loops.backward, A, u, delta, B, C, dy, du, ddelta, dA_by_game, dB, dC)
    dA = dA_by_game.sum(dim=0).T.contiguous()
    return du, ddelta, dA, dB, dC


def _launch(kernel: Callable[..., None], A: Tensor, *by_game: Tensor) -> None:
    """Every thread gets all of A, as (N, E), and some of the games of the other tensors."""
    A_transposed = np.ascontiguousarray(A.detach().numpy().T)
    launch_by_game(partial(kernel, A_transposed), *by_game)


def _save_inputs(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _backward(ctx: Any, dy: Tensor) -> tuple[Tensor, ...]:
    u, delta, A, B, C = ctx.saved_tensors
    if derivatives.needs_plain_backward():
        return derivatives.plain_backward(chunked_scan, (u, delta, A, B, C), dy)
    return _gradients(u, delta, A, B, C, dy)


# torch.compile traces with these "fake" functions, which give only the shapes of the outputs.
def _fake_output(u: Tensor, *_: Tensor) -> Tensor:
    return u.new_empty(u.shape)


def _fake_gradients(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, dy: Tensor
) -> tuple[Tensor, ...]:
    return tuple(tensor.new_empty(tensor.shape) for tensor in (u, delta, A, B, C))


_run_kernel.register_fake(_fake_output)
_gradients.register_fake(_fake_gradients)
_run_kernel.register_autograd(_backward, setup_context=_save_inputs)
