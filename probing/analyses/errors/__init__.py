"""Where a model fails: its errors by slice, and a search for games that draw an illegal move."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from probing.analyses.errors.config import ErrorsConfig
from probing.analyses.errors.saved import ERRORS, by_slice, to_scores
from probing.analysis import Analysis
from probing.scores import Score
from probing.store import Row

if TYPE_CHECKING:
    from probing.display.parts import Part, Picture
    from probing.display.results import RunResults
    from probing.subject import Subject


class Errors(Analysis):
    """`analyze.py errors`. The methods import locally, so that `--help` does not load torch."""

    name = "errors"
    settings = ErrorsConfig
    title = "Where it fails"
    layout = ERRORS
    tables = r"(illegal_moves|probe_errors|search_for_illegal_moves|broken_games)(_\d+)?"

    def measure(self, subject: Subject, config: ErrorsConfig) -> list[Row]:
        from probing.analyses.errors.measure import measure

        return measure(subject, config)

    def present(self, rows: list[Row], run: RunResults) -> Iterable[Part]:
        from probing.analyses.errors.present import present

        return present(rows, run)

    def announce(self, rows: list[Row], subject: Subject) -> tuple[str, Iterable[Picture]]:
        from probing.analyses.errors.present import announce

        return announce(rows, subject)

    def tabulate(self, rows: list[Row]) -> list[Row]:
        return [table_row for row in rows for table_row in by_slice(row)]

    def scores(self, rows: list[Row]) -> Iterable[Score]:
        return to_scores(rows)


ANALYSIS = Errors()
