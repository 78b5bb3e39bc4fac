"""Presents saved saliency maps: as figures in the report, and as text in the terminal."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

from probing.analyses.interventions.captions import describe_plan
from probing.analyses.saliency import SALIENCY, figures
from probing.display import published
from probing.display.captions import describe_model
from probing.display.measurements import one_by_one
from probing.display.parts import Part, Picture
from probing.display.results import RunResults
from probing.result_file import Row

if TYPE_CHECKING:
    from probing.subject import Subject

_MAPS_SHOWN = 6


def present(rows: list[Row], run: RunResults) -> Iterator[Part]:
    """Yield one part of the report for each of the latest maps."""
    parts = one_by_one(SALIENCY, rows, lambda rows: [Part(rows[-1:], pictures=_pictures(rows[-1]))])
    return islice(parts, _MAPS_SHOWN)


def announce(rows: list[Row], subject: "Subject") -> tuple[str, Iterable[Picture]]:
    """The map that `analyze.py saliency` prints, and the figure that it saves."""
    return _as_text(rows[0]), _pictures(rows[0])


def _pictures(row: Row) -> Iterator[Picture]:
    caption = (
        f"Latent saliency for {row['move']} (the star) after {row['moves']}. Flipping a red disc "
        "makes the move less likely. The discs that the move would turn over are framed. "
        f"{published.SALIENCY_NOTE}"
    )
    yield Picture(
        figures.saliency_name(row),
        figures.saliency_figure(row),
        caption,
        title=f"Saliency of {row['move']}",
    )


def _as_text(row: Row) -> str:
    """The board as an 8 x 8 grid, with each disc's saliency in percentage points."""
    cells = []
    for saliency, disc in zip(row["saliency"], row["board"], strict=True):
        if saliency is None:
            cells.append(f"{disc:>6} ")
        else:
            cells.append(f"{100 * saliency:+z6.1f}{disc}")

    lines = [
        f"{describe_model(row, alone=True)}; {describe_plan(row)}",
        f"{row['move']} has probability {row['probability']:.1%}. Its fall in points when each "
        "disc (X black, O white) is flipped, less the mean:",
        "  " + "".join(f"{column:>6} " for column in "abcdefgh"),
    ]
    for rank in range(8):
        rank_cells = cells[8 * rank : 8 * (rank + 1)]
        lines.append(f"{rank + 1} " + "".join(rank_cells))
    return "\n".join(lines)
