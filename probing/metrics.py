"""Scores probes, and the control that needs no model."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from othello import replay
from othello.engine.notation import CONTEXT
from othello.intervals import estimate, with_intervals
from probing.config import PHASES
from probing.fit import Key
from probing.positions import Positions, labels_at, occupied_at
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


_BY_MOVE = ("seen", "right", "occupied", "right_occupied", "true_positives")
_GAME = np.dtype([*((name, np.int8, CONTEXT) for name in _BY_MOVE), ("by_square", np.int16, 64)])


class GameTally:
    """A `Tally` that also counts by game, for intervals and for scores by move and by square."""

    def __init__(self, target: Target) -> None:
        self.total, self._games = Tally(target), np.zeros(0, _GAME)

    def add(
        self,
        predicted: Tensor,
        labels: Tensor,
        rows: np.ndarray | None,
        occupied: np.ndarray | None = None,
    ) -> None:
        """`rows` are the positions' places, `59 * game + move`. Without them, only totals count."""
        self.total.add(predicted, labels)
        if rows is None:
            return
        right, (games, moves) = (predicted == labels).numpy(), np.divmod(rows, CONTEXT)
        missing = max(0, games.max() + 1 - len(self._games))
        self._games = counts = np.concatenate([self._games, np.zeros(missing, _GAME)])
        squares = {"right": right, "true_positives": right & (labels == 1).numpy()}
        if occupied is not None:
            squares |= {"occupied": occupied, "right_occupied": right & occupied}
        counts["seen"][games, moves] = 1
        for name, counted in squares.items():
            counts[name][games, moves] = counted.sum(axis=1, dtype=np.int8)
        order = np.argsort(games)
        present, starts = np.unique(games[order], return_index=True)
        counts["by_square"][present] += np.add.reduceat(right[order], starts, dtype=np.int16)

    def scores(self, seed: int = 0, breakdown: bool = True) -> Scores:
        games = self._games[self._games["seen"].any(axis=1)]
        if not len(games):
            return self.total.scores()
        scores = self._summary(games, seed)
        if breakdown:
            scores["by_move"] = estimate(games["right"], 64 * games["seen"], seed).series()
            positions = games["seen"].sum(axis=1, keepdims=True)
            scores["by_square"] = estimate(games["by_square"], positions, seed).series()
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
            "cell_accuracy": (right, 64 * seen),
            "board_accuracy": ((games["right"][:, moves] == 64).sum(axis=1), seen),
        }
        if occupied.any():
            ratios["occupied_accuracy"] = right_occupied, occupied
        if len(CLASSES[self.total.target]) == 2:
            ratios["f1"] = 2 * hits, 2 * hits + 64 * seen - right
        return ratios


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
            tally.add(predicted, batch.labels[key[1]], batch.rows, batch.occupied)

    def scores(self, seed: int = 0, breakdown: bool = True) -> dict[Key, Scores]:
        own = {key: self.tallies[key, key[0]] for key in self._probes}
        return {key: each.scores(seed, breakdown) | each.details(seed) for key, each in own.items()}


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
    for labels, rows, _ in _labelled(fitting, target):
        states = torch.nn.functional.one_hot(labels, counts.shape[-1])
        counts.index_add_(0, torch.from_numpy(rows % CONTEXT), states)
    guesses, tally = counts.argmax(dim=-1), GameTally(target)
    for labels, rows, occupied in _labelled(scoring, target):
        tally.add(guesses[rows % CONTEXT], labels, rows, occupied)
    return tally.scores(seed) | tally.details(seed)


def _labelled(games: np.ndarray, target: Target) -> Iterator[tuple[Tensor, np.ndarray, np.ndarray]]:
    for first in range(0, len(games), 256):
        states = replay(games[first : first + 256])
        rows = np.flatnonzero(states.mover)
        yield (
            labels_at(states, rows, [target])[target],
            CONTEXT * first + rows,
            occupied_at(states, rows),
        )
