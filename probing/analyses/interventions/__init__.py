"""Interventions: edit the board inside a model, to test whether its moves depend on that board."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from probing.analyses.interventions.config import InterveneConfig, require_editable
from probing.built_in import BuiltIn
from probing.result_file import ResultFile, Row
from probing.scores import Metric, Score, labels_of, scores_in

if TYPE_CHECKING:
    from probing.display.results import RunResults

INTERVENTIONS = ResultFile(
    "interventions", key=("source", "cases", "edit", "method", "probe", "play_on"), version=1
)

ERRORS = (
    Metric("error", "Error", ".2f", "lower"),
    Metric("null_error", "No edit", ".2f"),
    Metric("random_error", "Random direction", ".2f"),
    Metric("wrong_disc_error", "Wrong disc", ".2f"),
    Metric("logit_edit_error", "Logit edit", ".2f"),
    Metric("unedited_error", "Real board", ".2f", "lower"),
)
GAIN = Metric("gain", "Gain", "z.2f", "higher")


class Interventions(BuiltIn):
    name = "interventions"
    settings = InterveneConfig
    title = "Editing the board"
    command = "intervene"
    layout = INTERVENTIONS
    tables = r"interventions_\d+(_by_layer)?"

    def scores(self, rows: list[Row]) -> Iterator[Score]:
        """The calibrated edit's scores, and as slices those of the edit at each layer alone."""
        for row in rows:
            labels = labels_of(row, "edit", "method", "probe", "cases", "play_on", "file")
            yield from scores_in(row, ERRORS, **labels)
            yield from scores_in(row, [GAIN], **labels, control=row.get("strongest_control"))
            for alone in row["by_layer"]:
                place = labels_of(alone, "layer", "scale")
                yield from scores_in(row, ERRORS, alone, **labels, **place, slice="one_layer")

    def missing(self, run: RunResults) -> dict[str, str]:
        if run.has_current(self.file):
            return {}
        return {"Interventions": run.command("analyze", self.command)}

    def stage(self, config: Any) -> dict[str, Any]:
        require_editable(config)
        return {"n_cases": config.n_cases, "n_calibration": config.n_calibration}


ANALYSIS = Interventions()
