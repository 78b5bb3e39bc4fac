"""Turns the rows of `errors.json` into a section of the report."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from probing.analyses.errors import ERRORS, tables
from probing.analyses.errors.figures import pictures
from probing.analyses.errors.findings import findings
from probing.display.headline import Term
from probing.display.measurements import one_by_one
from probing.display.parts import Part, Picture
from probing.display.results import RunResults
from probing.display.terminal import parts_as_text, results_of
from probing.result_file import Row
from probing.scores import ALL

if TYPE_CHECKING:
    from probing.subject import Subject

_MAIN_SLICES = (ALL, "no_pass", "after_pass")
_TERMS = (
    Term("Slice", "a set of positions or squares that have something in common."),
    Term(
        "Beam search",
        "a search that extends a few games by every legal move, and keeps the most promising.",
    ),
)


def present(rows: list[Row], run: RunResults) -> Iterator[Part]:
    return one_by_one(ERRORS, rows, partial(_present_one, run))


def announce(rows: list[Row], subject: "Subject") -> tuple[str, Iterable[Picture]]:
    """A terminal gets the findings, and of the slices only the main ones and the worst."""
    (part,) = _present_one(results_of(subject), rows)
    row = rows[-1]
    shown = {*_MAIN_SLICES, row["worst_slice"], (row["probe"] or {}).get("worst_slice")}
    sheets = [
        sheet._replace(rows=[each for each in sheet.rows if each.get("slice", ALL) in shown])
        for sheet in part.sheets
        if sheet.name != "broken_games"
    ]
    return parts_as_text([part._replace(sheets=sheets)]), part.pictures


def _present_one(run: RunResults, rows: list[Row]) -> Iterator[Part]:
    row = rows[-1]
    yield Part(
        [row],
        findings=findings(row, run),
        pictures=pictures(row),
        sheets=tables.sheets(row, run.ours(row)),
        compared=[tables.comparison_entry(row)],
        viewer=_viewer(row),
        terms=_TERMS,
    )


def _viewer(row: Row) -> dict[str, Any] | None:
    examples = row["search"]["examples"]
    if not examples:
        return None
    games = []
    for number, (example, game) in enumerate(zip(examples, row["viewer"]["games"], strict=True), 1):
        n_moves = len(game["moves"])
        title = f"{number}: {example['top_move']} after move {n_moves}"
        games.append(game | {"title": title, "start": n_moves})
    return {
        "title": "Games that draw an illegal move",
        "note": "The search found these legal games. Each opens where the top move is illegal.",
        "games": games,
        "layers": row["viewer"]["layers"],
    }
