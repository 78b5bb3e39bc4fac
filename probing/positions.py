"""Batches of positions for fitting and scoring, from a dump or straight from the model.

A position is known by its row, `59 * game + move`.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from models.base import SequenceModel
from othello import replay, unpack
from othello.data.sampler import Sampler
from othello.engine.notation import CONTEXT, PAD
from othello.engine.rules import STANDARD, Rules
from probing.activations import residuals
from probing.dataset import ProbingDataset
from probing.dump import Dump, Weights
from probing.targets import target_named

_SCORING_BATCH = 4096
_GAMES_AT_ONCE = 256
_LABELLED_AT_ONCE = 2**17
_KEPT_BYTES = 2**27
K = TypeVar("K")
Reader = Callable[[slice], dict[int, Tensor]]
"""Gives the activations, by layer, of a part of some rows."""


class Positions(NamedTuple):
    activations: dict[int, Tensor]
    """By layer, (n, D)."""
    labels: dict[str, Tensor]
    """By target, (n, outputs)."""
    rows: np.ndarray | None = None
    """Scoring needs them for its intervals."""
    occupied: np.ndarray | None = None
    """(n, 64): the squares that hold a disc. Scoring needs it for `occupied_accuracy`."""


class PositionSource:
    """Games whose first `n_fitting` are fitted on, and whose others are scored. A subclass gives
    the activations; the labels and the batches are the same for all."""

    def __init__(
        self,
        games: np.ndarray,
        targets: Sequence[str],
        n_fitting: int,
        seed: int,
        rules: Rules = STANDARD,
    ) -> None:
        self.games, self.n_fitting, self.seed, self.rules = games, n_fitting, seed, rules
        self._targets = list(map(target_named, targets))

    def fitting(self, batch_size: int) -> Iterator[Positions]:
        """Endless, shuffled batches."""
        rows = self._rows(np.arange(self.n_fitting))
        sampler, size = Sampler(len(rows), self.seed), max(1, _LABELLED_AT_ONCE // batch_size)
        for first in itertools.count(0, size * batch_size):
            chosen = rows[sampler(np.arange(first, first + size * batch_size))]
            yield from self._batches(chosen, batch_size)

    def scoring(self) -> Iterator[Positions]:
        """Every held-out position once, with rows that count from the first of these games."""
        for batch in self.in_order(range(self.n_fitting, len(self.games))):
            yield batch._replace(rows=np.asarray(batch.rows) - CONTEXT * self.n_fitting)

    def in_order(self, games: range) -> Iterator[Positions]:
        for first in games[::_GAMES_AT_ONCE]:
            rows = self._rows(np.arange(first, min(first + _GAMES_AT_ONCE, games.stop)))
            yield from self._batches(rows, _SCORING_BATCH)

    def _reader(self, rows: np.ndarray) -> Reader:
        return lambda part: {}

    def _rows(self, games: np.ndarray) -> np.ndarray:
        index, moves = np.nonzero(self.games[games, :CONTEXT] != PAD)
        return CONTEXT * games[index] + moves

    def _batches(self, rows: np.ndarray, size: int) -> Iterator[Positions]:
        read, labels = self._reader(rows), _at_rows(self._label, self.games, rows, 512)
        occupied = labels.pop("").numpy()
        for first in range(0, len(rows), size):
            part = slice(first, first + size)
            chosen = {name: values[part].long() for name, values in labels.items()}
            yield Positions(read(part), chosen, rows[part], occupied[part])

    def _label(self, games: np.ndarray) -> dict[str, Tensor]:
        states = replay(games, rules=self.rules)
        labels = {target.name: target.labels(states) for target in self._targets}
        labels[""] = unpack(states.mine | states.yours)
        return {name: torch.from_numpy(values) for name, values in labels.items()}


class DumpedPositions(PositionSource):
    def __init__(
        self,
        dump: Dump,
        weights: Weights,
        layers: Sequence[int],
        targets: Sequence[str],
        n_fitting: int,
        seed: int,
    ) -> None:
        super().__init__(dump.games(), targets, n_fitting, seed, Rules.of(dump.record["data"]))
        self._datasets = {
            i: ProbingDataset(dump.activations(i, weights), dump.path) for i in layers
        }

    def _reader(self, rows: np.ndarray) -> Reader:
        return lambda part: {
            layer: torch.from_numpy(dataset.read(rows[part])[0])
            for layer, dataset in self._datasets.items()
        }


class StreamedPositions(PositionSource):
    """Keeps the fitting games' activations if they take less than 128 MB, and then gives a dump's
    batches. Otherwise it holds that much at a time, and computes them anew each epoch."""

    def __init__(
        self,
        model: SequenceModel,
        games: np.ndarray,
        layers: Sequence[int],
        targets: Sequence[str],
        n_fitting: int,
        seed: int,
        hook: str | None = None,
    ) -> None:
        super().__init__(games, targets, n_fitting, seed, model.rules)
        self._run = lambda games: residuals(model, games, layers, hook)
        self._capacity = _KEPT_BYTES // sum(x.nbytes for x in self._run(games[:1]).values())

    def fitting(self, batch_size: int) -> Iterator[Positions]:
        if self.n_fitting <= self._capacity:
            yield from super().fitting(batch_size)
        size = max(self._capacity, _GAMES_AT_ONCE, batch_size // 8)
        sampler = Sampler(self.n_fitting, self.seed)
        for first in itertools.count(0, size):
            rows = self._rows(sampler(np.arange(first, first + size)))
            count = max(1, len(rows) // batch_size) * batch_size
            order = Sampler(len(rows), self.seed + first)(np.arange(count))
            yield from self._batches(rows[order], batch_size)

    @cached_property
    def _kept(self) -> dict[int, Tensor]:
        return _at_rows(self._run, self.games, np.arange(CONTEXT * self.n_fitting))

    def _reader(self, rows: np.ndarray) -> Reader:
        if rows.max() // CONTEXT < self.n_fitting <= self._capacity:
            return lambda part: {layer: x[rows[part]] for layer, x in self._kept.items()}
        found = _at_rows(self._run, self.games, rows)
        return lambda part: {layer: x[part].clone() for layer, x in found.items()}


def _at_rows(
    compute: Callable[[np.ndarray], Mapping[K, Tensor]],
    games: np.ndarray,
    rows: np.ndarray,
    at_once: int = 64,  # few enough for a model's activations to stay in the CPU's cache
) -> dict[K, Tensor]:
    """What `compute` gives for whole games, (games, 59, width), at these rows alone."""
    needed, places = np.unique(rows // CONTEXT, return_inverse=True)
    found: dict[K, Tensor] = {}
    for first in range(0, len(needed), at_once):
        here = np.flatnonzero((first <= places) & (places < first + at_once))
        for key, x in compute(games[needed[first : first + at_once]]).items():
            if key not in found:
                found[key] = x.new_empty(len(rows), x.shape[-1])
            found[key][here] = x[places[here] - first, rows[here] % CONTEXT]
    return found
