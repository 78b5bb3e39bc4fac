"""A table of an item's rows, for the page and as LaTeX."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from probing.display.sheets import Column
from probing.paper.config import Width
from probing.paper.rows import MEASURED
from probing.result_file import Row

_MOST_COLUMNS: dict[Width, int] = {"column": 8, "page": 16}
_FONTS: dict[Width, str] = {"column": r"\scriptsize", "page": r"\small"}
_POINTS_PER_CHARACTER: dict[Width, float] = {"column": 4.3, "page": 5.2}
_GAP_POINTS = 4
_TEX_NAMES = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "<": "textless",
    ">": "textgreater",
    "|": "textbar",
}


class Cell(NamedTuple):
    text: str
    interval: str = ""


class Line(NamedTuple):
    label: str
    cells: dict[Any, Cell]
    """By column. A value that holds for every column is under None."""


class Table(NamedTuple):
    corner: str
    """What the columns are."""
    titles: dict[Any, str]
    groups: dict[str, list[Line]]
    """The lines under each heading, which names their source."""

    @classmethod
    def of(
        cls,
        rows: list[Row],
        corner: str,
        columns: str | Mapping[str, Column] = ".1%",
        formats: Mapping[str, str] = {},
    ) -> "Table":
        """A line for each series. Given a format, the columns are the values of `x`. Otherwise they
        are metrics. `formats` are for any metrics that need their own."""
        groups: dict[str, dict[str, Line]] = {}
        for row in sorted(rows, key=lambda row: row["source"] != MEASURED):
            key = row["x"] if isinstance(columns, str) else row["metric"]
            form = columns if isinstance(columns, str) else columns[key].format
            form = formats.get(row["metric"], form)
            values = {"value": row["value"], "value_low": row["low"], "value_high": row["high"]}
            heading = "Measured" if row["source"] == MEASURED else f"Published: {row['source']}"
            line = groups.setdefault(heading, {}).setdefault(row["series"], Line(row["series"], {}))
            line.cells[key] = Cell(*Column("value", "", form).show(values))
        if isinstance(columns, str):
            titles = {x: str(x) for x in sorted({row["x"] for row in rows} - {None})}
        else:
            titles = {key: column.title for key, column in columns.items()}
        return cls(corner, titles, {name: list(lines.values()) for name, lines in groups.items()})

    def as_lists(self) -> Row:
        """For the page. A line is its label and its cells: only one, if that spans the columns."""

        def cells(line: Line) -> list[Cell]:
            keys = [None] if None in line.cells else self.titles
            return [line.cells.get(key, Cell("")) for key in keys]

        groups = {
            heading: [[line.label, cells(line)] for line in lines]
            for heading, lines in self.groups.items()
        }
        return {"header": [self.corner, *self.titles.values()], "groups": groups}

    def as_tex(self, width: Width) -> str:
        """Tabulars that fill the line and need only booktabs. Too many columns go on in another."""
        keys = list(self.titles)
        n_parts = -(-len(keys) // _MOST_COLUMNS[width])
        size = -(-len(keys) // n_parts)
        parts = [self._tabular(keys[i : i + size], width) for i in range(0, len(keys), size)]
        opening = rf"\begingroup{_FONTS[width]}\setlength{{\tabcolsep}}{{{_GAP_POINTS / 2}pt}}"
        return "\n".join([opening, "\n\\par\\medskip\n".join(parts), r"\par\endgroup", ""])

    def _tabular(self, keys: list[Any], width: Width) -> str:
        shown = {
            heading: [line for line in lines if line.cells.keys() & {None, *keys}]
            for heading, lines in self.groups.items()
        }
        body = []
        for heading, lines in shown.items():
            if lines:
                title = rf"\multicolumn{{{len(keys) + 1}}}{{@{{}}l}}{{\emph{{{_tex(heading)}}}}}"
                body += [r"\midrule", rf"{title} \\", *(_tex_line(line, keys) for line in lines)]
        cells = [line.cells for lines in shown.values() for line in lines]
        n_characters = sum(
            max(len(self.titles[key]), *(len(each[key].text) for each in cells if key in each), 1)
            for key in keys
        )
        numbers = n_characters * _POINTS_PER_CHARACTER[width] + _GAP_POINTS * len(keys)
        label = rf"p{{\dimexpr\linewidth-{numbers:.0f}pt\relax}}"
        header = " & ".join(_tex(text) for text in [self.corner, *map(self.titles.get, keys)])
        return "\n".join(
            [
                rf"\noindent\begin{{tabular}}{{@{{}}{label}{'r' * len(keys)}@{{}}}}",
                r"\toprule",
                rf"{header} \\",
                *body,
                r"\bottomrule",
                r"\end{tabular}",
            ]
        )


def _tex_line(line: Line, keys: list[Any]) -> str:
    if None in line.cells:
        cells = [rf"\multicolumn{{{len(keys)}}}{{c}}{{\dotfill\ {line.cells[None].text} \dotfill}}"]
    else:
        cells = [line.cells[key].text if key in line.cells else "" for key in keys]
    return " & ".join([rf"\raggedright {_tex(line.label)}", *cells]) + r" \\"


def _tex(text: Any) -> str:
    """Text that LaTeX prints as it is, such as the name of a user's run."""

    def escape(match: re.Match[str]) -> str:
        symbol = match[0]
        return rf"\{_TEX_NAMES[symbol]}{{}}" if symbol in _TEX_NAMES else rf"\{symbol}"

    return re.sub(r"[\\~^<>|&%$#_{}]", escape, " ".join(str(text).split()))
