"""Mamba (Gu and Dao, 2023): a gated, selective state-space layer.

It has E inner channels, each with a state of size N. `models.kernels.scan` has the equations.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.config import ModelConfig
from models.hooks import HookPoint
from models.kernels.scan import selective_scan
from models.layers.block import Block
from models.layers.layer import Layer
from models.layers.norm import EPSILON
from models.layers.parts import Parts, repeated

_WIDTH_PER_RANK = 16
"""The step sizes come from a projection whose rank is d_model divided by this."""
_MIN_INITIAL_STEP = 1e-3
_MAX_INITIAL_STEP = 1e-1


class CausalConvolution(nn.Module):
    """Convolves each channel of (B, T, channels) over the latest `span` moves.

    It is written as a sum of shifted copies of the input, which compiles to one loop.
    """

    start: Tensor | None
    """(channels,): the input at a start token, before the first move. None if there is none."""

    def __init__(self, channels: int, span: int) -> None:
        super().__init__()
        bound = span**-0.5
        self.weight = nn.Parameter(_uniform(bound, span, channels))
        self.bias = nn.Parameter(_uniform(bound, channels))
        self.register_buffer("start", None)

    def forward(self, x: Tensor) -> Tensor:
        length = x.shape[1]
        span = len(self.weight)
        if self.start is not None:
            x = _after(self.start, x)
        padded = F.pad(x, (0, 0, length + span - 1 - x.shape[1], 0))  # zeros before the game
        y: Tensor = self.bias
        for shift, weight in enumerate(self.weight.unbind()):
            y = torch.addcmul(y, padded[:, shift : shift + length], weight)
        return y


class Mamba(Layer):
    """The Mamba mixer, from (B, T, d_model) to (B, T, d_model).

    The step sizes' weights, A and D are bare parameters, not `nn.Linear` layers, so that the
    model's general initialisation and weight decay skip them.
    """

    start_u: Tensor | None
    """(E,): the scan's input at a start token, before the first move. None if there is none."""
    start_delta: Tensor
    start_B: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        channels = config.expand * config.d_model
        rank = math.ceil(config.d_model / _WIDTH_PER_RANK)
        self.sizes = [rank, config.d_state, config.d_state]
        """The widths of the three outputs of `select`: the step sizes' input, B and C."""
        self.up = nn.Linear(config.d_model, channels, bias=False)
        self.gate = nn.Linear(config.d_model, channels, bias=False)
        self.convolution = CausalConvolution(channels, config.d_conv)
        self.select = nn.Linear(channels, sum(self.sizes), bias=False)
        self.norms = nn.ModuleList(_inner_norm(config, size) for size in self.sizes)
        self.dt_weight = nn.Parameter(_uniform(rank**-0.5, channels, rank))
        self.dt_bias = nn.Parameter(step_size_bias(channels))
        decay_rates = torch.arange(1.0, config.d_state + 1)
        self.A_log = nn.Parameter(decay_rates.log().repeat(channels, 1))
        self.D = nn.Parameter(torch.ones(channels))
        self.hook_delta = HookPoint()  # (B, T, E)
        self.hook_scan_out = HookPoint()  # (B, T, E)
        self.out = nn.Linear(channels, config.d_model, bias=False)
        for name in ("start_u", "start_delta", "start_B"):
            self.register_buffer(name, None)

    def forward(self, x: Tensor) -> Tensor:
        u, delta, B, C = self._scan_inputs(x)
        y = self._scan(u, self.hook_delta(delta), B, C) + self.D * u
        y = self.hook_scan_out(y)
        return self.out(y * F.silu(self.gate(x)))

    def _scan_inputs(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The input u and the step sizes, each (B, T, E), and B and C, each (B, T, N)."""
        u = F.silu(self.convolution(self.up(x)))
        low_rank, B, C = self.select(u).split(self.sizes, dim=-1)
        low_rank = self.norms[0](low_rank)
        B = self.norms[1](B)
        C = self.norms[2](C)
        delta = F.softplus(F.linear(low_rank, self.dt_weight) + self.dt_bias)
        return u, delta, B, C

    def _scan(self, u: Tensor, delta: Tensor, B: Tensor, C: Tensor) -> Tensor:
        A = -self.A_log.exp()
        if self.start_u is None:
            return selective_scan(u, delta, A, B, C)
        u = _after(self.start_u, u)
        delta = _after(self.start_delta, delta)
        B = _after(self.start_B, B)
        C = F.pad(C, (0, 0, 1, 0))  # the start's own output is not needed
        return selective_scan(u, delta, A, B, C)[:, 1:]

    def remember_start(self, x: Tensor) -> None:
        u, delta, B, _ = self._scan_inputs(x)
        self.start_u = u[0, 0]
        self.start_delta = delta[0, 0]
        self.start_B = B[0, 0]
        self.convolution.start = self.up(x)[0, 0]


def _after(start: Tensor, x: Tensor) -> Tensor:
    """Put `start` (channels,) before the first move of each game in `x` (B, T, channels)."""
    return torch.cat([start.expand(len(x), 1, -1), x], dim=1)


def step_size_bias(size: int) -> Tensor:
    """Initial biases (size,) whose softplus is log-uniform from 0.001 to 0.1, as in the paper."""
    log_delta = torch.empty(size).uniform_(math.log(_MIN_INITIAL_STEP), math.log(_MAX_INITIAL_STEP))
    delta = log_delta.exp()
    return delta.expm1().log()  # the inverse of softplus


def _inner_norm(config: ModelConfig, width: int) -> nn.Module:
    if config.inner_norms:
        return nn.RMSNorm(width, EPSILON)
    return nn.Identity()


def _uniform(bound: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(-bound, bound)


def _block(config: ModelConfig) -> Block:
    return Block(config, "mamba", Mamba(config))


PARTS = Parts(repeated(_block))
