"""The figures of a result: error rates by slice, and by square."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from othello.engine.notation import NAMES
from othello.engine.rules import Rules
from probing.display.boards import cover_squares, plot_squares
from probing.display.captions import describe_games, describe_model
from probing.display.parts import Picture
from probing.display.style import (
    BLUE,
    GREY,
    RED,
    bars,
    legend_below,
    new_figure,
    series_of,
    set_title,
    small_text,
    tidy,
)
from probing.result_file import Row


class _Series(NamedTuple):
    metric: str
    label: str
    colour: str


_ILLEGAL = _Series("illegal_top1", "top move is illegal", RED)
_PROBE = _Series("probe_error", "the probe", BLUE)
_CONTROL = _Series("control_error", "the neighbourhood control", GREY)
_PASS_TICKS = {
    "before_any_pass": "none",
    "must_pass": "at a\npass",
    "odd_passes": "after\nodd",
    "even_passes": "after\neven",
}
"""The slices by passes that are drawn. The others are unions of these."""
_AXIS_LABELS = {"passes": "Passes", "move": "Moves played", "n_legal": "Legal moves"}


def pictures(row: Row) -> Iterator[Picture]:
    """Each figure is drawn only when it is asked for."""
    model = describe_model(row)
    source = f"{model}; {describe_games(row['data'])}"
    figure = _by_slice(source, row["slices"], [_ILLEGAL], "Illegal top moves (%)", "Farthest flip")
    caption = (
        "How often the top move is illegal, with 95% intervals. Each panel has its own scale. The "
        "last is by the distance from the last move to the farthest disc that it flipped."
    )
    yield Picture("illegal_moves_by_slice", figure, caption)

    probe = row["probe"]
    if probe:
        probe_source = f"{model}, layer {probe['layer']}; {describe_games(probe['data'])}"
        series = [_PROBE, _CONTROL]
        figure = _by_slice(
            probe_source, probe["slices"], series, "Squares misread (%)", "Flipped disc's distance"
        )
        caption = (
            "How often a square is misread, with 95% intervals. Each panel has its own scale. The "
            "last counts only the discs that the last move flipped."
        )
        yield Picture("probe_errors_by_slice", legend_below(figure, 2), caption)

    caption = "Of the times that a square is the top move, how often it is illegal."
    if probe:
        caption += " Beside that, how often each square is misread. Each board has its own scale."
    yield Picture("errors_by_square", _by_square(source, row), caption)


def _by_slice(
    source: str, slices: dict[str, Row], series: list[_Series], y_label: str, distance_label: str
) -> Figure:
    x_labels = _AXIS_LABELS | {"distance": distance_label}
    figure, axes = new_figure(source, panels=len(x_labels), width=2.7, height=3.3)
    for ax, (division, x_label) in zip(axes, x_labels.items(), strict=True):
        ticks = _ticks(slices, division)
        _plot_bars(ax, [slices[name] for name in ticks], series)
        tidy(ax, x_label, y_label if ax is axes[0] else "")
        ax.set_xticks(range(len(ticks)), list(ticks.values()), fontsize=small_text())
        ax.set_ylim(bottom=0)
    return figure


def _ticks(slices: dict[str, Row], division: str) -> dict[str, str]:
    """The slices of one panel, each with its text on the axis."""
    if division == "passes":
        return {name: tick for name, tick in _PASS_TICKS.items() if name in slices}
    ticks = {}
    for name, scores in slices.items():
        if scores["by"] == division:
            numbers = [word for word in name.split("_") if word.isdigit()]
            ticks[name] = "\nto\n".join(numbers)
            if name.endswith("or_more"):
                ticks[name] += "+"
    return ticks


def _plot_bars(ax: Axes, slices: list[Row], series: list[_Series]) -> None:
    for index, (metric, label, colour) in enumerate(series):
        place = index, len(series)
        bars(
            ax,
            range(len(slices)),
            series_of(slices, metric),
            place=place,
            color=colour,
            label=label,
        )


def _by_square(source: str, row: Row) -> Figure:
    panels = [("Illegal top move", row["slices"], _ILLEGAL)]
    if row["probe"]:
        slices = row["probe"]["slices"]
        panels.append((f"Misread by layer {row['probe']['layer']}'s probe", slices, _PROBE))
        panels.append(("Misread by the control", slices, _CONTROL))
    off_board = np.flatnonzero(~Rules.of(row["data"]).on_board).tolist()
    figure, axes = new_figure(source, panels=len(panels), width=3.6, height=3.2)
    for ax, (title, slices, series) in zip(axes, panels, strict=True):
        rates = [slices.get(f"square_{name}", {}).get(series.metric, np.nan) for name in NAMES]
        plot_squares(ax, 100 * np.array(rates))
        cover_squares(ax, off_board)
        set_title(ax, title)
        figure.colorbar(ax.images[0], ax=ax, label="%", shrink=0.8)
    return figure
