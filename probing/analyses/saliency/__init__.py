"""Saliency maps: which discs make a model choose a move."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from probing.analyses.interventions.config import require_editable
from probing.analyses.saliency.config import SaliencyConfig
from probing.analyses.saliency.saved import SALIENCY, to_scores
from probing.analysis import Analysis
from probing.openings import opening
from probing.scores import Score
from probing.store import Row

if TYPE_CHECKING:
    from probing.display.parts import Part, Picture
    from probing.display.results import RunResults
    from probing.subject import Subject

# The number of opening moves in the command that the report suggests, and in `reproduce.py`'s map.
_SUGGESTED_LENGTH = 5
_REPRODUCED_LENGTH = 10


class Saliency(Analysis):
    name = "saliency"
    settings = SaliencyConfig
    layout = SALIENCY

    def measure(self, subject: Subject, config: SaliencyConfig) -> list[Row]:
        from probing.analyses.saliency.measure import measure

        return measure(subject, config)

    def present(self, rows: list[Row], run: RunResults) -> Iterable[Part]:
        from probing.analyses.saliency.present import present

        return present(rows, run)

    def announce(self, rows: list[Row], subject: Subject) -> tuple[str, Iterable[Picture]]:
        from probing.analyses.saliency.present import announce

        return announce(rows, subject)

    def missing(self, run: RunResults) -> dict[str, str]:
        if run.has_current(self.file):
            return {}
        moves = opening(run.rules, _SUGGESTED_LENGTH)
        return {"A saliency map": run.command("analyze", self.command, "--moves", moves)}

    def stage(self, config: Any) -> dict[str, Any]:
        require_editable(config)
        moves = opening(config.game_rules, _REPRODUCED_LENGTH)
        return {"moves": moves, "n_calibration": config.n_calibration}

    def scores(self, rows: list[Row]) -> Iterable[Score]:
        return to_scores(rows)


ANALYSIS = Saliency()
