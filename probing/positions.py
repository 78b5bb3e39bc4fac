"""Batches of positions for fitting and scoring, from a dump or straight from the model."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from models.lm import LanguageModel
from othello import Replay, replay, unpack
from othello.data.sampler import Sampler
from othello.engine.notation import CONTEXT
from probing.activations import residuals
from probing.dataset import ProbingDataset
from probing.dump import Dump, Weights
from probing.targets import Target, make_labels

_SCORING_BATCH = 4096
_GAMES_AT_ONCE = 256
_KEPT_BYTES = 2**27


class Positions(NamedTuple):
    activations: dict[int, Tensor]
    """By layer, (n, D)."""
    labels: dict[Target, Tensor]
    """By target, (n, 64)."""
    rows: np.ndarray | None = None
    """Each position's place, as `59 * game + move`. Scoring needs it for its intervals."""
    occupied: np.ndarray | None = None
    """(n, 64): the squares that hold a disc. Scoring needs it for `occupied_accuracy`."""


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
        labels = labels_at(self._states, rows, self._targets, boards)
        return Positions(activations, labels, rows, boards > 0)


class StreamedPositions:
    """Holds the activations of a few hundred games at a time, and computes them anew each epoch,
    unless those of all the fitting games take less than 128 MB."""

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
        games, size = self._fitting, max(_GAMES_AT_ONCE, batch_size // 8)
        sampler = Sampler(len(games), self._seed)
        n_bytes = 4 * len(games) * CONTEXT * len(self._layers) * self._model.config.d_model
        if n_bytes < _KEPT_BYTES:  # a batch then draws on all the games, which fits better
            kept = self._residuals(games)
            for epoch in itertools.count():
                yield from self._batches(games, kept, batch_size, self._seed + epoch)
        for first in itertools.count(0, size):
            chosen = sampler(np.arange(first, first + size))
            yield from self._batches(games[chosen], {}, batch_size, self._seed + first)

    def scoring(self) -> Iterator[Positions]:
        for first in range(0, len(self._scoring), _GAMES_AT_ONCE):
            games = self._scoring[first : first + _GAMES_AT_ONCE]
            yield from self._batches(games, {}, _SCORING_BATCH, 0, first)

    def _residuals(self, games: np.ndarray) -> dict[int, Tensor]:
        pieces = np.array_split(games, -(-len(games) // 64))  # small enough for the CPU's cache
        parts = [residuals(self._model, piece, self._layers) for piece in pieces]
        return {layer: torch.cat([part[layer] for part in parts]) for layer in self._layers}

    def _batches(
        self, games: np.ndarray, known: dict[int, Tensor], size: int, seed: int, first: int = 0
    ) -> Iterator[Positions]:
        states, activations = replay(games), known or self._residuals(games)
        rows = np.flatnonzero(states.mover)
        rows = rows[Sampler(len(rows), seed)(np.arange(len(rows)))]
        for batch in np.array_split(rows, max(1, round(len(rows) / size))):
            chosen = {layer: values.flatten(0, 1)[batch] for layer, values in activations.items()}
            labels = labels_at(states, batch, self._targets)
            yield Positions(chosen, labels, CONTEXT * first + batch, occupied_at(states, batch))


def occupied_at(states: Replay, rows: np.ndarray) -> np.ndarray:
    return unpack(states.mine.ravel()[rows] | states.yours.ravel()[rows])


def labels_at(
    states: Replay, rows: np.ndarray, targets: Sequence[Target], boards: np.ndarray | None = None
) -> dict[Target, Tensor]:
    positions = states.take(rows)
    boards = positions.boards if boards is None else boards
    return {
        target: torch.from_numpy(make_labels(target, boards, positions, rows % CONTEXT)).long()
        for target in targets
    }
