"""Plots of probe accuracy: by layer, by move, through training, across layers and across runs.

`results` is the content of `probes.json`. Each `plot_*` function draws on the matplotlib axes that
it is given, and returns them. Bands are 95% intervals, except in `plot_comparison`.
"""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from othello.support.errors import require
from probing.analyses.probes.captions import describe_probe, probes_caption
from probing.analyses.probes.curves import (
    Curve,
    curves,
    through_training,
    transfer_rows,
)
from probing.analyses.probes.scores import METRICS
from probing.analyses.probes.verdict import judge
from probing.display import published
from probing.display.style import (
    GREY,
    LAYER_AXIS,
    as_text,
    heat_map,
    legend_below,
    legend_style,
    level,
    line,
    line_width,
    marker_size,
    model_style,
    new_figure,
    points,
    probe_style,
    save_figure,
    series_of,
    set_title,
    tidy,
    write_in_cells,
)
from probing.lead import strongest
from probing.probe_results import headline, headline_metric, model_free_controls
from probing.result_file import Row

__all__ = [
    "accuracy_figure",
    "plot_accuracy_by_layer",
    "plot_accuracy_by_move",
    "plot_accuracy_through_training",
    "plot_headline_by_layer",
    "plot_published_by_layer",
    "plot_transfer",
    "save_figure",
]

AXIS_LABELS = {metric.key: f"{metric.title} (%)" for metric in METRICS}
CONTROL_STYLES: dict[str, dict[str, Any]] = {
    "neighbourhood": {"label": "neighbourhood, no model", "linewidth": 2.7, "alpha": 0.35},
    "transcript": {
        "label": "transcript alone, no model",
        "linestyle": (0, (2, 1)),
        "linewidth": 1.3,
    },
    "untrained": {"label": "same probe, untrained model", "linestyle": "--", "linewidth": 0.8},
    "most_common": {"label": "most common state", "linestyle": ":", "linewidth": 0.8},
    "shuffled": {"label": "shuffled labels", "linestyle": "-.", "linewidth": 0.7},
}
"""Each `linewidth` is a multiple of the usual one."""
_DEFINED_DASHES = ((1, 0.5), (2, 0.5, 0.5, 0.5), (0.5, 1))
"""The line patterns of users' controls. Each is short enough to show in a legend's key."""
_HEADLINE_AXIS = "Squares right, or F1 for two classes (%)"
_OUTSIDE_X = -1
"""Where a hook point outside the layers is drawn on the layer axis."""
_SPREAD = 0.3
"""Compared models are spread over this much of a layer, so that their dots do not overlap."""


def plot_accuracy_by_layer(
    ax: Axes,
    results: dict[str, Any],
    metric: str = "cell_accuracy",
    step: int | None = None,
    targets: Collection[str] | None = None,
) -> Axes:
    """Plot one metric by layer: each probe, the same probe of the untrained model, and the
    strongest control with no model. `targets` limits the probes."""
    all_curves = curves(results, step)
    for curve in all_curves:
        is_wanted = targets is None or curve.target in targets
        if is_wanted and _has_metric(curve, metric):
            _plot_curve_and_controls(ax, curve, metric)
    ax.xaxis.set_major_formatter(_layer_tick)
    return tidy(ax, LAYER_AXIS, axis_label(metric, all_curves))


def _plot_curve_and_controls(ax: Axes, curve: Curve, metric: str) -> None:
    style = _curve_style(curve)
    layers = sorted(curve.trained)
    x = _x_values(curve, layers)
    rows = [curve.trained[layer] for layer in layers]
    label = describe_probe(curve.best)
    line(
        ax,
        x,
        series_of(rows, metric),
        linewidth=line_width(1.3),
        label=as_text(label),
        zorder=3,
        **style,
    )

    untrained_layers = [layer for layer in layers if layer in curve.untrained]
    untrained_x = _x_values(curve, untrained_layers)
    untrained = series_of([curve.untrained[layer] for layer in untrained_layers], metric)
    untrained_style = style | _unlabelled_style("untrained", label)
    line(ax, untrained_x, untrained, markersize=marker_size(0.6), **untrained_style)

    if control := _strongest_model_free(curve, metric):
        score = 100 * curve.controls[control][metric]
        level(ax, score, color=style["color"], **_unlabelled_style(control, label))


def accuracy_figure(results: dict[str, Any], step: int | None = None) -> Figure:
    """A figure of accuracy by layer, with one panel for each metric.

    Boards are scored by square and as a whole. Targets with two classes are scored by F1, and
    numeric targets by R².
    """
    all_curves = curves(results, step)
    panels = _targets_by_metric(all_curves)
    panel_width = 9 / min(len(panels), 2.5)  # 9 inches in all, but at least 3.6 for each panel
    figure, axes = new_figure(probes_caption(results, step), len(panels), panel_width, 4.5)
    for ax, (metric, targets) in zip(axes, panels.items(), strict=True):
        plot_accuracy_by_layer(ax, results, metric, step, targets)
    is_one_layer = all(len(curve.trained) == 1 for curve in all_curves)
    if any(curve.untrained for curve in all_curves):
        linestyle = "none" if is_one_layer else "--"
        _add_legend_entry(
            axes[0], "untrained", marker="o", markersize=marker_size(0.6), linestyle=linestyle
        )
    controls = [
        _strongest_model_free(curve, metric)
        for metric, targets in panels.items()
        for curve in all_curves
        if curve.target in targets
    ]
    for control in filter(None, dict.fromkeys(controls)):
        _add_legend_entry(axes[0], control)
    return legend_below(figure, 3)


def _targets_by_metric(all_curves: list[Curve]) -> dict[str, set[str]]:
    """The targets to show in each metric's panel. A metric with no targets has no panel."""
    binary = {curve.target for curve in all_curves if "f1" in curve.most_common}
    numeric = {curve.target for curve in all_curves if "r2" in curve.most_common}
    boards = {curve.target for curve in all_curves} - binary - numeric
    with_occupied = {
        curve.target for curve in all_curves if _has_metric(curve, "occupied_accuracy")
    }
    single_output = {curve.target for curve in all_curves if curve.best.get("outputs") == 1}
    panels = {
        "cell_accuracy": boards,
        "occupied_accuracy": with_occupied - binary,
        "board_accuracy": boards - single_output,
        "f1": binary,
        "r2": numeric,
    }
    return {metric: targets for metric, targets in panels.items() if targets}


def plot_headline_by_layer(ax: Axes, results: dict[str, Any], step: int | None = None) -> Axes:
    """Plot the probes that the papers also have, in their metric, with the strongest controls."""
    controls_shown = {}
    for curve in filter(is_like_published, curves(results, step)):
        layers = sorted(curve.trained)
        scores = [100 * headline(curve.trained[layer]) for layer in layers]
        label = describe_probe(curve.best)
        style = _curve_style(curve)
        points(ax, layers, scores, label=label, **style)
        verdict = judge(curve)
        control_style = _unlabelled_style(verdict.lead.control, label)
        level(ax, 100 * headline(verdict.row), color=style["color"], **control_style)
        controls_shown[verdict.lead.control] = True
    for control in controls_shown:
        _add_legend_entry(ax, control)
    return tidy(ax, LAYER_AXIS, _HEADLINE_AXIS)


def is_like_published(curve: Curve) -> bool:
    """Whether the curve can be compared with Nanda et al.'s: a target like theirs, and no hook."""
    published_targets = {target for target, _ in published.NANDA_PERCENT}
    is_comparable = curve.target == "mine_yours" or curve.target in published_targets
    return is_comparable and not curve.hook


def plot_published_by_layer(ax: Axes) -> Axes:
    """Plot Nanda et al.'s published probes of Li's model, which has 8 layers."""
    for (target, probe), percentages in published.NANDA_PERCENT.items():
        label = describe_probe({"target": target, "probe": probe})
        points(ax, range(1, 9), percentages, label=label, **probe_style(target, probe))
    ax.set_label(f"Published by {published.NANDA}")
    set_title(ax, f"Published: {published.LI_PARAMETERS:,} parameters")
    return tidy(ax, "Layer", _HEADLINE_AXIS)


def plot_accuracy_by_move(ax: Axes, results: dict[str, Any], step: int | None = None) -> Axes:
    """Plot accuracy by move number, for the first probe at its best layer and for its controls."""
    curve = curves(results, step)[0]
    best = curve.best
    moves = range(1, 60)
    if "by_move" in best:
        label = describe_probe(best)
        if not curve.is_outside:
            label += f", layer {best['layer']}"
        colour = _curve_style(curve)["color"]
        line(ax, moves, best["by_move"], color=colour, label=label, linewidth=line_width(1.3))
    for control, row in curve.controls.items():
        if "by_move" in row:
            line(ax, moves, row["by_move"], color=GREY, **_control_style(control))
    return tidy(ax, "Moves played", axis_label("cell_accuracy", [curve]), legend=True)


def plot_accuracy_through_training(ax: Axes, results: dict[str, Any]) -> Axes:
    """Plot accuracy by training step, for the probe that was fitted at the most checkpoints."""
    rows = through_training(results)
    last = rows[-1]
    metric = headline_metric(last)
    steps = [row["step"] for row in rows]
    label = f"{describe_probe(last)}, layer {last['layer']}"
    style = probe_style(last["target"], last["probe"])
    line(ax, steps, series_of(rows, metric), label=label, **style)

    strongest_fits = {}
    by_score = sorted(model_free_controls(results).items(), key=lambda item: headline(item[1]))
    for (control, target, _), row in by_score:
        if target == last["target"]:
            strongest_fits[control] = row
    for control, row in strongest_fits.items():
        level(ax, 100 * row[metric], color=GREY, **_control_style(control))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return tidy(ax, "Training step", AXIS_LABELS[metric], legend=True)


def plot_transfer(ax: Axes, results: dict[str, Any], step: int | None = None) -> Axes:
    """Plot a grid of scores: each layer's first probe, applied unchanged to every other layer."""
    rows = transfer_rows(results, step)
    require(rows, "these probes were not tried on other layers: run train_probe.py on this step")
    layers = sorted({row["layer"] for row in rows} | {row["on_layer"] for row in rows})
    grid = np.full((len(layers), len(layers)), np.nan)
    for row in rows:
        grid[layers.index(row["layer"]), layers.index(row["on_layer"])] = 100 * headline(row)

    image = heat_map(ax, grid, cmap="cividis")
    write_in_cells(ax, image, ".0f")
    tick_labels = [str(layer) for layer in layers]
    ax.set_xticks(range(len(layers)), tick_labels)
    ax.set_yticks(range(len(layers)), tick_labels)
    ax.set(xlabel="Tried on layer", ylabel="Fitted on layer")

    first = rows[0]
    verdict = judge(curves(results, step)[0])
    control = f"{headline(verdict.row):.0%} for {verdict.control_name}"
    set_title(ax, as_text(f"{describe_probe(first)}\n(against {control})"))
    label = axis_label(headline_metric(first), curves(results, step)[:1])
    ax.figure.colorbar(image, ax=ax, label=label, shrink=0.85)
    return ax


def plot_comparison(ax: Axes, rows: Sequence[Row]) -> Axes:
    """Plot accuracy by layer for each row of a comparison's probe table.

    A band is one standard deviation over seeds.
    """
    for i, row in enumerate(rows):
        style = model_style(row.get("number", i), row.get("n_models", len(rows)))
        label = row["model"]
        if "out of date" in row.get("warning", ""):
            label += " (out of date)"
        shift = _SPREAD * ((i + 0.5) / len(rows) - 0.5)
        layers, trained = _comparison_series(row, "layer_")
        line(ax, layers, trained, shift=shift, label=as_text(label), **style)

        layers, untrained = _comparison_series(row, "untrained_layer_")
        untrained_style = style | _unlabelled_style("untrained", label)
        line(ax, layers, untrained, shift=shift, markersize=marker_size(0.6), **untrained_style)

    if any("untrained" in row for row in rows):
        _add_legend_entry(ax, "untrained")
    for control in ("neighbourhood", "transcript", "most_common"):
        scores = [row[control] for row in rows if control in row]
        if scores:
            level(ax, 100 * max(scores), color=GREY, **_control_style(control))
    tidy(ax, LAYER_AXIS, AXIS_LABELS["cell_accuracy"])
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), **legend_style())
    return ax


def _comparison_series(row: Row, prefix: str) -> tuple[list[int], dict[str, list[Any]]]:
    """The layers and the series for `line`, from keys such as `layer_3` and `layer_3_sd`."""
    matches = [re.fullmatch(rf"{prefix}(\d+)", key) for key in row]
    layers = sorted(int(match[1]) for match in matches if match)
    mean = np.array([row.get(f"{prefix}{layer}", 0) for layer in layers])
    sd = np.array([row.get(f"{prefix}{layer}_sd", np.nan) for layer in layers])
    return layers, {"mean": list(mean), "sd": list(sd)}


def _curve_style(curve: Curve) -> dict[str, Any]:
    return probe_style(curve.target, curve.probe, curve.hook, curve.number)


def _strongest_model_free(curve: Curve, metric: str) -> str | None:
    """Of the controls that are the same at every layer, the one that is highest in this metric."""
    scores = {
        name: row[metric]
        for name, row in curve.controls.items()
        if metric in row and name not in ("untrained", "shuffled")
    }
    return strongest(scores) if scores else None


def _control_style(control: str) -> dict[str, Any]:
    """A control's label and line style. A user's control keeps its style from figure to figure."""
    dashes = _DEFINED_DASHES[sum(control.encode()) % len(_DEFINED_DASHES)]
    defined: dict[str, Any] = {
        "label": f"{control}, no model",
        "linestyle": (0, dashes),
        "linewidth": 2,
    }
    style = CONTROL_STYLES.get(control, defined)
    return style | {"linewidth": line_width(style["linewidth"])}


def _unlabelled_style(control: str, of: str) -> dict[str, Any]:
    """The style of one curve's control, which is named in the CSV file but not in the legend."""
    style = dict(_control_style(control))
    style["name"] = f"{of}: {style.pop('label')}"
    return style


def _add_legend_entry(ax: Axes, control: str, **style: Any) -> None:
    """Draw an empty grey line, which stands in the legend for this control in every colour."""
    ax.plot([], [], color=GREY, **_control_style(control) | style)


def _x_values(curve: Curve, layers: list[int]) -> list[int]:
    if curve.is_outside:  # it is saved as layer 0, but must not be drawn over the embedding
        return [layer + _OUTSIDE_X for layer in layers]
    return layers


def _layer_tick(x: float, position: float) -> str:
    return "other" if x == _OUTSIDE_X else f"{x:g}"


def axis_label(metric: str, shown: list[Curve]) -> str:
    """The metric's label, which says "Labels" for "Squares" unless every target is by square."""
    is_by_square = all(curve.best.get("outputs", 64) == 64 for curve in shown)
    label = AXIS_LABELS[metric]
    return label if is_by_square else label.replace("Squares", "Labels")


def _has_metric(curve: Curve, metric: str) -> bool:
    """Whether the probes, their untrained controls and the baseline all have this metric."""
    untrained = [row for layer, row in curve.untrained.items() if layer in curve.trained]
    rows = [*curve.trained.values(), *untrained, curve.most_common]
    return all(metric in row for row in rows)
