"""Exact ridge regression, from sums that are gathered batch by batch."""

import torch
import torch.nn.functional as F
from torch import Tensor

_STRENGTHS = torch.logspace(2, -12, 29).tolist()
"""The ridge penalties that are tried, in order. The weakest gives ordinary least squares."""


class LeastSquares:
    """A regression of labels (..., n, outputs) on inputs (..., n, F), with a bias.

    Any leading dimensions are separate problems, which share the penalty's strength. With no
    penalty, a control of many features would overfit a few games, and flatter the model.
    """

    def __init__(self) -> None:
        self._gram: dict[bool, Tensor] = {}
        self._cross: dict[bool, Tensor] = {}
        """The sums of x x^T and of x y^T, for the games that choose the penalty and the others."""

    def add(self, inputs: Tensor, labels: Tensor, is_for_choosing: bool) -> None:
        inputs = F.pad(inputs, (0, 1), value=1)
        for sums, right in ((self._gram, inputs), (self._cross, labels)):
            sums[is_for_choosing] = (
                sums.get(is_for_choosing, 0) + (inputs.mT @ right).cpu().double()
            )

    def solve(self, penalties: Tensor) -> tuple[Tensor, Tensor]:
        """The weights (..., F, outputs) and the bias (..., outputs), from all the batches.

        `penalties` (F,) weighs the inputs against each other. It is 0 for an input that is unused.
        """
        penalties = torch.where(penalties > 0, penalties, 1).cpu().double()
        penalty = F.pad(penalties, (0, 1)).diag()  # the bias is free
        strength = self._best_strength(penalty)
        gram = torch.stack(list(self._gram.values())).sum(dim=0)
        cross = torch.stack(list(self._cross.values())).sum(dim=0)
        solution = _ridge(gram, cross, strength * penalty).float()
        return solution[..., :-1, :], solution[..., -1, :]

    def _best_strength(self, penalty: Tensor) -> float:
        """Weaken the penalty until the held-out error has risen three times in a row."""
        if len(self._gram) < 2:  # there is only one game or a few, and none to choose by
            return _STRENGTHS[len(_STRENGTHS) // 2]
        errors: list[float] = []
        for strength in _STRENGTHS:
            errors.append(self._held_out_error(strength * penalty))
            if min(errors) < min(errors[-3:]):
                break
        return _STRENGTHS[errors.index(min(errors))]

    def _held_out_error(self, penalty: Tensor) -> float:
        """The squared error on the games that choose, less a constant, of a fit on the others."""
        weights = _ridge(self._gram[False], self._cross[False], penalty)
        error = (weights * (self._gram[True] @ weights - 2 * self._cross[True])).sum()
        return float(error.nan_to_num(torch.inf))


def _ridge(gram: Tensor, cross: Tensor, penalty: Tensor) -> Tensor:
    n_positions = gram[..., -1:, -1:]
    return torch.linalg.solve_ex(gram + n_positions * penalty, cross).result
