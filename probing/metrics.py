"""Scores probes, and the control that needs no model."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from othello import replay
from othello.engine.notation import CONTEXT
from probing.fit import Key
from probing.positions import Positions, labels_at
from probing.probes import Probe
from probing.targets import CLASSES, Target

Scores = dict[str, float]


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
        right = predicted == labels
        self.positions += len(labels)
        self.right_cells += int(right.sum())
        self.right_boards += int(right.all(dim=1).sum())
        self.true_positives += int((right & (labels == 1)).sum())

    def scores(self) -> Scores:
        scores = {
            "cell_accuracy": self.right_cells / (64 * self.positions),
            "board_accuracy": self.right_boards / self.positions,
        }
        if len(CLASSES[self.target]) == 2:  # most squares are negative, so accuracy flatters
            wrong = 64 * self.positions - self.right_cells
            scores["f1"] = 2 * self.true_positives / max(1, 2 * self.true_positives + wrong)
        return scores


def score_probes(probes: Mapping[Key, Probe], batches: Iterable[Positions]) -> dict[Key, Scores]:
    tallies = {key: Tally(key[1]) for key in probes}
    for batch in batches:
        for key, probe in probes.items():
            layer, target, _ = key
            tallies[key].add(
                probe(batch.activations[layer].cpu()).argmax(dim=-1), batch.labels[target]
            )
    return {key: tally.scores() for key, tally in tallies.items()}


def score_most_common(fitting: np.ndarray, scoring: np.ndarray, target: Target) -> Scores:
    """Guess each square's most common state at each move of the `fitting` games."""
    counts = torch.zeros(CONTEXT, 64, len(CLASSES[target]), dtype=torch.long)
    for moves, labels in _labelled(fitting, target):
        counts.index_add_(0, moves, torch.nn.functional.one_hot(labels, counts.shape[-1]))
    guesses, tally = counts.argmax(dim=-1), Tally(target)
    for moves, labels in _labelled(scoring, target):
        tally.add(guesses[moves], labels)
    return tally.scores()


def _labelled(games: np.ndarray, target: Target) -> Iterator[tuple[Tensor, Tensor]]:
    for first in range(0, len(games), 256):
        states = replay(games[first : first + 256])
        rows = np.flatnonzero(states.mover)
        yield torch.from_numpy(rows % CONTEXT), labels_at(states, rows, [target])[target]
