"""Presents saved patching results: the report's findings, figures and tables."""

import math
from collections.abc import Iterator
from functools import partial

from othello import square_name
from othello.engine.notation import to_squares
from othello.support.storage import checksum
from probing.analyses.patching import ANALYSIS, PATCHING, RESTORED
from probing.analyses.patching.figures import PART_NAMES, show_patching
from probing.display.captions import describe_model
from probing.display.measurements import one_by_one
from probing.display.parts import Part, Picture
from probing.display.results import RunResults
from probing.display.sheets import Column, Sheet, columns_of
from probing.result_file import Row
from probing.scores import wide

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


def present(rows: list[Row], run: RunResults) -> Iterator[Part]:
    return one_by_one(PATCHING, rows, partial(_present_one, run))


def _present_one(run: RunResults, rows: list[Row]) -> Iterator[Part]:
    row = rows[-1]
    effects = _effects(row, run)
    title = f"The largest effects on {row['move']}, from {row['moves']} into {row['other_moves']}"
    sheet = Sheet("", title, effects, _COLUMNS)
    yield Part([row], [_finding(row, effects[0])], _pictures(row), [sheet])


def _effects(row: Row, run: RunResults) -> list[Row]:
    """Every patch's effect, the largest first. Whole layers come after all smaller parts."""
    move_names = [square_name(square) for square in to_squares(row["moves"])]
    effects = wide(ANALYSIS.scores([row]), run.ours)
    effects.sort(key=lambda effect: (effect["part"] == "layer", -abs(effect["restored"])))
    for rank, effect in enumerate(effects):
        part, index = effect["part"], effect["place"]
        place = f"head {index}" if part == "head" else f"move {index + 1} ({move_names[index]})"
        name = PART_NAMES.get(part, part)
        effect |= {"part": name, "place": place, "csv_only": rank >= _EFFECTS_SHOWN}
    return effects


def _finding(row: Row, largest: Row) -> str:
    first_game = _probability_after(row["moves"], row["log_probability"], row["is_legal"])
    other_game = _probability_after(
        row["other_moves"], row["other_log_probability"], row["other_is_legal"]
    )
    text = (
        f"Patching compares two games. The model's probability for the move {row['move']} is "
        f"{first_game}, and {other_game}."
    )
    if largest["part"] != PART_NAMES["layer"]:
        text += (
            " In this one pair of games, the patch with the largest effect is layer "
            f"{largest['layer']}'s {largest['part']} at {largest['place']}: it restores "
            f"{largest['restored']:z.0%} of the difference in log-probability."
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
    yield Picture(_figure_name(row), figure, caption, title=f"Patching, for {row['move']}")


def _figure_name(row: Row) -> str:
    pair = f"{row['moves']}_{row['other_moves']}"
    if len(pair) >= _PAIR_NAME_LIMIT:
        pair = checksum(pair.encode())[:8]
    return "_".join(["patching", pair, row["move"], *row["settings"]["part"]])
