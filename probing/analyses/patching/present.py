"""What patching restores, in words, figures and tables."""

import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from othello import square_name
from othello.engine.notation import to_squares
from othello.support.storage import checksum
from probing.analyses.patching.figures import PART_NAMES, show_patching
from probing.display.captions import describe_model
from probing.display.parts import Part, Picture
from probing.display.results import RunResults
from probing.display.sheets import Column, Sheet
from probing.store import Row

if TYPE_CHECKING:
    from probing.subject import Subject

_PAIRS_SHOWN, _PARTS_SHOWN = 6, 8
_COLUMNS = (
    Column("part", "Part"),
    Column("layer", "Layer", "d"),
    Column("place", "Where"),
    Column("restored", "Restored", "+.2f"),
)


def present(rows: list[Row], run: RunResults) -> Iterator[Part]:
    for number, row in enumerate(rows[-_PAIRS_SHOWN:], start=1):
        sheet = _sheet(row, run.ours(row))._replace(name=f"patching_{number}")
        yield Part([row], [_finding(row)], _pictures(row), [sheet])


def announce(rows: list[Row], subject: "Subject") -> tuple[str, Iterable[Picture]]:
    (row,), sheet = rows, _sheet(rows[0], {})
    table = sheet._replace(rows=sheet.rows[:_PARTS_SHOWN]).as_text()
    return f"{describe_model(row)}. {_finding(row)}\n{table}", _pictures(row)


def _cells(row: Row) -> list[Row]:
    """The largest first, and whole layers last if the model has smaller parts."""
    names = list(map(square_name, to_squares(row["moves"])))
    cells = [
        {
            "part": PART_NAMES.get(part, part),
            "layer": layer,
            "place": f"head {i}" if part == "head" else f"move {i + 1} ({names[i]})",
            "restored": value,
        }
        for part, grid in row["parts"].items()
        for layer, values in zip(grid["layers"], grid["restored"], strict=True)
        for i, value in enumerate(values)
    ]
    return sorted(cells, key=lambda x: (x["part"] == PART_NAMES["layer"], -abs(x["restored"])))


def _finding(row: Row) -> str:
    def after(side: str) -> str:
        legal = "legal" if row[f"{side}is_legal"] else "illegal"
        share = 100 * math.exp(row[f"{side}log_probability"])
        return f"{share:.3g}% after {row[f'{side}moves']}, where it is {legal}"

    text = f"It gives {row['move']} {after('')}, and {after('other_')}."
    if (top := _cells(row)[0])["part"] != PART_NAMES["layer"]:
        text += (
            f" In this one pair of games, the patch that does most is of layer {top['layer']}'s "
            f"{top['part']} at {top['place']}: it restores {top['restored']:.0%} of the "
            "difference in log-probability."
        )
    return text


def _pictures(row: Row) -> Iterator[Picture]:
    figure = show_patching(row)
    figure.set_label(describe_model(row))
    caption = (
        f"Each part in turn is patched from {row['moves']} into {row['other_moves']}. 1 restores "
        f"the log-probability of {row['move']}, and 0 leaves it as it was."
    )
    pair = f"{row['moves']}_{row['other_moves']}"
    pair = pair if len(pair) < 90 else checksum(pair.encode())[:8]  # a file's name has a limit
    yield Picture(
        "_".join(["patching", pair, row["move"], *row["settings"]["part"]]), figure, caption
    )


def _sheet(row: Row, start: Row) -> Sheet:
    games = {key: row[key] for key in ("moves", "other_moves", "move")}
    rows = [start | games | x | {"csv_only": i >= _PARTS_SHOWN} for i, x in enumerate(_cells(row))]
    title = f"The largest effects on {row['move']}, from {row['moves']} into {row['other_moves']}"
    return Sheet("", title, rows, _COLUMNS)
