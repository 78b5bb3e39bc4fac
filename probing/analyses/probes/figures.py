"""Curves of probe accuracy, from the contents of `probes.json`. Bands are 95% intervals.

Here and in the other `*_figures` modules, each plot takes and returns matplotlib axes.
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
    transcript_row,
    transfer_rows,
)
from probing.display import published
from probing.display.style import (
    GREY,
    LAYER_AXIS,
    as_text,
    legend_below,
    line,
    model_style,
    new_figure,
    probe_style,
    save_figure,
    series_of,
    tidy,
)
from probing.probe_results import headline
from probing.store import Row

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

AXIS_LABELS = {
    "cell_accuracy": "Squares right (%)",
    "occupied_accuracy": "Occupied squares right (%)",
    "board_accuracy": "Whole boards right (%)",
    "f1": "F1 (%)",
}
_HEADLINE_AXIS = "Squares right, or F1 for two classes (%)"
CONTROL_STYLES: dict[str, dict[str, Any]] = {
    "transcript": {"label": "transcript alone, no model", "linestyle": (0, (8, 2)), "linewidth": 2},
    "untrained": {"label": "same probe, untrained model", "linestyle": "--", "linewidth": 1.2},
    "most_common": {"label": "most common state", "linestyle": ":", "linewidth": 1.2},
    "shuffled": {"label": "shuffled labels", "linestyle": "-.", "linewidth": 1.0},
}
_TRANSCRIPT, _UNTRAINED, _MOST_COMMON, _SHUFFLED = (
    {key: value for key, value in style.items() if key != "label"}
    for style in CONTROL_STYLES.values()
)


def plot_accuracy_by_layer(
    ax: Axes,
    results: dict[str, Any],
    metric: str = "cell_accuracy",
    step: int | None = None,
    targets: Collection[str] | None = None,
) -> Axes:
    """Each probe with its controls."""
    for curve in curves(results, step):
        if (targets is not None and curve.target not in targets) or not _all_have(curve, metric):
            continue
        style, layers = _style(curve), sorted(curve.trained)
        rows, label = [curve.trained[i] for i in layers], describe_probe(curve.best)
        line(
            ax,
            _places(curve, layers),
            series_of(rows, metric),
            linewidth=2,
            label=label,
            zorder=3,
            **style,
        )
        twinned = [i for i in layers if i in curve.untrained]
        untrained = series_of([curve.untrained[i] for i in twinned], metric)
        line(ax, _places(curve, twinned), untrained, markersize=3.5, **style | _UNTRAINED)
        ax.axhline(100 * curve.most_common[metric], color=style["color"], **_MOST_COMMON)
        if curve.transcript:
            ax.axhline(100 * curve.transcript[metric], color=style["color"], **_TRANSCRIPT)
        shuffled = [100 * row.get("shuffled", {}).get(metric, np.nan) for row in rows]
        ax.plot(_places(curve, layers), shuffled, markersize=2, **style | _SHUFFLED)
    ax.xaxis.set_major_formatter(lambda x, _: "other" if x == -1 else f"{x:g}")
    return tidy(ax, LAYER_AXIS, _axis_label(metric, curves(results, step)))


def accuracy_figure(results: dict[str, Any], step: int | None = None) -> Figure:
    """Boards are scored by square and as a whole, and the yes-or-no targets by F1."""
    found = curves(results, step)
    binary = {curve.target for curve in found if "f1" in curve.most_common}
    boards = {curve.target for curve in found} - binary
    hard = {curve.target for curve in found if _all_have(curve, "occupied_accuracy")} - binary
    panels = {
        "cell_accuracy": boards,
        "occupied_accuracy": hard,
        "board_accuracy": boards - {x.target for x in found if x.best.get("outputs") == 1},
        "f1": binary,
    }
    panels = {metric: targets for metric, targets in panels.items() if targets}
    width = 9 / min(len(panels), 2.5)
    figure, axes = new_figure(probes_caption(results, step), len(panels), width, 4.5)
    for ax, (metric, targets) in zip(axes, panels.items(), strict=True):
        plot_accuracy_by_layer(ax, results, metric, step, targets)
    for name, style in CONTROL_STYLES.items():
        if any(name in curve.controls for curve in found):
            axes[0].plot([], [], color=GREY, **style)
    return legend_below(figure, 3)


def plot_headline_by_layer(ax: Axes, results: dict[str, Any], step: int | None = None) -> Axes:
    """Each probe with its transcript control, in the measure that the papers use for it."""
    for curve in filter(is_like_published, curves(results, step)):
        layers, label = sorted(curve.trained), describe_probe(curve.best)
        scores = [100 * headline(curve.trained[layer]) for layer in layers]
        (drawn,) = ax.plot(layers, scores, label=label, **_style(curve))
        if curve.transcript:
            ax.axhline(100 * headline(curve.transcript), color=drawn.get_color(), **_TRANSCRIPT)
    if any(curve.transcript for curve in curves(results, step)):
        ax.plot([], [], color=GREY, **CONTROL_STYLES["transcript"])
    return tidy(ax, LAYER_AXIS, _HEADLINE_AXIS)


def is_like_published(curve: Curve) -> bool:
    like = {"mine_yours", *(target for target, _ in published.NANDA_PERCENT)}
    return curve.target in like and not curve.hook


def plot_published_by_layer(ax: Axes) -> Axes:
    """Nanda et al.'s published probes of Li's model."""
    for (target, probe), values in published.NANDA_PERCENT.items():
        label = describe_probe({"target": target, "probe": probe})
        ax.plot(range(1, 9), values, label=label, **probe_style(target, probe))
    ax.set_title(f"Published: {published.LI_PARAMETERS:,} parameters", fontsize=10)
    return tidy(ax, "Layer", _HEADLINE_AXIS)


def plot_accuracy_by_move(ax: Axes, results: dict[str, Any], step: int | None = None) -> Axes:
    """The first probe at its best layer, with its controls."""
    curve = curves(results, step)[0]
    best, colour = curve.best, _style(curve)["color"]
    label = describe_probe(best) + f", layer {best['layer']}" * (not curve.is_outside)
    lines: tuple[tuple[Row, dict[str, Any]], ...] = (
        (best, {"label": label, "color": colour, "linewidth": 2}),
        *((row, CONTROL_STYLES[name]) for name, row in curve.controls.items()),
    )
    for row, style in lines:
        if "by_move" in row:
            line(ax, range(1, 60), row["by_move"], 100, **{"color": GREY} | style)
    return tidy(ax, "Moves played", _axis_label("cell_accuracy", [curve]), legend=True)


def plot_accuracy_through_training(ax: Axes, results: dict[str, Any]) -> Axes:
    """The probe that has been fitted at the most checkpoints."""
    rows = through_training(results)
    last, metric = rows[-1], "f1" if "f1" in rows[-1] else "cell_accuracy"
    label, style = describe_probe(last), probe_style(last["target"], last["probe"])
    steps = [row["step"] for row in rows]
    line(ax, steps, series_of(rows, metric), label=f"{label}, layer {last['layer']}", **style)
    baseline = 100 * results["baselines"][last["target"]][metric]
    if transcript := transcript_row(results, last["target"], last["probe"]):
        ax.axhline(100 * transcript[metric], color=GREY, **CONTROL_STYLES["transcript"])
    ax.axhline(baseline, color=GREY, **CONTROL_STYLES["most_common"])
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return tidy(ax, "Training step", AXIS_LABELS[metric], legend=True)


def plot_transfer(ax: Axes, results: dict[str, Any], step: int | None = None) -> Axes:
    """The first probe of each layer, tried as it is on every other layer."""
    rows = transfer_rows(results, step)
    require(rows, "these probes were not tried on other layers: run train_probe.py on this step")
    layers = sorted({row[name] for row in rows for name in ("layer", "on_layer")})
    grid = np.full((len(layers), len(layers)), np.nan)
    for row in rows:
        grid[layers.index(row["layer"]), layers.index(row["on_layer"])] = 100 * headline(row)
    image = ax.imshow(grid, cmap="cividis")
    shades = np.asarray(image.norm(grid))
    for i, j in np.argwhere(np.isfinite(grid)):
        colour = "black" if shades[i, j] > 0.55 else "white"
        ax.text(j, i, f"{grid[i, j]:.0f}", ha="center", va="center", color=colour, fontsize=9)
    ax.set_xticks(range(len(layers)), map(str, layers))
    ax.set_yticks(range(len(layers)), map(str, layers))
    ax.set(xlabel="Tried on layer", ylabel="Fitted on layer")
    control = transcript_row(results, rows[0]["target"], rows[0]["probe"])
    beside = f" (transcript alone: {headline(control):.0%})" if control else ""
    ax.set_title(describe_probe(rows[0]) + beside, fontsize=10)
    label = _axis_label("f1" if "f1" in rows[0] else "cell_accuracy", curves(results, step)[:1])
    ax.figure.colorbar(image, ax=ax, label=label, shrink=0.85)
    return ax


def _style(curve: Curve) -> dict[str, Any]:
    return probe_style(curve.target, curve.probe, curve.hook, curve.number)


def _places(curve: Curve, layers: list[int]) -> list[int]:
    return [layer - curve.is_outside for layer in layers]


def _axis_label(metric: str, shown: list[Curve]) -> str:
    by_square = all(curve.best.get("outputs", 64) == 64 for curve in shown)
    return AXIS_LABELS[metric] if by_square else AXIS_LABELS[metric].replace("Squares", "Labels")


def _all_have(curve: Curve, metric: str) -> bool:
    rows = (
        *curve.trained.values(),
        *(row for i, row in curve.untrained.items() if i in curve.trained),
        curve.most_common,
    )
    return all(metric in row for row in rows)


def plot_comparison(ax: Axes, rows: Sequence[Row]) -> Axes:
    """The rows of a comparison's probe table, by layer. A band is one standard deviation."""
    for i, row in enumerate(rows):
        style = model_style(row.get("number", i), row.get("n_models", len(rows)))
        label = row["model"] + " (out of date)" * ("out of date" in row.get("warning", ""))
        line(ax, *_by_layer(row, "layer_"), label=as_text(label), **style)
        twin: Any = CONTROL_STYLES["untrained"] | {"label": "", "markersize": 3.5}
        line(ax, *_by_layer(row, "untrained_layer_"), **style | twin)
    if any("untrained" in row for row in rows):
        ax.plot([], [], color=GREY, **CONTROL_STYLES["untrained"])
    for name in ("transcript", "most_common"):
        if controls := [row[name] for row in rows if name in row]:
            ax.axhline(100 * max(controls), color=GREY, **CONTROL_STYLES[name])
    tidy(ax, LAYER_AXIS, AXIS_LABELS["cell_accuracy"])
    ax.legend(frameon=False, fontsize=9, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _by_layer(row: Row, prefix: str) -> tuple[list[int], dict[str, list[Any]]]:
    layers = sorted(int(found[1]) for key in row if (found := re.fullmatch(rf"{prefix}(\d+)", key)))
    mean, sd = (
        np.array([row.get(f"{prefix}{layer}{part}", 0) for layer in layers]) for part in ("", "_sd")
    )
    return layers, {"mean": list(mean), "low": list(mean - sd), "high": list(mean + sd)}
