"""A table that is shown on the page and written as CSV."""

import csv
import io
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from tabulate import tabulate

from othello.support.storage import write_bytes
from probing.store import Row


class Column(NamedTuple):
    key: str
    title: str
    format: str = ""
    """A format specification, such as ".2%". Text has none."""

    def show(self, row: Row) -> tuple[str, str]:
        """The cell, and its interval or spread."""

        def shown(suffix: str = "") -> str:
            value = row.get(self.key + suffix)
            return "" if value is None else format(value, self.format).removesuffix("%")

        if shown("_sd"):
            return shown(), f"± {shown('_sd').lstrip('+')}"
        return shown(), f"{shown('_low')} to {shown('_high')}" if shown("_low") else ""


SOURCE = Column("source", "Source")
_PROVENANCE = {"checkpoint", "architecture", "trained_on", "seed", "stale"}


class Sheet(NamedTuple):
    name: str
    """The file's stem."""
    title: str
    rows: list[Row]
    """The CSV has every key. A row with `published` set is marked on the page, and one with
    `csv_only` is left off it."""
    columns: tuple[Column, ...] = ()
    """What the page shows. A sheet with none is only a file."""
    note: str = ""
    published_note: str = ""
    """The rest of the note. Like published rows, it is shown beside standard games only."""

    @classmethod
    def of(cls, results: list[Row], name: str = "", title: str = "") -> "Sheet":
        """A column for each number or text in the results. It has its analysis's name and title
        unless it is given others."""
        rows = [
            {
                key: x
                for key, x in row.items()
                if isinstance(x, Real | str) and key not in _PROVENANCE
            }
            for row in results
        ]
        formats = {key: ".4g" * isinstance(x, float) for row in rows for key, x in row.items()}
        formats |= {key: "" for row in rows for key, x in row.items() if isinstance(x, str)}
        return cls(name, title, rows, tuple(Column(key, key, how) for key, how in formats.items()))

    def as_text(self) -> str:
        cells = [[column.show(row)[0] for column in self.columns] for row in self.rows]
        return tabulate(
            cells, [each.title for each in self.columns], "plain", disable_numparse=True
        )

    def write(self, folder: Path) -> None:
        text, keys = (
            io.StringIO(),
            dict.fromkeys(key for row in self.rows for key in row if key != "csv_only"),
        )
        writer = csv.DictWriter(text, list(keys), extrasaction="ignore")
        writer.writeheader()
        writer.writerows({key: _inert(value) for key, value in row.items()} for row in self.rows)
        # Without the byte-order mark, Excel garbles names that are not ASCII.
        write_bytes(folder / f"{self.name}.csv", text.getvalue().encode("utf-8-sig", "replace"))


def measured(result: Row, *names: str) -> Row:
    """Those of the named figures that a result has, each with `_low` and `_high` if it can."""
    row = {}
    for name in filter(result.__contains__, names):
        row[name] = result[name]
        if ends := result.get("intervals", {}).get(name):
            row[f"{name}_low"], row[f"{name}_high"] = ends
    return row


def theirs(source: str, **values: Any) -> Row:
    """A row of published values."""
    return {"source": source, "published": True, **values}


def fraction(percent: float) -> float:
    return round(percent / 100, 6)


def spread(
    shared: Row, series: dict[str, list[Any]], name: str, axis: str, places: Any
) -> list[Row]:
    return [
        shared | {axis: place, name: mean, f"{name}_low": low, f"{name}_high": high}
        for place, mean, low, high in zip(
            places, series["mean"], series["low"], series["high"], strict=True
        )
    ]


def _inert(value: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
