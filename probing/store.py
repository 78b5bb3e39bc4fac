"""The one way in which results are saved, found, and known to be out of date.

A row records what it was made from, as checksums that were taken when those were loaded:

- `checkpoint`: the weights of its `step`;
- `data`: its games, with their folder's `fingerprint`;
- `probe_files`: the probes that it scored or went through.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from models.runs import Run
from othello.data.folder import DataFolder
from othello.engine.rules import Rules
from othello.support.errors import OthelloError, notice
from othello.support.storage import (
    JOURNAL,
    check_version,
    checksum,
    exclusive,
    finish_writing,
    read_json,
    write_together,
)
from probing.names import ProbeName

FORMAT_VERSION = 1
RESULTS, FIGURES, REPORT = Path("results"), Path("figures"), Path("report.html")
OTHER_WEIGHTS = "the run's weights have since been replaced"
OTHER_GAMES = "the games that were used have since been replaced"
OTHER_PROBES = "the probes that were used have since been replaced or deleted"

Row = dict[str, Any]
Files = dict[Path, bytes | None]


class ResultFile(NamedTuple):
    """`results/<name>.json`. By default its rows are a list, under "results"."""

    name: str
    key: tuple[str, ...] = ()
    """A new row replaces those of its step that agree with it in these. A dot goes into a value."""
    required: tuple[str, ...] = ("results",)
    to_rows: Callable[[dict[str, Any]], list[Row]] = lambda content: content["results"]
    to_content: Callable[[list[Row]], dict[str, Any]] = lambda rows: {"results": rows}

    @property
    def path(self) -> Path:
        return RESULTS / f"{self.name}.json"

    def content(self, rows: list[Row]) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION} | self.to_content(rows)

    def encode(self, rows: list[Row]) -> bytes:
        """A line for each key, and for each item of a list: rows hold boards and curves."""

        def text(value: Any) -> str:
            if isinstance(value, list) and value:
                return "[\n" + ",\n".join(map(text_of, value)) + "\n]"
            return text_of(value)

        text_of = json.JSONEncoder(allow_nan=False, default=_plain).encode
        lines = (f"{text_of(key)}: {text(value)}" for key, value in self.content(rows).items())
        return ("{\n" + ",\n".join(lines) + "\n}\n").encode()

    def identity(self, row: Row) -> list[Any]:
        def value(name: str) -> Any:
            found: Any = row
            for part in name.split("."):
                found = (found or {}).get(part)
            return json.dumps(found or None, default=_plain)  # a row may leave out a zero

        return list(map(value, ("step", *self.key)))

    def not_replaced(self, old: list[Row], new: list[Row]) -> list[Row]:
        replaced = list(map(self.identity, new))
        return [row for row in old if self.identity(row) not in replaced]


class Store:
    """The results of a run, or of one of its tags. `data_dir` is a further place to find games."""

    def __init__(self, run: Run, tag: str | None = None, data_dir: Path | None = None) -> None:
        self.run, self.tag, self.folder = run, tag, run.analysis_dir(tag)
        self._data_dir, self._fingerprint = data_dir, cache(_fingerprint)

    def read(self, file: ResultFile) -> list[Row]:
        """The rows as they are stored, oldest first."""
        if (self.run.path / JOURNAL).exists():
            with self.changing():  # which finishes what a killed process began
                pass
        path = self.folder / file.path
        if not path.exists():
            return []
        return file.to_rows(check_version(read_json(path), FORMAT_VERSION, path, *file.required))

    def rows(self, file: ResultFile) -> list[Row]:
        """The rows that may be shown. Each says under "stale" why it is out of date, if it is.
        Those of other weights are about another model, and are left out."""
        rows = self.read(file)
        judged = [row | {"stale": why} for row, why in zip(rows, self.why_stale(rows), strict=True)]
        if left_out := sum(row["stale"] == OTHER_WEIGHTS for row in judged):
            notice(f"Leaving out {left_out} of {self.folder / file.path}'s rows: {OTHER_WEIGHTS}")
        return [row for row in judged if row["stale"] != OTHER_WEIGHTS]

    def why_stale(self, rows: Sequence[Row]) -> list[str]:
        """For each row, what has changed since it was made, or nothing if it is current."""
        found = cache(lambda path: checksum(path) if path.is_file() else None)

        def why(row: Row) -> str:
            if row.get("checkpoint") and found(self.run.weights(row["step"])) != row["checkpoint"]:
                return OTHER_WEIGHTS
            for name, wanted in _probe_files(row).items():
                if not (now := found(self.folder / name)) or wanted not in (None, now):
                    return OTHER_PROBES
            return OTHER_GAMES if self._has_other_games(row.get("data") or {}) else ""

        return list(map(why, rows))

    def state(self, file: ResultFile) -> list[str]:
        """It changes when the file does, and when any row goes out of date."""
        rows = self.read(file)
        return [checksum(self.folder / file.path), *self.why_stale(rows)] if rows else []

    def save(self, file: ResultFile, rows: list[Row]) -> None:
        with self.changing() as files:
            files |= self.joined(file, self.read(file), rows)

    def joined(self, file: ResultFile, old: list[Row], new: list[Row]) -> Files:
        """The files in which new rows join old ones. If any leave because they are out of date,
        or make way for other rules' games, a tag of its own keeps the file as it was."""
        staying, files = file.not_replaced(old, new), Files()
        current = [
            row for row, why in zip(staying, self.why_stale(staying), strict=True) if not why
        ]
        rules = {Rules.of(row.get("data")) for row in new}
        ousted = sum(Rules.of(row.get("data")) not in rules and row not in staying for row in old)
        if count := len(staying) - len(current) + ousted:
            place, why = (
                self.earlier(file) / file.path,
                "of other rules" if ousted else "out of date",
            )
            notice(f"{count} earlier rows are {why}: see {place}")
            files[place] = file.encode(old)
        return files | {self.folder / file.path: file.encode(current + new)}

    def earlier(self, file: ResultFile) -> Path:
        """A new folder for what the file holds now."""
        tag = f"earlier_{checksum(self.folder / file.path)[:8]}"
        while self.run.analysis_dir(tag).exists():
            tag += "_again"
        return self.run.analysis_dir(tag)

    @contextmanager
    def changing(self) -> Iterator[Files]:
        """Yields the files to write, which are then written all or none. Other writers wait."""
        root, files = self.run.path, Files()
        with exclusive(root / ".results.lock", f"another process is writing to {root}", wait=60):
            finish_writing(root)
            yield files
            if files:
                write_together(root, files)

    def _has_other_games(self, data: dict[str, Any]) -> bool:
        """A folder that is gone contradicts nothing, so a run can be shared without its data."""
        if not (wanted := data.get("fingerprint")):
            return False
        is_own = wanted == (self.run.record()["data"] or {}).get("fingerprint")
        places = [*self.run.data_places() * is_own, Path(data["dir"])]
        present = [
            place for place in places if (place / "train").is_dir() or (place / "val").is_dir()
        ]
        others = [self._data_dir] if self._data_dir else []
        return bool(present) and wanted not in map(self._fingerprint, present + others)


def _probe_files(row: Row) -> dict[str, str | None]:
    """Older rows have less: an edit lists its layers' checksums, and a probe's row has none."""
    if "probe_files" in row:
        return row["probe_files"]
    if "probe_checksums" in row:
        names = (ProbeName(row["step"], i, "mine_yours", row["probe"]) for i in row["layers"])
        return dict(zip((name.file for name in names), row["probe_checksums"], strict=True))
    is_probe = row.keys() >= {"layer", "target", "probe", "weights", "cell_accuracy"}
    return {ProbeName.of(row).file: None} if is_probe else {}


def _fingerprint(folder: Path) -> str | None:
    try:
        return DataFolder(folder).fingerprint
    except OthelloError:
        return None


def as_stored(row: Row) -> Row:
    """Arrays as lists, and a number that is not finite as None."""
    return json.loads(json.dumps(row, default=_plain), parse_constant=lambda _: None)


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise OthelloError(f"a result cannot hold a {type(value).__name__}: use numbers and text")
    return value.tolist()
