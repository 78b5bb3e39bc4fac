"""Mamba-2 (Dao and Gu, 2024). With one decay a head, its scan is one masked matrix product."""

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


def matrix_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    """y_t = sum over s <= t of (C_t . B_s) exp(A (delta_{s+1} + ... + delta_t)) delta_s u_s.

    u and y are (B, T, H, P); delta is (B, T, H); A is (H,); B and C are (B, T, N).
    """
    log_decay = rearrange((delta * A).cumsum(dim=1), "b t h -> b h t 1")
    length = u.shape[1]
    future = torch.ones(length, length, dtype=torch.bool, device=u.device).triu(1)
    # Masked before the exponential, where the future's positive values would overflow.
    decay = (log_decay - log_decay.mT).masked_fill(future, -torch.inf).exp()
    y = (decay * (C @ B.mT)[:, None]) @ rearrange(u * delta[..., None], "b t h p -> b h t p")
    return rearrange(y, "b h t p -> b t h p")


class Mamba2(Layer):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        channels, heads = config.expand * config.d_model, config.n_heads
        self.sizes = [channels, config.d_state, config.d_state]
        self.up = nn.Linear(config.d_model, sum(self.sizes), bias=False)
        self.gate = nn.Linear(config.d_model, channels, bias=False)
        self.convolution = CausalConvolution(sum(self.sizes), config.d_conv)
        self.dt_weight = nn.Parameter(torch.randn(heads, config.d_model) * 0.02)
        self.dt_bias = nn.Parameter(step_size_bias(heads))
        self.A_log = nn.Parameter(torch.empty(heads).uniform_(1, 16).log())
        self.D = nn.Parameter(torch.ones(heads))
        self.hook_delta = HookPoint()  # (B, T, H)
        self.hook_scan_out = HookPoint()  # (B, T, E)
        self.out = nn.Linear(channels, config.d_model, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        u, B, C = F.silu(self.convolution(self.up(x))).split(self.sizes, dim=-1)
        u = rearrange(u, "b t (h p) -> b t h p", h=len(self.D))
        delta = self.hook_delta(F.softplus(F.linear(x, self.dt_weight) + self.dt_bias))
        y = matrix_scan(u, delta, -self.A_log.exp(), B, C) + self.D[:, None] * u
        y = self.hook_scan_out(y.flatten(2)) * F.silu(self.gate(x))
        return self.out(F.rms_norm(y, y.shape[-1:], eps=EPSILON))


PARTS = Parts(repeated(lambda config: Block(config, "mamba", Mamba2(config))))
