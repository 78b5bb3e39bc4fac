"""Scores probes, and the control that needs no model."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from othello import replay
from othello.engine.notation import CONTEXT
from othello.intervals import estimate
from probing.fit import Key
from probing.positions import Positions, labels_at
from probing.probes import Probe
from probing.targets import CLASSES, Target

Scores = dict[str, Any]


@dataclass
class Tally:
    """Counts over batches of positions, so that each position weighs the same."""

    target: Target
    positions: int = 0
    right_cells: int = 0
    right_boards: int = 0
    true_positives: int = 0

    def add(self, predicted: Tensor, labels: Tensor) -> None:
        """Both are (n, 64), padding removed."""
        right = (predicted == labels).numpy()
        self.positions += len(labels)
        self.right_cells += int(np.count_nonzero(right))
        self.right_boards += int(np.count_nonzero(right.all(axis=1)))
        self.true_positives += int(np.count_nonzero(right & (labels == 1).numpy()))

    def scores(self) -> Scores:
        scores = {
            "cell_accuracy": self.right_cells / (64 * self.positions),
            "board_accuracy": self.right_boards / self.positions,
        }
        if len(CLASSES[self.target]) == 2:  # most squares are negative, so accuracy flatters
            wrong = 64 * self.positions - self.right_cells
            scores["f1"] = 2 * self.true_positives / max(1, 2 * self.true_positives + wrong)
        return scores


_GAME = np.dtype(
    [
        ("seen", bool, CONTEXT),
        ("by_move", np.int16, CONTEXT),
        ("by_square", np.int16, 64),
        ("true_positives", np.int32),
    ]
)


class GameTally:
    """A `Tally` that also counts by game, for intervals and for scores by move and by square."""

    def __init__(self, target: Target) -> None:
        self.total, self._games = Tally(target), np.zeros(0, _GAME)

    def add(self, predicted: Tensor, labels: Tensor, rows: np.ndarray | None) -> None:
        """`rows` are the positions' places, `59 * game + move`. Without them, only totals count."""
        self.total.add(predicted, labels)
        if rows is None:
            return
        order = np.argsort(rows)
        games, moves = np.divmod(rows[order], CONTEXT)
        right, is_positive = (predicted == labels).numpy()[order], (labels == 1).numpy()[order]
        missing = max(0, games[-1] + 1 - len(self._games))
        self._games = counts = np.concatenate([self._games, np.zeros(missing, _GAME)])
        counts["seen"][games, moves] = True
        counts["by_move"][games, moves] = right.sum(axis=1)
        present, starts = np.unique(games, return_index=True)
        counts["by_square"][present] += np.add.reduceat(right, starts, dtype=np.int16)
        counts["true_positives"][present] += np.add.reduceat((right & is_positive).sum(1), starts)

    def scores(self, seed: int = 0, breakdown: bool = True) -> Scores:
        scores, games = self.total.scores(), self._games[self._games["seen"].any(axis=1)]
        if not len(games):
            return scores
        positions, cells = games["seen"].sum(axis=1), games["by_move"].sum(axis=1)
        hits = 2 * games["true_positives"]
        ratios = {
            "cell_accuracy": (cells, 64 * positions),
            "board_accuracy": ((games["by_move"] == 64).sum(axis=1), positions),
            "f1": (hits, hits + 64 * positions - cells),
        }
        scores["intervals"] = {name: estimate(*ratios[name], seed).interval for name in scores}
        if breakdown:
            scores["by_move"] = estimate(games["by_move"], 64 * games["seen"], seed).series()
            scores["by_square"] = estimate(games["by_square"], positions[:, None], seed).series()
        return scores


class Scorer:
    """Scores probes batch by batch: each on its own layer, and on any `other_layers`."""

    def __init__(self, probes: Mapping[Key, Probe], other_layers: Iterable[int] = ()) -> None:
        self._probes, layers = probes, set(other_layers)
        self.tallies = {
            (key, layer): GameTally(key[1]) for key in probes for layer in sorted({key[0], *layers})
        }

    def add(self, batch: Positions) -> None:
        activations = {layer: values.cpu() for layer, values in batch.activations.items()}
        for (key, layer), tally in self.tallies.items():
            predicted = self._probes[key].predict(activations[layer])
            tally.add(predicted, batch.labels[key[1]], batch.rows)

    def scores(self, seed: int = 0, breakdown: bool = True) -> dict[Key, Scores]:
        return {key: self.tallies[key, key[0]].scores(seed, breakdown) for key in self._probes}


def score_probes(
    probes: Mapping[Key, Probe], batches: Iterable[Positions], seed: int = 0
) -> dict[Key, Scores]:
    scorer = Scorer(probes)
    for batch in batches:
        scorer.add(batch)
    return scorer.scores(seed)


def score_most_common(
    fitting: np.ndarray, scoring: np.ndarray, target: Target, seed: int = 0
) -> Scores:
    """Guess each square's most common state at each move of the `fitting` games."""
    counts = torch.zeros(CONTEXT, 64, len(CLASSES[target]), dtype=torch.long)
    for rows, labels in _labelled(fitting, target):
        states = torch.nn.functional.one_hot(labels, counts.shape[-1])
        counts.index_add_(0, torch.from_numpy(rows % CONTEXT), states)
    guesses, tally = counts.argmax(dim=-1), GameTally(target)
    for rows, labels in _labelled(scoring, target):
        tally.add(guesses[rows % CONTEXT], labels, rows)
    return tally.scores(seed)


def _labelled(games: np.ndarray, target: Target) -> Iterator[tuple[np.ndarray, Tensor]]:
    for first in range(0, len(games), 256):
        states = replay(games[first : first + 256])
        rows = np.flatnonzero(states.mover)
        yield CONTEXT * first + rows, labels_at(states, rows, [target])[target]
