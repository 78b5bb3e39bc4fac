"""The run folder: where its files are, and what it records about the model and its training."""

import importlib.metadata
import json
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from othello.data.folder import DataFolder
from othello.engine.rules import Rules
from othello.support.errors import OthelloError, notice, require
from othello.support.storage import (
    PathLike,
    checksum,
    exclusive,
    read_json,
    read_versioned,
    write_json,
)

FORMAT_VERSION = 1
RUNS = Path("runs")
WEIGHTS = "model.safetensors"
Step = int | Literal["best", "last"]

_RECORD_KEYS = ("created", "model", "data", "settings", "versions")
"""The keys that every `run.json` must have."""
_LIBRARIES = ("othello-world-models", "torch", "numpy", "numba", "safetensors")


@dataclass(frozen=True)
class Run:
    """A run folder. A folder counts as a run once it has a `config.json` and a `run.json`."""

    path: Path

    @classmethod
    def open(cls, path: PathLike | None = None) -> "Run":
        """Open an existing run. With no path, open the newest run in `runs/`."""
        if path is None:
            folders = [cls(folder) for folder in sorted(RUNS.glob("*"))]
            runs = [run for run in folders if run.exists()]
            require(runs, f"there is no run in {RUNS}/: run train.py first, or pass --load_dir")
            newest = max(runs, key=lambda run: str(run.record()["created"]))
            notice(f"Using the newest run, {newest.path}")
            return newest
        run = cls(Path(path))
        require(run.path.is_dir(), f"{path}: no such run folder")
        require(run.exists(), f"{path} holds no run: it lacks config.json or run.json")
        run.record()  # raises if run.json is damaged, or of an unknown format
        return run

    @classmethod
    def new(cls, label: str) -> "Run":
        """Reserve a fresh folder in `runs/`, named by the time and `label`."""
        stem = f"{datetime.now():%Y%m%d_%H%M%S}_{label}"
        path = RUNS / stem
        attempt = 1
        while True:
            try:
                path.mkdir(parents=True)
                return cls(path)
            except FileExistsError:
                attempt += 1
                path = RUNS / f"{stem}_{attempt}"

    def exists(self) -> bool:
        return (self.path / "config.json").is_file() and (self.path / "run.json").is_file()

    def require_unused(self, advice: str) -> None:
        """Refuse a folder where starting a run would overwrite something."""
        for name in ("config.json", "checkpoints", "metrics.jsonl"):
            require(not (self.path / name).exists(), f"{self.path} already holds {name}. {advice}")

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Make the folder, and stop other processes from writing to it during a `with` block."""
        require(not self.path.is_file(), f"{self.path} is a file, not a run folder")
        self.path.mkdir(parents=True, exist_ok=True)
        with exclusive(self.path / ".lock", f"another process is writing to the run {self.path}"):
            yield

    def create(self, settings: dict[str, Any], **facts: Any) -> None:
        """Write `run.json`, with `facts` as further entries, and `config.json`.

        `config.json` comes last, so a killed process leaves no half-made run.
        """
        record = {
            "format_version": FORMAT_VERSION,
            "created": datetime.now(UTC).isoformat(timespec="microseconds"),
            "versions": versions(),
            **facts,
            "settings": settings,
        }
        write_json(self.path / "run.json", record)
        write_json(self.path / "config.json", settings)

    def record(self) -> dict[str, Any]:
        """The contents of `run.json`, read from disk at each call."""
        return read_versioned(self.path / "run.json", FORMAT_VERSION, *_RECORD_KEYS)

    @property
    def is_wrapped(self) -> bool:
        """Whether the model is a user's own module, of which only the weights are stored."""
        return self.record()["model"]["architecture"].startswith("wrapped ")

    @property
    def rules(self) -> Rules:
        """The rules that the model was trained under."""
        return Rules.of(self.record())

    def update_record(self, **facts: Any) -> None:
        """Add or replace entries of `run.json`."""
        write_json(self.path / "run.json", self.record() | facts)

    def settings(self) -> dict[str, Any]:
        """The contents of `config.json`.

        Users may edit that file. The settings that were really used are in `run.json`.
        """
        return read_json(self.path / "config.json")

    @property
    def metrics_path(self) -> Path:
        return self.path / "metrics.jsonl"

    def metrics(self) -> list[dict[str, Any]]:
        """The rows of `metrics.jsonl`, without a last line that is still being written."""
        text = self.metrics_path.read_text() if self.metrics_path.exists() else ""
        complete_lines = text.split("\n")[:-1]
        try:
            return [json.loads(line) for line in complete_lines if line.strip()]
        except ValueError as error:
            raise OthelloError(f"{self.metrics_path} is damaged: {error}") from None

    def training_seconds(self, step: int) -> float | None:
        """The time that training took to reach a checkpoint, or None if that was not recorded."""
        if step == 0:
            return 0.0
        return self.record().get("training_seconds", {}).get(str(step))

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    def steps(self) -> list[int]:
        """The steps that have a checkpoint, in order."""
        return saved_steps(self.checkpoints)

    def weights(self, step: int) -> Path:
        """The path of a checkpoint's weights file."""
        return step_folder(self.checkpoints, step) / WEIGHTS

    def outputs(self, step: int) -> Path:
        """The path of the file that holds a wrapped model's outputs at a checkpoint."""
        return step_folder(self.checkpoints, step) / "outputs.safetensors"

    def resolve_step(self, step: Step = "last") -> int:
        """The number of the checkpoint that `step` names. "best" is by validation loss."""
        steps = self.steps()
        require(steps, f"{self.path} has no checkpoint yet")
        if step == "last":
            return steps[-1]
        if step == "best":
            return self._best_step(steps)
        require(step in steps, f"{self.path} has no checkpoint at step {step!r}; it has {steps}")
        return step

    def describe_model(self, step: int) -> dict[str, Any]:
        """The description of a checkpoint that is saved with each result measured on it."""
        record = self.record()
        return {
            "step": step,
            "checkpoint": checksum(self.weights(step)),
            "architecture": record["model"]["architecture"],
            "trained_on": record.get("targets"),
            **Rules.of(record).to_json(),
        }

    def describe_data(self, data: DataFolder) -> dict[str, Any]:
        """The `data` entry of `run.json`: where the training data is, and its fingerprint."""
        absolute = data.path.resolve()
        try:
            relative = Path(os.path.relpath(absolute, self.path.resolve()))
        except ValueError:  # on Windows, no relative path leads to another drive
            relative = absolute
        return {
            "dir": absolute.as_posix(),
            "relative_dir": relative.as_posix(),
            "fingerprint": data.fingerprint,
            "kind": data.kind,
        }

    def data_places(self) -> list[Path]:
        """The folders in which the training data may be.

        The first is relative to the run, and finds data that was moved along with the run.
        """
        return self._data_places(self.record()["data"])

    def _data_places(self, data_entry: dict[str, Any] | None) -> list[Path]:
        if not data_entry:
            return []
        relative_to_run = (self.path / data_entry["relative_dir"]).resolve()
        original = Path(data_entry["dir"])
        if relative_to_run == original:
            return [relative_to_run]
        return [relative_to_run, original]

    def training_data(self) -> DataFolder | None:
        """The data folder that the run was trained on, or None for an imported model.

        It is an error if that folder is missing or has changed.
        """
        return self._training_data(self.record()["data"])

    def _training_data(self, data_entry: dict[str, Any] | None) -> DataFolder | None:
        if data_entry is None:
            return None
        places = self._data_places(data_entry)
        existing = [place for place in places if (place / "train").is_dir()]
        for place in existing:
            data = DataFolder(place)
            if data.fingerprint == data_entry["fingerprint"]:
                return data
        if existing:
            fault = f"{existing[-1]}, has changed since (another fingerprint)"
        else:
            fault = f"{places[-1]}, is missing"
        raise OthelloError(
            f"the data that {self.path} was trained on, {fault}. Name a folder with --data_dir."
        )

    def training_games(self) -> dict[str, Any]:
        """The `kind`, number and `source` of the training games, as far as they are known.

        Data folders that differ only in their seed have the same `source`.
        """
        record = self.record()
        if "pretrained" in record:
            return record["pretrained"]["training_games"]
        with suppress(OthelloError):
            data = self._training_data(record["data"])
            if data is not None:
                return _describe_games(data)
        data_entry = record["data"] or {}
        return {"kind": "unknown", "n_games": None, "source": data_entry.get("fingerprint")}

    def analysis_dir(self, tag: str | None = None) -> Path:
        """The folder for dumps, probes, results and figures. Each --tag has a separate folder."""
        if tag is None:
            return self.path
        require(
            re.fullmatch(r"[^./\\:\0][^/\\:\0]*", tag),
            f"--tag {tag!r} must be a plain folder name: no slash, colon or leading dot",
        )
        return self.path / "analyses" / tag

    def _best_step(self, steps: list[int]) -> int:
        """The step with the lowest validation loss, of the `steps` that have a checkpoint."""
        losses = {row["step"]: row["val_loss"] for row in self.metrics() if "val_loss" in row}
        candidates = [step for step in steps if step in losses]
        require(candidates, f"{self.path} has no validation loss, so it has no best step")
        best_saved = min(candidates, key=lambda step: losses[step])
        best_overall = min(losses, key=lambda step: losses[step])
        if losses[best_overall] < losses[best_saved]:
            notice(
                f"Step {best_overall} has the lowest validation loss but no checkpoint; "
                f"using {best_saved}"
            )
        return best_saved


def _describe_games(data: DataFolder) -> dict[str, Any]:
    """The result of `Run.training_games`, for a data folder that still exists."""
    manifest = data.manifest
    if manifest:
        how_made = [manifest.get(key) for key in ("source", "val_fraction", "exclude_opening")]
        source = checksum(json.dumps(how_made).encode())
    else:
        source = data.fingerprint
    return {
        "kind": data.kind,
        "n_games": len(data.train),
        "exclude_opening": data.excluded_opening,
        "source": source,
    }


def step_folder(checkpoints: Path, step: int) -> Path:
    """The folder of one step's checkpoint, inside a `checkpoints` folder."""
    return checkpoints / f"step_{step}"


def saved_steps(checkpoints: Path) -> list[int]:
    """The steps that are saved in a `checkpoints` folder, in order."""
    matches = [re.fullmatch(r"step_([0-9]+)", path.name) for path in checkpoints.glob("step_*")]
    return sorted(int(match[1]) for match in matches if match)


def versions() -> dict[str, str]:
    """The versions of Python and of the libraries that can change a run's numbers."""
    version_of = {"python": platform.python_version()}
    for name in _LIBRARIES:
        try:
            version_of[name] = importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            version_of[name] = "not installed"
    return version_of
