"""Scores probes on test games, and scores the most-common-class baseline, which needs no model.

A "cell" is one output of one position: usually a square of the board.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from othello.engine.notation import CONTEXT
from othello.engine.rules import STANDARD, Rules
from othello.intervals import estimate, with_intervals
from probing.config import PHASES
from probing.fit import Key
from probing.positions import Positions, PositionSource
from probing.probes import Probe
from probing.r_squared import RSquaredTally
from probing.targets import target_named

Scores = dict[str, Any]
"""Metrics by name, in the form in which results store them."""

_N_SQUARES = 64
_ALL_MOVES = slice(None)
_COUNTS_BY_MOVE = ("seen", "right", "occupied", "right_occupied", "true_positives")
"""What `GameTally` keeps for each game and move. `seen` is 1 for a position that was scored, and
the others count that position's cells."""


def _is_binary(target: str) -> bool:
    """Binary targets get an F1 score too: most squares are negative, so accuracy flatters."""
    return len(target_named(target).classes) == 2


@dataclass
class Tally:
    """Counts of correct predictions, summed over batches so that each position weighs the same."""

    target: str
    positions: int = 0
    cells: int = 0
    right_cells: int = 0
    right_boards: int = 0
    true_positives: int = 0

    def add(self, predicted: Tensor, labels: Tensor) -> None:
        """Count one batch. Both tensors are class indices (n, outputs), with padding removed."""
        is_right = (predicted == labels).numpy()
        is_positive = (labels == 1).numpy()
        self.positions += len(labels)
        self.cells += labels.numel()
        self.right_cells += int(np.count_nonzero(is_right))
        self.right_boards += int(np.count_nonzero(is_right.all(axis=1)))
        self.true_positives += int(np.count_nonzero(is_right & is_positive))

    def scores(self) -> Scores:
        """Cell accuracy, whole-board accuracy and, for a binary target, F1."""
        scores = {
            "cell_accuracy": self.right_cells / self.cells,
            "board_accuracy": self.right_boards / self.positions,
        }
        if _is_binary(self.target):
            wrong_cells = self.cells - self.right_cells
            scores["f1"] = 2 * self.true_positives / max(1, 2 * self.true_positives + wrong_cells)
        return scores


class GameTally:
    """A `Tally` that also counts by game, for intervals and for scores by move and by square.

    Squares that are off the board do not count.
    """

    def __init__(self, target: str, rules: Rules = STANDARD) -> None:
        self.total = Tally(target)
        outputs = target_named(target).outputs_under(rules)
        self._is_by_square = outputs == _N_SQUARES
        self._counted_outputs = list(rules.squares if self._is_by_square else range(outputs))
        self._n_outputs = len(self._counted_outputs)

        # The smallest signed integer type that can hold the number of outputs.
        count_type = np.min_scalar_type(-1 - self._n_outputs)
        by_move = [(name, count_type, (CONTEXT,)) for name in _COUNTS_BY_MOVE]
        self._counts = np.zeros(0, [*by_move, ("by_square", np.int8, (self._n_outputs,))])
        """A structured array with one record for each game. It grows as games are added."""

    def add(
        self,
        predicted: Tensor,
        labels: Tensor,
        rows: np.ndarray | None,
        occupied: np.ndarray | None = None,
    ) -> None:
        """Count one batch of predicted and true class indices, both (n, outputs).

        `rows` (n,) are the positions' indices, `59 * game + move`. Without them, only the totals
        are counted. `occupied` (n, 64) marks the squares that hold a disc.
        """
        if self._n_outputs < labels.shape[1]:
            predicted = predicted[:, self._counted_outputs]
            labels = labels[:, self._counted_outputs]
            if occupied is not None:
                occupied = occupied[:, self._counted_outputs]
        self.total.add(predicted, labels)
        if rows is None:
            return

        is_right = (predicted == labels).numpy()
        games, moves = np.divmod(rows, CONTEXT)
        self._make_room(games.max() + 1)
        masks = {"right": is_right, "true_positives": is_right & (labels == 1).numpy()}
        if occupied is not None and self._is_by_square:
            masks["occupied"] = occupied
            masks["right_occupied"] = is_right & occupied
        self._count_by_move(games, moves, masks)
        self._count_by_square(games, is_right)

    def scores(self, seed: int = 0, breakdown: bool = True) -> Scores:
        """The overall scores with their intervals; with `breakdown`, accuracy by move and square.

        If no batch came with `rows`, the result is the totals' scores alone.
        """
        counts = self._counts_of_seen_games()
        if not len(counts):
            return self.total.scores()
        scores = self._summary(counts, seed, _ALL_MOVES)
        if breakdown:
            scores["by_move"] = self._accuracy_by_move(counts, seed)
            if self._is_by_square:
                scores["by_square"] = self._accuracy_by_square(counts, seed)
        return scores

    def details(self, seed: int = 0) -> Scores:
        """The scores `by_phase`, for each phase that the games reach, and the counts `by_game`.

        `by_game` holds each game's numerator and denominator of the headline score, which is F1 for
        a binary target and cell accuracy otherwise.
        """
        counts = self._counts_of_seen_games()
        if not len(counts):
            return {}
        by_phase = {}
        for phase, (first_move, last_move) in PHASES.items():
            moves = slice(first_move - 1, last_move)
            if counts["seen"][:, moves].any():
                by_phase[phase] = self._summary(counts, seed, moves)

        ratios = self._ratios(counts, _ALL_MOVES)
        headline = "f1" if "f1" in ratios else "cell_accuracy"
        numerators, denominators = ratios[headline]
        return {
            "by_phase": by_phase,
            "by_game": {"sums": numerators.tolist(), "counts": denominators.tolist()},
        }

    def _make_room(self, n_games: int) -> None:
        n_missing = max(0, n_games - len(self._counts))
        self._counts = np.concatenate([self._counts, np.zeros(n_missing, self._counts.dtype)])

    def _count_by_move(
        self, games: np.ndarray, moves: np.ndarray, masks: dict[str, np.ndarray]
    ) -> None:
        """Record how many cells of each position are set in each mask (n, outputs)."""
        self._counts["seen"][games, moves] = 1
        for name, mask in masks.items():
            field = self._counts[name]
            field[games, moves] = mask.sum(axis=1, dtype=field.dtype)

    def _count_by_square(self, games: np.ndarray, is_right: np.ndarray) -> None:
        """Add up `is_right` (n, outputs) over the positions of each game."""
        order = np.argsort(games)
        present_games, starts = np.unique(games[order], return_index=True)
        right_by_game = np.add.reduceat(is_right[order], starts, dtype=np.int8)
        self._counts["by_square"][present_games] += right_by_game

    def _counts_of_seen_games(self) -> np.ndarray:
        return self._counts[self._counts["seen"].any(axis=1)]

    def _accuracy_by_move(self, counts: np.ndarray, seed: int) -> dict[str, list[Any]]:
        cells = self._n_outputs * counts["seen"].astype(int)
        return estimate(counts["right"], cells, seed).series()

    def _accuracy_by_square(self, counts: np.ndarray, seed: int) -> dict[str, list[Any]]:
        """A series over all 64 squares, with None for those that are off the board."""
        positions = counts["seen"].sum(axis=1, keepdims=True)
        right = np.zeros((len(counts), _N_SQUARES), np.int8)
        right[:, self._counted_outputs] = counts["by_square"]
        on_board = np.isin(range(_N_SQUARES), self._counted_outputs)
        return estimate(right, positions * on_board, seed).series()

    def _summary(self, counts: np.ndarray, seed: int, moves: slice) -> Scores:
        """Each metric over a slice of the moves, with its interval."""
        ratios = self._ratios(counts, moves)
        estimates = {
            name: estimate(numerators, denominators, seed)
            for name, (numerators, denominators) in ratios.items()
        }
        scores = with_intervals(estimates)
        if "f1" in ratios:
            _, f1_denominators = ratios["f1"]
            if not f1_denominators.any():  # no square is positive, in truth or in prediction
                scores["f1"] = 0.0
        return scores

    def _ratios(self, counts: np.ndarray, moves: slice) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each metric's numerators and denominators (games,), over a slice of the moves."""
        totals = {name: counts[name][:, moves].sum(axis=1) for name in _COUNTS_BY_MOVE}
        cells = self._n_outputs * totals["seen"]
        right_boards = (counts["right"][:, moves] == self._n_outputs).sum(axis=1)
        ratios = {
            "cell_accuracy": (totals["right"], cells),
            "board_accuracy": (right_boards, totals["seen"]),
        }
        if totals["occupied"].any():
            ratios["occupied_accuracy"] = (totals["right_occupied"], totals["occupied"])
        if _is_binary(self.total.target):
            true_positives = totals["true_positives"]
            wrong_cells = cells - totals["right"]
            ratios["f1"] = (2 * true_positives, 2 * true_positives + wrong_cells)
        return ratios


def new_tally(target: str, rules: Rules = STANDARD) -> GameTally | RSquaredTally:
    """The tally that suits the target: of classes, or of numbers."""
    if target_named(target).is_numeric:
        return RSquaredTally(target, rules)
    return GameTally(target, rules)


class Scorer:
    """Scores probes batch by batch.

    Each probe is scored on the layer that it was fitted on, and also on those of `other_layers`
    whose activations have the same width.
    """

    def __init__(
        self, probes: Mapping[Key, Probe], other_layers: Iterable[int] = (), rules: Rules = STANDARD
    ) -> None:
        self._probes = probes
        self.tallies: dict[tuple[Key, int], GameTally | RSquaredTally] = {}
        """By the probe's key and the layer that it is scored on."""
        extra_layers = set(other_layers)
        for key in probes:
            fitted_layer, target, _ = key
            for layer in sorted({fitted_layer, *extra_layers}):
                self.tallies[key, layer] = new_tally(target, rules)

    def add(self, batch: Positions) -> None:
        """Count every probe's predictions on one batch."""
        activations = {layer: values.cpu() for layer, values in batch.activations.items()}
        for (key, layer), tally in list(self.tallies.items()):
            probe = self._probes[key]
            if activations[layer].shape[1] != probe.width:
                del self.tallies[key, layer]
                continue
            _, target, _ = key
            predicted = probe.predict(activations[layer])
            tally.add(predicted, batch.labels[target], batch.rows, batch.occupied)

    def scores(self, seed: int = 0, breakdown: bool = True) -> dict[Key, Scores]:
        """Each probe's scores and details, on the layer that it was fitted on."""
        scores = {}
        for key in self._probes:
            fitted_layer, _, _ = key
            tally = self.tallies[key, fitted_layer]
            scores[key] = tally.scores(seed, breakdown) | tally.details(seed)
        return scores


def score_probes(
    probes: Mapping[Key, Probe],
    batches: Iterable[Positions],
    seed: int = 0,
    rules: Rules = STANDARD,
) -> dict[Key, Scores]:
    """Score each probe on all the batches. `seed` is for the bootstrap of the intervals."""
    scorer = Scorer(probes, rules=rules)
    for batch in batches:
        scorer.add(batch)
    return scorer.scores(seed)


def score_baseline(
    source: PositionSource, target: str, test: PositionSource | None = None
) -> Scores:
    """Score a baseline that needs no model, on the source's test split or on that of `test`.

    For each move number and output, it predicts the most common class in the train split, or for
    a numeric target the mean.
    """
    if target_named(target).is_numeric:
        guesses = _means_by_move(source, target)
    else:
        guesses = _most_common_classes(source, target)
    test = test or source
    tally = new_tally(target, test.rules)
    for batch in test.scoring():
        moves = np.asarray(batch.rows) % CONTEXT
        tally.add(guesses[moves], batch.labels[target], batch.rows, batch.occupied)
    return tally.scores(source.seed) | tally.details(source.seed)


def _means_by_move(source: PositionSource, target: str) -> Tensor:
    """The mean (59, outputs) in the train split. A move that it lacks gets the overall mean."""
    sums = torch.zeros(CONTEXT, target_named(target).outputs_under(source.rules)).double()
    counts = torch.zeros(CONTEXT, 1).double()
    for batch in source.in_order(range(source.n_fitting)):
        moves = torch.from_numpy(np.asarray(batch.rows) % CONTEXT)
        sums.index_add_(0, moves, batch.labels[target].double())
        counts[:, 0] += moves.bincount(minlength=CONTEXT)
    return torch.where(counts > 0, sums / counts, sums.sum(dim=0) / counts.sum())


def _most_common_classes(source: PositionSource, target: str) -> Tensor:
    """The most common class (59, outputs) in the source's train split."""
    definition = target_named(target)
    n_outputs = definition.outputs_under(source.rules)
    counts = torch.zeros(CONTEXT, n_outputs, len(definition.classes), dtype=torch.long)
    for batch in source.in_order(range(source.n_fitting)):
        moves = torch.from_numpy(np.asarray(batch.rows) % CONTEXT)
        indices = (moves[:, None], torch.arange(n_outputs), batch.labels[target])
        counts.index_put_(indices, torch.tensor(1), accumulate=True)
    return counts.argmax(dim=-1)
