"""Chooses a checkpoint's best way to flip a disc, and makes that edit for any number of discs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from othello.engine.replay import MINE, YOURS
from othello.engine.rules import Rules
from othello.support.errors import notice
from probing.analyses import interventions
from probing.analyses.interventions.cases import Cases, arbitrary_cases
from probing.analyses.interventions.config import PAPERS_METHODS, CalibrationConfig, Method, Plan
from probing.analyses.interventions.editor import Editor, own_methods
from probing.analyses.interventions.edits import apply_plan
from probing.analyses.interventions.saved_probes import open_editors
from probing.analyses.interventions.trial import Probes, mean_errors
from probing.playground.position import Position
from probing.result_file import Row
from probing.subject import Subject

QUICK_GAMES = 128
"""The games that calibrate and score a run with no saved edits. Few, since the user is waiting."""
_SCORES = "n_cases", "error", "null_error", "logit_edit_error"


@dataclass(frozen=True)
class Flipper:
    """A calibrated plan, with the probes that it edits through."""

    plan: Plan
    probes: Probes
    is_saved: bool
    """Whether the plan is from a saved result, rather than from a quick calibration."""
    scores: Row
    """The plan's mean error and its baselines', on cases that did not choose it."""

    def edit(self, position: Position, layer: int, x: Tensor) -> Tensor:
        """One layer's activations (1, D), with the position's flips made.

        Each flip is worked out alone, as `analyze.py intervene` does it, and the changes are added.
        So the order of the flips does not matter.
        """
        if not position.flips or layer not in self.plan.layers:
            return x
        squares = torch.tensor(position.flips, device=x.device)
        present = torch.from_numpy(position.flipped_labels()).long().to(x.device)
        wanted = MINE + YOURS - present
        copies = x.repeat(len(squares), 1)
        edited = apply_plan(copies, self.probes[layer], squares, present, wanted, self.plan)
        return x + (edited - copies).sum(dim=0)

    def describe(self) -> dict[str, Any]:
        return {**self.plan._asdict(), "is_saved": self.is_saved, **self.scores}


def best_flipper(subject: Subject) -> Flipper:
    """The saved plan with the lowest calibration error, or else the best of a quick calibration."""
    rows = _saved_flips(subject)
    if not rows:
        return _calibrate_quickly(subject)
    best = min(rows, key=_preference)
    plan = Plan.of(best)
    config = CalibrationConfig.taken_from(subject.config, layer=plan.layers, probe=best["probe"])
    editor = open_editors(subject, config, [plan.method])[plan.method]
    scores = {} if best.get("play_on") else saved_scores(best)
    return Flipper(plan, editor.through(plan.method), is_saved=True, scores=scores)


def saved_scores(row: Row) -> Row:
    """A `Flipper`'s scores, from the saved row of its edit."""
    return {key: row[key] for key in _SCORES if row.get(key) is not None}


def quick_flipper(editors: Mapping[Method, Editor], cases: Cases) -> Flipper:
    """The best plan of any of the methods on half of the cases, scored on the other half."""
    choosing, scored = map(cases.take, np.array_split(np.arange(len(cases)), 2))
    calibrations = [editor.calibrate(method, choosing) for method, editor in editors.items()]
    plan = min(calibrations, key=lambda calibration: calibration.error).best
    editor = editors[plan.method]
    probes = editor.through(plan.method)
    scores = {}
    if len(scored):
        no_edit = plan._replace(layers=())
        error, null_error = mean_errors(editor.model, probes, scored, [plan, no_edit]).tolist()
        scores = {"n_cases": len(scored), "error": error, "null_error": null_error}
    return Flipper(plan, probes, is_saved=False, scores=scores)


def _saved_flips(subject: Subject) -> list[Row]:
    """This checkpoint's current results for flips, on games under the present rules."""
    return [
        row
        for row in subject.store.rows(interventions.ANALYSIS.file)
        if row["step"] == subject.step
        and row["edit"] == "flip"
        and not row["stale"]
        and Rules.of(row.get("data")) == subject.model.rules
    ]


def _preference(row: Row) -> tuple[bool, float, int, bool]:
    """The lowest is the best. No score on the scored cases counts.

    A file of cases is calibrated at that file's move numbers alone, so it is a last resort. The
    last two entries choose among the rows of one plan: a click is an arbitrary flip, read at once.
    """
    return (
        row["cases"] == "file",
        row["calibration"]["error"],
        row.get("play_on", 0),
        row["cases"] != "arbitrary",
    )


def _calibrate_quickly(subject: Subject) -> Flipper:
    """Calibrate each method that `analyze.py intervene` tries by default. Nothing is saved."""
    config = CalibrationConfig.taken_from(subject.config)
    if config.data_dir:
        games = subject.games(QUICK_GAMES, unprobed=True).games
    else:
        _, held_out = subject.probed_games  # kept in the run, so they need no data folder
        games = held_out[:QUICK_GAMES]
    cases = arbitrary_cases(games, "flip", config.seed + 1, rules=subject.model.rules)
    notice(
        f"Step {subject.step} has no current result of analyze.py intervene: calibrating the flip "
        f"on {len(cases)} cases"
    )
    methods = (*own_methods(subject.model), *PAPERS_METHODS)
    return quick_flipper(open_editors(subject, config, methods), cases)
