"""The run folder: where its files are, and what it remembers."""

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


@dataclass(frozen=True)
class Run:
    """A run folder. It is a run from the moment that it has a `config.json` and a `run.json`."""

    path: Path

    @classmethod
    def open(cls, path: PathLike | None = None) -> "Run":
        """An existing run; with no path, the newest one in `runs/`."""
        if path is None:
            runs = [run for run in map(cls, sorted(RUNS.glob("*"))) if run.exists()]
            require(runs, f"there is no run in {RUNS}/: run train.py first, or pass --load_dir")
            newest = max(runs, key=lambda run: str(run.record()["created"]))
            notice(f"Using the newest run, {newest.path}")
            return newest
        run = cls(Path(path))
        require(run.path.is_dir(), f"{path}: no such run folder")
        require(run.exists(), f"{path} holds no run: it lacks config.json or run.json")
        run.record()
        return run

    @classmethod
    def new(cls, label: str) -> "Run":
        """Reserve a fresh folder in `runs/`, named by the time."""
        stem = f"{datetime.now():%Y%m%d_%H%M%S}_{label}"
        path, copies = RUNS / stem, 1
        while True:
            try:
                path.mkdir(parents=True)
                return cls(path)
            except FileExistsError:
                copies += 1
                path = RUNS / f"{stem}_{copies}"

    def exists(self) -> bool:
        return (self.path / "config.json").is_file() and (self.path / "run.json").is_file()

    def require_unused(self, advice: str) -> None:
        """Refuse a folder where starting a run would overwrite something."""
        for name in ("config.json", "checkpoints", "metrics.jsonl"):
            require(not (self.path / name).exists(), f"{self.path} already holds {name}. {advice}")

    @contextmanager
    def lock(self) -> Iterator[None]:
        require(not self.path.is_file(), f"{self.path} is a file, not a run folder")
        self.path.mkdir(parents=True, exist_ok=True)
        with exclusive(self.path / ".lock", f"another process is writing to the run {self.path}"):
            yield

    def create(self, settings: dict[str, Any], **facts: Any) -> None:
        """Write the run's records. `config.json` comes last, so a kill leaves no half-made run."""
        created = datetime.now(UTC).isoformat(timespec="microseconds")
        record = {"format_version": FORMAT_VERSION, "created": created, "versions": versions()}
        write_json(self.path / "run.json", record | facts | {"settings": settings})
        write_json(self.path / "config.json", settings)

    def record(self) -> dict[str, Any]:
        keys = "created", "model", "data", "settings", "versions"
        return read_versioned(self.path / "run.json", FORMAT_VERSION, *keys)

    @property
    def is_wrapped(self) -> bool:
        """Its model is a user's own module, of which only the weights are stored."""
        return self.record()["model"]["architecture"].startswith("wrapped ")

    @property
    def rules(self) -> Rules:
        """Those that its model was trained under."""
        return Rules.of(self.record())

    def update_record(self, **facts: Any) -> None:
        write_json(self.path / "run.json", self.record() | facts)

    def settings(self) -> dict[str, Any]:
        """`config.json`. Users edit that, so `run.json` has the settings that were really used."""
        return read_json(self.path / "config.json")

    @property
    def metrics_path(self) -> Path:
        return self.path / "metrics.jsonl"

    def metrics(self) -> list[dict[str, Any]]:
        """The rows of `metrics.jsonl`, less a last line that is still being written."""
        text = self.metrics_path.read_text() if self.metrics_path.exists() else ""
        try:
            return [json.loads(line) for line in text.split("\n")[:-1] if line.strip()]
        except ValueError as error:
            raise OthelloError(f"{self.metrics_path} is damaged: {error}") from None

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    def steps(self) -> list[int]:
        return saved_steps(self.checkpoints)

    def weights(self, step: int) -> Path:
        return step_folder(self.checkpoints, step) / WEIGHTS

    def resolve_step(self, step: Step = "last") -> int:
        steps = self.steps()
        require(steps, f"{self.path} has no checkpoint yet")
        if step == "last":
            return steps[-1]
        if step == "best":
            return self._best_step(steps)
        require(step in steps, f"{self.path} has no checkpoint at step {step!r}; it has {steps}")
        return step

    def describe_model(self, step: int) -> dict[str, Any]:
        """What a result records of the model that it is about."""
        record = self.record()
        return {
            "step": step,
            "checkpoint": checksum(self.weights(step)),
            "architecture": record["model"]["architecture"],
            "trained_on": record.get("targets"),
        } | Rules.of(record).to_json()

    def describe_data(self, data: DataFolder) -> dict[str, Any]:
        """What `run.json` keeps of the training data."""
        place = relative = data.path.resolve()
        with suppress(ValueError):  # on Windows, no relative path leads to another drive
            relative = Path(os.path.relpath(place, self.path.resolve()))
        return {
            "dir": place.as_posix(),
            "relative_dir": relative.as_posix(),
            "fingerprint": data.fingerprint,
        }

    def data_places(self) -> list[Path]:
        """Where its data may be. The first finds data that was moved along with the run."""
        if not (data := self.record()["data"]):
            return []
        return list(
            dict.fromkeys([(self.path / data["relative_dir"]).resolve(), Path(data["dir"])])
        )

    def training_data(self) -> DataFolder | None:
        """The folder that the run was trained on, unchanged; None for an imported model."""
        remembered = self.record()["data"]
        if remembered is None:
            return None
        places = self.data_places()
        found = [place for place in places if (place / "train").is_dir()]
        for place in found:
            data = DataFolder(place)
            if data.fingerprint == remembered["fingerprint"]:
                return data
        fault = "has changed since" if found else "is missing"
        raise OthelloError(
            f"the data that {self.path} was trained on, {(found or places)[-1]}, {fault}"
            f"{' (another fingerprint)' if found else ''}. Name a folder with --data_dir."
        )

    def training_games(self) -> dict[str, Any]:
        """The `kind` and number of the training games, as far as they are known. Folders that
        differ only in seed have the same `source`."""
        record = self.record()
        if "pretrained" in record:
            return record["pretrained"]["training_games"]
        with suppress(OthelloError):
            if data := self.training_data():
                made = data.manifest or {}
                source = [made.get(key) for key in ("source", "val_fraction", "exclude_opening")]
                digest = checksum(json.dumps(source).encode()) if made else data.fingerprint
                facts = {"n_games": len(data.train), "exclude_opening": data.excluded_opening}
                return {"kind": data.kind, **facts, "source": digest}
        fingerprint = (record["data"] or {}).get("fingerprint")
        return {"kind": "unknown", "n_games": None, "source": fingerprint}

    def analysis_dir(self, tag: str | None = None) -> Path:
        """Where dumps, probes, results and figures go."""
        if tag is None:
            return self.path
        require(
            re.fullmatch(r"[^./\\:\0][^/\\:\0]*", tag),
            f"--tag {tag!r} must be a plain folder name: no slash, colon or leading dot",
        )
        return self.path / "analyses" / tag

    def _best_step(self, steps: list[int]) -> int:
        losses = {row["step"]: row["val_loss"] for row in self.metrics() if "val_loss" in row}
        saved = [step for step in steps if step in losses]
        require(saved, f"{self.path} has no validation loss, so it has no best step")
        best, overall = min(saved, key=losses.__getitem__), min(losses, key=losses.__getitem__)
        if losses[overall] < losses[best]:
            notice(f"Step {overall} has the lowest validation loss but no checkpoint; using {best}")
        return best


def step_folder(checkpoints: Path, step: int) -> Path:
    return checkpoints / f"step_{step}"


def saved_steps(checkpoints: Path) -> list[int]:
    names = (re.fullmatch(r"step_([0-9]+)", path.name) for path in checkpoints.glob("step_*"))
    return sorted(int(name[1]) for name in names if name)


def versions() -> dict[str, str]:
    """The versions of the libraries that can change a run's numbers."""
    found = {"python": platform.python_version()}
    for name in ("othello-world-models", "torch", "numpy", "numba", "safetensors"):
        try:
            found[name] = importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            found[name] = "not installed"
    return found
