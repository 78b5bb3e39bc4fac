"""Plots of interventions, from rows of `interventions.json` and `saliency.json`."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from othello import square_name
from probing.report.board_figures import plot_move_probabilities, plot_saliency
from probing.report.captions import describe_cases, describe_method, describe_model, describe_plan
from probing.report.curves import Row
from probing.report.style import (
    GREY,
    MARKERS,
    PALETTE,
    legend_below,
    line,
    new_figure,
    series_of,
    tidy,
)


def plot_error_by_layer(ax: Axes, rows: Sequence[Row]) -> Axes:
    """Rows of one edit on one set of cases. Each layer is edited alone, at its calibrated scale."""
    for row in rows:
        i = 0 if row["method"] == "add" else 1 if row["probe"] == "linear" else 2
        points, name = row["by_layer"], describe_method(row)
        layers, colour = [each["layer"] for each in points], PALETTE[i]
        line(ax, layers, series_of(points, "error"), 1, label=name, marker=MARKERS[i], color=colour)
        random = [each["random_error"] for each in points]
        ax.plot(layers, random, linestyle="--", linewidth=1.2, color=colour)
    ax.plot([], [], color=GREY, linestyle="--", label="random direction of the same size")
    ax.axhline(rows[0]["null_error"], color=GREY, linestyle=":", label="no edit")
    floor = "no edit, against the real board"
    ax.axhline(rows[0]["unedited_error"], color=GREY, linestyle="-.", linewidth=1, label=floor)
    ax.set_ylim(0, 1.1 * ax.dataLim.y1 + 0.01)
    ax.set_title(f"{rows[0]['edit'].capitalize()}: {describe_cases(rows[0])}", fontsize=10)
    return tidy(ax, "Edited layer", "Top-N error")


def error_figure(rows: Sequence[Row]) -> Figure:
    """A panel for each edit and set of cases."""
    names = list(dict.fromkeys((row["edit"], row["cases"]) for row in rows))
    figure, axes = new_figure(describe_model(rows[0]), len(names), (7, 4.4, 3.5)[len(names) - 1])
    for ax, name in zip(axes, names, strict=True):
        plot_error_by_layer(ax, [row for row in rows if (row["edit"], row["cases"]) == name])
    return legend_below(figure, 3)


def edit_figure(row: Row) -> Figure:
    example = row["example"]
    before, after, square = example["before"], example["after"], example["square"]
    caption = (
        f"{describe_model(row)}; after {len(example['moves'])} moves; {describe_plan(row)}. "
        "Numbers are move probabilities in percent, and the board's legal moves are framed."
    )
    figure, axes = new_figure(caption, 2, 4.0, 4.8)
    top = max(before["probabilities"] + after["probabilities"])
    edit = "flipping" if row["edit"] == "flip" else "erasing"
    titles = "Before", f"After {edit} {square_name(square)} inside the model"
    for ax, side, title in zip(axes, (before, after), titles, strict=True):
        plot_move_probabilities(ax, side, square, top).set_title(title, fontsize=10)
    return figure


def saliency_figure(row: Row) -> Figure:
    caption = f"{describe_model(row)}; after {len(row['moves']) // 2} moves; {describe_plan(row)}"
    figure, (ax,) = new_figure(caption, 1, 5.2, 4.5)
    plot_saliency(ax, row)
    return figure


def saliency_name(row: Row) -> str:
    how = "_add" if row["method"] == "add" else "_mlp" if row["probe"] == "mlp" else ""
    return f"saliency_{row['moves']}_{row['move']}{how}"
