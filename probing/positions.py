"""Batches of positions for fitting and scoring probes, from a dump or straight from the model.

A position is identified by its index, `59 * game + move`: its row in a `ProbingDataset`.
"""

import itertools
import math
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

_CHECK_SHARE = 0.05
_MOST_CHECK_GAMES = 200
_CHOOSING_SHARE = 0.2
_SAMPLE_POSITIONS = 16_384
_SAMPLE_GAMES = 2_000
_SCORING_BATCH = 4096
_GAMES_AT_ONCE = 256
_POSITIONS_LABELLED_AT_ONCE = 2**17
_GAMES_REPLAYED_AT_ONCE = 512
_GAMES_PER_FORWARD_PASS = 64  # few enough for a model's activations to stay in the CPU's cache
_CACHE_BYTES = 2**27
_SHORT_GAME_MOVES = 8
"""A buffer of streamed games is made large enough to fill a batch even with games this short."""
_DUMPED_TARGET = "mine_yours"
_OCCUPIED = ""
"""The key of the occupied squares among the targets' labels. No target can have this name."""

K = TypeVar("K")
Reader = Callable[[slice], dict[int, Tensor]]
"""Made for an array of positions. It takes a slice of them, and gives its activations by layer."""


class Positions(NamedTuple):
    """A batch of n positions."""

    activations: dict[int, Tensor]
    """By layer, (n, D)."""
    labels: dict[str, Tensor]
    """By target, class indices or numbers (n, outputs)."""
    rows: np.ndarray | None = None
    """(n,): the positions' indices, `59 * game + move`. Scoring needs them for its intervals."""
    occupied: np.ndarray | None = None
    """(n, 64): the squares that hold a disc. Scoring needs them for `occupied_accuracy`."""


class PositionSource:
    """Labelled batches of the positions of some games (N, 60).

    The first `n_fitting` games are the train split, and the rest are the test split. This class
    makes the batches and their labels, and a subclass adds activations by overriding `_reader`.
    With `selected`, booleans (N, 59), both splits have only the positions that it marks.
    """

    def __init__(
        self,
        games: np.ndarray,
        targets: Sequence[str],
        n_fitting: int,
        seed: int,
        rules: Rules = STANDARD,
        selected: np.ndarray | None = None,
    ) -> None:
        self.games = games
        self.n_fitting = n_fitting
        self.seed = seed
        self.rules = rules
        self._targets = [target_named(name) for name in targets]
        self.selected = games[:, :CONTEXT] != PAD
        if selected is not None:
            self.selected &= selected
        self._train_games = np.flatnonzero(self.selected[:n_fitting].any(axis=1))
        n_checked = min(math.ceil(len(self._train_games) * _CHECK_SHARE), _MOST_CHECK_GAMES)
        self._check_games = self._train_games[-n_checked:]
        self._stepped_games = self._train_games[: max(1, len(self._train_games) - n_checked)]

    @property
    def n_fitted_positions(self) -> int:
        return int(self.selected[: self.n_fitting].sum())

    def sample(self) -> Positions:
        """Some positions of the train split, enough to estimate means and covariances."""
        games = self._train_games[:_SAMPLE_GAMES]
        indices = self._position_indices(games)
        places = Sampler(len(indices), self.seed)(np.arange(min(len(indices), _SAMPLE_POSITIONS)))
        return next(self._batches(indices[places], len(places)))

    def checking(self) -> Iterator[Positions]:
        """Every position of the check games once, shuffled. They judge when a fit has converged."""
        return self._shuffled_once(self._check_games)

    def in_two_parts(self) -> Iterator[tuple[Positions, bool]]:
        """Every position of the train split once, shuffled. Each batch comes with whether it is of
        the last games, which an exact fit uses to choose its penalty."""
        n_first = math.ceil(len(self._train_games) * (1 - _CHOOSING_SHARE))
        for is_last, games in enumerate(np.split(self._train_games, [n_first])):
            for batch in self._shuffled_once(games):
                yield batch, bool(is_last)

    def fitting(self, batch_size: int) -> Iterator[Positions]:
        """An endless stream of shuffled batches from the train split, less its check games."""
        sample = self.shuffled_train_split()
        batches_per_chunk = max(1, _POSITIONS_LABELLED_AT_ONCE // batch_size)
        chunk_size = batches_per_chunk * batch_size
        for start in itertools.count(0, chunk_size):
            chunk = sample(np.arange(start, start + chunk_size))
            yield from self._batches(chunk, batch_size)

    def scoring(self) -> Iterator[Positions]:
        """Every position of the test split once. Their `rows` count from the first test game."""
        first_index = CONTEXT * self.n_fitting
        for batch in self.in_order(range(self.n_fitting, len(self.games))):
            yield batch._replace(rows=np.asarray(batch.rows) - first_index)

    def in_order(self, games: range) -> Iterator[Positions]:
        """Every position of a range of consecutive games once, unshuffled."""
        for start in games[::_GAMES_AT_ONCE]:
            stop = min(start + _GAMES_AT_ONCE, games.stop)
            indices = self._position_indices(np.arange(start, stop))
            if len(indices):
                yield from self._batches(indices, _SCORING_BATCH)

    def free_cache(self) -> None:
        """Give back the memory of any activations that were kept between batches."""
        vars(self).pop("_cache", None)

    def _shuffled_once(self, game_numbers: np.ndarray) -> Iterator[Positions]:
        for start in range(0, len(game_numbers), _GAMES_AT_ONCE):
            indices = self._position_indices(game_numbers[start : start + _GAMES_AT_ONCE])
            order = Sampler(len(indices), self.seed)(np.arange(len(indices)))
            yield from self._batches(indices[order], _SCORING_BATCH)

    def shuffled_train_split(self) -> Callable[[np.ndarray], np.ndarray]:
        """Takes places in an endless shuffled stream, and gives the positions that come there."""
        indices = self._position_indices(self._stepped_games)
        sampler = Sampler(len(indices), self.seed)
        return lambda places: indices[sampler(places)]

    def _reader(self, indices: np.ndarray) -> Reader:
        """A reader of the activations at these positions. The base class has no activations."""
        return lambda part: {}

    def _position_indices(self, game_numbers: np.ndarray) -> np.ndarray:
        """The indices of the selected positions of some games."""
        which_game, moves = np.nonzero(self.selected[game_numbers])
        return CONTEXT * game_numbers[which_game] + moves

    def _batches(self, indices: np.ndarray, batch_size: int) -> Iterator[Positions]:
        """Label these positions all at once, and yield them batch by batch."""
        read = self._reader(indices)
        labels = _compute_at(self._label, self.games, indices, _GAMES_REPLAYED_AT_ONCE)
        occupied = labels.pop(_OCCUPIED).numpy()
        for start in range(0, len(indices), batch_size):
            part = slice(start, start + batch_size)
            batch_labels = {target: for_torch(values[part]) for target, values in labels.items()}
            yield Positions(read(part), batch_labels, indices[part], occupied[part])

    def _label(self, games: np.ndarray) -> dict[str, Tensor]:
        """Each target's labels (games, 59, outputs), and the occupied squares (games, 59, 64)."""
        states = replay(games, rules=self.rules)
        labels = {target.name: target.labels(states) for target in self._targets}
        labels[_OCCUPIED] = unpack(states.mine | states.yours)
        return {name: torch.from_numpy(values) for name, values in labels.items()}


class DumpedPositions(PositionSource):
    """Positions from a dump, through a `ProbingDataset` for each layer.

    The datasets give the order, the activations and the `mine_yours` boards. The labels of any
    other target come from a replay of the games.
    """

    def __init__(
        self,
        dump: Dump,
        weights: Weights,
        layers: Sequence[int],
        targets: Sequence[str],
        n_fitting: int,
        seed: int,
        selected: np.ndarray | None = None,
    ) -> None:
        replayed = [target for target in targets if target != _DUMPED_TARGET]
        rules = Rules.of(dump.record["data"])
        super().__init__(dump.games(), replayed, n_fitting, seed, rules, selected)
        self._target_names = targets
        self._datasets = {
            layer: ProbingDataset(dump.activations(layer, weights), dump.path, seed)
            for layer in layers
        }

    def shuffled_train_split(self) -> Callable[[np.ndarray], np.ndarray]:
        if self.n_fitted_positions < np.count_nonzero(
            self.games[: self.n_fitting, :CONTEXT] != PAD
        ):
            return super().shuffled_train_split()
        any_layer = next(iter(self._datasets.values()))
        return any_layer.of_games(self._stepped_games).sample

    def _batches(self, indices: np.ndarray, batch_size: int) -> Iterator[Positions]:
        for batch in super()._batches(indices, batch_size):
            activations = {}
            for layer, dataset in self._datasets.items():
                values, boards = dataset.read(np.asarray(batch.rows))
                activations[layer] = torch.from_numpy(values)
                if batch_size >= _SCORING_BATCH:  # such a pass reads each row once
                    dataset.release_pages()
            labels = batch.labels | {_DUMPED_TARGET: torch.from_numpy(boards).long()}
            asked_for = {target: labels[target] for target in self._target_names}
            yield batch._replace(activations=activations, labels=asked_for)


class ComputedPositions(PositionSource):
    """Positions whose activations `compute` gives: from games (n, 60) to (n, 59, D) by layer.

    If the train split's activations fit in 128 MB they are cached, and the batches are the same as
    a dump's. Otherwise that much is held at a time, and is computed again in each epoch.
    """

    def __init__(
        self,
        compute: Callable[[np.ndarray], dict[int, Tensor]],
        games: np.ndarray,
        targets: Sequence[str],
        n_fitting: int,
        seed: int,
        rules: Rules = STANDARD,
        selected: np.ndarray | None = None,
    ) -> None:
        super().__init__(games, targets, n_fitting, seed, rules, selected)
        self._compute = compute
        bytes_per_game = sum(activations.nbytes for activations in compute(games[:1]).values())
        self._max_cached_games = _CACHE_BYTES // bytes_per_game

    def fitting(self, batch_size: int) -> Iterator[Positions]:
        """An endless stream of shuffled batches from the train split."""
        if self._train_split_fits_in_cache:
            yield from super().fitting(batch_size)
        else:
            yield from self._buffered_batches(batch_size)

    @property
    def _train_split_fits_in_cache(self) -> bool:
        return self._n_games_to_cache <= self._max_cached_games

    @property
    def _n_games_to_cache(self) -> int:
        return int(self._train_games.max(initial=-1)) + 1

    def _buffered_batches(self, batch_size: int) -> Iterator[Positions]:
        """Endlessly draw a buffer of training games, and yield its positions in shuffled order."""
        buffer_games = max(self._max_cached_games, _GAMES_AT_ONCE, batch_size // _SHORT_GAME_MOVES)
        game_sampler = Sampler(len(self._stepped_games), self.seed)
        for start in itertools.count(0, buffer_games):
            game_numbers = self._stepped_games[game_sampler(np.arange(start, start + buffer_games))]
            indices = self._position_indices(game_numbers)
            n_batches = max(1, len(indices) // batch_size)
            position_sampler = Sampler(len(indices), self.seed + start)
            order = position_sampler(np.arange(n_batches * batch_size))
            yield from self._batches(indices[order], batch_size)

    @cached_property
    def _cache(self) -> dict[int, Tensor]:
        """By layer, the activations (59 * games, D) of the whole train split."""
        indices = np.arange(CONTEXT * self._n_games_to_cache)
        return _compute_at(self._compute, self.games, indices, _GAMES_PER_FORWARD_PASS)

    def _reader(self, indices: np.ndarray) -> Reader:
        def read_from_cache(part: slice) -> dict[int, Tensor]:
            return {layer: values[indices[part]] for layer, values in self._cache.items()}

        last_game = indices.max() // CONTEXT
        if last_game < self._n_games_to_cache and self._train_split_fits_in_cache:
            return read_from_cache

        buffer = _compute_at(self._compute, self.games, indices, _GAMES_PER_FORWARD_PASS)

        def read_from_buffer(part: slice) -> dict[int, Tensor]:
            # A copy, so that a batch that is kept does not keep the whole buffer in memory.
            return {layer: values[part].clone() for layer, values in buffer.items()}

        return read_from_buffer


class StreamedPositions(ComputedPositions):
    """Positions whose activations are computed by the model, with no files."""

    def __init__(
        self,
        model: SequenceModel,
        games: np.ndarray,
        layers: Sequence[int],
        targets: Sequence[str],
        n_fitting: int,
        seed: int,
        hook: str | None = None,
        selected: np.ndarray | None = None,
    ) -> None:
        def run_model(some_games: np.ndarray) -> dict[int, Tensor]:
            return residuals(model, some_games, layers, hook)

        super().__init__(run_model, games, targets, n_fitting, seed, model.rules, selected)


def for_torch(labels: Tensor) -> Tensor:
    """Class indices are stored small, but torch takes them as int64. Numbers stay as they are."""
    if labels.is_floating_point():
        return labels
    return labels.long()


def _compute_at(
    compute: Callable[[np.ndarray], Mapping[K, Tensor]],
    games: np.ndarray,
    indices: np.ndarray,
    games_at_once: int,
) -> dict[K, Tensor]:
    """Run `compute` on the games that n positions belong to, and keep those positions' values.

    `compute` takes whole games to tensors (games, 59, width). The result's tensors are (n, width).
    """
    # The game of position i is `needed_games[slots[i]]`.
    needed_games, slots = np.unique(indices // CONTEXT, return_inverse=True)
    gathered: dict[K, Tensor] = {}
    for start in range(0, len(needed_games), games_at_once):
        stop = start + games_at_once
        in_chunk = np.flatnonzero((start <= slots) & (slots < stop))
        chunk_games = slots[in_chunk] - start
        moves = indices[in_chunk] % CONTEXT
        for key, values in compute(games[needed_games[start:stop]]).items():
            if key not in gathered:
                gathered[key] = values.new_empty(len(indices), values.shape[-1])
            gathered[key][in_chunk] = values[chunk_games, moves]
    return gathered
