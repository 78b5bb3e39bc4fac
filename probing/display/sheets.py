"""`Sheet`, a table that is shown in the report and written as CSV, and helpers to make its rows."""

import csv
import io
import re
import textwrap
from collections.abc import Sequence
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from tabulate import tabulate

from othello.support.storage import write_bytes
from probing.result_file import Row
from probing.scores import Metric, cells, scores_in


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
_PROVENANCE = {"checkpoint", "architecture", "trained_on", "seed", "stale", "method_version"}
"""Keys that say where a result came from. `Sheet.of` gives them no column."""
_TITLE_WIDTH = 13
"""In a terminal, a longer title of a column takes more lines."""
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
    def of(
        cls, results: list[Row], name: str = "", title: str = "", metrics: Sequence[Metric] = ()
    ) -> "Sheet":
        """A sheet with a column for each number or text in the results.

        Without `name` and `title`, it appears in the report under those of its analysis. The
        `metrics` get their own titles and formats, and their intervals.
        """
        plain_rows = [numbers_and_text(result) for result in results]
        declared = {column.key: column for column in columns_of(*metrics)}
        columns = tuple(declared.get(each.key, each) for each in _default_columns(plain_rows))
        rows = [
            plain | cells(scores_in(result, metrics))
            for plain, result in zip(plain_rows, results, strict=True)
        ]
        return cls(name, title, rows, columns)

    def as_text(self, interval_of: str = "") -> str:
        """Our rows of the page's table, for a terminal. It has room for one column's intervals:
        those of the key `interval_of`, or else of the first column that has any."""
        rows = [row for row in self.rows if not (row.get("csv_only") or row.get("published"))]
        columns = [column for column in self.columns if column != SOURCE]
        keys = [column.key for column in columns if any(column.show(row)[1] for row in rows)]
        interval_of = interval_of or next(iter(keys), "")
        by_title = []
        for column in columns:
            shown = [column.show(row) for row in rows]
            by_title.append((column.title, [value for value, _ in shown]))
            if column.key == interval_of:
                by_title.append(("95% interval", [interval for _, interval in shown]))
        titles = [
            textwrap.fill(title, _TITLE_WIDTH, break_long_words=False) for title, _ in by_title
        ]
        lines = zip(*(values for _, values in by_title), strict=True)
        return tabulate(lines, titles, "plain", disable_numparse=True)

    def write(self, folder: Path) -> None:
        """Write every row to `<name>.csv` in the folder."""
        write_bytes(folder / f"{self.name}.csv", self.as_csv())

    def as_csv(self) -> bytes:
        keys = dict.fromkeys(key for row in self.rows for key in row)
        keys.pop("csv_only", None)
        text = io.StringIO()
        writer = csv.DictWriter(text, list(keys), extrasaction="ignore")
        writer.writeheader()
        for row in self.rows:
            writer.writerow({key: _escape_formula(value) for key, value in row.items()})
        # Without the byte-order mark, Excel garbles names that are not ASCII.
        return text.getvalue().encode("utf-8-sig", "replace")


def theirs(source: str, **values: Any) -> Row:
    """A table row of values that `source` published."""
    return {"source": source, "published": True, **values}


def fraction(percent: float) -> float:
    """A published percentage as a fraction, which is how results are stored."""
    return round(percent / 100, 6)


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
