"""One checkpoint as the playground holds it: the model, its probes and its way to flip a disc."""

from typing import Any

from othello.engine.rules import Rules
from othello.support.errors import OthelloError, require
from probing.analyses import interventions
from probing.analyses.interventions.board_editor import BoardEditor
from probing.analyses.interventions.chosen import ChosenEdit, best_edit
from probing.analyses.interventions.config import Edit
from probing.analyses.probes.probed import ProbeCurves
from probing.analyses.probes.verdict import judge
from probing.display.results import RunResults
from probing.probe_results import PROBES
from probing.probes import Probe
from probing.result_file import ResultFile, Row
from probing.subject import Subject

_PATTERN_HOOK = "hook_pattern"


class Checkpoint:
    """Play needs only the model. Probes that are missing or damaged leave the rest working."""

    mixture: Rules | None = None
    """The mixture, if the model's rules are only one of its two: see `MixtureCheckpoint`."""
    _RESULT_FILES: tuple[ResultFile, ...] = (PROBES, interventions.ANALYSIS.file)
    """The results that the probes and the flip come from."""
    _EDIT_ANALYSIS = "intervene"
    """The command of `analyze.py` that calibrates and scores the flip."""

    def __init__(self, subject: Subject, rules: Rules | None = None) -> None:
        config = subject.config
        self.subject = subject
        self.model = subject.model.under(rules) if rules else subject.model
        self.step = subject.step
        self._results = RunResults(subject.run, self.step, config.tag, config.data_dir)
        self._file_times = self._read_file_times()
        self.editor = BoardEditor(self.model, self._choose_edit)

        self.probes: dict[int, Probe] = {}
        """The linear `mine_yours` probes, by layer."""
        self._scores: Row = {}
        self._probe_problem = f"step {self.step} has no probes of its weights, under these rules"
        self._probe_command = self._results.command("train_probe", "--stream")
        try:
            self._load_probes()
        except OthelloError as error:
            self._probe_problem = str(error)

        self.attention_points = {
            self.model.locate(name)[0]: name
            for name in self.model.hook_points
            if name.endswith(_PATTERN_HOOK)
        }
        """The hook point of each layer's attention pattern, for the layers that have one."""

    @property
    def is_current(self) -> bool:
        """False once a command has written other weights, probes or edit results."""
        return self._read_file_times() == self._file_times

    @property
    def can_flip(self) -> bool:
        """Whether a layer after the embeddings has a probe."""
        return any(layer > 0 for layer in self.probes)

    def describe(self) -> dict[str, Any]:
        flip = self.editor.edits.get("flip")
        return {
            "step": self.step,
            "probed_layers": list(self.probes),
            "attention_layers": list(self.attention_points),
            "can_flip": self.can_flip,
            "edit": flip.describe() if flip else None,
            "edit_command": self._results.command("analyze", self._EDIT_ANALYSIS),
            "probe_command": self._probe_command,
            "probe_problem": None if self.probes else self._probe_problem,
            "probe_scores": self._scores,
        }

    def _load_probes(self) -> None:
        subject = self.subject
        split_flags = _same_split(subject.probe_store.rows(PROBES))
        self._probe_command = self._results.command("train_probe", "--stream", *split_flags)
        self.probes = {layer: subject.probe(layer) for layer in subject.probed_layers()}
        if self.probes:
            # With no data folder, since probes of any games under these rules are used.
            self._scores = _probe_scores(
                RunResults(subject.run, self.step, subject.probe_store.tag)
            )

    def _choose_edit(self, edit: Edit) -> ChosenEdit:
        """The page only flips."""
        require(
            self.can_flip,
            f"flipping a disc needs a probe of a layer, which this makes: {self._probe_command}",
        )
        return self._best_flip()

    def _best_flip(self) -> ChosenEdit:
        return best_edit(self.subject, "flip")

    def _read_file_times(self) -> list[int | None]:
        results = [self.subject.store.folder / file.path for file in self._RESULT_FILES]
        results.append(self.subject.probe_store.folder / PROBES.path)
        files = [self.subject.run.weights(self.step), *results]
        return [file.stat().st_mtime_ns if file.exists() else None for file in files]


def _same_split(rows: list[Row]) -> list[str]:
    """The flags that fit probes on the games of the saved ones, and so do not displace those."""
    if not rows or rows[0]["data"]["kind"] == "given":
        return []
    data = rows[0]["data"]
    return [
        f"--total_games={data['n_games']}",
        f"--held_out={data['n_scored'] / data['n_games']:g}",
        f"--seed={data['seed']}",
    ]


def _probe_scores(results: RunResults) -> Row:
    """Each layer's accuracy on held-out games, and the strongest control's."""
    curve = ProbeCurves(results).curve()
    if curve is None:
        return {}
    verdict = judge(curve)
    return {
        "accuracy": {str(layer): row["cell_accuracy"] for layer, row in curve.trained.items()},
        "best_layer": curve.best["layer"],
        "control": verdict.control_name,
        "control_accuracy": verdict.row["cell_accuracy"],
        "warning": curve.best["stale"] or verdict.warning,
    }
