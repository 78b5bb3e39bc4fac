"""Runs a model again and again with edits at each game's last move, and only there.

An edit cannot reach earlier moves, so what they give to the last one is computed once.
"""

from collections.abc import Callable, Collection, Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from models.base import SequenceModel
from models.hooks import is_hooked
from models.layers.layer import Last, Layer
from models.lm import LanguageModel
from othello import to_xy
from othello.engine.notation import CONTEXT, PAD
from othello.support.errors import require

Editor = Callable[[int, Tensor], Tensor]
"""A layer and its activations (B, D), to the edited activations."""


class LastMove:
    """`games` are (B, 60) squares, of 1 to 59 moves each. The model must be in eval mode.

    `continued` are the same games with further moves. The logits are then those at their ends.
    """

    @torch.no_grad()
    def __init__(
        self, model: SequenceModel, games: np.ndarray, continued: np.ndarray | None = None
    ) -> None:
        self._model = model
        self._tokens, self._last = _inputs(games, model.device)
        self._continued = None if continued is None else _inputs(continued, model.device)
        self._blocks: list[Callable[[Tensor], Tensor]] = []
        _, cache = model.run_with_cache(self._tokens, list(map(model.point, model.layers)))
        if isinstance(model, LanguageModel) and not is_hooked(model):
            self._blocks = [
                block_at_last_move(block, cache[model.point(i)], self._last, self._tokens)
                for i, block in enumerate(model.blocks)
            ]
        self.activations = {i: cache[model.point(i)][self._last].flatten(1) for i in model.layers}
        """By layer, (B, D), with no edit."""

    @torch.no_grad()
    def logits(self, layers: Collection[int] = (), edit: Editor = lambda _, x: x) -> Tensor:
        """(B, 65), with `edit` applied at each of `layers` in turn."""
        edited: dict[int, Tensor] = {}

        def apply(layer: int, x: Tensor) -> Tensor:
            return edited.setdefault(layer, edit(layer, x))

        model = self._model
        # The shortcuts pass by the hook points.
        if self._blocks and isinstance(model, LanguageModel) and not is_hooked(model):
            logits = model.unembed(self._last_move_alone(layers, apply))
        else:
            points = {model.point(layer): layer for layer in layers}
            logits = self._whole_games(self._tokens, points, apply)[self._last]
        if self._continued is None:
            return logits
        tokens, end = self._continued
        points = {model.lasting_point(layer): layer for layer in layers}
        return self._whole_games(tokens, points, lambda layer, _: edited[layer])[end]

    def _last_move_alone(self, layers: Collection[int], edit: Editor) -> Tensor:
        first = min(layers, default=len(self._blocks))
        x = self.activations[first]
        for layer in range(first, len(self._blocks) + 1):
            x = x if layer == first else self._blocks[layer - 1](x)
            x = edit(layer, x) if layer in layers else x
        return x

    def _whole_games(self, tokens: Tensor, points: Mapping[str, int], edit: Editor) -> Tensor:
        def replace(x: Tensor, hook: object, layer: int) -> Tensor:
            old = x[self._last]
            return x.index_put(self._last, edit(layer, old.flatten(1).float()).view_as(old).to(x))

        hooks = [(name, partial(replace, layer=layer)) for name, layer in points.items()]
        return self._model.run_with_hooks(tokens, hooks)


def block_at_last_move(
    block: nn.Module, inputs: Tensor, last: Last, tokens: Tensor
) -> Callable[[Tensor], Tensor]:
    """`Layer.at_last_move`, for any block."""
    if not isinstance(block, Layer):
        return lambda x: block(inputs.index_put_(last, x))[last]
    return block.at_last_move(inputs, last, *[tokens] * block.reads_tokens)


def _inputs(games: np.ndarray, device: torch.device) -> tuple[Tensor, Last]:
    lengths = torch.from_numpy((games != PAD).sum(axis=1)).to(device)
    require(lengths.min() >= 1 and lengths.max() <= CONTEXT, "a position needs 1 to 59 moves")
    tokens = torch.from_numpy(to_xy(games)[0][:, : int(lengths.max())]).to(device)
    return tokens, (torch.arange(len(tokens), device=device), lengths - 1)
