"""Interventions: edit the board inside a model, to test whether its moves depend on that board."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from probing.analyses.interventions.config import InterveneConfig, require_editable
from probing.analyses.interventions.saved import INTERVENTIONS, to_scores
from probing.analysis import Analysis
from probing.scores import Score
from probing.store import Row

if TYPE_CHECKING:
    from probing.display.parts import Part, Picture
    from probing.display.results import RunResults
    from probing.subject import Subject


class Interventions(Analysis):
    name = "interventions"
    settings = InterveneConfig
    title = "Editing the board"
    command = "intervene"
    layout = INTERVENTIONS
    tables = r"interventions_\d+(_by_layer)?"

    def measure(self, subject: Subject, config: InterveneConfig) -> list[Row]:
        from probing.analyses.interventions.measure import measure

        return measure(subject, config)

    def present(self, rows: list[Row], run: RunResults) -> Iterable[Part]:
        from probing.analyses.interventions.present import present

        return present(rows, run)

    def announce(self, rows: list[Row], subject: Subject) -> tuple[str, Iterable[Picture]]:
        from probing.analyses.interventions.present import announce

        return announce(rows, subject)

    def missing(self, run: RunResults) -> dict[str, str]:
        if run.has_current(self.file):
            return {}
        return {"Interventions": run.command("analyze", self.command)}

    def stage(self, config: Any) -> dict[str, Any]:
        require_editable(config)
        return {"n_cases": config.n_cases, "n_calibration": config.n_calibration}

    def scores(self, rows: list[Row]) -> Iterable[Score]:
        return to_scores(rows)


ANALYSIS = Interventions()
