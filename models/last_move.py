"""Runs a model again and again with edits at each game's last move, and only there.

An edit cannot reach earlier moves, so what they give to the last one is computed once.
"""

from collections.abc import Callable, Collection

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.hooks import residual_name
from models.layers.attention import Attention
from models.lm import LanguageModel
from othello import to_xy
from othello.engine.notation import CONTEXT, PAD
from othello.errors import require

Editor = Callable[[int, Tensor], Tensor]
"""A layer and its activations (B, D), to the edited activations."""


class LastMove:
    """`games` are (B, 60) squares, of 1 to 59 moves each. The model must be in eval mode."""

    @torch.no_grad()
    def __init__(self, model: LanguageModel, games: np.ndarray) -> None:
        lengths = torch.from_numpy((games != PAD).sum(axis=1)).to(model.device)
        require(lengths.min() >= 1 and lengths.max() <= CONTEXT, "a position needs 1 to 59 moves")
        x = torch.from_numpy(to_xy(games)[0][:, : int(lengths.max())]).to(model.device)
        names = [residual_name(layer) for layer in range(len(model.blocks) + 1)]
        _, cache = model.run_with_cache(x, names)
        self._model, self._last = model, (torch.arange(len(x), device=x.device), lengths - 1)
        self._visible = (torch.arange(x.shape[1], device=x.device) < lengths[:, None])[
            :, None, None
        ]
        self._blocks = [
            self._prepare(block, cache[names[i]]) for i, block in enumerate(model.blocks)
        ]
        self.activations = [cache[name][self._last] for name in names]
        """By layer, (B, D), with no edit."""

    @torch.no_grad()
    def logits(self, layers: Collection[int] = (), edit: Editor = lambda _, x: x) -> Tensor:
        """(B, 65), with `edit` applied at each of `layers` in turn."""
        first = min(layers, default=len(self._blocks))
        x = self.activations[first]
        for layer in range(first, len(self._blocks) + 1):
            x = x if layer == first else self._blocks[layer - 1](x)
            x = edit(layer, x) if layer in layers else x
        return self._model.unembed(x)

    def _prepare(self, block: nn.Module, inputs: Tensor) -> Callable[[Tensor], Tensor]:
        """The block, as a function of the last move's activations alone."""
        if type(getattr(block, "attn", None)) is Attention:
            return self._prepare_attention(block, inputs)

        def run(x: Tensor) -> Tensor:
            inputs[self._last] = x
            return block(inputs)[self._last]

        return run

    def _prepare_attention(self, block: nn.Module, inputs: Tensor) -> Callable[[Tensor], Tensor]:
        ln1, attn, ln2, mlp = map(block.get_submodule, ("ln1", "attn", "ln2", "mlp"))
        assert isinstance(attn, Attention)
        keys, values = (  # (B, H, T, P)
            attn.by_head(part(ln1(inputs))).transpose(1, 2).contiguous()
            for part in (attn.key, attn.value)
        )
        games, last = self._last

        def run(x: Tensor) -> Tensor:
            q, k, v = (attn.by_head(part(ln1(x))) for part in (attn.query, attn.key, attn.value))
            keys[games, :, last], values[games, :, last] = k, v
            z = F.scaled_dot_product_attention(q[:, :, None], keys, values, self._visible)
            x = x + attn.out(z.flatten(1))
            return x + mlp(ln2(x))

        return run
