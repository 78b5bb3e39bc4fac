"""The attention of `stick_gpt`: many narrow heads, each attending to the latest matching move.

There are H heads of P channels. `models.kernels.stick` explains stick-breaking, and the order of
the P * H channels.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from models.config import ModelConfig
from models.hooks import HookPoint
from models.kernels import stick
from models.layers.layer import Last, Layer
from othello.engine.notation import CONTEXT

_INITIAL_SCORE = -3.0
"""Most scores start well below 0, so that a head's weight reaches back over many moves."""


class StickAttention(Layer):
    """Stick-breaking or softmax attention, from (B, T, D) to (B, T, D).

    With `--alternating_values`, a head's first value channel is negated if it comes from an odd
    number of moves ago. `hook_v` sees the values before that, and `hook_z` sees their weighted sum
    after it.
    """

    needs_positions = True
    signs: Tensor
    """(59, P * H): -1 for an alternating channel at an odd move, and +1 elsewhere. The value and
    the output are each multiplied by their move's sign, which gives -1 at an odd distance."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.n_heads = config.n_heads
        self.kind = config.attention
        self.query = nn.Linear(config.d_model, config.d_attention)
        self.key = nn.Linear(config.d_model, config.d_attention)
        self.value = nn.Linear(config.d_model, config.d_attention, bias=False)
        self.hook_q = HookPoint()  # (B, T, H, P)
        self.hook_k = HookPoint()  # (B, T, H, P)
        self.hook_v = HookPoint()  # (B, T, H, P)
        self.hook_pattern = HookPoint()  # (B, H, T, T)
        self.hook_z = HookPoint()  # (B, T, H, P)
        self.out = nn.Linear(config.d_attention, config.d_model, bias=False)
        self._initialise(config.d_model)
        signs = torch.ones(CONTEXT, config.d_attention)
        if config.alternating_values:
            self.by_head(signs)[1::2, :, 0] = -1
        self.register_buffer("signs", signs, persistent=False)

    @torch.no_grad()
    def _initialise(self, d_model: int) -> None:
        """Every query starts as (1, 0), so each initial score equals the key's first channel."""
        self.query.weight.zero_()
        self.key.weight.normal_(std=d_model**-0.5)
        self.value.weight.normal_(std=d_model**-0.5)
        nn.init.orthogonal_(self.out.weight)
        self.query.bias.zero_()
        self.key.bias.zero_()
        self.by_head(self.query.bias)[:, 0] = 1
        self.by_head(self.key.bias)[:, 0] = _INITIAL_SCORE

    def forward(self, x: Tensor) -> Tensor:
        # Under autocast the projections are bfloat16, and the attention stays in float32.
        q = self.through(self.hook_q, self.query(x).to(x.dtype))
        k = self.through(self.hook_k, self.key(x).to(x.dtype))
        v = self.through(self.hook_v, self.value(x).to(x.dtype))
        signs = self.signs[: x.shape[1]]
        z = self.attend(q, k, v * signs) * signs
        return self.out(self.through(self.hook_z, z))

    def after_heads(self, z: Tensor) -> Tensor:
        """The output, from each head's weighted sum of values (B, T, H, P)."""
        return self.out(stick.join_heads(self.hook_z(z)))

    def attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """Each head's weighted sum of values. The inputs and the result are (B, T, P * H)."""
        if stick.can_fuse(q, k, v, self.n_heads) and not self.hook_pattern.is_hooked:
            return stick.fused_attention(q, k, v, self.n_heads, self.kind)
        pattern = self.hook_pattern(stick.plain_pattern(q, k, self.n_heads, self.kind))
        return stick.weighted_values(pattern, v)

    def through(self, point: HookPoint, x: Tensor) -> Tensor:
        """Pass (B, T, P * H) through a hook point. Hooks see (B, T, H, P), as in `Attention`."""
        if not point.is_hooked:
            return x
        return stick.join_heads(point(self.by_head(x)))

    def by_head(self, x: Tensor) -> Tensor:
        """View (..., P * H) as (..., H, P)."""
        return stick.by_head(x, self.n_heads)

    def other_products(self) -> int:
        """The scores, and the weighted sum of values."""
        return 2 * CONTEXT * self.query.out_features

    def at_last_move(self, inputs: Tensor, last: Last, *_: Tensor) -> Callable[[Tensor], Tensor]:
        """See `Layer.at_last_move`. The earlier moves' keys and values are computed once."""
        games, moves = last
        all_moves = torch.arange(inputs.shape[1], device=moves.device)
        keys = self.key(inputs).mT.contiguous()  # (B, P * H, T)
        values = (self.value(inputs) * self.signs[all_moves]).mT.contiguous()

        def run(x: Tensor) -> Tensor:
            signs = self.signs[moves]
            keys[games, :, moves] = self.key(x)
            values[games, :, moves] = self.value(x) * signs
            end = int(moves.max()) + 1
            products = self.query(x)[..., None] * keys[..., :end]  # (B, P * H, T)
            scores = products.unflatten(1, (-1, self.n_heads)).sum(dim=1)  # (B, H, T)
            visible = all_moves[:end] <= moves[:, None, None]
            weights = stick.attention_weights(scores, visible, self.kind)
            head_values = values[..., :end].unflatten(1, (-1, self.n_heads))  # (B, P, H, T)
            z = (weights[:, None] * head_values).sum(dim=-1).flatten(1)  # (B, P * H)
            return self.out(z * signs)

        return run
