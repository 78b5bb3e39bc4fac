"""The neuron analysis: which patterns on the board make single neurons fire."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from models.architectures import ARCHITECTURES
from probing.analyses.neurons.config import NeuronsConfig
from probing.built_in import BuiltIn
from probing.result_file import ResultFile, Row
from probing.scores import Metric, Score, scores_in

if TYPE_CHECKING:
    from probing.display.results import RunResults

NEURONS = ResultFile("neurons", key=("layer", "point"), version=1)

METRICS = (
    Metric("n_neurons", "Neurons", ",d"),
    Metric("median_r2", "Median tree R²", "z.2f", "higher"),
    Metric("n_explained", "Explained by a tree", ",d", "higher"),
    Metric("n_lines", "Matching a flanking line", ",d", "higher"),
)

_NEURON_SETTINGS = {"mlp_ratio", "n_detectors"}
"""An architecture that takes one of these settings has MLP neurons or detectors."""


class Neurons(BuiltIn):
    name = "neurons"
    settings = NeuronsConfig
    layout = NEURONS

    def scores(self, rows: list[Row]) -> Iterator[Score]:
        for row in rows:
            labels = {"layer": row["layer"], "hook": row["point"]}
            yield from scores_in(row, METRICS, **labels)
            yield from scores_in(
                row, METRICS, row["untrained"] or {}, **labels, weights="untrained"
            )

    def missing(self, run: RunResults) -> dict[str, str]:
        architecture = ARCHITECTURES.get(run.model["architecture"])
        if architecture is None or not architecture.settings & _NEURON_SETTINGS:
            return {}
        if run.has_current(self.file):
            return {}
        return {"Neurons' rules": run.command("analyze", self.command)}


ANALYSIS = Neurons()
