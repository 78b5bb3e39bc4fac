"""Plots of interventions, from rows of `interventions.json`."""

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

_ERROR_AXIS = "Top-N error"
_RANDOM_LABEL = "random direction of the same size"
_HATCHED: dict[str, Any] = {"facecolor": "white", "hatch": "///"}
_BAR_WIDTH = 0.36
_PANEL_WIDTHS = (7, 4.4, 3.5)
"""In inches, for figures of one, two and three panels."""


def plot_error_by_layer(ax: Axes, rows: Sequence[Row]) -> Axes:
    """Plot the error when each layer is edited alone, at that layer's calibrated scale.

    The rows must share one edit and one set of cases.
    """
    for row in rows:
        points = row["by_layer"]
        style = _method_style(row)
        layers = [point["layer"] for point in points]
        line(ax, layers, series_of(points, "error"), 1, label=describe_method(row), **style)
        random_errors = [point["random_error"] for point in points]
        ax.plot(layers, random_errors, linestyle="--", linewidth=1.2, color=style["color"])
    ax.plot([], [], color=GREY, linestyle="--", label=_RANDOM_LABEL)  # only for the legend
    _add_baselines_and_title(ax, rows[0])
    return tidy(ax, "Edited layer", _ERROR_AXIS)


def plot_error_by_method(ax: Axes, rows: Sequence[Row]) -> Axes:
    """Plot each method's error at its calibrated layers and scale, beside a random edit's error.

    The rows must share one edit and one set of cases.
    """
    for index, row in enumerate(rows):
        colour = _method_style(row)["color"]
        alpha = 0.5 if row["probe"] == "mlp" else 1
        left = index - _BAR_WIDTH / 2
        right = index + _BAR_WIDTH / 2
        interval = row["intervals"]["error"] or ()
        label = describe_method(row)
        ax.bar(left, row["error"], _BAR_WIDTH, label=label, color=colour, alpha=alpha)
        ax.bar(right, row["random_error"], _BAR_WIDTH, **_HATCHED, edgecolor=colour)
        ax.plot([left] * len(interval), interval, color="black", linewidth=1.2)
    ax.bar(0, 0, 0, **_HATCHED, edgecolor=GREY, label=_RANDOM_LABEL)  # only for the legend
    _add_baselines_and_title(ax, rows[0])
    tidy(ax, "", _ERROR_AXIS)
    ax.set_xticks(range(len(rows)), [f"{row['method']}\n{row['error']:.2f}" for row in rows])
    return ax


def plot_error_playing_on(ax: Axes, rows: Sequence[Row]) -> Axes:
    """Plot each plan's error against the number of moves that were played after the edit.

    The rows must share one edit and one set of cases.
    """
    rows_by_plan: dict[str, list[Row]] = {}
    for row in rows:
        rows_by_plan.setdefault(describe_plan(row), []).append(row)
    for plan, plan_rows in rows_by_plan.items():
        points = sorted(plan_rows, key=_moves_later)
        moves = [_moves_later(point) for point in points]
        line(ax, moves, series_of(points, "error"), 1, label=plan, **_method_style(points[0]))

    null_error_after = {_moves_later(row): row["null_error"] for row in rows}
    moves = sorted(null_error_after)
    null_errors = [null_error_after[n_moves] for n_moves in moves]
    ax.plot(moves, null_errors, color=GREY, linestyle=":", marker="x", label="no edit")
    _start_at_zero(ax)
    ax.set_title(f"{rows[0]['edit'].capitalize()}: {rows[0]['cases']} cases", fontsize=10)
    return tidy(ax, "Moves played after the edit", _ERROR_AXIS)


def error_figure(
    rows: Sequence[Row], plot: Callable[[Axes, Sequence[Row]], Axes] = plot_error_by_layer
) -> Figure:
    """A figure with one panel for each edit and set of cases. `plot` draws each panel."""
    panels: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        panels.setdefault((row["edit"], row["cases"]), []).append(row)
    caption = describe_model(rows[0], alone=True)
    figure, axes = new_figure(caption, len(panels), width=_PANEL_WIDTHS[len(panels) - 1])
    for ax, panel_rows in zip(axes, panels.values(), strict=True):
        plot(ax, panel_rows)
    return legend_below(figure, 3)


def edit_figure(row: Row) -> Figure:
    """The model's move probabilities before and after the edit, in the row's example case."""
    example = row["example"]
    before = example["before"]
    after = example["after"]
    square = example["square"]
    caption = edit_caption(row, len(example["moves"]))
    figure, (left, right) = new_figure(caption, panels=2, width=4.0, height=4.4)
    highest = max(before["probabilities"] + after["probabilities"])  # the boards share one scale
    verb = "flipping" if row["edit"] == "flip" else "erasing"

    plot_move_probabilities(left, before, square, highest)
    left.set_title("Before", fontsize=10)
    plot_move_probabilities(right, after, square, highest)
    right.set_title(f"After {verb} {square_name(square)} inside the model", fontsize=10)
    return figure


def _moves_later(row: Row) -> int:
    return row.get("play_on", 0)


def _method_style(row: Row) -> dict[str, Any]:
    """A method's colour and marker. As in the probe figures, an MLP probe's marker is hollow."""
    colour = METHOD_COLOURS[row["method"]]
    marker = MARKERS[list(METHOD_COLOURS).index(row["method"])]
    fill = "white" if row["probe"] == "mlp" else colour
    return {"color": colour, "marker": marker, "markerfacecolor": fill}


def _add_baselines_and_title(ax: Axes, row: Row) -> None:
    ax.axhline(row["null_error"], color=GREY, linestyle=":", label="no edit")
    if "unedited_error" in row:
        label = "no edit, against the real board"
        ax.axhline(row["unedited_error"], color=GREY, linestyle="-.", linewidth=1, label=label)
    _start_at_zero(ax)
    ax.set_title(f"{row['edit'].capitalize()}: {describe_cases(row)}", fontsize=10)


def _start_at_zero(ax: Axes) -> None:
    """Run the y axis from zero to a little above the highest value drawn."""
    ax.set_ylim(0, 1.1 * ax.dataLim.y1 + 0.01)
