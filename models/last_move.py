"""Runs a model again and again with edits at each game's last move, and only there.

An edit cannot affect earlier moves, so their contribution to the last move is computed once.
"""

from collections.abc import Callable, Collection, Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from models.base import SequenceModel, in_eval_mode
from models.hooks import is_hooked
from models.layers.layer import Last, Layer
from models.lm import LanguageModel
from othello import to_xy
from othello.engine.notation import CONTEXT, PAD
from othello.support.errors import require

Editor = Callable[[int, Tensor], Tensor]
"""`edit(layer, activations)`. It takes a layer's activations (B, D), and returns them edited."""


class LastMove:
    """A batch of games, ready to be run with edits at each game's last move.

    `games` are (B, 60) squares, of 1 to 59 moves each.

    `continued` are the same games with further moves. If they are given, the edits are still made
    at the last move of `games`, but the logits are read at the last move of `continued`.
    """

    @torch.no_grad()
    def __init__(
        self, model: SequenceModel, games: np.ndarray, continued: np.ndarray | None = None
    ) -> None:
        self._model = model
        self._tokens, self._last = _tokens_and_last_move(games, model.device)
        self._continued: tuple[Tensor, Last] | None = None
        if continued is not None:
            self._continued = _tokens_and_last_move(continued, model.device)

        points = [model.point(layer) for layer in model.layers]
        with in_eval_mode(model):
            _, cache = model.run_with_cache(self._tokens, points)
        self._blocks: list[Callable[[Tensor], Tensor]] = []
        if isinstance(model, LanguageModel) and not is_hooked(model):
            # The input of the block at `index` is layer `index`.
            self._blocks = [
                block_at_last_move(block, cache[model.point(index)], self._last, self._tokens)
                for index, block in enumerate(model.blocks)
            ]
        self.activations = {
            layer: cache[model.point(layer)][self._last].flatten(1) for layer in model.layers
        }
        """Each layer's unedited activations (B, D) at the last move."""
        self.n_bytes = 2 * sum(activations.nbytes for activations in cache.values())
        """About what is kept of the earlier moves: two activations a layer, such as a key and a
        value."""

    @torch.no_grad()
    def logits(self, layers: Collection[int] = (), edit: Editor = lambda _, x: x) -> Tensor:
        """The logits (B, 65), with `edit` applied at each of `layers` in turn."""
        with in_eval_mode(self._model):
            return self._logits(layers, edit)

    def _logits(self, layers: Collection[int], edit: Editor) -> Tensor:
        edited: dict[int, Tensor] = {}

        def edit_and_remember(layer: int, activations: Tensor) -> Tensor:
            return edited.setdefault(layer, edit(layer, activations))

        def repeat_edit(layer: int, activations: Tensor) -> Tensor:
            return edited[layer]

        model = self._model
        # Running only the last move skips the hook points, so a hooked model runs whole games.
        if self._blocks and isinstance(model, LanguageModel) and not is_hooked(model):
            logits = model.unembed(self._run_last_move(layers, edit_and_remember))
        else:
            points = {model.point(layer): layer for layer in layers}
            logits = self._run_whole_games(self._tokens, points, edit_and_remember)[self._last]
        if self._continued is None:
            return logits

        continued_tokens, continued_last = self._continued
        points = {model.lasting_point(layer): layer for layer in layers}
        return self._run_whole_games(continued_tokens, points, repeat_edit)[continued_last]

    def _run_last_move(self, layers: Collection[int], edit: Editor) -> Tensor:
        """The final layer (B, D) at the last move, computed from the first edited layer on."""
        final_layer = len(self._blocks)
        first_edited = min(layers, default=final_layer)
        residual = self.activations[first_edited]
        for layer in range(first_edited, final_layer + 1):
            if layer > first_edited:
                residual = self._blocks[layer - 1](residual)
            if layer in layers:
                residual = edit(layer, residual)
        return residual

    def _run_whole_games(self, tokens: Tensor, points: Mapping[str, int], edit: Editor) -> Tensor:
        """The logits (B, T, 65), with edits made by hooks. `points` maps hook points to layers."""

        def replace_last_move(activations: Tensor, hook: object, layer: int) -> Tensor:
            old = activations[self._last]
            new = edit(layer, old.flatten(1).float())
            return activations.index_put(self._last, new.view_as(old).to(activations))

        hooks = [(name, partial(replace_last_move, layer=layer)) for name, layer in points.items()]
        return self._model.run_with_hooks(tokens, hooks)


def block_at_last_move(
    block: nn.Module, inputs: Tensor, last: Last, tokens: Tensor
) -> Callable[[Tensor], Tensor]:
    """`Layer.at_last_move` for any block, including a plain `nn.Module`."""
    if not isinstance(block, Layer):
        return lambda residual: block(inputs.index_put_(last, residual))[last]
    if block.reads_tokens:
        return block.at_last_move(inputs, last, tokens)
    return block.at_last_move(inputs, last)


def _tokens_and_last_move(games: np.ndarray, device: torch.device) -> tuple[Tensor, Last]:
    """Tokens (B, T) up to the longest game's length, and the index of each game's last move."""
    lengths = torch.from_numpy((games != PAD).sum(axis=1)).to(device)
    require(lengths.min() >= 1 and lengths.max() <= CONTEXT, "a position needs 1 to 59 moves")
    longest = int(lengths.max())
    padded_tokens, _ = to_xy(games)
    tokens = torch.from_numpy(padded_tokens[:, :longest]).to(device)
    last = (torch.arange(len(tokens), device=device), lengths - 1)
    return tokens, last
