"""`ResultFile`: the format of one analysis's results, and which new rows replace which old ones."""

import json
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from othello.engine.rules import Rules
from othello.support.errors import OthelloError

FORMAT_VERSION = 1
RESULTS = Path("results")

# The reasons for which a row can be out of date.
OTHER_WEIGHTS = "the run's weights have since been replaced"
OTHER_GAMES = "the games that were used have since been replaced"
OTHER_PROBES = "the probes that were used have since been replaced or deleted"
OLD_METHOD = "its method has since been corrected"
NO_STEP = "they do not say which checkpoint they are of"

PROBE_RESULTS = ("probes", "examples")
"""These describe the saved probes, of which a folder holds one set. Others have their own tags."""

Row = dict[str, Any]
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
    version: int = 0
    """Of the method. Raise it when a correction moves the results, and older rows are then out of
    date. They still open."""
    steps: tuple[str, ...] = ("step",)
    """The fields that name the checkpoints whose reports show a row."""

    @property
    def path(self) -> Path:
        return RESULTS / f"{self.name}.json"

    def content(self, rows: list[Row]) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION} | self.to_content(rows)

    def encode(self, rows: list[Row]) -> bytes:
        """JSON with one line for each top-level key, and for each item of a top-level list.
        Rows hold boards and curves, so indenting every level would make the file very long."""
        to_json = json.JSONEncoder(allow_nan=False, default=_to_plain).encode
        rows = [{key: row[key] for key in row if key != "stale"} for row in rows]
        lines = []
        for key, value in self.content(rows).items():
            if isinstance(value, list) and value:
                text = "[\n" + ",\n".join(map(to_json, value)) + "\n]"
            else:
                text = to_json(value)
            lines.append(f"{to_json(key)}: {text}")
        return ("{\n" + ",\n".join(lines) + "\n}\n").encode()

    def with_version(self, row: Row) -> Row:
        """A new row, with this method's version unless it names its own."""
        if not self.version:
            return row
        return row | {"method_version": row.get("method_version", self.version)}

    def marked_if_old(self, row: Row) -> Row:
        return row | {"stale": OLD_METHOD} if row.get("method_version", 0) < self.version else row

    def identity(self, row: Row) -> list[Any]:
        """What the row is about: its step and key fields."""
        return [_field_as_json(row, name) for name in ("step", *self.key)]

    def conditions(self, row: Row) -> Conditions:
        """How the row was measured: its games, its seed and its settings.

        Games are known by their checksums, so their folder may move.
        """
        if self.name in PROBE_RESULTS:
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


def _field_as_json(row: Row, dotted_name: str) -> str:
    """A field that is absent, zero or empty gives "null", since a row may leave out a zero."""
    value: Any = row
    for name in dotted_name.split("."):
        value = (value or {}).get(name)
    return json.dumps(value or None, default=_to_plain)
