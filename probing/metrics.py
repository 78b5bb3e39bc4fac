"""Scores probes, and the control that needs no model."""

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
from probing.targets import target_named

Scores = dict[str, Any]


@dataclass
class Tally:
    """Counts over batches of positions, so that each position weighs the same."""

    target: str
    positions: int = 0
    cells: int = 0
    right_cells: int = 0
    right_boards: int = 0
    true_positives: int = 0

    def add(self, predicted: Tensor, labels: Tensor) -> None:
        """Both are (n, outputs), padding removed."""
        right = (predicted == labels).numpy()
        self.positions += len(labels)
        self.cells += labels.numel()
        self.right_cells += int(np.count_nonzero(right))
        self.right_boards += int(np.count_nonzero(right.all(axis=1)))
        self.true_positives += int(np.count_nonzero(right & (labels == 1).numpy()))

    def scores(self) -> Scores:
        scores = {
            "cell_accuracy": self.right_cells / self.cells,
            "board_accuracy": self.right_boards / self.positions,
        }
        if (
            len(target_named(self.target).classes) == 2
        ):  # most squares are negative, so accuracy flatters
            wrong = self.cells - self.right_cells
            scores["f1"] = 2 * self.true_positives / max(1, 2 * self.true_positives + wrong)
        return scores


_BY_MOVE = ("seen", "right", "occupied", "right_occupied", "true_positives")


class GameTally:
    """A `Tally` that also counts by game, for intervals and for scores by move and by square.
    Squares that are off the board do not count."""

    def __init__(self, target: str, rules: Rules = STANDARD) -> None:
        self.total, outputs = Tally(target), target_named(target).outputs_under(rules)
        self._is_by_square = outputs == 64
        self._counted = list(rules.squares if self._is_by_square else range(outputs))
        self._outputs = len(self._counted)
        count = np.min_scalar_type(-1 - self._outputs)
        by_move = [(name, count, (CONTEXT,)) for name in _BY_MOVE]
        self._games = np.zeros(0, [*by_move, ("by_square", np.int8, (self._outputs,))])

    def add(
        self,
        predicted: Tensor,
        labels: Tensor,
        rows: np.ndarray | None,
        occupied: np.ndarray | None = None,
    ) -> None:
        """`rows` are the positions' places, `59 * game + move`. Without them, only totals count."""
        if self._outputs < labels.shape[1]:
            predicted, labels = predicted[:, self._counted], labels[:, self._counted]
            occupied = None if occupied is None else occupied[:, self._counted]
        self.total.add(predicted, labels)
        if rows is None:
            return
        right, (games, moves) = (predicted == labels).numpy(), np.divmod(rows, CONTEXT)
        missing = max(0, games.max() + 1 - len(self._games))
        self._games = counts = np.concatenate([self._games, np.zeros(missing, self._games.dtype)])
        squares = {"right": right, "true_positives": right & (labels == 1).numpy()}
        if occupied is not None and self._is_by_square:
            squares |= {"occupied": occupied, "right_occupied": right & occupied}
        counts["seen"][games, moves] = 1
        for name, counted in squares.items():
            counts[name][games, moves] = counted.sum(axis=1, dtype=counts[name].dtype)
        order = np.argsort(games)
        present, starts = np.unique(games[order], return_index=True)
        counts["by_square"][present] += np.add.reduceat(right[order], starts, dtype=np.int8)

    def scores(self, seed: int = 0, breakdown: bool = True) -> Scores:
        games = self._games[self._games["seen"].any(axis=1)]
        if not len(games):
            return self.total.scores()
        scores = self._summary(games, seed)
        if breakdown:
            cells = self._outputs * games["seen"].astype(int)
            scores["by_move"] = estimate(games["right"], cells, seed).series()
        if breakdown and self._is_by_square:
            positions = games["seen"].sum(axis=1, keepdims=True)
            right = np.zeros((len(games), 64), np.int8)
            right[:, self._counted], on_board = (
                games["by_square"],
                np.isin(range(64), self._counted),
            )
            scores["by_square"] = estimate(right, positions * on_board, seed).series()
        return scores

    def details(self, seed: int = 0) -> Scores:
        """The scores in each phase that the games reach, and the headline score's terms by game."""
        games = self._games[self._games["seen"].any(axis=1)]
        if not len(games):
            return {}
        phases = {name: slice(first - 1, last) for name, (first, last) in PHASES.items()}
        ratios = self._ratios(games, slice(None))
        sums, counts = ratios["f1" if "f1" in ratios else "cell_accuracy"]
        return {
            "by_phase": {
                name: self._summary(games, seed, moves)
                for name, moves in phases.items()
                if games["seen"][:, moves].any()
            },
            "by_game": {"sums": sums.tolist(), "counts": counts.tolist()},
        }

    def _summary(self, games: np.ndarray, seed: int, moves: slice = slice(None)) -> Scores:
        ratios = self._ratios(games, moves)
        scores = with_intervals({name: estimate(*ratio, seed) for name, ratio in ratios.items()})
        if "f1" in ratios and not ratios["f1"][1].any():  # no positive square, true or predicted
            scores["f1"] = 0.0
        return scores

    def _ratios(self, games: np.ndarray, moves: slice) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        seen, right, occupied, right_occupied, hits = (
            games[name][:, moves].sum(axis=1) for name in _BY_MOVE
        )
        ratios = {
            "cell_accuracy": (right, self._outputs * seen),
            "board_accuracy": ((games["right"][:, moves] == self._outputs).sum(axis=1), seen),
        }
        if occupied.any():
            ratios["occupied_accuracy"] = right_occupied, occupied
        if len(target_named(self.total.target).classes) == 2:
            ratios["f1"] = 2 * hits, 2 * hits + self._outputs * seen - right
        return ratios


class Scorer:
    """Scores probes batch by batch: each on its own layer, and on `other_layers` of its width."""

    def __init__(
        self, probes: Mapping[Key, Probe], other_layers: Iterable[int] = (), rules: Rules = STANDARD
    ) -> None:
        self._probes, layers = probes, set(other_layers)
        self.tallies = {
            (key, layer): GameTally(key[1], rules)
            for key in probes
            for layer in sorted({key[0], *layers})
        }

    def add(self, batch: Positions) -> None:
        activations = {layer: values.cpu() for layer, values in batch.activations.items()}
        for (key, layer), tally in list(self.tallies.items()):
            if activations[layer].shape[1] != self._probes[key].width:
                del self.tallies[key, layer]
                continue
            predicted = self._probes[key].predict(activations[layer])
            tally.add(predicted, batch.labels[key[1]], batch.rows, batch.occupied)

    def scores(self, seed: int = 0, breakdown: bool = True) -> dict[Key, Scores]:
        own = {key: self.tallies[key, key[0]] for key in self._probes}
        return {key: each.scores(seed, breakdown) | each.details(seed) for key, each in own.items()}


def score_probes(
    probes: Mapping[Key, Probe],
    batches: Iterable[Positions],
    seed: int = 0,
    rules: Rules = STANDARD,
) -> dict[Key, Scores]:
    scorer = Scorer(probes, rules=rules)
    for batch in batches:
        scorer.add(batch)
    return scorer.scores(seed)


def score_most_common(
    fitting: np.ndarray, scoring: np.ndarray, target: str, seed: int = 0, rules: Rules = STANDARD
) -> Scores:
    """Guess each output's most common class at each move of the `fitting` games."""
    source = PositionSource(np.concatenate([fitting, scoring]), [target], len(fitting), seed, rules)
    wanted = target_named(target)
    outputs = wanted.outputs_under(rules)
    counts = torch.zeros(CONTEXT, outputs, len(wanted.classes), dtype=torch.long)
    for _, labels, rows, _ in source.in_order(range(len(fitting))):
        moves = torch.from_numpy(np.asarray(rows) % CONTEXT)[:, None]
        places = moves, torch.arange(outputs), labels[target]
        counts.index_put_(places, torch.tensor(1), accumulate=True)
    guesses, tally = counts.argmax(dim=-1), GameTally(target, rules)
    for _, labels, rows, occupied in source.scoring():
        tally.add(guesses[np.asarray(rows) % CONTEXT], labels[target], rows, occupied)
    return tally.scores(seed) | tally.details(seed)
