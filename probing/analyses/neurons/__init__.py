"""The neuron analysis: which patterns on the board make single neurons fire."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from models.architectures import ARCHITECTURES
from probing.analyses.neurons.config import NeuronsConfig
from probing.analyses.neurons.saved import NEURONS, to_scores
from probing.analysis import Analysis
from probing.scores import Score
from probing.store import Row

if TYPE_CHECKING:
    from probing.display.parts import Part, Picture
    from probing.display.results import RunResults
    from probing.subject import Subject

_NEURON_SETTINGS = {"mlp_ratio", "n_detectors"}
"""An architecture that takes one of these settings has MLP neurons or detectors."""


class Neurons(Analysis):
    """`analyze.py neurons`. The methods import locally, so that `--help` does not load torch."""

    name = "neurons"
    settings = NeuronsConfig
    layout = NEURONS
    tables = r"neurons_\d+"

    def measure(self, subject: Subject, config: NeuronsConfig) -> list[Row]:
        from probing.analyses.neurons.measure import measure

        return measure(subject, config)

    def present(self, rows: list[Row], run: RunResults) -> Iterable[Part]:
        from probing.analyses.neurons.present import present

        return present(rows, run)

    def announce(self, rows: list[Row], subject: Subject) -> tuple[str, Iterable[Picture]]:
        from probing.analyses.neurons.present import announce

        return announce(rows, subject)

    def missing(self, run: RunResults) -> dict[str, str]:
        architecture = ARCHITECTURES.get(run.model["architecture"])
        if architecture is None or not architecture.settings & _NEURON_SETTINGS:
            return {}
        if run.has_current(self.file):
            return {}
        return {"Neurons' rules": run.command("analyze", self.command)}

    def scores(self, rows: list[Row]) -> Iterable[Score]:
        return to_scores(rows)


ANALYSIS = Neurons()
