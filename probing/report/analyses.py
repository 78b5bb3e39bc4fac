"""Everything that has been measured of one checkpoint, and the commands that add the rest."""

import math
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors

from othello.data.folder import DataFolder
from othello.errors import OthelloError, notice, require
from othello.runs import Run, Step
from othello.storage import checksum
from probing import results
from probing.config import ProbeConfig
from probing.report.captions import describe_age, fitting_settings
from probing.report.curves import Curve, Row, curves, headline, through_training


class Analyses:
    """With `data_dir`, only what was measured on that folder's games."""

    def __init__(
        self, run: Run, step: Step = "last", tag: str | None = None, data_dir: Path | None = None
    ) -> None:
        self.run, self.tag, self.folder = run, tag, run.analysis_dir(tag)
        require(self.folder.is_dir(), f"{run.path} has no analysis with the tag {tag!r}")
        self.step, self.record, self.data_dir = run.resolve_step(step), run.record(), data_dir
        self.model = run.describe_model(self.step)
        self.training_games = run.training_games()
        self._fingerprint = data_dir and DataFolder(data_dir).fingerprint

        evaluations = results.read_evaluations(self.folder)
        self.evaluation = _latest(self._current(evaluations))
        self.untrained = _latest(
            [
                row
                for row in evaluations
                if self.evaluation
                and (row["step"], row["data"]["sha256"]) == (0, self.evaluation["data"]["sha256"])
                and self.step
            ]
        )
        """The evaluation of step 0 on the same games."""
        self.probes = self._probes()
        self.curves = curves(self.probes, self.step) if self.probes else []
        self.examples = _latest(self._rows(results.EXAMPLES))
        self.saliency = self._edits(results.SALIENCY)
        by_source: dict[str, list[Row]] = {}
        for row in self._edits(results.INTERVENTIONS):
            by_source[row["source"]] = [*by_source.pop(row["source"], []), row]
        self.interventions = list(by_source.values())[::-1]
        """The rows of each file of cases, or set of games, apart; the latest first."""

    @property
    def name(self) -> str:
        return self.run.path.resolve().name + (f" ({self.tag})" if self.tag else "")

    @property
    def n_parameters(self) -> int:
        try:
            with safetensors.safe_open(self.run.weights(self.step), "numpy") as file:
                names = file.keys()
                return sum(math.prod(file.get_slice(name).get_shape()) for name in names)
        except safetensors.SafetensorError as error:
            raise OthelloError(f"{self.run.weights(self.step)} is damaged: {error}") from None

    @property
    def games_seen(self) -> int | None:
        """In training, repeats included. It is not known for an imported model."""
        batch_size = self.record["settings"].get("batch_size")
        return batch_size and self.step * batch_size

    def curve(self, target: str = "mine_yours", probe: str = "linear") -> Curve | None:
        return next((each for each in self.curves if each[:2] == (target, probe)), None)

    @property
    def example_layer(self) -> int | None:
        """The best layer of those that the example games were read from."""
        curve, read = self.curve(), self.examples.get("directions", {})
        rows = [row for row in curve.trained.values() if str(row["layer"]) in read] if curve else []
        return max(rows, key=headline)["layer"] if rows else None

    @property
    def is_deep(self) -> bool:
        """It has layers to compare with one another."""
        return self.record["model"]["n_layers"] > 1

    @property
    def has_training_curve(self) -> bool:
        return bool(self.probes) and len(through_training(self.probes)) > 2

    def missing(self) -> dict[str, str]:
        """What has not been measured, with the command that adds it."""
        probe, board = self._probe_command(), self.curve()
        can_trace = any(0 < step < self.step for step in self.run.steps())
        checks = {
            "Loss, legality, whole games and the logit lens": (
                self.evaluation and "whole_games_legal" in self.evaluation,
                "analyze.py evaluate",
            ),
            "Linear mine/yours probes with all their controls, and the game viewer": (
                board and "shuffled" in board.best and self._is_judged(board) and self.examples,
                probe,
            ),
            "Linear and MLP black/white probes, as in Li et al.": (
                all(self._is_judged(self.curve("black_white", kind)) for kind in ("linear", "mlp")),
                f"{probe} --target black_white --probe linear mlp",
            ),
            "Nanda et al.'s parity and flipped probes, and legal moves": (
                all(self._is_judged(self.curve(name)) for name in ("parity", "flipped", "legal")),
                f"{probe} --target parity flipped legal",
            ),
            "Probes through training": (
                self.has_training_curve or not can_trace,
                f"{probe} --target mine_yours --checkpoints 5",
            ),
            "Interventions": (
                any(not describe_age(*rows) for rows in self.interventions),
                "analyze.py intervene",
            ),
            "A saliency map": (
                any(not describe_age(row) for row in self.saliency),
                "analyze.py saliency --moves f5d6c3d3c4",
            ),
        }
        return {what: self._command(how) for what, (done, how) in checks.items() if not done}

    @staticmethod
    def _is_judged(curve: Curve | None) -> bool:
        return curve is not None and curve.transcript is not None and "by_phase" in curve.best

    def _command(self, words: str) -> str:
        flags = {"load_dir": self.run.path, "step": self.step, "tag": self.tag}
        if "--data_dir" not in words:
            flags["data_dir"] = self.data_dir
        given = [f"--{name}={value}" for name, value in flags.items() if value is not None]
        return f"python {words} {shlex.join(given)}"

    def _probe_command(self) -> str:
        """On the games of the probes that are there, so that the new rows join theirs."""
        if not self.probes:
            return "train_probe.py --stream"
        data = self.probes["data"]
        words = ["--total_games", str(data["n_games"]), "--seed", str(data["seed"])]
        for name, value in fitting_settings(self.curves[0].best).items():
            words += [f"--{name}", str(value)] if value != getattr(ProbeConfig, name) else []
        if data["n_scored"] != round(0.2 * data["n_games"]):
            words += ["--held_out", str(data["n_scored"] / data["n_games"])]
        if data["fingerprint"] != (self.record["data"] or {}).get("fingerprint") and data["dir"]:
            words += ["--data_dir", data["dir"]]
        return f"train_probe.py --stream {shlex.join(words)}"

    def _probes(self) -> dict[str, Any]:
        if not (self.folder / results.PROBES).exists():
            return {}
        found = results.read_probe_results(self.folder)
        trained = [row for row in found["probes"] if row["weights"] == "trained"]
        return found if self._current([row | {"data": found["data"]} for row in trained]) else {}

    def _rows(self, file: Path) -> list[Row]:
        return self._current(results.read_rows(self.folder / file))

    def _edits(self, file: Path) -> list[Row]:
        def checksums(row: Row) -> list[str | None]:
            files = [
                self.folder
                / results.probe_file(f"step_{self.step}", layer, "mine_yours", row["probe"])
                for layer in row["layers"]
            ]
            return [checksum(file) if file.exists() else None for file in files]

        rows = self._rows(file)
        return [row | {"probes_replaced": checksums(row) != row["probe_checksums"]} for row in rows]

    def _current(self, rows: list[Row]) -> list[Row]:
        rows = [
            row
            for row in rows
            if row["step"] == self.step and self._fingerprint in (None, row["data"]["fingerprint"])
        ]
        current = [row for row in rows if row["checkpoint"] == self.model["checkpoint"]]
        if len(current) < len(rows):
            notice(f"Leaving out results in {self.folder} that are of other weights than the run's")
        return current


def population(data: dict[str, Any]) -> str:
    """Names what a result's games are a sample of. All random games are of one population, and so
    are the splits of one import."""
    if data["kind"] == "random":
        return "random"
    with suppress(OthelloError):
        folder = DataFolder(data["dir"])
        if folder.manifest and folder.fingerprint == data["fingerprint"]:
            return str(folder.manifest["source"])
    return str(data["fingerprint"])


def _latest(rows: list[Row]) -> Row:
    return rows[-1] if rows else {}
