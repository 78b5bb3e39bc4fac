"""Saves and reads a run's results, and tells which of them are out of date.

A result is a row: a dict that JSON can hold. It records the checksums of what it was made from:

- `checkpoint`: the weights of its `step`;
- `data`: its games, with their folder's `fingerprint`;
- `probe_files`: the probes that it scored or used.

It also records its `seed` and `settings`. Those two and its games are its *conditions*. Results of
different conditions are kept side by side, whichever analysis made them.
"""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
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
from probing.upgrade import upgrade

FORMAT_VERSION = 1
RESULTS = Path("results")
FIGURES = Path("figures")
REPORT = Path("report.html")

# The reasons for which a row can be out of date.
OTHER_WEIGHTS = "the run's weights have since been replaced"
OTHER_GAMES = "the games that were used have since been replaced"
OTHER_PROBES = "the probes that were used have since been replaced or deleted"
NO_STEP = "they do not say which checkpoint they are of"

_LOCK_WAIT_SECONDS = 60
_PROBE_RESULTS = ("probes", "examples")
"""These describe the saved probes, of which a folder holds one set. Others have their own tags."""
_PROVENANCE = ("data", "seed", "settings", "stale")
_TOLERANCE = 1e-4

Row = dict[str, Any]
Files = dict[Path, bytes | None]
"""The new content of each file. None deletes the file."""
Conditions = frozenset[tuple[str, str]]
"""Pairs of a name and its value as JSON."""


class ResultFile(NamedTuple):
    """The format of `results/<name>.json`. By default its rows are a list, under "results"."""

    name: str
    key: tuple[str, ...] = ()
    """The fields that say what a row is about, such as its layer. A new row replaces the old rows
    that have its step, its `conditions` and its values of these fields. "settings.k" means
    `row["settings"]["k"]`."""
    required: tuple[str, ...] = ("results",)
    """Top-level keys without which the file counts as damaged."""
    to_rows: Callable[[dict[str, Any]], list[Row]] = lambda content: content["results"]
    to_content: Callable[[list[Row]], dict[str, Any]] = lambda rows: {"results": rows}

    @property
    def path(self) -> Path:
        return RESULTS / f"{self.name}.json"

    def content(self, rows: list[Row]) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION} | self.to_content(rows)

    def encode(self, rows: list[Row]) -> bytes:
        """JSON with one line for each top-level key, and for each item of a top-level list.
        Rows hold boards and curves, so indenting every level would make the file very long."""
        to_json = json.JSONEncoder(allow_nan=False, default=_to_plain).encode
        lines = []
        for key, value in self.content(rows).items():
            if isinstance(value, list) and value:
                text = "[\n" + ",\n".join(map(to_json, value)) + "\n]"
            else:
                text = to_json(value)
            lines.append(f"{to_json(key)}: {text}")
        return ("{\n" + ",\n".join(lines) + "\n}\n").encode()

    def identity(self, row: Row) -> list[Any]:
        """What the row is about: its step and key fields."""
        return [_field_as_json(row, name) for name in ("step", *self.key)]

    def conditions(self, row: Row) -> Conditions:
        """How the row was measured: its games, its seed and its settings.

        Games are known by their checksums, so their folder may move.
        """
        if self.name in _PROBE_RESULTS:
            return frozenset()
        data = row.get("data") or {}
        values = {
            "games": [data.get("sha256"), data.get("fingerprint"), str(Rules.of(data))],
            "seed": row.get("seed"),
        }
        for name, value in self.other_settings(row).items():
            values[f"settings.{name}"] = value
        return frozenset((name, _as_json(value)) for name, value in values.items())

    def other_settings(self, row: Row) -> dict[str, Any]:
        """The row's settings that its key does not cover. A key field holds the value that was
        used, so `--layer 5` and a default layer of 5 are one result."""
        covered = {name.removeprefix("settings.") for name in self.key}
        settings = row.get("settings")
        if not isinstance(settings, dict):
            return {}
        return {name: value for name, value in settings.items() if name not in covered}

    def not_replaced(self, old: list[Row], new: list[Row]) -> list[Row]:
        """The old rows that no new row measures again."""
        new_conditions: dict[tuple[Any, ...], set[Conditions]] = defaultdict(set)
        for row in new:
            new_conditions[tuple(self.identity(row))].add(self.conditions(row))

        def is_replaced(row: Row) -> bool:
            # A subset, since an old row lacks the settings that its analysis has gained since.
            candidates = new_conditions[tuple(self.identity(row))]
            return any(self.conditions(row) <= conditions for conditions in candidates)

        return [row for row in old if not is_replaced(row)]


class Merged(NamedTuple):
    """New rows joined to old ones, not yet written."""

    rows: list[Row]
    files: Files


class _Parsed(NamedTuple):
    checksum: str
    rows: list[Row]


class Store:
    """The results of a run, or of one of its tags.

    `data_dir` is one more place in which to look for a result's games.
    """

    def __init__(self, run: Run, tag: str | None = None, data_dir: Path | None = None) -> None:
        self.run = run
        self.tag = tag
        self.folder = run.analysis_dir(tag)
        self._data_dir = data_dir
        self._fingerprint = cache(_fingerprint)
        self._parsed: dict[tuple[str, Callable[..., Any]], _Parsed] = {}

    def read(self, file: ResultFile) -> list[Row]:
        """The stored rows, oldest first, each with the keys that results have now."""
        path = self._settled_path(file)
        if not path.exists():
            return []
        content = check_version(read_json(path), FORMAT_VERSION, path, *file.required)
        return [upgrade(file.name, row) for row in file.to_rows(content)]

    def read_once(self, file: ResultFile) -> list[Row]:
        """`read`, but the file is parsed again only if it has changed. The rows are shared between
        calls, so do not modify them."""
        path = self._settled_path(file)
        if not path.exists():
            return []
        current = checksum(path)
        key = file.name, file.to_rows
        if key not in self._parsed or self._parsed[key].checksum != current:
            self._parsed[key] = _Parsed(current, self.read(file))
        return self._parsed[key].rows

    def rows(self, file: ResultFile) -> list[Row]:
        """The stored rows that may be shown: see `to_show`."""
        return self.to_show(file, self.read(file))

    def to_show(self, file: ResultFile, rows: list[Row]) -> list[Row]:
        """Copies of the rows, each with "stale": why it is out of date, or "" if it is current.
        Rows of replaced or unknown weights may be about another model, and are left out."""
        shown = []
        left_out: Counter[str] = Counter()
        for row, reason in zip(rows, self.why_stale(rows), strict=True):
            if reason in (OTHER_WEIGHTS, NO_STEP):
                left_out[reason] += 1
            else:
                shown.append(row | {"stale": reason})
        for reason, count in left_out.items():
            notice(f"Leaving out {count} of {self.folder / file.path}'s rows: {reason}")
        return shown

    def why_stale(self, rows: Sequence[Row]) -> list[str]:
        """For each row, what has changed since it was made, or "" if it is current."""
        checksum_now = cache(_checksum_if_present)
        return [self._why_stale(row, checksum_now) for row in rows]

    def current(self, rows: Sequence[Row]) -> list[Row]:
        """The rows that are not out of date."""
        reasons = self.why_stale(rows)
        return [row for row, reason in zip(rows, reasons, strict=True) if not reason]

    def state(self, file: ResultFile) -> list[str]:
        """A value that changes when the file does, and when any of its rows goes out of date."""
        rows = self.read(file)
        if not rows:
            return []
        return [checksum(self.folder / file.path), *self.why_stale(rows)]

    def save(self, file: ResultFile, rows: list[Row]) -> None:
        with self.changing() as files:
            files |= self.joined(file, self.read_once(file), rows)

    def joined(self, file: ResultFile, old: list[Row], new: list[Row]) -> Files:
        """The files that `merge` would write."""
        return self.merge(file, old, new).files

    def merge(self, file: ResultFile, old: list[Row], new: list[Row]) -> Merged:
        """Join new rows to old ones.

        Old rows are dropped if they are replaced or out of date. If that would lose a result, the
        old file is kept whole under a new tag.
        """
        not_replaced = file.not_replaced(old, new)
        kept = self.current(not_replaced)
        n_stale = len(not_replaced) - len(kept)
        staying = {id(row) for row in not_replaced}
        replaced = [row for row in old if id(row) not in staying]
        n_lost = len(self._lost(file, replaced, new))

        files: Files = {}
        if n_stale or n_lost:
            copy = self.earlier(file) / file.path
            reason = "replaced by other values" if n_lost else "out of date"
            notice(f"{n_stale + n_lost} earlier rows are {reason}: see {copy}")
            files[copy] = file.encode(old)
        files[self.folder / file.path] = file.encode(kept + new)
        return Merged(kept + new, files)

    def _lost(self, file: ResultFile, replaced: list[Row], new: list[Row]) -> list[Row]:
        """The replaced rows that are worth a copy.

        Equal conditions should give equal values. If they do not, the result depends on something
        that no row records, such as a wrapped model's `untrained=` or the analysis's own code.
        """
        if file.name in _PROBE_RESULTS:  # refitting a probe is meant to replace its scores
            new_rules = {Rules.of(row.get("data")) for row in new}
            return [row for row in replaced if Rules.of(row.get("data")) not in new_rules]
        new_groups = _by_identity(file, new)
        lost = []
        for identity, rows in _by_identity(file, self.current(replaced)).items():
            if not _is_close(_measured_values(rows), _measured_values(new_groups[identity])):
                lost += rows
        return lost

    def earlier(self, file: ResultFile) -> Path:
        """The folder of an unused tag, in which to keep what the file holds now."""
        tag = f"{self._earlier_prefix}{checksum(self.folder / file.path)[:8]}"
        while self.run.analysis_dir(tag).exists():
            tag += "_again"
        return self.run.analysis_dir(tag)

    def earlier_tags(self) -> list[str]:
        """The tags that `earlier` has given, and that were used."""
        prefix = self._earlier_prefix
        pattern = re.compile(re.escape(prefix) + r"[0-9a-f]{8}(_again)*")
        folders = self.run.analysis_dir(prefix).parent.glob("*")
        return sorted(folder.name for folder in folders if pattern.fullmatch(folder.name))

    def where_else(self, name: str) -> str:
        """For the message on a missing file: a sentence that names any earlier set that has it."""
        tags = [tag for tag in self.earlier_tags() if (self.run.analysis_dir(tag) / name).is_file()]
        return f" An earlier set has it: give the tag {' or '.join(tags)}." if tags else ""

    @property
    def _earlier_prefix(self) -> str:
        return f"{self.tag}_earlier_" if self.tag else "earlier_"

    @contextmanager
    def changing(self) -> Iterator[Files]:
        """Lock the results, and yield a dict to fill with files. On leaving the block, either all
        of them are written or none is. Other writers wait."""
        root = self.run.path
        busy = f"another process is writing to {root}"
        files: Files = {}
        with exclusive(root / ".results.lock", busy, wait=_LOCK_WAIT_SECONDS):
            finish_writing(root)
            yield files
            if files:
                write_together(root, files)

    def _settled_path(self, file: ResultFile) -> Path:
        """The file's path, once any write that a killed process began has been finished."""
        if (self.run.path / JOURNAL).exists():
            with self.changing():  # taking the lock finishes it
                pass
        return self.folder / file.path

    def _why_stale(self, row: Row, checksum_now: Callable[[Path], str | None]) -> str:
        weights = row.get("checkpoint")
        if "checkpoint" in row and "step" not in row:
            return NO_STEP
        if weights and checksum_now(self.run.weights(row["step"])) != weights:
            return OTHER_WEIGHTS
        for name, recorded in row.get("probe_files", {}).items():
            now = checksum_now(self.folder / name)
            if now is None or recorded not in (None, now):
                return OTHER_PROBES
        if self._has_other_games(row.get("data") or {}):
            return OTHER_GAMES
        return ""

    def _has_other_games(self, data: dict[str, Any]) -> bool:
        """Whether the folder that a result's games came from now holds different games.

        A folder that is gone contradicts nothing, so a run can be shared without its data.
        """
        recorded = data.get("fingerprint")
        if not recorded:
            return False
        places = [Path(data["dir"])]
        if recorded == self._training_fingerprint:
            places = self._training_places + places
        places = [place for place in places if _is_data_folder(place)]
        if not places:
            return False
        if self._data_dir:
            places.append(self._data_dir)
        return all(self._fingerprint(place) != recorded for place in places)

    @cached_property
    def _training_fingerprint(self) -> str | None:
        return (self.run.record()["data"] or {}).get("fingerprint")

    @cached_property
    def _training_places(self) -> list[Path]:
        return self.run.data_places()


def as_stored(row: Row) -> Row:
    """The row as it would be read back: arrays become lists, and NaN and infinity become None."""
    return json.loads(json.dumps(row, default=_to_plain), parse_constant=lambda _: None)


def _to_plain(value: Any) -> Any:
    """For `json`: an array, a tensor or a numpy number as a list or a number."""
    if not hasattr(value, "tolist"):
        raise OthelloError(f"a result cannot hold a {type(value).__name__}: use numbers and text")
    return value.tolist()


def _as_json(value: Any) -> str:
    """Text that is equal for values that would be read back as equal."""
    return json.dumps(as_stored({"value": value}), sort_keys=True)


def _by_identity(file: ResultFile, rows: list[Row]) -> dict[tuple[Any, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(file.identity(row))].append(row)
    return groups


def _measured_values(rows: list[Row]) -> list[Row]:
    return [
        as_stored({key: value for key, value in row.items() if key not in _PROVENANCE})
        for row in rows
    ]


def _is_close(old: Any, new: Any) -> bool:
    """Whether two JSON values are equal, but for the rounding that another thread count causes."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(_is_close(old[key], new[key]) for key in old)
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_is_close, old, new))
    if isinstance(old, float) and isinstance(new, float):
        return math.isclose(old, new, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)
    return old == new


def _field_as_json(row: Row, dotted_name: str) -> str:
    """A field that is absent, zero or empty gives "null", since a row may leave out a zero."""
    value: Any = row
    for name in dotted_name.split("."):
        value = (value or {}).get(name)
    return json.dumps(value or None, default=_to_plain)


def _checksum_if_present(path: Path) -> str | None:
    return checksum(path) if path.is_file() else None


def _is_data_folder(path: Path) -> bool:
    return (path / "train").is_dir() or (path / "val").is_dir()


def _fingerprint(folder: Path) -> str | None:
    try:
        return DataFolder(folder).fingerprint
    except OthelloError:
        return None
