"""What can be read from a model's layers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from probing.analyses.probes.config import TrainProbeConfig
from probing.analysis import Analysis
from probing.config import ProbeConfig
from probing.probe_results import PROBES, beside_controls
from probing.store import Row

if TYPE_CHECKING:
    from models.base import SequenceModel
    from probing.display.parts import Part
    from probing.display.results import RunResults


class SavedProbes(NamedTuple):
    new_rows: list[Row]
    all_rows: list[Row]
    """Those of `probes.json` now: the new rows, and the old ones that stayed."""


class Probes(Analysis):
    """Its result holds probes as well as rows, so it has a `run` of its own."""

    name = "probes"
    settings = TrainProbeConfig
    title = "Reading the board"
    command = "probe"
    layout = PROBES
    tables = "best_probes|probes(_by_(layer|move|square|phase))?|probe_transfer"

    def fit(self, config: TrainProbeConfig, model: SequenceModel | None = None) -> SavedProbes:
        """Read the old results, fit and score the probes, save them, and print their table."""
        from models.base import in_eval_mode
        from probing.analyses.probes.measure import probe_checkpoint
        from probing.analyses.probes.present import summarise
        from probing.analyses.probes.save import encode_result, write_probes

        subject = self.open(config, model)
        old = subject.store.read_once(PROBES)
        with in_eval_mode(subject.model):
            result = probe_checkpoint(subject, config, old)
            encoded = encode_result(subject, result, old)
        all_rows = write_probes(subject.store, encoded)
        text, pictures = summarise(subject.store.to_show(PROBES, all_rows), subject.step)
        self.print_result(subject, text, pictures)
        return SavedProbes(encoded.rows + encoded.examples, all_rows)

    def run(self, config: Any, model: SequenceModel | None = None) -> list[Row]:
        return self.fit(config, model).new_rows

    def present(self, rows: list[Row], run: RunResults) -> Iterable[Part]:
        from probing.analyses.probes.present import present

        return present(rows, run)

    def missing(self, run: RunResults) -> dict[str, str]:
        from probing.analyses.probes.missing import missing

        return missing(run)

    def recap(self, rows: list[Row], step: int) -> str:
        from probing.analyses.probes.present import recap

        return recap(rows, step)

    def stage(self, config: Any) -> dict[str, Any]:
        return vars(ProbeConfig.taken_from(config)) | {"checkpoints": config.checkpoints}

    def tabulate(self, rows: list[Row]) -> list[Row]:
        return beside_controls(rows)


ANALYSIS = Probes()
