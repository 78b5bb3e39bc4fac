"""What a probe reads: a layer's activations, or the features of a control that has no model."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from models.base import SequenceModel
from othello import Rules
from othello.engine.notation import CONTEXT
from othello.support.capacity import require_memory
from probing.activations import residuals
from probing.controls import CONTROLS
from probing.neighbourhood import NeighbourhoodPositions
from probing.transcript import transcript_features

_GAMES_PER_FORWARD_PASS = 64
_BYTES_AT_ONCE = 2**30
"""One pass over the games keeps as many layers' activations as fit in this much memory."""


class Inputs(NamedTuple):
    """The inputs of a probe at every position of some games."""

    at: Callable[[np.ndarray, Rules], dict[int, Tensor]]
    """From positions, `59 * game + move`, to a batch's activations. It is told the rules that the
    probe is for, and never those of the game."""
    is_neighbourhood: bool = False
    """The neighbourhood control has a kind of probe of its own."""


def layer_inputs(
    model: SequenceModel, games: np.ndarray, layers: Sequence[int]
) -> Iterator[tuple[int, Inputs]]:
    """Each layer with its activations on the games (N, 60)."""
    sizes = [values.nbytes for values in residuals(model, games[:1], layers).values()]
    bytes_per_layer = len(games) * max(sizes)
    require_memory(bytes_per_layer, f"the activations of {len(games):,} games", "Lower --n_games.")
    layers_at_once = max(1, _BYTES_AT_ONCE // bytes_per_layer)
    for first in range(0, len(layers), layers_at_once):
        by_layer = _activations(model, games, layers[first : first + layers_at_once])
        for layer in list(by_layer):
            yield layer, _stored(by_layer.pop(layer))


def _activations(
    model: SequenceModel, games: np.ndarray, layers: Sequence[int]
) -> dict[int, Tensor]:
    """By layer, (N, 59, D) on the CPU."""
    by_layer: dict[int, Tensor] = {}
    for start in range(0, len(games), _GAMES_PER_FORWARD_PASS):
        part = slice(start, start + _GAMES_PER_FORWARD_PASS)
        for layer, values in residuals(model, games[part], layers).items():
            if layer not in by_layer:
                by_layer[layer] = torch.empty(len(games), *values.shape[1:])
            by_layer[layer][part] = values
    return by_layer


def control_inputs(games: np.ndarray) -> Iterator[tuple[str, Inputs]]:
    """Each control that needs no model, by name: the user's own, and then the built-in ones."""
    for control in CONTROLS.values():
        yield control.name, _stored(torch.from_numpy(control.features(games)))

    def transcript(positions: np.ndarray, _: Rules) -> dict[int, Tensor]:
        game_numbers, moves = np.divmod(positions, CONTEXT)
        return {0: transcript_features(games[game_numbers], moves)}

    yield "transcript", Inputs(transcript)
    yield "neighbourhood", Inputs(_Neighbourhoods(games, (), 0, 0).at, is_neighbourhood=True)


def _stored(values: Tensor) -> Inputs:
    """Inputs from a tensor (N, 59, D)."""
    by_position = values.flatten(0, 1)

    def at(positions: np.ndarray, _: Rules) -> dict[int, Tensor]:
        return {0: by_position.index_select(0, torch.from_numpy(positions))}

    return Inputs(at)


class _Neighbourhoods(NeighbourhoodPositions):
    def at(self, positions: np.ndarray, rules: Rules) -> dict[int, Tensor]:
        """These features include the start position of `rules`."""
        self.rules = rules
        return self._reader(positions)(slice(None))
