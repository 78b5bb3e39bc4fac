"""Mamba-2 (Dao and Gu, 2024).

All the channels of a head share one decay rate, so the scan is one masked matrix product. The E
inner channels form H heads of P channels, and each channel has a state of size N.
"""

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from models.config import ModelConfig
from models.hooks import HookPoint
from models.layers.block import Block
from models.layers.layer import Layer
from models.layers.mamba import CausalConvolution, step_size_bias
from models.layers.norm import EPSILON
from models.layers.parts import Parts, repeated

_STEP_WEIGHT_STD = 0.02
"""The standard deviation of the initial weights that compute the step sizes."""
_INITIAL_DECAY_RATES = (1, 16)
"""The range from which each head's initial -A is drawn, uniformly."""


def matrix_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    """y_t = sum over s <= t of (C_t . B_s) exp(A (delta_{s+1} + ... + delta_t)) delta_s u_s.

    u and y are (B, T, H, P); delta is (B, T, H); A is (H,); B and C are (B, T, N).
    """
    log_decay = rearrange((delta * A).cumsum(dim=1), "b t h -> b h t 1")
    length = u.shape[1]
    future = torch.ones(length, length, dtype=torch.bool, device=u.device).triu(1)
    # The mask comes before the exponential, which would overflow on the future's positive values.
    decay = (log_decay - log_decay.mT).masked_fill(future, -torch.inf).exp()
    weights = decay * (C @ B.mT)[:, None]  # (B, H, T, T), indexed [t, s]
    inputs = rearrange(u * delta[..., None], "b t h p -> b h t p")
    return rearrange(weights @ inputs, "b h t p -> b t h p")


class Mamba2(Layer):
    """The Mamba-2 mixer, from (B, T, d_model) to (B, T, d_model)."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        channels = config.expand * config.d_model
        n_heads = config.n_heads
        self.sizes = [channels, config.d_state, config.d_state]
        """The widths of the convolution's three outputs: u, B and C."""
        self.up = nn.Linear(config.d_model, sum(self.sizes), bias=False)
        self.gate = nn.Linear(config.d_model, channels, bias=False)
        self.convolution = CausalConvolution(sum(self.sizes), config.d_conv)
        self.dt_weight = nn.Parameter(torch.randn(n_heads, config.d_model) * _STEP_WEIGHT_STD)
        self.dt_bias = nn.Parameter(step_size_bias(n_heads))
        decay_rates = torch.empty(n_heads).uniform_(*_INITIAL_DECAY_RATES)
        self.A_log = nn.Parameter(decay_rates.log())
        self.D = nn.Parameter(torch.ones(n_heads))
        self.hook_delta = HookPoint()  # (B, T, H)
        self.hook_scan_out = HookPoint()  # (B, T, E)
        self.out = nn.Linear(channels, config.d_model, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        convolved = F.silu(self.convolution(self.up(x)))
        u, B, C = convolved.split(self.sizes, dim=-1)
        u = rearrange(u, "b t (h p) -> b t h p", h=len(self.D))
        delta = F.softplus(F.linear(x, self.dt_weight) + self.dt_bias)
        delta = self.hook_delta(delta)
        A = -self.A_log.exp()
        y = matrix_scan(u, delta, A, B, C) + self.D[:, None] * u
        y = self.hook_scan_out(y.flatten(2))
        y = y * F.silu(self.gate(x))
        return self.out(F.rms_norm(y, y.shape[-1:], eps=EPSILON))


def _block(config: ModelConfig) -> Block:
    return Block(config, "mamba", Mamba2(config))


PARTS = Parts(repeated(_block))
