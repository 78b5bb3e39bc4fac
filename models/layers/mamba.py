"""Mamba (Gu and Dao, 2023): a gated, selective state-space layer."""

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


class CausalConvolution(nn.Module):
    """A convolution over moves for each channel, as shifted sums, which compile to one loop."""

    def __init__(self, channels: int, span: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(_uniform(span**-0.5, span, channels))
        self.bias = nn.Parameter(_uniform(span**-0.5, channels))

    def forward(self, x: Tensor) -> Tensor:
        padded = F.pad(x, (0, 0, len(self.weight) - 1, 0))
        y: Tensor = self.bias
        for i, tap in enumerate(self.weight.unbind()):
            y = torch.addcmul(y, padded[:, i : i + x.shape[1]], tap)
        return y


class Mamba(Layer):
    """The step sizes, A and D are bare parameters, safe from generic init and weight decay."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        channels, rank = config.expand * config.d_model, math.ceil(config.d_model / 16)
        self.sizes = [rank, config.d_state, config.d_state]
        self.up = nn.Linear(config.d_model, channels, bias=False)
        self.gate = nn.Linear(config.d_model, channels, bias=False)
        self.convolution = CausalConvolution(channels, config.d_conv)
        self.select = nn.Linear(channels, sum(self.sizes), bias=False)
        self.norms = nn.ModuleList(
            nn.RMSNorm(size, EPSILON) if config.inner_norms else nn.Identity()
            for size in self.sizes
        )
        self.dt_weight = nn.Parameter(_uniform(rank**-0.5, channels, rank))
        self.dt_bias = nn.Parameter(step_size_bias(channels))
        self.A_log = nn.Parameter(torch.arange(1.0, config.d_state + 1).log().repeat(channels, 1))
        self.D = nn.Parameter(torch.ones(channels))
        self.hook_delta, self.hook_scan_out = HookPoint(), HookPoint()  # (B, T, E)
        self.out = nn.Linear(channels, config.d_model, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        u = F.silu(self.convolution(self.up(x)))
        parts = self.select(u).split(self.sizes, dim=-1)
        low_rank, B, C = (norm(part) for norm, part in zip(self.norms, parts, strict=True))
        delta = self.hook_delta(F.softplus(F.linear(low_rank, self.dt_weight) + self.dt_bias))
        y = self.hook_scan_out(selective_scan(u, delta, -self.A_log.exp(), B, C) + self.D * u)
        return self.out(y * F.silu(self.gate(x)))


def step_size_bias(size: int) -> Tensor:
    """Biases whose softplus is log-uniform from 0.001 to 0.1, as in the paper."""
    delta = torch.empty(size).uniform_(math.log(1e-3), math.log(1e-1)).exp()
    return delta.expm1().log()


def _uniform(bound: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(-bound, bound)


PARTS = Parts(repeated(lambda config: Block(config, "mamba", Mamba(config))))
