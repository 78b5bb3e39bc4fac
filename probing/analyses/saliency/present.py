"""Saliency maps, as figures and as text."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from probing.analyses.interventions.captions import describe_plan
from probing.analyses.saliency import figures
from probing.display.captions import describe_model
from probing.display.parts import Part, Picture
from probing.display.results import RunResults
from probing.store import Row

if TYPE_CHECKING:
    from probing.subject import Subject

_MAPS_SHOWN = 6


def present(rows: list[Row], run: RunResults) -> Iterator[Part]:
    return (Part([row], pictures=_pictures(row)) for row in rows[-_MAPS_SHOWN:])


def announce(rows: list[Row], subject: "Subject") -> tuple[str, Iterable[Picture]]:
    return _table(rows[0]), _pictures(rows[0])


def _pictures(row: Row) -> Iterator[Picture]:
    caption = (
        f"Latent saliency for {row['move']} (the star) after {row['moves']}. Red discs are "
        "those whose flip makes the move less likely. The discs that it would turn are framed."
    )
    yield Picture(figures.saliency_name(row), figures.saliency_figure(row), caption)


def _table(row: Row) -> str:
    cells = [
        f"{disc:>6} " if value is None else f"{100 * value:+6.1f}{disc}"
        for value, disc in zip(row["saliency"], row["board"], strict=True)
    ]
    return "\n".join(
        [
            f"{describe_model(row, alone=True)}; {describe_plan(row)}",
            f"{row['move']} has probability {row['probability']:.1%}. Its fall in points when each "
            "disc (X black, O white) is flipped, less the mean:",
            "  " + "".join(f"{column:>6} " for column in "abcdefgh"),
            *(f"{i + 1} " + "".join(cells[8 * i : 8 * i + 8]) for i in range(8)),
        ]
    )
