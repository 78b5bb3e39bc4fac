"""A comparison's plots on numeric axes: scores against size and compute, and the loss curves."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatter

from models.recipe import was_replanned
from probing.display.parts import Picture, Trend
from probing.display.plotted import record
from probing.display.style import (
    GREY,
    as_text,
    legend_below,
    line_width,
    marker_size,
    model_style,
    new_figure,
    points,
    set_title,
    tidy,
    with_legend_outside,
)
from probing.report.comparison import filled_comparisons, length_of, model_name
from probing.report.groups import Group, distinguishing_facts
from probing.result_file import Row

_FLOPS = "training_flops"
_AXIS_TITLES = {_FLOPS: "Training FLOPs", "training games": "Games in the training set"}
_MOST_SETTINGS_PLOTTED = 3
_PANEL_WIDTH = 3.4


class _Panel(NamedTuple):
    trend: Trend
    rows: list[Row]
    """Of a comparison's table, each with the `number` of its group."""
    games: str


def scaling_pictures(groups: list[Group]) -> Iterator[Picture]:
    """A picture for each numeric setting that varies, and one for the compute if that varies."""
    panels = list(_panels(groups))
    facts = _facts(groups)
    independent = _independent_settings(facts)
    numeric = [name for name in independent if _is_axis([each.get(name) for each in facts])]
    if not panels:
        return
    for name in numeric[:_MOST_SETTINGS_PLOTTED]:
        yield _picture(name, [each.get(name) for each in facts], name, facts, independent, panels)

    flops = [length_of(group)[_FLOPS] for group in groups]
    if _is_axis(flops):
        # A line follows the setting that changes the compute most.
        along = max(
            numeric, key=lambda name: _spread_along(name, flops, facts, independent), default=""
        )
        yield _picture(_FLOPS, flops, along, facts, independent, panels)


def loss_pictures(groups: list[Group]) -> Iterator[Picture]:
    """Every run's validation loss through training, if any run has a log of it."""
    figure, (ax,) = new_figure("", width=5.0)
    for number, group in enumerate(groups):
        style = model_style(number, len(groups)) | {"markersize": marker_size(0.5)}
        label: Row = {"label": as_text(model_name(group))}
        for run in group.members:
            log = [row for row in run.run.metrics() if "val_loss" in row and row.get("examples")]
            if log:
                games, losses = ([row[key] for row in log] for key in ("examples", "val_loss"))
                points(ax, games, losses, run.name, linewidth=line_width(0.8), **style, **label)
                label = {}
    if not ax.lines:
        return
    tidy(ax, "Games seen", "Validation loss (nats)", legend=True)
    _log_axis(ax)
    caption = (
        "A line for each run, on its own validation games, from its first evaluation after step 0."
    )
    yield Picture(
        "comparison_loss", with_legend_outside(figure), caption, title="Loss through training"
    )


def _panels(groups: list[Group]) -> Iterator[_Panel]:
    """Each table is of one population of games. Results that are out of date are left out."""
    for comparison, sheet in filled_comparisons(groups):
        for trend in comparison.trends:
            rows = [
                row
                for row in sheet.rows
                if trend.key in row and "out of date" not in row["warning"]
            ]
            if len({row["number"] for row in rows}) > 1:
                yield _Panel(trend, rows, sheet.title.removeprefix(f"{comparison.title}, "))


def _facts(groups: list[Group]) -> list[Row]:
    """For each group, what sets it apart."""
    runs = [group.members[0] for group in groups]
    facts = distinguishing_facts(runs)
    for each, run in zip(facts, runs, strict=True):
        if was_replanned(run.run):
            each["extended"] = "on a resume"
    return facts


def _independent_settings(facts: list[Row]) -> list[str]:
    """The settings that do not merely follow those before them, as n_heads follows d_model."""
    independent: list[str] = []
    for name in dict.fromkeys(name for each in facts for name in each):
        if _n_distinct(facts, [*independent, name]) > _n_distinct(facts, independent):
            independent.append(name)
    return independent


def _n_distinct(facts: list[Row], names: list[str]) -> int:
    return len({_label(each, names) for each in facts})


def _label(facts: Row, names: list[str]) -> str:
    return ", ".join(f"{name} {facts[name]}" for name in names if name in facts)


def _line_labels(facts: list[Row], independent: list[str], along: str) -> list[str]:
    """For each group, the label that it shares with those that differ from it only in `along`."""
    others = [name for name in independent if name != along]
    return [_label(each, others) for each in facts]


def _is_axis(values: list[Any]) -> bool:
    numbers = {value for value in values if type(value) in (int, float)}
    return len(numbers) > 1 and min(numbers) >= 0


def _spread_along(name: str, flops: list[Any], facts: list[Row], independent: list[str]) -> float:
    """The greatest ratio of compute between models that differ in this setting alone."""
    lines: dict[str, list[float]] = {}
    for value, label in zip(flops, _line_labels(facts, independent, name), strict=True):
        if value:
            lines.setdefault(label, []).append(value)
    return max(max(values) / min(values) for values in lines.values())


def _picture(
    name: str,
    x: list[Any],
    along: str,
    facts: list[Row],
    independent: list[str],
    panels: list[_Panel],
) -> Picture:
    """`x` has each group's value. A line joins the groups that differ only in `along`."""
    labels = _line_labels(facts, independent, along)
    distinct_labels = list(dict.fromkeys(labels))
    title = _AXIS_TITLES.get(name, name)
    figure, axes = new_figure("", len(panels), _PANEL_WIDTH, 3.6 + 0.08 * len(distinct_labels))
    for ax, panel in zip(axes, panels, strict=True):
        lines: dict[tuple[str, str], list[Row]] = {}
        for row in panel.rows:
            if x[row["number"]] is not None:
                key = labels[row["number"]], row.get("protocol", "")
                lines.setdefault(key, []).append(row | {"x": x[row["number"]]})
        for (label, _), rows in lines.items():
            _plot_line(
                ax,
                panel.trend,
                rows,
                label,
                model_style(distinct_labels.index(label), len(distinct_labels)),
            )
        tidy(ax, as_text(title), panel.trend.title)
        if name == _FLOPS:
            _log_axis(ax)
        else:
            _log_axis_of_setting(ax, sorted({value for value in x if value is not None}))
        if len({each.games for each in panels}) > 1:
            set_title(ax, as_text(panel.games))

    caption = "The axis is logarithmic."
    if any(f"{panel.trend.key}_sd" in row for panel in panels for row in panel.rows):
        caption += " A point is a mean over seeds, and its bar one standard deviation."
    following = dict.fromkeys(key for each in facts for key in each if key not in independent)
    if following:
        caption += f" These differ too: {', '.join(following)}."
    doubts = {row["warning"] for panel in panels for row in panel.rows if row["warning"]}
    if doubts:
        caption += " Some scores have warnings: see the tables."
    if any(ax.get_legend_handles_labels()[1] for ax in axes):
        legend_below(figure, 3)
    return Picture(
        f"comparison_scaling_{name.replace(' ', '_')}", figure, caption, title=f"Scaling: {title}"
    )


def _plot_line(ax: Axes, trend: Trend, rows: list[Row], label: str, style: Row) -> None:
    rows = sorted(rows, key=lambda row: row["x"])
    x = [row["x"] for row in rows]

    def column(key: str) -> np.ndarray:
        return trend.unit * np.array([row.get(key) for row in rows], float)

    mean, deviation = column(trend.key), column(f"{trend.key}_sd")
    record(ax, label or "the model", x=x, y=mean, sd=deviation)
    ax.plot(x, mean, label=as_text(label), **style)
    ax.vlines(x, mean - deviation, mean + deviation, style["color"], linewidth=line_width(1))
    if any(trend.control in row for row in rows):
        name = ": ".join(filter(None, [label, trend.control_name]))
        control = {
            "color": GREY,
            "linestyle": trend.control_style,
            "marker": "_",
            "label": trend.control_name,
        }
        points(ax, x, column(trend.control), name, linewidth=line_width(0.8), **control)


def _log_axis(ax: Axes) -> None:
    """With short labels, which fit even where the axis spans less than a factor of ten."""
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter(LogFormatter())
    ax.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(1, 0.3)))


def _log_axis_of_setting(ax: Axes, values: list[float]) -> None:
    """With a tick at each sorted value. If the first is 0, it is linear up to the second."""
    if values[0] > 0:
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=values[1])
    ax.set_xticks(values, [f"{value:,.10g}" for value in values])
    ax.set_xticks([], minor=True)
