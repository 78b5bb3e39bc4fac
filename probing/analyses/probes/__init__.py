"""What can be read from a model's layers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from models.runs import Run
from othello.engine.rules import Rules
from probing.analyses.probes.config import TrainProbeConfig, TransferConfig
from probing.analyses.probes.scores import to_scores
from probing.analyses.probes.sets import other_sets, store_for
from probing.analysis import Analysis
from probing.built_in import BuiltIn
from probing.config import ProbeConfig
from probing.dump import FOLDER, RECORD, Dump
from probing.probe_results import PROBES, beside_controls
from probing.result_file import ResultFile, Row
from probing.scores import Score, labels_of
from probing.store import Store

if TYPE_CHECKING:
    from models.base import SequenceModel
    from probing.analyses.probes.result import ProbeResult
    from probing.display.parts import Part, Picture
    from probing.display.results import RunResults
    from probing.subject import Subject


class Saved(NamedTuple):
    new: list[Row]
    content: dict[str, Any]
    """All that `probes.json` now holds."""


class Probes(BuiltIn):
    """Its result holds probes as well as rows, so it has a `run` of its own."""

    name = "probes"
    settings = TrainProbeConfig
    title = "Reading the board"
    command = "probe"
    layout = PROBES
    tables = (
        "best_probes(_.*(earlier|games)_.*)?|probes(_by_(layer|move|square|phase))?|probe_transfer"
    )

    def run(self, config: Any, model: SequenceModel | None = None) -> list[Row]:
        """The steps of `train_probe.py`, for `analyze.py` and `reproduce.py`."""
        from models.device import choose_device
        from probing.analyses.probes.measure import open_inputs, with_earlier_checkpoints
        from probing.analyses.probes.method import fit_study

        if not config.refit:
            return TRANSFER.run(config.to_transfer(), model)
        subject = self.open(config, model)
        result = fit_study(open_inputs(subject, config), config, choose_device(config.device))
        return self.save_and_print(subject, with_earlier_checkpoints(result, subject, config)).new

    def rules_of(self, config: TrainProbeConfig) -> Rules | None:
        """A dump may be of other rules' games."""
        dump = Run.open(config.load_dir).analysis_dir(config.tag) / FOLDER
        if config.stream or not (dump / RECORD).is_file():
            return None
        return Rules.of(Dump(dump).record["data"])

    def save_and_print(self, subject: Subject, result: ProbeResult) -> Saved:
        """Add the probes to the saved ones, and print the table of all."""
        from models.base import in_eval_mode
        from probing.analyses.probes.present import summarise
        from probing.analyses.probes.save import encode_result, write_probes

        subject = subject.with_store(store_for(subject.store, result.data))
        with in_eval_mode(subject.model):
            encoded = encode_result(subject, result, subject.store.read_once(PROBES))
        all_rows = write_probes(subject.store, encoded)
        text, pictures = summarise(subject.store.to_show(PROBES, all_rows), subject.step)
        self.print_result(subject, text, pictures)
        return Saved(encoded.rows + encoded.examples, PROBES.content(all_rows))

    def missing(self, run: RunResults) -> dict[str, str]:
        from probing.analyses.probes.missing import missing

        return missing(run)

    def stage(self, config: Any) -> dict[str, Any]:
        return vars(ProbeConfig.taken_from(config)) | {"checkpoints": config.checkpoints}

    def other_tags(self, store: Store) -> list[str]:
        return other_sets(store)

    def tabulate(self, rows: list[Row]) -> list[Row]:
        return beside_controls(rows)

    def scores(self, rows: list[Row]) -> Iterable[Score]:
        return to_scores(rows)


class Transfer(Analysis):
    """`train_probe.py --no_refit` runs this too."""

    name = "transfer"
    settings = TransferConfig
    title = "Moving the probes"
    layout = ResultFile(
        "transfer", key=("target", "probe", "hook", "from_step"), steps=("step", "from_step")
    )

    def measure(self, subject: Subject, config: Any) -> list[Row]:
        from probing.analyses.probes.transfer import measure

        return measure(subject, config)

    def present(self, rows: list[Row], run: RunResults) -> Iterable[Part]:
        from probing.analyses.probes.transfer_present import present

        return present(self.file, rows, run)

    def announce(self, rows: list[Row], subject: Subject) -> tuple[str, Iterable[Picture]]:
        from probing.analyses.probes.transfer_present import as_text

        return as_text(rows), ()

    def missing(self, run: RunResults) -> dict[str, str]:
        """Only the user knows where to move the probes."""
        return {}

    def tabulate(self, rows: list[Row]) -> list[Row]:
        return [
            probe | labels_of(row, "from_step", "stale")
            for row in rows
            for probe in beside_controls(PROBES.to_rows(row["study"]))
        ]

    def scores(self, rows: list[Row]) -> Iterable[Score]:
        for row in rows:
            for score in to_scores(PROBES.to_rows(row["study"])):
                labels = score.labels | {"from_step": row["from_step"]}
                yield score._replace(result=row, labels=labels)


ANALYSIS = Probes()
TRANSFER = Transfer()
