"""Saves and reads a run's results, and tells which of them are out of date.

A result is a row: a dict that JSON can hold. It records the checksums of what it was made from:

- `checkpoint`: the weights of its `step`;
- `data`: its games, with their folder's `fingerprint`;
- `probe_files`: the probes that it scored or used;
- `method_version`: see `ResultFile.version`.

It also records its `seed` and `settings`. Those two and its games are its *conditions*. Results of
different conditions are kept side by side, whichever analysis made them.
"""

import math
import os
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
from probing.result_file import (
    FORMAT_VERSION,
    NO_STEP,
    OLD_METHOD,
    OTHER_GAMES,
    OTHER_PROBES,
    OTHER_WEIGHTS,
    PROBE_RESULTS,
    RESULTS,
    ResultFile,
    Row,
    as_stored,
)
from probing.upgrade import upgrade

FIGURES = Path("figures")
REPORT = Path("report.html")

_KEPT = ("", OLD_METHOD)
"""A row of an old method stays, out of date, until it is measured again."""
_LOCK_WAIT_SECONDS = 60
_PROVENANCE = ("data", "seed", "settings", "stale", "method_version")
_TOLERANCE = 1e-4

Files = dict[Path, bytes | None]
"""The new content of each file. None deletes the file."""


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
        return [file.marked_if_old(upgrade(file.name, row)) for row in file.to_rows(content)]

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

        Old rows are dropped if they are replaced, or if what they were made from is gone.
        If that would lose a result, the old file is kept whole under a new tag.
        """
        new = [file.marked_if_old(file.with_version(row)) for row in new]
        not_replaced = file.not_replaced(old, new)
        reasons = self.why_stale(not_replaced)
        kept = [row for row, why in zip(not_replaced, reasons, strict=True) if why in _KEPT]
        n_stale = len(not_replaced) - len(kept)
        staying = {id(row) for row in not_replaced}
        replaced = [row for row in old if id(row) not in staying]
        n_stale += self.why_stale(replaced).count(OLD_METHOD)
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
        if file.name in PROBE_RESULTS:  # refitting a probe is meant to replace its scores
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
        tag = f"{self._tag_prefix}earlier_{checksum(self.folder / file.path)[:8]}"
        while self.run.analysis_dir(tag).exists():
            tag += "_again"
        return self.run.analysis_dir(tag)

    def of_games(self, data: dict[str, Any]) -> "Store":
        """The store for probes of games that are not those of this store's own probes."""
        key = data.get("fingerprint") or data["sha256"]
        return Store(self.run, f"{self._tag_prefix}games_{key[:8]}", self._data_dir)

    def of_probes(self, folder: DataFolder | None) -> "Store":
        """The store whose probes go with a data folder: this one, unless the folder has its own."""
        if folder is None:
            return self
        beside = self.of_games({"fingerprint": folder.fingerprint})
        return beside if (beside.folder / RESULTS / "probes.json").is_file() else self

    def other_tags(self) -> list[str]:
        """The tags that `earlier` and `of_games` have given, and that were used."""
        pattern = re.compile(
            re.escape(self._tag_prefix) + r"(_?(earlier|games)_[0-9a-f]{8}(_again)*)+"
        )
        folders = self.run.analysis_dir("any").parent.glob("*")
        return sorted(folder.name for folder in folders if pattern.fullmatch(folder.name))

    def tags_with(self, name: str) -> list[str]:
        """Those of `other_tags` that have this file."""
        return [tag for tag in self.other_tags() if (self.run.analysis_dir(tag) / name).is_file()]

    def where_else(self, name: str) -> str:
        """For the message on a missing file: a sentence that names any other set that has it."""
        tags = self.tags_with(name)
        return f" Another set has it: give the tag {' or '.join(tags)}." if tags else ""

    @property
    def _tag_prefix(self) -> str:
        return f"{self.tag}_" if self.tag else ""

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
            now = checksum_now(Path(os.path.normpath(self.folder / name)))
            if now is None or recorded not in (None, now):
                return OTHER_PROBES
        if self._has_other_games(row.get("data") or {}):
            return OTHER_GAMES
        return row.get("stale", "")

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


def _checksum_if_present(path: Path) -> str | None:
    return checksum(path) if path.is_file() else None


def _is_data_folder(path: Path) -> bool:
    return (path / "train").is_dir() or (path / "val").is_dir()


def _fingerprint(folder: Path) -> str | None:
    try:
        return DataFolder(folder).fingerprint
    except OthelloError:
        return None
