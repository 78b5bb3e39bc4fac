"""Presents saved patching results: the report's findings, figures and tables, and printed text."""

import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from othello import square_name
from othello.engine.notation import to_squares
from othello.support.storage import checksum
from probing.analyses.patching.figures import PART_NAMES, show_patching
from probing.analyses.patching.saved import PATCHING, RESTORED
from probing.display.captions import describe_model
from probing.display.measurements import measurements
from probing.display.parts import Part, Picture
from probing.display.results import RunResults
from probing.display.sheets import Column, Sheet, columns_of
from probing.store import Row

if TYPE_CHECKING:
    from probing.subject import Subject

_EFFECTS_SHOWN = 8
_LEAST_PERCENT_SHOWN = 0.01
_PAIR_NAME_LIMIT = 90
"""File names have a length limit, so two games of this many characters are named by a checksum."""
_COLUMNS = (
    Column("part", "Part"),
    Column("layer", "Layer", "d"),
    Column("place", "Where"),
    *columns_of(RESTORED),
)


class _Effect(NamedTuple):
    """What one patch restored. The fields are columns of the table."""

    part: str
    layer: int
    place: str
    restored: float

    @property
    def is_whole_layer(self) -> bool:
        return self.part == PART_NAMES["layer"]


def present(rows: list[Row], run: RunResults) -> Iterator[Part]:
    """Yield one part of the report for each saved result, the latest first."""
    for number, measurement in enumerate(measurements(PATCHING, rows), start=1):
        row = measurement.rows[-1]
        sheet = _sheet(row, f"patching_{number}", run_labels=run.ours(row))
        yield Part(
            [row],
            findings=[measurement.labelled(_finding(row))],
            pictures=measurement.pictures(_pictures(row)),
            sheets=[sheet._replace(title=measurement.titled(sheet.title))],
        )


def announce(rows: list[Row], subject: "Subject") -> tuple[str, Iterable[Picture]]:
    """The finding and table that `analyze.py patch` prints, and the figure that it saves."""
    (row,) = rows
    sheet = _sheet(row, "", run_labels={})
    largest_effects = sheet._replace(rows=sheet.rows[:_EFFECTS_SHOWN])
    text = f"{describe_model(row)}. {_finding(row)}\n{largest_effects.as_text()}"
    return text, _pictures(row)


def _effects(row: Row) -> list[_Effect]:
    """Every patch's effect, the largest first. Whole layers come after all smaller parts."""
    move_names = [square_name(square) for square in to_squares(row["moves"])]
    effects = []
    for part, grid in row["parts"].items():
        part_name = PART_NAMES.get(part, part)
        for layer, shares in zip(grid["layers"], grid["restored"], strict=True):
            for index, restored in enumerate(shares):
                if part == "head":
                    place = f"head {index}"
                else:
                    place = f"move {index + 1} ({move_names[index]})"
                effects.append(_Effect(part_name, layer, place, restored))
    return sorted(effects, key=lambda effect: (effect.is_whole_layer, -abs(effect.restored)))


def _finding(row: Row) -> str:
    first_game = _probability_after(row["moves"], row["log_probability"], row["is_legal"])
    other_game = _probability_after(
        row["other_moves"], row["other_log_probability"], row["other_is_legal"]
    )
    text = (
        f"Patching compares two games. The model's probability for the move {row['move']} is "
        f"{first_game}, and {other_game}."
    )
    largest = _effects(row)[0]
    if not largest.is_whole_layer:
        text += (
            " In this one pair of games, the patch with the largest effect is layer "
            f"{largest.layer}'s {largest.part} at {largest.place}: it restores "
            f"{largest.restored:z.0%} of the difference in log-probability."
        )
    return text


def _probability_after(moves: str, log_probability: float, is_legal: bool) -> str:
    percent = 100 * math.exp(log_probability)
    probability = f"{percent:.3g}%"
    if percent < _LEAST_PERCENT_SHOWN:
        probability = f"under {_LEAST_PERCENT_SHOWN}% (a log-probability of {log_probability:.1f})"
    legality = "legal" if is_legal else "illegal"
    return f"{probability} after {moves}, where it is {legality}"


def _pictures(row: Row) -> Iterator[Picture]:
    figure = show_patching(row)
    figure.set_label(describe_model(row))
    caption = (
        f"Each part in turn is patched from {row['moves']} into {row['other_moves']}. 1 restores "
        f"the log-probability of {row['move']}, and 0 leaves it as it was."
    )
    yield Picture(_figure_name(row), figure, caption)


def _figure_name(row: Row) -> str:
    pair = f"{row['moves']}_{row['other_moves']}"
    if len(pair) >= _PAIR_NAME_LIMIT:
        pair = checksum(pair.encode())[:8]
    return "_".join(["patching", pair, row["move"], *row["settings"]["part"]])


def _sheet(row: Row, name: str, run_labels: Row) -> Sheet:
    """A table of every effect. The page shows only the largest, and the CSV file has them all."""
    table_rows = []
    for rank, effect in enumerate(_effects(row)):
        table_row = {
            **run_labels,
            "moves": row["moves"],
            "other_moves": row["other_moves"],
            "move": row["move"],
            **effect._asdict(),
            "csv_only": rank >= _EFFECTS_SHOWN,
        }
        table_rows.append(table_row)
    title = f"The largest effects on {row['move']}, from {row['moves']} into {row['other_moves']}"
    return Sheet(name, title, table_rows, _COLUMNS)
