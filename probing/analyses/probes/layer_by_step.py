"""The map of probe accuracy by layer and training step. `results` is `probes.json`'s content."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import TwoSlopeNorm

from othello.support.errors import require
from probing.analyses.probes.captions import describe_probe
from probing.analyses.probes.curves import curves, through_training
from probing.analyses.probes.figures import axis_label
from probing.analyses.probes.verdict import judge
from probing.display.parts import Picture
from probing.display.style import (
    LAYER_AXIS,
    as_text,
    heat_map,
    new_figure,
    set_title,
    write_in_cells,
)
from probing.probe_results import headline, headline_metric
from probing.result_file import Row

_FEWEST_STEPS = 3
"""The untrained model and one checkpoint are too few for a map."""
_LEAST_REACH = 5
"""The colours span at least this many points on each side of the control, so that a tiny lead stays
pale."""
_MOST_STEPS_WITH_VALUES = 12
_MOST_STEPS_LABELLED = 20


def layer_by_step_pictures(results: dict[str, Any], title: str) -> Iterator[Picture]:
    """The map, if its probes were fitted."""
    if len({row["step"] for row in _rows(results)}) >= _FEWEST_STEPS:
        figure, (ax,) = new_figure(title, width=6.4, height=4.4)
        plot_accuracy_by_layer_and_step(ax, results)
        caption = "A new probe for each layer of each checkpoint. Step 0 is the untrained model."
        yield Picture("accuracy_by_layer_and_step", figure, caption)


def plot_accuracy_by_layer_and_step(ax: Axes, results: dict[str, Any]) -> Axes:
    """Plot a grid of scores. White is the strongest control, and red is above it."""
    rows = _rows(results)
    require(rows, "no checkpoint has several layers' probes: run train_probe.py --layer_by_step")
    steps = sorted({row["step"] for row in rows})
    layers = sorted({row["layer"] for row in rows})
    grid = np.full((len(layers), len(steps)), np.nan)
    for row in rows:
        grid[layers.index(row["layer"]), steps.index(row["step"])] = 100 * headline(row)

    last = rows[-1]
    (curve,) = (each for each in curves(results, last["step"]) if _is_alike(each.best, last))
    verdict = judge(curve)
    control = 100 * headline(verdict.row)
    lowest = min(np.nanmin(grid), control - _LEAST_REACH)
    highest = max(np.nanmax(grid), control + _LEAST_REACH)
    scale = TwoSlopeNorm(control, lowest, highest)
    image = heat_map(ax, grid, cmap="RdBu_r", norm=scale, aspect="auto", origin="lower")
    if len(steps) <= _MOST_STEPS_WITH_VALUES:
        write_in_cells(ax, image, ".1f", size=0.8)

    ax.set_xticks(range(len(steps)), [f"{step:,}" for step in steps], rotation=90)
    spacing = math.ceil(len(steps) / _MOST_STEPS_LABELLED)
    for place, tick in enumerate(ax.get_xticklabels()):
        tick.set_visible(place % spacing == 0)
    ax.set_yticks(range(len(layers)), [str(layer) for layer in layers])
    ax.set(xlabel="Training step", ylabel=LAYER_AXIS)
    against = f"{control:.1f}% for {verdict.control_name}"
    set_title(ax, as_text(f"{describe_probe(last)}\n(white is {against})"))
    ax.figure.colorbar(image, ax=ax, label=axis_label(headline_metric(last), [curve]), shrink=0.85)
    return ax


def _rows(results: dict[str, Any]) -> list[Row]:
    """Of the probe that was fitted at the most checkpoints, where it has several layers."""
    chosen = through_training(results)[-1]
    rows = [row for row in results["probes"] if _is_alike(row, chosen)]
    n_layers = Counter(row["step"] for row in rows)
    return [row for row in rows if n_layers[row["step"]] > 1]


def _is_alike(row: Row, other: Row) -> bool:
    return all(row.get(key) == other.get(key) for key in ("target", "probe", "hook"))
