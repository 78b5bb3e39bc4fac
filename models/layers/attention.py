"""Causal self-attention, with H heads of P channels each."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.config import ModelConfig
from models.hooks import HookPoint, is_hooked
from models.kernels.attention import can_fuse, fused_attention
from models.layers.layer import Last, Layer
from models.layers.norm import EPSILON
from othello.engine.notation import CONTEXT


class Attention(Layer):
    """Multi-head causal self-attention, from (B, T, width) to (B, T, width).

    Plain matrix products compute the attention pattern, so that hooks can read and edit it. If the
    pattern has no hook, a faster kernel that never stores the pattern may run instead.
    """

    needs_positions = True
    is_causal = True
    """Whether the mask is the standard causal mask: a move sees itself and all earlier moves."""
    mask: Tensor
    """(59, 59), indexed [query, key] and added to the scores: 0 if visible, and -inf if hidden."""
    start_key: Tensor | None
    """(H, P): the key of a start token, which every move sees. None if the model has none."""
    start_value: Tensor | None

    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        self.n_heads = config.n_heads
        self.fused = False
        """Use the fused CPU kernel where it applies."""
        self.query = nn.Linear(width, config.d_attention, bias=config.bias)
        self.key = nn.Linear(width, config.d_attention, bias=config.bias)
        self.value = nn.Linear(width, config.d_attention, bias=config.bias)
        self.hook_q = HookPoint()  # (B, T, H, P)
        self.hook_k = HookPoint()  # (B, T, H, P)
        self.hook_v = HookPoint()  # (B, T, H, P)
        self.hook_pattern = HookPoint()  # (B, H, T, T)
        self.dropout = nn.Dropout(config.dropout if config.uses("dropout") else 0.0)
        self.hook_z = HookPoint()  # (B, T, H, P)
        self.out = nn.Linear(config.d_attention, width, bias=config.bias)
        causal_mask = torch.full((CONTEXT, CONTEXT), -torch.inf).triu(1)
        self.register_buffer("mask", causal_mask, persistent=False)
        self.register_buffer("start_key", None)
        self.register_buffer("start_value", None)

    def forward(self, x: Tensor) -> Tensor:
        q, k = self.queries_and_keys(x)
        q = self.hook_q(q)
        k = self.hook_k(k)
        v = self.hook_v(self.by_head(self.value(x)))
        return self.after_heads(self.attend(q, k, v))

    def after_heads(self, z: Tensor) -> Tensor:
        """The output, from each head's weighted sum of values (B, T, H, P)."""
        return self.out(self.hook_z(z).flatten(2))

    def attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """Each head's weighted sum of values. The inputs and the result are (B, T, H, P)."""
        if self.start_key is None and not self._pattern_is_hooked:
            if self.fused and can_fuse(q) and not self.dropout.p:
                return fused_attention(q, k, v)
            if not q.is_cpu:
                return self.attend_in_one_call(q, k, v)
        length = q.shape[1]
        mask = self.mask[:length, :length]
        if self.start_key is not None:
            k, v = self._with_start(k, v)
            mask = F.pad(mask, (0, 1))
        scale = q.shape[-1] ** -0.5
        scores = q.transpose(1, 2) @ k.permute(0, 2, 3, 1) * scale  # (B, H, T, T)
        scores = scores + mask
        pattern = self._through_pattern_hooks(scores.softmax(dim=-1))
        pattern = self.dropout(pattern)
        z = pattern @ v.transpose(1, 2)  # (B, H, T, P)
        return z.transpose(1, 2)

    @property
    def _pattern_is_hooked(self) -> bool:
        """Whether a hook is on either of the modules that the pattern passes through."""
        return self.hook_pattern.is_hooked or is_hooked(self.dropout)

    def _through_pattern_hooks(self, pattern: Tensor) -> Tensor:
        """A start token's column has its own hook point, so that `hook_pattern` stays square."""
        if self.start_key is None:
            return self.hook_pattern(pattern)
        on_moves = self.hook_pattern(pattern[..., :-1])
        on_start = self.hook_start_pattern(pattern[..., -1:])
        return torch.cat([on_moves, on_start], dim=-1)

    def _with_start(self, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        """Keys and values (B, T + 1, H, P). The start's are last, so moves keep their index."""
        assert self.start_key is not None
        assert self.start_value is not None
        one_more = (len(k), 1, -1, -1)
        return (
            torch.cat([k, self.start_key.expand(one_more)], dim=1),
            torch.cat([v, self.start_value.expand(one_more)], dim=1),
        )

    def remember_start(self, x: Tensor) -> None:
        self.hook_start_pattern = HookPoint()  # (B, H, T, 1)
        self.start_key = self.by_head(self.key(x))[0, 0]
        self.start_value = self.by_head(self.value(x))[0, 0]

    def attend_in_one_call(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """`attend`, computed by torch's built-in attention, which skips `hook_pattern`."""
        length = q.shape[1]
        dropout = self.dropout.p if self.training else 0.0
        mask = None if self.is_causal else self.mask[:length, :length].to(v.dtype)
        q = q.transpose(1, 2).to(v.dtype)  # (B, H, T, P)
        k = k.transpose(1, 2).to(v.dtype)
        v = v.transpose(1, 2)
        z = F.scaled_dot_product_attention(q, k, v, mask, dropout, self.is_causal)
        return z.transpose(1, 2)

    def queries_and_keys(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Project the input (B, T, width) to queries and keys, each (B, T, H, P)."""
        return self.by_head(self.query(x)), self.by_head(self.key(x))

    def by_head(self, x: Tensor) -> Tensor:
        """Reshape (..., H * P) to (..., H, P)."""
        return x.unflatten(-1, (self.n_heads, -1))

    def other_products(self) -> int:
        """The scores, and the weighted sum of values."""
        return 2 * CONTEXT * self.query.out_features

    def prepare_to_train(self, compiled: bool) -> None:
        self.fused = compiled

    def at_last_move(self, inputs: Tensor, last: Last, *_: Tensor) -> Callable[[Tensor], Tensor]:
        """See `Layer.at_last_move`. The earlier moves' keys and values are computed once."""
        games, moves = last
        all_moves = torch.arange(inputs.shape[1], device=moves.device)
        keys = self.by_head(self.key(inputs))
        values = self.by_head(self.value(inputs))
        if self.start_key is not None:
            keys, values = self._with_start(keys, values)
            all_moves = F.pad(all_moves, (0, 1), value=-1)  # the start comes before every move
        keys = keys.transpose(1, 2).contiguous()  # (B, H, T, P)
        values = values.transpose(1, 2).contiguous()

        def run(x: Tensor) -> Tensor:
            q = self.by_head(self.query(x))  # (B, H, P)
            keys[games, :, moves] = self.by_head(self.key(x))
            values[games, :, moves] = self.by_head(self.value(x))
            visible = all_moves <= moves[:, None]  # (B, T)
            z = F.scaled_dot_product_attention(q[:, :, None], keys, values, visible[:, None, None])
            return self.out(z.flatten(1))

        return run


class SharedQKAttention(Attention):
    """The Reformer's attention (Kitaev et al., 2020): a move's key is its query, normalised.

    A move would then attend mostly to itself. So the mask hides each move from itself, except the
    first move, which has nothing else to attend to.
    """

    # The fused kernel and the cached keys of `Attention.at_last_move` both assume the standard
    # causal mask, so this class goes back to `Layer`'s defaults.
    is_causal = False
    prepare_to_train = Layer.prepare_to_train
    at_last_move = Layer.at_last_move
    remember_start = Layer.remember_start

    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__(config, width)
        del self.key
        self.mask.diagonal()[1:] = -torch.inf

    def queries_and_keys(self, x: Tensor) -> tuple[Tensor, Tensor]:
        q = self.by_head(self.query(x))
        k = F.rms_norm(q, q.shape[-1:], eps=EPSILON)
        return q, k
