"""Causal self-attention."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.config import ModelConfig
from models.hooks import HookPoint
from models.kernels.attention import can_fuse, fused_attention
from models.layers.layer import Last, Layer
from models.layers.norm import EPSILON
from othello.engine.notation import CONTEXT


class Attention(Layer):
    """Plain matrix products leave the pattern open to hooks. With none there, it can go faster."""

    needs_positions = True
    is_causal = True
    """Its mask is the usual one."""
    mask: Tensor

    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        self.n_heads = config.n_heads
        self.fused = False
        """Use the fused CPU kernel where it applies. It has first derivatives only."""
        self.query = nn.Linear(width, config.d_attention, bias=config.bias)
        self.key = nn.Linear(width, config.d_attention, bias=config.bias)
        self.value = nn.Linear(width, config.d_attention, bias=config.bias)
        self.hook_q, self.hook_k, self.hook_v = (
            HookPoint(),
            HookPoint(),
            HookPoint(),
        )  # (B, T, H, P)
        self.hook_pattern = HookPoint()  # (B, H, T, T)
        self.dropout = nn.Dropout(config.dropout if config.uses("dropout") else 0.0)
        self.hook_z = HookPoint()  # (B, T, H, P)
        self.out = nn.Linear(config.d_attention, width, bias=config.bias)
        future = torch.full((CONTEXT, CONTEXT), -torch.inf).triu(1)
        self.register_buffer("mask", future, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        q, k = self.queries_and_keys(x)
        q, k, v = self.hook_q(q), self.hook_k(k), self.hook_v(self.by_head(self.value(x)))
        return self.out(self.hook_z(self.attend(q, k, v)).flatten(2))

    def attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        if self.fused and can_fuse(q) and not (self.dropout.p or self.hook_pattern.is_hooked):
            return fused_attention(q, k, v)
        if not (q.is_cpu or self.hook_pattern.is_hooked):
            return self.attend_in_one_call(q, k, v)
        length, scale = q.shape[1], q.shape[-1] ** -0.5
        scores = q.transpose(1, 2) @ k.permute(0, 2, 3, 1) * scale + self.mask[:length, :length]
        pattern = self.dropout(self.hook_pattern(scores.softmax(dim=-1)))
        return (pattern @ v.transpose(1, 2)).transpose(1, 2)

    def attend_in_one_call(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        length, dropout = q.shape[1], self.dropout.p * self.training
        mask = None if self.is_causal else self.mask[:length, :length].to(v.dtype)
        q, k, v = (each.transpose(1, 2).to(v.dtype) for each in (q, k, v))
        return F.scaled_dot_product_attention(q, k, v, mask, dropout, self.is_causal).transpose(
            1, 2
        )

    def queries_and_keys(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.by_head(self.query(x)), self.by_head(self.key(x))

    def by_head(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.n_heads, -1))

    def prepare_to_train(self, compiled: bool) -> None:
        self.fused = compiled

    def at_last_move(self, inputs: Tensor, last: Last, *_: Tensor) -> Callable[[Tensor], Tensor]:
        """The earlier moves' keys and values are computed once."""
        games, moves = last
        places = torch.arange(inputs.shape[1], device=moves.device)
        keys, values = (  # (B, H, T, P)
            self.by_head(part(inputs)).transpose(1, 2).contiguous()
            for part in (self.key, self.value)
        )

        def run(x: Tensor) -> Tensor:
            q, k, v = (self.by_head(part(x)) for part in (self.query, self.key, self.value))
            keys[games, :, moves], values[games, :, moves] = k, v
            visible = (places <= moves[:, None])[:, None, None]
            z = F.scaled_dot_product_attention(q[:, :, None], keys, values, visible)
            return self.out(z.flatten(1))

        return run


class SharedQKAttention(Attention):
    """The Reformer's attention (Kitaev et al., 2020): a key is its own query, normalised.

    A move would then attend mostly to itself, so it may do so only if it is the first.
    """

    # The fused kernel and the stored keys both assume the usual mask.
    is_causal = False
    prepare_to_train = Layer.prepare_to_train
    at_last_move = Layer.at_last_move

    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__(config, width)
        del self.key
        self.mask.diagonal()[1:] = -torch.inf

    def queries_and_keys(self, x: Tensor) -> tuple[Tensor, Tensor]:
        q = self.by_head(self.query(x))
        return q, F.rms_norm(q, q.shape[-1:], eps=EPSILON)
