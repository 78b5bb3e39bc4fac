"""Plots of interventions, from rows of `interventions.json` and `saliency.json`."""

from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from othello import square_name
from probing.analyses.interventions.captions import (
    describe_cases,
    describe_method,
    describe_plan,
    edit_caption,
)
from probing.display.boards import plot_move_probabilities
from probing.display.captions import describe_model
from probing.display.style import (
    GREY,
    MARKERS,
    METHOD_COLOURS,
    legend_below,
    line,
    new_figure,
    series_of,
    tidy,
)
from probing.store import Row

_RANDOM = "random direction of the same size"
_HATCHED: dict[str, Any] = {"facecolor": "white", "hatch": "///"}


def plot_error_by_layer(ax: Axes, rows: Sequence[Row]) -> Axes:
    """Rows of one edit on one set of cases. Each layer is edited alone, at its calibrated scale."""
    for row in rows:
        points, style = row["by_layer"], _style(row)
        layers = [each["layer"] for each in points]
        line(ax, layers, series_of(points, "error"), 1, label=describe_method(row), **style)
        random = [each["random_error"] for each in points]
        ax.plot(layers, random, linestyle="--", linewidth=1.2, color=style["color"])
    ax.plot([], [], color=GREY, linestyle="--", label=_RANDOM)
    return tidy(_controls(ax, rows[0]), "Edited layer", "Top-N error")


def plot_error_by_method(ax: Axes, rows: Sequence[Row]) -> Axes:
    """Rows of one edit on one set of cases, each method at its calibrated layers and scale."""
    for i, row in enumerate(rows):
        colour, ends = _style(row)["color"], row["intervals"]["error"]
        fill = {"color": colour, "alpha": 0.5 if row["probe"] == "mlp" else 1}
        ax.bar(i - 0.18, row["error"], 0.36, label=describe_method(row), **fill)
        ax.bar(i + 0.18, row["random_error"], 0.36, **_HATCHED, edgecolor=colour)
        ax.plot([i - 0.18] * len(ends or ()), ends or (), color="black", linewidth=1.2)
    ax.bar(0, 0, 0, **_HATCHED, edgecolor=GREY, label=_RANDOM)
    tidy(_controls(ax, rows[0]), "", "Top-N error")
    ax.set_xticks(range(len(rows)), [f"{row['method']}\n{row['error']:.2f}" for row in rows])
    return ax


def plot_error_playing_on(ax: Axes, rows: Sequence[Row]) -> Axes:
    """Rows of one edit on one set of cases, by the moves that were played after the edit."""
    for name in dict.fromkeys(map(describe_plan, rows)):
        points = sorted((row for row in rows if describe_plan(row) == name), key=_moves_later)
        moves = list(map(_moves_later, points))
        line(ax, moves, series_of(points, "error"), 1, label=name, **_style(points[0]))
    null = sorted({_moves_later(row): row["null_error"] for row in rows}.items())
    ax.plot(*zip(*null, strict=True), color=GREY, linestyle=":", marker="x", label="no edit")
    ax.set_ylim(0, 1.1 * ax.dataLim.y1 + 0.01)
    ax.set_title(f"{rows[0]['edit'].capitalize()}: {rows[0]['cases']} cases", fontsize=10)
    return tidy(ax, "Moves played after the edit", "Top-N error")


def error_figure(
    rows: Sequence[Row], plot: Callable[[Axes, Sequence[Row]], Axes] = plot_error_by_layer
) -> Figure:
    """A panel for each edit and set of cases."""
    names = list(dict.fromkeys((row["edit"], row["cases"]) for row in rows))
    figure, axes = new_figure(
        describe_model(rows[0], alone=True), len(names), (7, 4.4, 3.5)[len(names) - 1]
    )
    for ax, name in zip(axes, names, strict=True):
        plot(ax, [row for row in rows if (row["edit"], row["cases"]) == name])
    return legend_below(figure, 3)


def edit_figure(row: Row) -> Figure:
    example = row["example"]
    before, after, square = example["before"], example["after"], example["square"]
    figure, axes = new_figure(edit_caption(row, len(example["moves"])), 2, 4.0, 4.4)
    top = max(before["probabilities"] + after["probabilities"])
    edit = "flipping" if row["edit"] == "flip" else "erasing"
    titles = "Before", f"After {edit} {square_name(square)} inside the model"
    for ax, side, title in zip(axes, (before, after), titles, strict=True):
        plot_move_probabilities(ax, side, square, top).set_title(title, fontsize=10)
    return figure


def _moves_later(row: Row) -> int:
    return row.get("play_on", 0)


def _style(row: Row) -> dict[str, Any]:
    """As with probes, the marker of a descent through an MLP is hollow."""
    colour, is_mlp = METHOD_COLOURS[row["method"]], row["probe"] == "mlp"
    marker = MARKERS[list(METHOD_COLOURS).index(row["method"])]
    return {"color": colour, "marker": marker, "markerfacecolor": "white" if is_mlp else colour}


def _controls(ax: Axes, row: Row) -> Axes:
    ax.axhline(row["null_error"], color=GREY, linestyle=":", label="no edit")
    if "unedited_error" in row:
        floor = "no edit, against the real board"
        ax.axhline(row["unedited_error"], color=GREY, linestyle="-.", linewidth=1, label=floor)
    ax.set_ylim(0, 1.1 * ax.dataLim.y1 + 0.01)
    ax.set_title(f"{row['edit'].capitalize()}: {describe_cases(row)}", fontsize=10)
    return ax
