"""Carries out edits on cases, and scores the model's moves against the edited boards."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.base import SequenceModel
from models.last_move import LastMove
from othello import unpack
from othello.engine.hashing import derive_key
from othello.support.errors import require
from probing.analyses.interventions.cases import Cases
from probing.analyses.interventions.config import Plan
from probing.analyses.interventions.edits import add_difference, add_direction, descend
from probing.analyses.interventions.play_on import PlayedOn
from probing.analyses.interventions.regression import Regression
from probing.probes import Probe

Probes = Mapping[int, Probe | Regression]
"""By layer, on the model's device: `mine_yours` probes, or for that method regressions."""

_CASES_AT_ONCE = 128


def top_n_error(logits: Tensor, legal: np.ndarray) -> np.ndarray:
    """False positives plus false negatives, between the N legal moves and the N likeliest squares.

    `logits` are (n, 65), and `legal` (n, 64).
    """
    likeliest_first = np.argsort(-logits[:, 1:].cpu().numpy(), axis=1, kind="stable")
    is_chosen = np.argsort(likeliest_first, axis=1) < legal.sum(axis=1, keepdims=True)
    return (is_chosen != legal).sum(axis=1)


class Outcome(NamedTuple):
    logits: Tensor
    """(n, 65)"""
    sizes: dict[int, Tensor]
    """By layer, (n, 1): the length of each edit."""


class Trial:
    """One batch of cases, on which any number of plans can be tried. With `continued` games, the
    logits are those at their ends."""

    def __init__(
        self,
        model: SequenceModel,
        probes: Probes,
        cases: Cases,
        continued: np.ndarray | None = None,
    ) -> None:
        require(
            cases.rules == model.rules,
            f"these cases follow {cases.rules}, and the model {model.rules}: give both the same",
        )
        self._run, self._probes = LastMove(model, cases.games, continued), probes
        self._squares, self._present, self._wanted = (
            torch.from_numpy(each).long().to(model.device)
            for each in (cases.squares, cases.present, cases.wanted)
        )

    def unedited(self) -> Tensor:
        return self._run.logits()

    def edited(self, plan: Plan) -> Outcome:
        sizes = {}

        def edit(layer: int, x: Tensor) -> Tensor:
            probe, squares, wanted = self._probes[layer], self._squares, self._wanted
            require(
                isinstance(probe, Regression) == (plan.method == "regression"),
                "the regression method takes the result of fit_regression, and the others probes",
            )
            if isinstance(probe, Regression):
                changed = add_difference(x, probe, squares, self._present, wanted, plan.scale)
            elif plan.method == "add":
                changed = add_direction(x, probe, squares, self._present, wanted, plan.scale)
            else:
                changed = descend(x, probe, squares, wanted, plan.scale)
            sizes[layer] = (changed - x).norm(dim=-1, keepdim=True)
            return changed

        return Outcome(self._run.logits(plan.layers, edit), sizes)

    def randomised(self, like: Outcome, generator: torch.Generator) -> Tensor:
        """The logits after a step as long as the edit's, at each layer, in a random direction."""

        def edit(layer: int, x: Tensor) -> Tensor:
            direction = F.normalize(torch.randn(x.shape, generator=generator)).to(x)
            return x + like.sizes[layer] * direction

        return self._run.logits(like.sizes, edit)


class Errors(NamedTuple):
    """The top-N error of each case."""

    edited: np.ndarray
    """(plans, n)"""
    random: np.ndarray
    """(plans, n): after a random edit of the same size."""
    null: np.ndarray
    """(n,): with no edit."""
    unedited: np.ndarray
    """(n,): with no edit, against the real board. It is how well the model knows any board."""


def score_plans(
    model: SequenceModel, probes: Probes, cases: Cases | PlayedOn, plans: list[Plan], seed: int = 0
) -> Errors:
    """Cases that were played on have no real board, so their `unedited` errors are NaN."""
    n = len(cases.games)
    generator = torch.Generator().manual_seed(int(derive_key(seed, "random edits")))
    errors = Errors(*np.zeros((2, len(plans), n)), *np.full((2, n), np.nan))
    for index, trial, legal in _trials(model, probes, cases):
        logits = trial.unedited()
        errors.null[index] = top_n_error(logits, legal)
        if isinstance(cases, Cases):
            errors.unedited[index] = top_n_error(logits, unpack(cases.positions.legal[index]))
        for i, plan in enumerate(plans):
            outcome = trial.edited(plan)
            errors.edited[i, index] = top_n_error(outcome.logits, legal)
            errors.random[i, index] = top_n_error(trial.randomised(outcome, generator), legal)
    return errors


def mean_errors(
    model: SequenceModel, probes: Probes, cases: Cases, plans: list[Plan]
) -> np.ndarray:
    """(plans,), with no controls."""
    total = np.zeros(len(plans))
    for _, trial, legal in _trials(model, probes, cases):
        total += [top_n_error(trial.edited(plan).logits, legal).sum() for plan in plans]
    return total / len(cases)


def _trials(
    model: SequenceModel, probes: Probes, given: Cases | PlayedOn
) -> Iterator[tuple[np.ndarray, Trial, np.ndarray]]:
    cases, games, legal = (
        (given, None, unpack(given.edited_legal)) if isinstance(given, Cases) else given
    )
    by_length = np.argsort(cases.lengths, kind="stable")  # so that a batch has little padding
    for index in np.array_split(by_length, -(-len(cases) // _CASES_AT_ONCE)):
        continued = None if games is None else games[index]
        yield index, Trial(model, probes, cases.take(index), continued), legal[index]
