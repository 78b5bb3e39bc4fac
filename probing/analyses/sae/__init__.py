"""The sparse autoencoder analysis: how much of the board is found in a layer without labels."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from probing.analyses.sae.config import SaeConfig
from probing.analyses.sae.saved import SAE, to_scores
from probing.analysis import Analysis
from probing.scores import Score
from probing.store import Row

if TYPE_CHECKING:
    from probing.display.parts import Part, Picture
    from probing.display.results import RunResults
    from probing.subject import Subject


class SparseAutoencoders(Analysis):
    """`analyze.py sae`. The methods import locally, so that `--help` does not load torch."""

    name = "sae"
    settings = SaeConfig
    title = "Sparse autoencoders"
    layout = SAE
    tables = r"sae_\d+"

    def measure(self, subject: Subject, config: SaeConfig) -> list[Row]:
        from probing.analyses.sae.measure import measure

        return measure(subject, config)

    def present(self, rows: list[Row], run: RunResults) -> Iterable[Part]:
        from probing.analyses.sae.present import present

        return present(rows, run)

    def announce(self, rows: list[Row], subject: Subject) -> tuple[str, Iterable[Picture]]:
        from probing.analyses.sae.present import announce

        return announce(rows, subject)

    def scores(self, rows: list[Row]) -> Iterable[Score]:
        return to_scores(rows)


ANALYSIS = SparseAutoencoders()
