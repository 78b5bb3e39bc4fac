"""What can be read from a model's layers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from probing.analyses.probes.config import TrainProbeConfig
from probing.analysis import Analysis
from probing.config import ProbeConfig
from probing.probe_results import PROBES, beside_controls
from probing.store import Row, Store

if TYPE_CHECKING:
    from probing.display.parts import Part, Picture
    from probing.display.results import RunResults
    from probing.subject import Subject


class Probes(Analysis):
    name = "probes"
    settings = TrainProbeConfig
    title = "Reading the board"
    command = "probe"
    layout = PROBES
    tables = "best_probes|probes(_by_(layer|move|square|phase))?|probe_transfer"

    def measure(self, subject: Subject, config: TrainProbeConfig) -> list[Row]:
        from probing.analyses.probes.measure import measure

        return measure(subject, config)

    def present(self, rows: list[Row], run: RunResults) -> Iterable[Part]:
        from probing.analyses.probes.present import present

        return present(rows, run)

    def announce(self, rows: list[Row], subject: Subject) -> tuple[str, Iterable[Picture]]:
        from probing.analyses.probes.present import announce

        return announce(rows, subject)

    def missing(self, run: RunResults) -> dict[str, str]:
        from probing.analyses.probes.present import missing

        return missing(run)

    def recap(self, rows: list[Row], step: int) -> str:
        from probing.analyses.probes.present import recap

        return recap(rows, step)

    def stage(self, config: Any) -> dict[str, Any]:
        return vars(ProbeConfig.taken_from(config)) | {"checkpoints": config.checkpoints}

    def tabulate(self, rows: list[Row]) -> list[Row]:
        return beside_controls(rows)

    def save(self, store: Store, rows: list[Row]) -> None:
        from probing.analyses.probes.save import save

        save(store, rows)


ANALYSIS = Probes()
