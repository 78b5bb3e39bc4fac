"""Scores predictions of a numeric target by R squared."""

from typing import Any

import numpy as np
from torch import Tensor

from othello.engine.notation import CONTEXT
from othello.engine.rules import STANDARD, Rules
from othello.intervals import estimate, with_intervals
from othello.support.errors import require
from probing.config import PHASES
from probing.targets import target_named

_N_SQUARES = 64


class RSquaredTally:
    """What `GameTally` is for classes. R squared is 1 minus the squared error over the variance.

    With several outputs, errors and variances are each summed over the outputs. The variance is
    about the mean of the scored positions, which an interval's resamples leave fixed.
    """

    def __init__(self, target: str, rules: Rules = STANDARD) -> None:
        self._target = target_named(target)
        outputs = self._target.outputs_under(rules)
        self._counted_outputs = list(rules.squares if outputs == _N_SQUARES else range(outputs))
        self._rows: list[np.ndarray] = []
        self._labels: list[np.ndarray] = []
        self._squared_errors: list[np.ndarray] = []

    def add(
        self,
        predicted: Tensor,
        labels: Tensor,
        rows: np.ndarray | None,
        occupied: np.ndarray | None = None,
    ) -> None:
        """Count one batch of predicted and true numbers, both (n, outputs).

        `rows` (n,) are the positions' indices, `59 * game + move`. Without them, the positions
        count as one game.
        """
        true = labels.numpy()[:, self._counted_outputs]
        errors = predicted.double().numpy()[:, self._counted_outputs] - true
        self._rows.append(np.zeros(len(true), int) if rows is None else rows)
        self._labels.append(true)
        self._squared_errors.append(np.square(errors).sum(axis=1))

    def scores(self, seed: int = 0, breakdown: bool = True) -> dict[str, Any]:
        """R squared, with its interval."""
        explained, total = self._by_game(1, CONTEXT)
        require(
            total.any(),
            f"{self._target.role} is constant on the scored positions, so it has no R squared",
        )
        return with_intervals({"r2": estimate(explained, total, seed)})

    def details(self, seed: int = 0) -> dict[str, Any]:
        """The score in each phase in which the target varies, and its terms for each game."""
        by_phase = {}
        for phase, (first_move, last_move) in PHASES.items():
            explained, total = self._by_game(first_move, last_move)
            if total.any():
                by_phase[phase] = with_intervals({"r2": estimate(explained, total, seed)})
        explained, total = self._by_game(1, CONTEXT)
        return {
            "by_phase": by_phase,
            "by_game": {"sums": explained.tolist(), "counts": total.tolist()},
        }

    def _by_game(self, first_move: int, last_move: int) -> tuple[np.ndarray, np.ndarray]:
        """Each game's explained and total sum of squares, over a range of move numbers."""
        games, moves = np.divmod(np.concatenate(self._rows), CONTEXT)
        in_range = (first_move <= moves + 1) & (moves + 1 <= last_move)
        if not in_range.any():
            return np.zeros(0), np.zeros(0)
        labels = np.concatenate(self._labels)[in_range].astype(float)
        squared_deviations = np.square(labels - labels.mean(axis=0)).sum(axis=1)
        squared_errors = np.concatenate(self._squared_errors)[in_range]
        _, slots = np.unique(games[in_range], return_inverse=True)
        total = np.bincount(slots, squared_deviations)
        return total - np.bincount(slots, squared_errors), total
