"""All that an analysis needs of a model, whether it is one of ours or a wrapped one."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from models.hooks import HookedModule
from models.layers.layer import Layer
from othello import replay, to_array
from othello.engine.notation import CONTEXT, PAD, Moves
from othello.engine.rules import STANDARD, Rules, checked
from othello.support.errors import require


class SequenceModel(HookedModule):
    """Tokens (B, T) to next-move logits (B, T, 65), with numbered layers and named hook points."""

    def __init__(self, rules: Rules = STANDARD) -> None:
        super().__init__()
        self.trained_under = checked(rules)
        self.rules = rules
        """Those of the games that it is studied on: its own, unless it comes from `under`."""

    def under(self, rules: Rules) -> Self:
        """The same model, with the same weights and hooks, to be studied on other rules' games."""
        other = copy.copy(self)
        other.rules = checked(rules)
        return other

    @property
    def layers(self) -> range:
        raise NotImplementedError

    def layer_name(self, layer: int) -> str:
        """The part whose output is a layer, from 1. Its hook points' names begin with this."""
        raise NotImplementedError

    def layer_point(self, layer: int) -> str:
        """The hook point of a layer's output."""
        return self.layer_name(layer)

    def untrained(self) -> Self | None:
        """The same model as it was before training, if that is known."""
        raise NotImplementedError

    def form(self) -> dict[str, Any]:
        """What a run records of it. It has at least an `architecture` and `n_layers`."""
        raise NotImplementedError

    def weights(self) -> dict[str, Tensor]:
        return self.state_dict()

    def point(self, layer: int, hook: str | None = None) -> str:
        """The hook point of a layer, or that of `hook` inside it. At 0, `hook` is a full name."""
        if hook and not layer:
            return hook
        first, last = self.layers[0], self.layers[-1]
        require(layer in self.layers, f"layer {layer}: this model's layers are {first} to {last}")
        return f"{self.layer_name(layer)}.{hook}" if hook else self.layer_point(layer)

    def locate(self, point: str) -> tuple[int, str | None]:
        """The layer and the hook for which `point()` gives this name."""
        for layer in self.layers:
            if point == self.layer_point(layer):
                return layer, None
            if layer and point.startswith(prefix := f"{self.layer_name(layer)}."):
                return layer, point.removeprefix(prefix)
        return 0, point

    def lasting_point(self, layer: int) -> str:
        """The hook point of a layer's output where an edit also reaches later moves."""
        name = self.layer_name(layer)
        block = dict(self.named_modules()).get(name)
        state = block.running_state if isinstance(block, Layer) else None
        return f"{name}.{state}" if state else self.point(layer)

    def to_tokens(self, games: Moves | Sequence[Moves]) -> Tensor:
        """(games, moves) tokens with no padding, on the model's device.

        It takes one legal game, as a transcript, names or squares, or several of one length.
        """
        given: Any = games
        if all(isinstance(each, str) and len(each) <= 2 for each in given):  # names, or letters
            given = "".join(given)
        is_one = isinstance(given, str) or not isinstance(given[0], Sequence | np.ndarray)
        squares = to_array([given] if is_one else given)
        replay(squares, rules=self.rules)
        lengths = (squares != PAD).sum(axis=1)
        least, most = int(lengths.min()), int(lengths.max())
        require(least == most, f"games of {least} to {most} moves need padding: use to_xy")
        require(1 <= most <= CONTEXT, f"a model reads 1 to {CONTEXT} moves, not {most}")
        return torch.from_numpy(squares[:, :most]).long().to(self.device) + 1

    @property
    def has_hooks(self) -> bool:
        return any(point.is_hooked for point in self.hook_points.values())

    @property
    def device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers(), [torch.empty(0)])).device

    def n_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())


@contextmanager
def in_eval_mode(module: nn.Module) -> Iterator[None]:
    """Afterwards each part is in the mode that it was in."""
    training = [part for part in module.modules() if part.training]
    for part in training:
        part.training = False
    try:
        yield
    finally:
        for part in training:
            part.training = True
