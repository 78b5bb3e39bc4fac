"""Plots of probes by square."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from othello.engine.notation import CENTRE, NAMES
from othello.support.errors import require
from probing.analyses.probes.captions import describe_probe
from probing.analyses.probes.curves import curves
from probing.display.boards import cover_squares, shade_squares, write_on_square
from probing.display.style import GREY, INK, tidy


def plot_accuracy_by_square(
    ax: Axes, results: dict[str, Any], step: int | None = None, transcript: bool = False
) -> Axes:
    """The first probe in `probes.json`, at its best layer, or on the same scale its control."""
    curve = curves(results, step)[0]
    require(
        curve.transcript or not transcript, "there is no transcript control: run train_probe.py"
    )
    best = curve.best
    require("by_square" in best, f"these results have no scores by square for {curve.target}")
    both = 100 * np.array([x["by_square"]["mean"] for x in (best, curve.transcript or best)], float)
    values, source = (
        both[int(transcript)],
        "transcript alone" if transcript else f"layer {best['layer']}",
    )
    image = shade_squares(ax, values, cmap="cividis", vmin=np.nanmin(both), vmax=np.nanmax(both))
    shades = np.asarray(image.norm(values))
    for square in np.flatnonzero(np.isfinite(values)).tolist():
        write_on_square(ax, square, f"{values[square]:.0f}", is_dark=shades[square] < 0.55)
    cover_squares(ax, np.flatnonzero(np.isnan(values)).tolist())
    ax.set_title(f"{describe_probe(best)}, {source}", fontsize=10)
    ax.figure.colorbar(image, ax=ax, label="Right (%)", shrink=0.85)
    return ax


def plot_probe_directions(ax: Axes, directions: dict[str, Any]) -> Axes:
    """One layer's `directions` in `examples.json`. Lines join squares that are neighbours."""
    points = np.array(directions["points"], float)
    grid = points.reshape(8, 8, 2)
    ax.plot(grid[..., 0].T, grid[..., 1].T, color=INK, linewidth=0.8, alpha=0.55)
    ax.plot(grid[..., 0], grid[..., 1], color=GREY, linewidth=0.8, alpha=0.55, linestyle="--")
    ax.plot([], [], color=INK, linewidth=0.8, label="along a row")
    ax.plot([], [], color=GREY, linewidth=0.8, linestyle="--", label="along a column")
    backing = {"boxstyle": "round,pad=0.1", "facecolor": "white", "alpha": 0.8, "linewidth": 0}
    for square in np.flatnonzero(np.isfinite(points[:, 0])).tolist():
        x, y = points[square]
        weight = "bold" if square in CENTRE else "normal"
        ax.text(x, y, NAMES[square], ha="center", va="center", size=7, weight=weight, bbox=backing)
    first, second = (
        f"Component {number} ({share:.0%} of the variance)"
        for number, share in enumerate(directions["explained"], start=1)
    )
    shown = sum(directions["explained"])
    ax.set_title(f"This plane shows {shown:.0%} of the directions' variance", fontsize=10)
    tidy(ax, first, second, legend=True).grid(False)
    ax.set(xticks=[], yticks=[])
    return ax
