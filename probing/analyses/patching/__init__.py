"""Activation patching: which parts of a model carry the difference between two games."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from probing.analyses.patching.config import PatchConfig
from probing.analyses.patching.saved import PATCHING, to_scores
from probing.analysis import Analysis
from probing.openings import two_openings
from probing.scores import Score
from probing.store import Row

if TYPE_CHECKING:
    from probing.display.parts import Part, Picture
    from probing.display.results import RunResults
    from probing.subject import Subject


class Patching(Analysis):
    name = "patching"
    settings = PatchConfig
    command = "patch"
    layout = PATCHING
    tables = r"patching_\d+"

    def measure(self, subject: Subject, config: PatchConfig) -> list[Row]:
        from probing.analyses.patching.measure import measure

        return measure(subject, config)

    def present(self, rows: list[Row], run: RunResults) -> Iterable[Part]:
        from probing.analyses.patching.present import present

        return present(rows, run)

    def announce(self, rows: list[Row], subject: Subject) -> tuple[str, Iterable[Picture]]:
        from probing.analyses.patching.present import announce

        return announce(rows, subject)

    def missing(self, run: RunResults) -> dict[str, str]:
        if run.has_current(self.file):
            return {}
        moves, other_moves = two_openings(run.rules)
        flags = "--moves", moves, "--other_moves", other_moves
        return {"Patching": run.command("analyze", self.command, *flags)}

    def scores(self, rows: list[Row]) -> Iterable[Score]:
        return to_scores(rows)


ANALYSIS = Patching()
