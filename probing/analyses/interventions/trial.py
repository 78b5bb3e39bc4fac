"""Runs a model with edits on cases, and scores its moves against the edited boards.

A case is a position and a disc to edit. A `Plan` says how to make the edit in the model's
activations: by which method, at which layers and how strongly. A case is "played on" if further
moves were played on its edited board, to test whether the edit lasts (see `play_on.py`).
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.base import SequenceModel
from models.last_move import LastMove
from othello import unpack
from othello.data.vocabulary import VOCAB_SIZE
from othello.engine.hashing import derive_key
from othello.support.errors import require
from probing.analyses.interventions.batches import AnyCases, Batch, Batches
from probing.analyses.interventions.cases import Cases
from probing.analyses.interventions.config import CONTROLS, Plan
from probing.analyses.interventions.controls import LogitEdit, wrong_discs
from probing.analyses.interventions.edits import apply_plan
from probing.analyses.interventions.regression import Regression
from probing.lead import strongest
from probing.probes import Probe

Probes = Mapping[int, Probe | Regression]
"""`mine_yours` probes by layer, on the model's device. The regression method takes regressions."""
Measure = Callable[[Tensor, np.ndarray], np.ndarray]
"""Scores logits (n, 65) against the legal moves (n, 64), with a number for each case."""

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


def kl_from_uniform(logits: Tensor, legal: np.ndarray) -> np.ndarray:
    """KL(uniform over the legal moves || the model's probabilities of the squares), (n,). It is NaN
    where no move is legal."""
    log_p = logits[:, 1:].cpu().double().log_softmax(dim=-1).numpy()
    n_legal = np.where(legal.any(axis=1), legal.sum(axis=1), np.nan)
    return -np.where(legal, log_p, 0).sum(axis=1) / n_legal - np.log(n_legal)


class Outcome(NamedTuple):
    """The result of running a batch of cases with an edit."""

    logits: Tensor
    """(n, 65)"""
    before: dict[int, Tensor]
    """By edited layer, (n, D): the activations as they arrive, after any earlier layer's edit."""
    after: dict[int, Tensor]


class Trial:
    """A batch of cases that is ready to be run, with no edit or with the edit of any `Plan`.

    Edits are made at each case's last move, and the logits are read there too. If `continued` gives
    the same games with further moves, (n, 60), the logits are read at the ends of those games.
    `last_move` is the model already run on them.
    """

    def __init__(
        self,
        model: SequenceModel,
        probes: Probes,
        cases: Cases,
        continued: np.ndarray | None = None,
        last_move: LastMove | None = None,
    ) -> None:
        require(
            cases.rules == model.rules,
            f"these cases follow {cases.rules}, and the model {model.rules}: give both the same "
            "rules",
        )
        self._last_move = last_move or LastMove(model, cases.games, continued)
        self._probes = probes
        self._cases = cases
        self._device = model.device

    def unedited(self) -> Tensor:
        """The logits with no edit, (n, 65)."""
        return self._last_move.logits()

    def edited(self, plan: Plan, instead: Cases | None = None) -> Outcome:
        """The logits with the plan's edit at each of the plan's layers.

        `instead` names other discs to edit, in the same positions.
        """
        cases = self._cases if instead is None else instead
        squares = torch.from_numpy(cases.squares).long().to(self._device)
        present = torch.from_numpy(cases.present).long().to(self._device)
        wanted = torch.from_numpy(cases.wanted).long().to(self._device)
        before: dict[int, Tensor] = {}
        after: dict[int, Tensor] = {}

        def edit(layer: int, x: Tensor) -> Tensor:
            before[layer] = x
            after[layer] = apply_plan(x, self._probes[layer], squares, present, wanted, plan)
            return after[layer]

        return Outcome(self._last_move.logits(plan.layers, edit), before, after)

    def randomised(self, like: Outcome, generator: torch.Generator) -> Tensor:
        """The random baseline's logits, (n, 65). Each edit in `like` is replaced by an edit of the
        same norm, at the same layer, in a random direction."""

        def edit(layer: int, x: Tensor) -> Tensor:
            direction = F.normalize(torch.randn(x.shape, generator=generator)).to(x)
            size = (like.after[layer] - like.before[layer]).norm(dim=-1, keepdim=True)
            return x + size * direction

        return self._last_move.logits(like.after, edit)


class Errors(NamedTuple):
    """The top-N error of each case, or another `Measure`.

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


class Runs(NamedTuple):
    """The logits of n cases under each plan and each control. `Errors` describes them."""

    batches: Batches
    unedited: Tensor
    """(n, 65)"""
    edited: Tensor
    """(plans, n, 65)"""
    random: Tensor
    wrong_disc: Tensor
    logit_edit: Tensor | None

    def errors(self, measure: Measure = top_n_error) -> Errors:
        """In `PlayedOn` cases the further moves were played on the edited board, so there is no
        real board, and the `unedited` errors are NaN. With no logit edit, so are its errors."""

        def scored(logits: Tensor | None, legal: np.ndarray | None) -> np.ndarray:
            if logits is None or legal is None:
                return np.full(len(self.batches), np.nan)
            return measure(logits, legal).astype(float)

        def by_plan(logits: Tensor) -> np.ndarray:
            errors = [scored(of_plan, legal) for of_plan in logits]
            return np.reshape(errors, logits.shape[:2])

        legal = self.batches.legal
        cases = self.batches.scored
        really_legal = unpack(cases.positions.legal) if isinstance(cases, Cases) else None
        return Errors(
            edited=by_plan(self.edited),
            random=by_plan(self.random),
            null=scored(self.unedited, legal),
            unedited=scored(self.unedited, really_legal),
            wrong_disc=by_plan(self.wrong_disc),
            logit_edit=scored(self.logit_edit, legal),
        )


def run_plans(
    model: SequenceModel,
    probes: Probes,
    cases: AnyCases,
    plans: list[Plan],
    seed: int = 0,
    logit_edit: LogitEdit | None = None,
) -> Runs:
    """Run each plan and each control on each case."""
    batches = Batches.of(model, cases)
    generator = torch.Generator().manual_seed(int(derive_key(seed, "random edits")))
    other_discs = wrong_discs(batches.cases, seed)
    unedited, logit_edited = torch.empty(2, len(batches), VOCAB_SIZE)
    edited, random, wrong_disc = torch.empty(3, len(plans), len(batches), VOCAB_SIZE)
    for batch in batches:
        trial = _trial(model, probes, batch)
        logits = trial.unedited()
        unedited[batch.indices] = logits.to(unedited)
        if logit_edit is not None:
            logits = logit_edit.apply(logits, batch.cases, batch.games)
            logit_edited[batch.indices] = logits.to(unedited)

        wrong_cases = other_discs.take(batch.indices)
        for index, plan in enumerate(plans):
            outcome = trial.edited(plan)
            edited[index, batch.indices] = outcome.logits.to(edited)
            random[index, batch.indices] = trial.randomised(outcome, generator).to(edited)
            wrong_disc[index, batch.indices] = trial.edited(plan, wrong_cases).logits.to(edited)
    return Runs(
        batches, unedited, edited, random, wrong_disc, None if logit_edit is None else logit_edited
    )


def score_plans(
    model: SequenceModel,
    probes: Probes,
    cases: AnyCases,
    plans: list[Plan],
    seed: int = 0,
    logit_edit: LogitEdit | None = None,
) -> Errors:
    """The top-N error of each plan on each case, with the controls' errors."""
    return run_plans(model, probes, cases, plans, seed, logit_edit).errors()


def case_errors(
    model: SequenceModel, probes: Probes, cases: AnyCases, plans: list[Plan]
) -> np.ndarray:
    """Each plan's top-N error on each case, (plans, n). No controls are run."""
    errors = np.zeros((len(plans), len(cases.games)))
    for batch in Batches.of(model, cases):
        trial = _trial(model, probes, batch)
        for index, plan in enumerate(plans):
            errors[index, batch.indices] = top_n_error(trial.edited(plan).logits, batch.legal)
    return errors


def mean_errors(
    model: SequenceModel, probes: Probes, cases: AnyCases, plans: list[Plan]
) -> np.ndarray:
    """Each plan's mean top-N error, (plans,)."""
    return case_errors(model, probes, cases, plans).mean(axis=1)


def mean_logit_edit_errors(
    model: SequenceModel, cases: AnyCases, logit_edits: Sequence[LogitEdit]
) -> np.ndarray:
    """Each logit edit's mean top-N error, (edits,)."""
    totals = np.zeros(len(logit_edits))
    for batch in Batches.of(model, cases):
        unedited_logits = _trial(model, {}, batch).unedited()
        for index, logit_edit in enumerate(logit_edits):
            edited_logits = logit_edit.apply(unedited_logits, batch.cases, batch.games)
            totals[index] += top_n_error(edited_logits, batch.legal).sum()
    return totals / len(cases.games)


def _trial(model: SequenceModel, probes: Probes, batch: Batch) -> Trial:
    return Trial(model, probes, batch.cases, last_move=batch.last_move)
