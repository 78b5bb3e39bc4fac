"""`Sheet`, a table that is shown in the report and written as CSV, and helpers to make its rows."""

import csv
import io
import re
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from tabulate import tabulate

from othello.support.storage import write_bytes
from probing.scores import Metric
from probing.store import Row


class Column(NamedTuple):
    """One column of a `Sheet`: the key that it reads in each row, and how it is shown."""

    key: str
    title: str
    format: str = ""
    """A format specification, such as ".2%". A column of text has none."""

    def show(self, row: Row) -> tuple[str, str]:
        """The text of a row's cell, and its small print: a note, a deviation or an interval."""
        value = _formatted(row.get(self.key), self.format)
        note = row.get(f"{self.key}_note")
        if note:
            return value, str(note)
        deviation = _formatted(row.get(f"{self.key}_sd"), self.format)
        if deviation:
            return value, f"± {deviation.lstrip('+')}"
        low = _formatted(row.get(f"{self.key}_low"), self.format)
        high = _formatted(row.get(f"{self.key}_high"), self.format)
        if low and not low == high == value:  # "3, 3 to 3" would only puzzle
            return value, f"{low} to {high}"
        return value, ""


def columns_of(*metrics: Metric) -> tuple[Column, ...]:
    """A column for each metric. A percentage has its sign in the title, and not in each cell."""
    return tuple(
        Column(key, f"{title} %" if specification.endswith("%") else title, specification)
        for key, title, specification, _ in metrics
    )


SOURCE = Column("source", "Source")
_PROVENANCE = {"checkpoint", "architecture", "trained_on", "seed", "stale"}
"""Keys that say where a result came from. `Sheet.of` gives them no column."""
_SIGNED_ZERO = re.compile(r"[-+]0(\.0*)?")


class Sheet(NamedTuple):
    """A table of results."""

    name: str
    """The name of its CSV file, without the suffix."""
    title: str
    rows: list[Row]
    """The CSV file has a column for every key. A row with `published` set is marked as such on the
    page, and a row with `csv_only` set is left off the page."""
    columns: tuple[Column, ...] = ()
    """The columns that the page shows. A sheet with none is only written as CSV."""
    note: str = ""
    """Text to show under the table."""
    published_note: str = ""
    """The rest of the note. Like published rows, it is shown only under the standard rules."""

    @classmethod
    def of(cls, results: list[Row], name: str = "", title: str = "") -> "Sheet":
        """A sheet with a column for each number or text in the results.

        Without `name` and `title`, it appears in the report under those of its analysis.
        """
        rows = [numbers_and_text(result) for result in results]
        return cls(name, title, rows, _default_columns(rows))

    def as_text(self) -> str:
        """The table as plain text for a terminal, without intervals."""
        cells = []
        for row in self.rows:
            cells.append([column.show(row)[0] for column in self.columns])
        titles = [column.title for column in self.columns]
        return tabulate(cells, titles, "plain", disable_numparse=True)

    def write(self, folder: Path) -> None:
        """Write every row to `<name>.csv` in the folder."""
        keys = dict.fromkeys(key for row in self.rows for key in row)
        keys.pop("csv_only", None)
        text = io.StringIO()
        writer = csv.DictWriter(text, list(keys), extrasaction="ignore")
        writer.writeheader()
        for row in self.rows:
            writer.writerow({key: _escape_formula(value) for key, value in row.items()})
        # Without the byte-order mark, Excel garbles names that are not ASCII.
        write_bytes(folder / f"{self.name}.csv", text.getvalue().encode("utf-8-sig", "replace"))


def measured(result: Row, *names: str) -> Row:
    """A result's named metrics as table columns, with `_low` and `_high` for each interval.

    Names that the result lacks are skipped.
    """
    row = {}
    for name in names:
        if name not in result:
            continue
        row[name] = result[name]
        interval = result.get("intervals", {}).get(name)
        if interval:
            row[f"{name}_low"], row[f"{name}_high"] = interval
    return row


def theirs(source: str, **values: Any) -> Row:
    """A table row of values that `source` published."""
    return {"source": source, "published": True, **values}


def fraction(percent: float) -> float:
    """A published percentage as a fraction, which is how results are stored."""
    return round(percent / 100, 6)


def spread(
    shared: Row, series: dict[str, list[Any]], name: str, axis: str, places: Any
) -> list[Row]:
    """A series as table rows, one for each of its `places`, such as moves or squares.

    A row has the `shared` columns, its place under `axis`, and the mean and interval under `name`.
    """
    points = zip(places, series["mean"], series["low"], series["high"], strict=True)
    return [
        shared | {axis: place, name: mean, f"{name}_low": low, f"{name}_high": high}
        for place, mean, low, high in points
    ]


def _formatted(value: Any, specification: str) -> str:
    """A cell's text. None is an empty cell, and a percentage is shown without its sign."""
    if value is None:
        return ""
    text = format(value, specification).removesuffix("%")
    if not isinstance(value, str) and _SIGNED_ZERO.fullmatch(text):
        return text[1:]
    return text


def numbers_and_text(result: Row) -> Row:
    """A result's plain values, without those that say where it came from."""
    return {
        key: value
        for key, value in result.items()
        if isinstance(value, Real | str) and key not in _PROVENANCE
    }


def _default_columns(rows: list[Row]) -> tuple[Column, ...]:
    """A column for each key. Floats get four significant digits, unless the column has any text."""
    formats = {}
    text_keys = set()
    for row in rows:
        for key, value in row.items():
            formats[key] = ".4g" if isinstance(value, float) else ""
            if isinstance(value, str):
                text_keys.add(key)
    for key in text_keys:
        formats[key] = ""
    return tuple(Column(key, key, specification) for key, specification in formats.items())


def _escape_formula(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
