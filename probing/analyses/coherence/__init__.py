"""Whether a model treats one board alike, however it was reached, and tells two boards apart."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from probing.analyses.coherence.config import CoherenceConfig
from probing.analyses.coherence.saved import COHERENCE, to_scores
from probing.analysis import Analysis
from probing.scores import Score
from probing.store import Row

if TYPE_CHECKING:
    from probing.display.parts import Part, Picture
    from probing.display.results import RunResults
    from probing.subject import Subject


class Coherence(Analysis):
    """`analyze.py coherence`. The methods import locally, so that `--help` does not load torch."""

    name = "coherence"
    settings = CoherenceConfig
    title = "Compression and distinction"
    layout = COHERENCE
    tables = r"coherence_\d+"

    def measure(self, subject: Subject, config: CoherenceConfig) -> list[Row]:
        from probing.analyses.coherence.measure import measure

        return measure(subject, config)

    def present(self, rows: list[Row], run: RunResults) -> Iterable[Part]:
        from probing.analyses.coherence.present import present

        return present(rows, run)

    def announce(self, rows: list[Row], subject: Subject) -> tuple[str, Iterable[Picture]]:
        from probing.analyses.coherence.present import announce

        return announce(rows, subject)

    def scores(self, rows: list[Row]) -> Iterable[Score]:
        return to_scores(rows)


ANALYSIS = Coherence()
