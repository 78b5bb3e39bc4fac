"""Plots of interventions, from rows of `interventions.json`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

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
    ORANGE,
    bars,
    legend_below,
    level,
    line,
    line_width,
    new_figure,
    points,
    series_of,
    set_title,
    tidy,
)
from probing.result_file import Row

_ERROR_AXIS = "Top-N error"
_PANEL_WIDTHS = (7, 4.4, 3.5)
"""In inches, for figures of one, two and three panels."""
_LOGIT_EDIT: dict[str, Any] = {"color": ORANGE, "label": "edit of the logits alone"}


class _MethodControl(NamedTuple):
    """A control that is measured for each method, and so is drawn in the method's colour."""

    key: str
    label: str
    hatch: str
    linestyle: Any

    def line_style(self, method: str, colour: str) -> dict[str, Any]:
        name = f"{method}: {self.label}"
        return {
            "name": name,
            "color": colour,
            "linestyle": self.linestyle,
            "linewidth": line_width(0.7),
        }


_METHOD_CONTROLS = (
    _MethodControl("wrong_disc_error", "same edit of another disc", "...", (0, (5, 1, 1, 1, 1, 1))),
    _MethodControl("random_error", "random direction of the same size", "///", "--"),
)


def plot_error_by_layer(ax: Axes, rows: Sequence[Row]) -> Axes:
    """Plot the error when each layer is edited alone, at that layer's calibrated scale.

    The rows must share one edit and one set of cases.
    """
    for row in rows:
        by_layer = row["by_layer"]
        method = describe_method(row)
        style = _method_style(row)
        layers = [each["layer"] for each in by_layer]
        line(ax, layers, series_of(by_layer, "error"), 1, label=method, **style)
        for control in _controls_in(by_layer):
            errors = [each[control.key] for each in by_layer]
            points(ax, layers, errors, **control.line_style(method, style["color"]))
    for control in _controls_in(rows):  # only for the legend
        ax.plot(
            [],
            [],
            color=GREY,
            linestyle=control.linestyle,
            linewidth=line_width(0.7),
            label=control.label,
        )
    _add_baselines_and_title(ax, rows)
    return tidy(ax, "Edited layer", _ERROR_AXIS)


def plot_error_by_method(ax: Axes, rows: Sequence[Row]) -> Axes:
    """Plot each method's error at its calibrated layers and scale, beside its controls' errors.

    The rows must share one edit and one set of cases.
    """
    for index, row in enumerate(rows):
        method = describe_method(row)
        colour = _method_style(row)["color"]
        alpha = 0.5 if row["probe"] == "mlp" else 1
        _bar(ax, index, 0, row, "error", color=colour, alpha=alpha, label=method)
        for place, control in enumerate(_controls_in([row]), start=1):
            hatched = {"facecolor": "white", "edgecolor": colour, "hatch": control.hatch}
            _bar(ax, index, place, row, control.key, name=f"{method}: {control.label}", **hatched)
    for control in _controls_in(rows):  # only for the legend
        ax.bar(0, 0, 0, facecolor="white", edgecolor=GREY, hatch=control.hatch, label=control.label)
    _add_baselines_and_title(ax, rows)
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
    for plan_rows in rows_by_plan.values():
        in_order = sorted(plan_rows, key=_moves_later)
        moves = [_moves_later(row) for row in in_order]
        method = describe_method(in_order[0])
        style = _method_style(in_order[0])
        line(ax, moves, series_of(in_order, "error"), 1, label=method, **style)
        for control in _controls_in(in_order):
            _plot_later(ax, in_order, control.key, **control.line_style(method, style["color"]))

    for control in _controls_in(rows):  # only for the legend
        ax.plot(
            [],
            [],
            color=GREY,
            linestyle=control.linestyle,
            linewidth=line_width(0.7),
            label=control.label,
        )
    _plot_later(ax, rows, "null_error", color=GREY, linestyle=":", marker="x", label="no edit")
    _plot_later(ax, rows, "logit_edit_error", marker="+", **_LOGIT_EDIT)
    _start_at_zero(ax)
    set_title(ax, f"{rows[0]['edit'].capitalize()}: {rows[0]['cases']} cases")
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
    set_title(left, "Before")
    plot_move_probabilities(right, after, square, highest)
    set_title(right, f"After {verb} {square_name(square)} inside the model")
    return figure


def _moves_later(row: Row) -> int:
    return row.get("play_on", 0)


def _method_style(row: Row) -> dict[str, Any]:
    """A method's colour and marker. As in the probe figures, an MLP probe's marker is hollow."""
    colour = METHOD_COLOURS[row["method"]]
    marker = MARKERS[list(METHOD_COLOURS).index(row["method"])]
    fill = "white" if row["probe"] == "mlp" else colour
    return {"color": colour, "marker": marker, "markerfacecolor": fill}


def _controls_in(rows: Sequence[Row]) -> list[_MethodControl]:
    """The controls that any of the rows has. Older rows lack the wrong disc."""
    return [control for control in _METHOD_CONTROLS if any(control.key in row for row in rows)]


def _bar(ax: Axes, x: int, place: int, row: Row, key: str, **style: Any) -> None:
    """One of the row's errors, at its place among the method's bars."""
    bars(ax, [x], series_of([row], key), 1, place=(place, 1 + len(_METHOD_CONTROLS)), **style)


def _plot_later(ax: Axes, rows: Sequence[Row], key: str, **style: Any) -> None:
    """Plot a control's error against the moves played after the edit, where it was measured."""
    error_after = {_moves_later(row): row[key] for row in rows if key in row}
    if error_after:
        moves = sorted(error_after)
        style.setdefault("linewidth", 1)
        points(ax, moves, [error_after[n_moves] for n_moves in moves], **style)


def _add_baselines_and_title(ax: Axes, rows: Sequence[Row]) -> None:
    """Draw the errors that are the same for every method."""
    row = next((row for row in rows if "logit_edit_error" in row), rows[0])
    if "logit_edit_error" in row:
        level(ax, row["logit_edit_error"], row["intervals"]["logit_edit_error"], **_LOGIT_EDIT)
    level(ax, row["null_error"], color=GREY, linestyle=":", label="no edit")
    if "unedited_error" in row:
        label = "no edit, against the real board"
        level(
            ax,
            row["unedited_error"],
            color=GREY,
            linestyle="-.",
            linewidth=line_width(0.7),
            label=label,
        )
    _start_at_zero(ax)
    set_title(ax, f"{row['edit'].capitalize()}: {describe_cases(row)}")


def _start_at_zero(ax: Axes) -> None:
    """Run the y axis from zero to a little above the highest value drawn."""
    ax.set_ylim(0, 1.1 * ax.dataLim.y1 + 0.01)
