"""Carries out edits on cases, and scores the model's moves against the edited boards."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.last_move import LastMove
from models.lm import LanguageModel
from othello import unpack
from othello.engine.hashing import derive_key
from probing.interventions.cases import Cases
from probing.interventions.config import Plan
from probing.interventions.edits import add_direction, descend
from probing.probes import Probe

Probes = Mapping[int, Probe]
"""`mine_yours` probes by layer, on the model's device."""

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
    """One batch of cases, on which any number of plans can be tried."""

    def __init__(self, model: LanguageModel, probes: Probes, cases: Cases) -> None:
        self._run, self._probes = LastMove(model, cases.games), probes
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
            if plan.method == "add":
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
    model: LanguageModel, probes: Probes, cases: Cases, plans: list[Plan], seed: int = 0
) -> Errors:
    n, generator = len(cases), torch.Generator().manual_seed(int(derive_key(seed, "random edits")))
    errors = Errors(*np.zeros((2, len(plans), n)), *np.zeros((2, n)))
    for index, trial, legal in _trials(model, probes, cases):
        errors.null[index] = top_n_error(trial.unedited(), legal)
        errors.unedited[index] = top_n_error(trial.unedited(), unpack(cases.positions.legal[index]))
        for i, plan in enumerate(plans):
            outcome = trial.edited(plan)
            errors.edited[i, index] = top_n_error(outcome.logits, legal)
            errors.random[i, index] = top_n_error(trial.randomised(outcome, generator), legal)
    return errors


def mean_errors(
    model: LanguageModel, probes: Probes, cases: Cases, plans: list[Plan]
) -> np.ndarray:
    """(plans,), with no controls."""
    total = np.zeros(len(plans))
    for _, trial, legal in _trials(model, probes, cases):
        total += [top_n_error(trial.edited(plan).logits, legal).sum() for plan in plans]
    return total / len(cases)


def _trials(
    model: LanguageModel, probes: Probes, cases: Cases
) -> Iterator[tuple[np.ndarray, Trial, np.ndarray]]:
    by_length = np.argsort(cases.lengths, kind="stable")  # so that a batch has little padding
    for index in np.array_split(by_length, -(-len(cases) // _CASES_AT_ONCE)):
        batch = cases.take(index)
        yield index, Trial(model, probes, batch), unpack(batch.edited_legal)
