"""Turns the rows of `errors.json` into a section of the report, and into a printed summary."""

import textwrap
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from probing.analyses.errors import tables
from probing.analyses.errors.figures import pictures
from probing.analyses.errors.findings import findings
from probing.analyses.errors.saved import ERRORS
from probing.display.captions import describe_model
from probing.display.headline import Term
from probing.display.measurements import Measurement, entries, measurements
from probing.display.parts import Part, Picture
from probing.display.results import RunResults
from probing.display.sheets import Column, Sheet
from probing.store import Row

if TYPE_CHECKING:
    from probing.subject import Subject

_TEXT_WIDTH = 100
_TERMS = (
    Term("Slice", "a set of positions or squares that have something in common."),
    Term(
        "Beam search",
        "a search that extends a few games by every legal move, and keeps the most promising.",
    ),
)


def present(rows: list[Row], run: RunResults) -> Iterator[Part]:
    """One part of the report for each saved result, the latest first."""
    found = measurements(ERRORS, rows)
    compared = entries(found, lambda rows: tables.comparison_entry(rows[-1]))
    for measurement, entry in zip(found, compared, strict=True):
        row = measurement.rows[-1]
        sheets = [
            sheet._replace(
                name=measurement.named(sheet.name), title=measurement.titled(sheet.title).strip()
            )
            for sheet in tables.sheets(row, run.ours(row))
        ]
        yield Part(
            [row],
            findings=_labelled(findings(row, run), measurement),
            pictures=measurement.pictures(pictures(row)),
            sheets=sheets,
            compared=[entry],
            viewer=_viewer(row, measurement),
            terms=_TERMS,
        )


def _labelled(sentences: list[str], measurement: Measurement) -> list[str]:
    """The label goes on the first alone, since a later one may end in a command to copy."""
    first, *others = sentences
    return [measurement.labelled(first), *others]


def _viewer(row: Row, measurement: Measurement) -> dict[str, Any] | None:
    examples = row["search"]["examples"]
    if not examples:
        return None
    games = []
    for number, (example, game) in enumerate(zip(examples, row["viewer"]["games"], strict=True), 1):
        n_moves = len(game["moves"])
        title = f"{number}: {example['top_move']} after move {n_moves}"
        games.append(game | {"title": title, "start": n_moves})
    return {
        "title": measurement.titled("Games that draw an illegal move"),
        "note": "The search found these legal games. Each opens where the top move is illegal.",
        "games": games,
        "layers": row["viewer"]["layers"],
    }


def announce(rows: list[Row], subject: "Subject") -> tuple[str, Iterable[Picture]]:
    """The tables and findings that `analyze.py errors` prints, and the figures that it saves."""
    row = rows[0]
    blocks = [describe_model(row), _as_text(tables.illegal_moves_sheet(row), "illegal_top1")]
    if row["probe"]:
        blocks.append(_as_text(tables.probe_errors_sheet(row["probe"]), "probe_error"))
    run = RunResults(subject.run, subject.step, subject.config.tag, subject.config.data_dir)
    blocks += [_wrapped(sentence) for sentence in findings(row, run)]
    return "\n\n".join(blocks), pictures(row)


def _as_text(sheet: Sheet, rate: str) -> str:
    """The page's rows of a table, with a column for the interval of `rate`."""
    columns = list(sheet.columns)
    place = [column.key for column in columns].index(rate)
    rows = [
        row | {"interval": columns[place].show(row)[1]} for row in sheet.rows if not row["csv_only"]
    ]
    columns.insert(place + 1, Column("interval", "95% interval"))
    return f"{sheet.title}\n{sheet._replace(rows=rows, columns=tuple(columns)).as_text()}"


def _wrapped(finding: str) -> str:
    """Wrap the prose. An address stays whole, and so does a command on a line of its own."""
    prose, *to_copy = finding.split("\n")
    lines = textwrap.wrap(prose, _TEXT_WIDTH, break_long_words=False, break_on_hyphens=False)
    return "\n  ".join(["\n".join(lines), *to_copy])
