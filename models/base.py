"""The interface that analyses use, shared by the toolkit's models and wrapped modules."""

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
from models.runs import Run
from othello import mixture_truth, replay, to_array
from othello.engine.notation import CONTEXT, PAD, Moves
from othello.engine.rules import STANDARD, Rules, checked
from othello.support.errors import require


class SequenceModel(HookedModule):
    """Tokens (B, T) to next-move logits (B, T, 65), with numbered layers and named hook points."""

    def __init__(self, rules: Rules = STANDARD) -> None:
        super().__init__()
        self.trained_under = checked(rules)
        self.rules = rules
        """The rules used for evaluation: the training rules, unless `under` changed them."""
        self.run: Run | None = None
        """The run that it was loaded from, whose training games are kept out of its scores."""

    def under(self, rules: Rules) -> Self:
        """A view of this model, sharing its weights and hooks, to evaluate under other rules."""
        view = copy.copy(self)
        view.rules = checked(rules)
        return view

    @property
    def layers(self) -> range:
        """The numbers of the layers whose activations can be read."""
        raise NotImplementedError

    def layer_name(self, layer: int) -> str:
        """The name of the submodule whose output is `layer`, counted from 1.

        The names of the hook points inside that submodule begin with this name.
        """
        raise NotImplementedError

    def layer_point(self, layer: int) -> str:
        """The name of the hook point at a layer's output."""
        return self.layer_name(layer)

    def untrained(self) -> Self | None:
        """This model with its initial weights, or None if they are not known."""
        raise NotImplementedError

    def form(self) -> dict[str, Any]:
        """The model's config as a dict, which `run.json` stores under "model".

        It has at least `architecture` and `n_layers`.
        """
        raise NotImplementedError

    def weights(self) -> dict[str, Tensor]:
        """The tensors that a checkpoint stores, by name."""
        return self.state_dict()

    def point(self, layer: int, hook: str | None = None) -> str:
        """The full name of the hook point at a layer's output, or of `hook` inside that layer.

        At layer 0, `hook` must be a full name already.
        """
        if hook and not layer:
            return hook
        first, last = self.layers[0], self.layers[-1]
        require(layer in self.layers, f"layer {layer}: this model's layers are {first} to {last}")
        if hook:
            return f"{self.layer_name(layer)}.{hook}"
        return self.layer_point(layer)

    def locate(self, point: str) -> tuple[int, str | None]:
        """The inverse of `point()`: the layer and the hook that give this full name."""
        for layer in self.layers:
            if point == self.layer_point(layer):
                return layer, None
            if layer > 0:
                prefix = f"{self.layer_name(layer)}."
                if point.startswith(prefix):
                    return layer, point.removeprefix(prefix)
        return 0, point

    def lasting_point(self, layer: int) -> str:
        """The hook point of a layer's output where an edit also reaches later moves."""
        name = self.layer_name(layer)
        block = dict(self.named_modules()).get(name)
        if isinstance(block, Layer) and block.running_state:
            return f"{name}.{block.running_state}"
        return self.point(layer)

    def to_tokens(self, games: Moves | Sequence[Moves]) -> Tensor:
        """Tokens (games, moves) with no padding, on the model's device.

        `games` is one legal game, as a transcript, square names or square numbers, or several
        games of the same length.
        """
        squares = to_array(_as_several_games(games))
        if self.rules.is_mixture:
            mixture_truth(squares, self.rules)  # raises if a game is legal under neither rule set
        else:
            replay(squares, rules=self.rules)  # raises if a move is illegal
        lengths = (squares != PAD).sum(axis=1)
        shortest = int(lengths.min())
        longest = int(lengths.max())
        require(
            shortest == longest, f"games of {shortest} to {longest} moves need padding: use to_xy"
        )
        require(1 <= longest <= CONTEXT, f"a model reads 1 to {CONTEXT} moves, not {longest}")
        return torch.from_numpy(squares[:, :longest]).long().to(self.device) + 1

    @property
    def n_positions(self) -> int:
        """How many of a game's moves it really reads. A 6 x 6 model often lacks the last one."""
        return CONTEXT

    @property
    def has_hooks(self) -> bool:
        """Whether a hook is attached to any hook point."""
        return any(point.is_hooked for point in self.hook_points.values())

    @property
    def device(self) -> torch.device:
        """The device of the first parameter or buffer, or torch's default if there is none."""
        tensors = chain(self.parameters(), self.buffers())
        return next(tensors, torch.empty(0)).device

    def n_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())


def require_model(model: object) -> None:
    require(
        isinstance(model, SequenceModel),
        f"expected one of the toolkit's models, not {type(model).__name__}: use wrap_model",
    )


def _as_several_games(games: Any) -> Any:
    """Put a single game in a list. Several games are returned as they are."""
    # A game given as square names is joined into a transcript. A transcript passes this test too,
    # letter by letter, and is unchanged.
    if all(isinstance(item, str) and len(item) <= 2 for item in games):
        games = "".join(games)
    if isinstance(games, str) or not isinstance(games[0], Sequence | np.ndarray):
        return [games]
    return games


@contextmanager
def in_eval_mode(module: nn.Module) -> Iterator[None]:
    """Switch to eval mode for a `with` block, then restore the mode of each submodule."""
    modes = {submodule: submodule.training for submodule in module.modules()}
    _set_modes(dict.fromkeys(modes, False))
    try:
        yield
    finally:
        _set_modes(modes)


def _set_modes(modes: dict[nn.Module, bool]) -> None:
    for module, is_training in modes.items():
        if module.training != is_training:  # setting a module's attribute is slow
            module.training = is_training
