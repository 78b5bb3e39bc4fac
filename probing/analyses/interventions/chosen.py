"""Chooses a model's best way to edit a disc: a saved plan, or one that is calibrated now."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from othello.engine.rules import Rules
from othello.intervals import estimate, with_intervals
from othello.support.errors import notice
from probing.analyses import interventions
from probing.analyses.interventions.cases import Cases, arbitrary_cases
from probing.analyses.interventions.config import (
    CONTROLS,
    CalibrationConfig,
    Edit,
    Method,
    Plan,
)
from probing.analyses.interventions.editor import Editor, default_methods
from probing.analyses.interventions.edits import apply_plan
from probing.analyses.interventions.saved_probes import open_editors
from probing.analyses.interventions.trial import Probes
from probing.display.captions import KINDS
from probing.display.results import RunResults
from probing.result_file import Row
from probing.scores import labels_of
from probing.seen import is_unseen, seen_moves, training_games_of
from probing.subject import Subject

QUICK_GAMES = 128
"""The games that calibrate and score a run with no saved edits. Few, since the user is waiting."""
_SCORES = "n_cases", "error", *CONTROLS, "gain", "strongest_control", "intervals"


@dataclass(frozen=True)
class ChosenEdit:
    """A calibrated plan, with the probes that it edits through."""

    plan: Plan
    probes: Probes
    is_saved: bool
    """Whether the plan is from a saved result, rather than from a quick calibration."""
    scores: Row
    """The plan's mean error and its controls', on cases that did not choose it. The keys are a
    saved row's, and "cases" describes those cases. It is empty if there were no such cases."""

    def apply(self, discs: Cases, layer: int, x: Tensor) -> Tensor:
        """One position's activations (1, D) at a layer, with all its `discs` edited.

        Each disc's change is worked out alone, as `analyze.py intervene` does it, and the changes
        are added. So their order does not matter.
        """
        if layer not in self.plan.layers:
            return x
        squares, present, wanted = (
            torch.from_numpy(labels).long().to(x.device)
            for labels in (discs.squares, discs.present, discs.wanted)
        )
        copies = x.repeat(len(discs), 1)
        edited = apply_plan(copies, self.probes[layer], squares, present, wanted, self.plan)
        return x + (edited - copies).sum(dim=0)

    def describe(self) -> dict[str, Any]:
        return {**self.plan._asdict(), "is_saved": self.is_saved, **self.scores}


def best_edit(subject: Subject, edit: Edit, method: Method | None = None) -> ChosenEdit:
    """The saved plan with the lowest calibration error, or else the best of a quick calibration."""
    rows = [row for row in _saved_rows(subject, edit) if method in (None, row["method"])]
    if not rows:
        return _calibrate_quickly(subject, edit, method)
    best = min(rows, key=partial(_preference, own=_own_fingerprint(subject)))
    plan = Plan.of(best)
    config = CalibrationConfig.taken_from(subject.config, layer=plan.layers, probe=best["probe"])
    editor = open_editors(subject, config, [plan.method])[plan.method]
    scores = {}
    if not best.get("play_on"):
        scores = saved_scores(best) | {"cases": _describe_cases(best)}
    return ChosenEdit(plan, editor.through(plan.method), is_saved=True, scores=scores)


def saved_scores(row: Row) -> Row:
    """A `ChosenEdit`'s scores, from the saved row of its edit."""
    return {key: value for key, value in labels_of(row, *_SCORES).items() if value is not None}


def unseen_cases(editor: Editor, games: np.ndarray, edit: Edit, seed: int) -> Cases:
    """A case from each game, but none at a position that the model or its probes have seen."""
    model = editor.model
    cases = arbitrary_cases(games, edit, seed, rules=model.rules)
    seen = seen_moves(games, model.rules, training_games_of(model.run), editor.games)
    return cases.take(np.flatnonzero(is_unseen(cases.games, games, seen)))


def calibrated_edit(editors: Mapping[Method, Editor], cases: Cases) -> ChosenEdit:
    """The best plan of any of the methods on the first of the cases, scored on the rest."""
    n_choosing = min((len(cases) + 1) // 2, CalibrationConfig.n_calibration)
    choosing, scored = map(cases.take, np.split(np.arange(len(cases)), [n_choosing]))
    scored = scored.apart_from(choosing)
    calibrations = [editor.calibrate(method, choosing) for method, editor in editors.items()]
    plan = min(calibrations, key=lambda calibration: calibration.error).best
    editor = editors[plan.method]
    scores: Row = {}
    if len(scored):
        errors = editor.score([plan], scored, editor.logit_edit(choosing))
        by_key, control = errors.against_controls()
        scores = with_intervals({key: estimate(each) for key, each in by_key.items()})
        scores |= {
            "n_cases": len(scored),
            "cases": f"{len(scored):,}",
            "strongest_control": control,
        }
    return ChosenEdit(plan, editor.through(plan.method), is_saved=False, scores=scores)


def _saved_rows(subject: Subject, edit: Edit) -> list[Row]:
    """This checkpoint's current results for the edit, under the present rules. With `--data_dir`,
    they are those on its games."""
    config = subject.config
    results = RunResults(subject.run, subject.step, config.tag, config.data_dir)
    return [
        row
        for row in results.rows(interventions.ANALYSIS.file)
        if row["edit"] == edit
        and not row["stale"]
        and Rules.of(row.get("data")) == subject.model.rules
    ]


def _own_fingerprint(subject: Subject) -> str | None:
    """Of the run's data. A run with none is studied on fresh games, which have none either."""
    return (subject.run.record()["data"] or {}).get("fingerprint")


def _preference(row: Row, own: str | None) -> tuple[Any, ...]:
    """The lowest is the best. No score on the scored cases counts.

    Calibration errors on different cases cannot be compared. So the run's own games come first, and
    then the largest calibration. A file of cases is calibrated at that file's move numbers alone,
    so it is a last resort. The last two entries choose among the rows of one plan: a user edits any
    disc, and reads it at once.
    """
    return (
        row["cases"] == "file",
        row["data"]["fingerprint"] != own,
        -(row["calibration"]["n_games"] or 0),
        row["calibration"]["error"],
        row.get("play_on", 0),
        row["cases"] != "arbitrary",
    )


def _describe_cases(row: Row) -> str:
    if row["file"]:
        return f"{row['n_cases']:,} in {row['file']}"
    return f"{row['n_cases']:,} in {KINDS.get(row['data']['kind'], '')}games"


def _calibrate_quickly(subject: Subject, edit: Edit, method: Method | None) -> ChosenEdit:
    """Calibrate the method, or each that `analyze.py intervene` would try. Nothing is saved."""
    config = CalibrationConfig.taken_from(subject.config)
    methods = [method] if method else list(default_methods(subject.model))
    editors = open_editors(subject, config, methods)
    if config.data_dir:
        games = subject.games(QUICK_GAMES, unprobed=True).games
    else:
        _, held_out = subject.probed_games  # kept in the run, so they need no data folder
        games = held_out[:QUICK_GAMES]
    cases = unseen_cases(editors[methods[0]], games, edit, config.seed + 1)
    notice(
        f"Step {subject.step} has no current result of analyze.py intervene: calibrating the "
        f"{edit} on {len(cases)} cases"
    )
    return calibrated_edit(editors, cases)
