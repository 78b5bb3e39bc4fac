"""Runs a model with edits on cases, and scores its moves against the edited boards.

A case is a position and a disc to edit. A `Plan` says how to make the edit in the model's
activations: by which method, at which layers and how strongly. A case is "played on" if further
moves were played on its edited board, to test whether the edit lasts (see `play_on.py`).
"""

import math
from collections.abc import Iterator, Mapping, Sequence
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
from probing.analyses.interventions.config import CONTROLS, Plan
from probing.analyses.interventions.controls import LogitEdit, wrong_discs
from probing.analyses.interventions.edits import apply_plan
from probing.analyses.interventions.play_on import PlayedOn
from probing.analyses.interventions.regression import Regression
from probing.lead import strongest
from probing.probes import Probe

Probes = Mapping[int, Probe | Regression]
"""`mine_yours` probes by layer, on the model's device. The regression method takes regressions."""

_CASES_AT_ONCE = 128
_NOT_MEASURED = np.empty(0)


def top_n_error(logits: Tensor, legal: np.ndarray) -> np.ndarray:
    """False positives plus false negatives, between the N legal moves and the N likeliest squares.

    `logits` is (n, 65) and `legal` is (n, 64). Returns one count for each case, (n,).
    """
    square_logits = logits[:, 1:].cpu().numpy()  # token 0 is padding
    likeliest_first = np.argsort(-square_logits, axis=1, kind="stable")
    ranks = np.argsort(likeliest_first, axis=1)
    n_legal = legal.sum(axis=1, keepdims=True)
    is_chosen = ranks < n_legal
    return (is_chosen != legal).sum(axis=1)


class Outcome(NamedTuple):
    """The result of running a batch of cases with an edit."""

    logits: Tensor
    """(n, 65)"""
    sizes: dict[int, Tensor]
    """By layer, (n, 1): the norm of each case's edit."""


class Trial:
    """A batch of cases that is ready to be run, with no edit or with the edit of any `Plan`.

    Edits are made at each case's last move, and the logits are read there too. If `continued` gives
    the same games with further moves, (n, 60), the logits are read at the ends of those games.
    """

    def __init__(
        self,
        model: SequenceModel,
        probes: Probes,
        cases: Cases,
        continued: np.ndarray | None = None,
    ) -> None:
        require(
            cases.rules == model.rules,
            f"these cases follow {cases.rules}, and the model {model.rules}: give both the same "
            "rules",
        )
        self._last_move = LastMove(model, cases.games, continued)
        self._probes = probes
        self._cases = cases
        self._device = model.device

    def unedited(self) -> Tensor:
        """The logits with no edit, (n, 65)."""
        return self._last_move.logits()

    def edited(self, plan: Plan, instead: Cases | None = None) -> Outcome:
        """The logits with the plan's edit at each of the plan's layers, and the edits' sizes.

        `instead` names other discs to edit, in the same positions.
        """
        cases = self._cases if instead is None else instead
        squares = torch.from_numpy(cases.squares).long().to(self._device)
        present = torch.from_numpy(cases.present).long().to(self._device)
        wanted = torch.from_numpy(cases.wanted).long().to(self._device)
        sizes: dict[int, Tensor] = {}

        def edit(layer: int, x: Tensor) -> Tensor:
            changed = apply_plan(x, self._probes[layer], squares, present, wanted, plan)
            sizes[layer] = (changed - x).norm(dim=-1, keepdim=True)
            return changed

        logits = self._last_move.logits(plan.layers, edit)
        return Outcome(logits, sizes)

    def randomised(self, like: Outcome, generator: torch.Generator) -> Tensor:
        """The random baseline's logits, (n, 65). Each edit in `like` is replaced by an edit of the
        same norm, at the same layer, in a random direction."""

        def edit(layer: int, x: Tensor) -> Tensor:
            direction = F.normalize(torch.randn(x.shape, generator=generator)).to(x)
            return x + like.sizes[layer] * direction

        return self._last_move.logits(like.sizes, edit)


class Errors(NamedTuple):
    """The top-N error of each case.

    `null` and `unedited` score the same logits, with no edit, against different boards.
    """

    edited: np.ndarray
    """(plans, n): after each plan's edit, against the edited board."""
    random: np.ndarray
    """(plans, n): after a random edit of the same size, against the edited board."""
    null: np.ndarray
    """(n,): with no edit, against the edited board. This is the error if an edit does nothing."""
    unedited: np.ndarray
    """(n,): with no edit, against the real board. This shows how well the model knows any board."""
    wrong_disc: np.ndarray = _NOT_MEASURED
    """(plans, n): after each plan's edit of another disc, against the same edited board."""
    logit_edit: np.ndarray = _NOT_MEASURED
    """(n,): after an edit of the output logits alone, against the edited board."""

    def against_controls(self) -> tuple[dict[str, np.ndarray], str]:
        """The first plan's errors by their keys in a saved row, and its strongest control's key.

        `gain` is that control's error minus the edit's, case by case.
        """
        by_key = {
            "error": self.edited[0],
            "null_error": self.null,
            "random_error": self.random[0],
            "wrong_disc_error": self.wrong_disc[0],
            "logit_edit_error": self.logit_edit,
        }
        control = strongest({key: by_key[key].mean() for key in CONTROLS}, is_error=True)
        by_key["gain"] = by_key[control] - by_key["error"]
        return by_key, control


def score_plans(
    model: SequenceModel,
    probes: Probes,
    cases: Cases | PlayedOn,
    plans: list[Plan],
    seed: int = 0,
    logit_edit: LogitEdit | None = None,
) -> Errors:
    """The top-N error of each plan on each case, with the controls' errors.

    In `PlayedOn` cases the further moves were played on the edited board, so there is no real board
    to score against, and the `unedited` errors are NaN. With no `logit_edit`, so are its errors.
    """
    n_cases = len(cases.games)
    generator = torch.Generator().manual_seed(int(derive_key(seed, "random edits")))
    other_discs = wrong_discs(cases if isinstance(cases, Cases) else cases.cases, seed)
    errors = Errors(
        edited=np.zeros((len(plans), n_cases)),
        random=np.zeros((len(plans), n_cases)),
        null=np.full(n_cases, np.nan),
        unedited=np.full(n_cases, np.nan),
        wrong_disc=np.zeros((len(plans), n_cases)),
        logit_edit=np.full(n_cases, np.nan),
    )
    for batch in _batches(model, probes, cases):
        unedited_logits = batch.trial.unedited()
        errors.null[batch.indices] = top_n_error(unedited_logits, batch.legal)
        if isinstance(cases, Cases):
            really_legal = unpack(cases.positions.legal[batch.indices])
            errors.unedited[batch.indices] = top_n_error(unedited_logits, really_legal)
        if logit_edit is not None:
            edited_logits = logit_edit.apply(unedited_logits, batch.cases, batch.games)
            errors.logit_edit[batch.indices] = top_n_error(edited_logits, batch.legal)

        wrong_cases = other_discs.take(batch.indices)
        for plan_index, plan in enumerate(plans):
            outcome = batch.trial.edited(plan)
            errors.edited[plan_index, batch.indices] = top_n_error(outcome.logits, batch.legal)
            random_logits = batch.trial.randomised(outcome, generator)
            errors.random[plan_index, batch.indices] = top_n_error(random_logits, batch.legal)
            wrong_logits = batch.trial.edited(plan, wrong_cases).logits
            errors.wrong_disc[plan_index, batch.indices] = top_n_error(wrong_logits, batch.legal)
    return errors


def case_errors(
    model: SequenceModel, probes: Probes, cases: Cases, plans: list[Plan]
) -> np.ndarray:
    """Each plan's top-N error on each case, (plans, n). No controls are run."""
    errors = np.zeros((len(plans), len(cases)))
    for batch in _batches(model, probes, cases):
        for plan_index, plan in enumerate(plans):
            outcome = batch.trial.edited(plan)
            errors[plan_index, batch.indices] = top_n_error(outcome.logits, batch.legal)
    return errors


def mean_errors(
    model: SequenceModel, probes: Probes, cases: Cases, plans: list[Plan]
) -> np.ndarray:
    """Each plan's mean top-N error, (plans,)."""
    return case_errors(model, probes, cases, plans).mean(axis=1)


def mean_logit_edit_errors(
    model: SequenceModel, cases: Cases | PlayedOn, logit_edits: Sequence[LogitEdit]
) -> np.ndarray:
    """Each logit edit's mean top-N error, (edits,)."""
    totals = np.zeros(len(logit_edits))
    for batch in _batches(model, {}, cases):
        unedited_logits = batch.trial.unedited()
        for index, logit_edit in enumerate(logit_edits):
            edited_logits = logit_edit.apply(unedited_logits, batch.cases, batch.games)
            totals[index] += top_n_error(edited_logits, batch.legal).sum()
    return totals / len(cases.games)


class _Batch(NamedTuple):
    indices: np.ndarray
    """(n,): the places of this batch's cases among all the cases."""
    cases: Cases
    games: np.ndarray
    """(n, 60): the games at whose ends the logits are read."""
    trial: Trial
    legal: np.ndarray
    """(n, 64): the moves that the model should predict after the edit."""


def _batches(model: SequenceModel, probes: Probes, scored: Cases | PlayedOn) -> Iterator[_Batch]:
    if isinstance(scored, Cases):
        cases = scored
        legal = unpack(scored.edited_legal)
    else:
        cases = scored.cases
        legal = scored.legal
    by_length = np.argsort(cases.lengths, kind="stable")  # so that a batch has little padding
    n_batches = math.ceil(len(cases) / _CASES_AT_ONCE)
    for indices in np.array_split(by_length, n_batches):
        batch_cases = cases.take(indices)
        games = scored.games[indices]
        continued = games if isinstance(scored, PlayedOn) else None
        trial = Trial(model, probes, batch_cases, continued)
        yield _Batch(indices, batch_cases, games, trial, legal[indices])
