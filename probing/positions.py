"""Batches of positions for fitting and scoring, from a dump or straight from the model."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from models.lm import LanguageModel
from othello import Replay, replay
from othello.data.sampler import Sampler
from othello.engine.notation import CONTEXT
from probing.activations import residuals
from probing.dataset import ProbingDataset
from probing.dump import Dump, Weights
from probing.targets import Target, make_labels

_SCORING_BATCH = 4096
_GAMES_AT_ONCE = 256


class Positions(NamedTuple):
    activations: dict[int, Tensor]
    """By layer, (n, D)."""
    labels: dict[Target, Tensor]
    """By target, (n, 64)."""


class PositionSource(Protocol):
    """Games whose first `n_fitting` are fitted on, and whose others are scored."""

    def fitting(self, batch_size: int) -> Iterator[Positions]:
        """Endless, shuffled batches."""

    def scoring(self) -> Iterator[Positions]:
        """Every held-out position once."""


class DumpedPositions:
    def __init__(
        self,
        dump: Dump,
        weights: Weights,
        layers: Sequence[int],
        targets: Sequence[Target],
        n_fitting: int,
        seed: int,
    ) -> None:
        self._datasets = {
            layer: ProbingDataset(dump.activations(layer, weights), dump.path, seed)
            for layer in layers
        }
        self._states, self._targets = replay(dump.games()), targets
        everything = self._datasets[layers[0]]
        self._fitting = everything.subset(range(n_fitting))
        self._scoring = everything.subset(range(n_fitting, len(self._states.mover)))

    def fitting(self, batch_size: int) -> Iterator[Positions]:
        for first in itertools.count(0, batch_size):
            yield self._read(self._fitting.sample(np.arange(first, first + batch_size)))

    def scoring(self) -> Iterator[Positions]:
        for first in range(0, len(self._scoring.rows), _SCORING_BATCH):
            yield self._read(self._scoring.rows[first : first + _SCORING_BATCH])

    def _read(self, rows: np.ndarray) -> Positions:
        activations = {}
        for layer, dataset in self._datasets.items():
            values, boards = dataset.read(rows)  # every layer has the same boards
            activations[layer] = torch.from_numpy(values)
        return Positions(activations, labels_at(self._states, rows, self._targets, boards))


class StreamedPositions:
    """Holds the activations of a few hundred games at a time, and computes them anew each epoch."""

    def __init__(
        self,
        model: LanguageModel,
        games: np.ndarray,
        layers: Sequence[int],
        targets: Sequence[Target],
        n_fitting: int,
        seed: int,
    ) -> None:
        self._model, self._layers, self._targets, self._seed = model, layers, targets, seed
        self._fitting, self._scoring = games[:n_fitting], games[n_fitting:]

    def fitting(self, batch_size: int) -> Iterator[Positions]:
        sampler, size = (
            Sampler(len(self._fitting), self._seed),
            max(_GAMES_AT_ONCE, batch_size // 8),
        )
        for first in itertools.count(0, size):
            games = self._fitting[sampler(np.arange(first, first + size))]
            yield from self._batches(games, batch_size, seed=self._seed + first)

    def scoring(self) -> Iterator[Positions]:
        for first in range(0, len(self._scoring), _GAMES_AT_ONCE):
            yield from self._batches(
                self._scoring[first : first + _GAMES_AT_ONCE], _SCORING_BATCH, 0
            )

    def _batches(self, games: np.ndarray, batch_size: int, seed: int) -> Iterator[Positions]:
        states, activations = replay(games), residuals(self._model, games, self._layers)
        rows = np.flatnonzero(states.mover)
        rows = rows[Sampler(len(rows), seed)(np.arange(len(rows)))]
        for batch in np.array_split(rows, max(1, round(len(rows) / batch_size))):
            chosen = {layer: values.flatten(0, 1)[batch] for layer, values in activations.items()}
            yield Positions(chosen, labels_at(states, batch, self._targets))


def labels_at(
    states: Replay, rows: np.ndarray, targets: Sequence[Target], boards: np.ndarray | None = None
) -> dict[Target, Tensor]:
    positions = states.take(rows)
    boards = positions.boards if boards is None else boards
    return {
        target: torch.from_numpy(make_labels(target, boards, positions, rows % CONTEXT)).long()
        for target in targets
    }
