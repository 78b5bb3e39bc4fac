"""Plots of probes by square: each square's accuracy, and a PCA of the squares' directions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from othello.engine.notation import CENTRE, NAMES
from othello.support.errors import require
from probing.analyses.probes.captions import describe_probe
from probing.analyses.probes.curves import curves
from probing.analyses.probes.verdict import judge
from probing.display.boards import cover_squares, shade_squares, write_on_square
from probing.display.plotted import record
from probing.display.style import GREY, INK, line_width, set_title, small_text, tidy

_DARK_BELOW = 0.55
"""The colour map is dark below this point of its range, and needs light text."""


def plot_accuracy_by_square(
    ax: Axes,
    results: dict[str, Any],
    step: int | None = None,
    transcript: bool = False,
    strongest_control: bool = False,
) -> Axes:
    """Plot each square's accuracy, for the first probe in `probes.json` at its best layer.

    With `transcript` or `strongest_control`, plot that control instead, on the same colour scale.
    """
    curve = curves(results, step)[0]
    if transcript:
        require(curve.transcript, "there is no transcript control: run train_probe.py")
    best = curve.best
    require("by_square" in best, f"these results have no scores by square for {curve.target}")

    verdict = judge(curve)
    if strongest_control:
        require("by_square" in verdict.row, f"{verdict.control_name} has no scores by square")
        shown = verdict.row
        source = verdict.control_name
    elif transcript and curve.transcript:
        shown = curve.transcript
        source = "transcript alone"
    else:
        shown = best
        source = f"layer {best['layer']}"
    percentages = 100 * np.array(shown["by_square"]["mean"], float)
    rows = [best, curve.transcript or best, verdict.row]
    scale = 100 * np.array([row["by_square"]["mean"] for row in rows if "by_square" in row], float)

    image = shade_squares(
        ax, percentages, cmap="cividis", vmin=np.nanmin(scale), vmax=np.nanmax(scale)
    )
    shades = np.asarray(image.norm(percentages))
    for square in np.flatnonzero(np.isfinite(percentages)).tolist():
        is_dark = shades[square] < _DARK_BELOW
        write_on_square(ax, square, f"{percentages[square]:.0f}", is_dark=is_dark)
    cover_squares(ax, np.flatnonzero(np.isnan(percentages)).tolist())
    set_title(ax, f"{describe_probe(best)},\n{source}")
    ax.figure.colorbar(image, ax=ax, label="Right (%)", shrink=0.85)
    return ax


def plot_probe_directions(ax: Axes, directions: dict[str, Any]) -> Axes:
    """Plot one layer's `directions` from `examples.json`. Lines join neighbouring squares."""
    places = np.array(directions["points"], float)
    grid = places.reshape(8, 8, 2)
    grid_x, grid_y = grid[..., 0], grid[..., 1]
    ax.plot(grid_x.T, grid_y.T, color=INK, linewidth=line_width(0.5), alpha=0.55)
    ax.plot(grid_x, grid_y, color=GREY, linewidth=line_width(0.5), alpha=0.55, linestyle="--")
    # Two empty lines give the legend one entry for each direction.
    ax.plot([], [], color=INK, linewidth=line_width(0.5), label="along a row")
    ax.plot([], [], color=GREY, linewidth=line_width(0.5), linestyle="--", label="along a column")

    backing = {"boxstyle": "round,pad=0.1", "facecolor": "white", "alpha": 0.8, "linewidth": 0}
    for square in np.flatnonzero(np.isfinite(places[:, 0])).tolist():
        x, y = places[square]
        record(ax, NAMES[square], x=x, y=y)
        weight = "bold" if square in CENTRE else "normal"
        ax.text(
            x,
            y,
            NAMES[square],
            ha="center",
            va="center",
            size=small_text(0.7),
            weight=weight,
            bbox=backing,
        )

    first_share, second_share = directions["explained"]
    total_share = first_share + second_share
    set_title(ax, f"This plane shows {total_share:.0%} of the directions' variance")
    xlabel = f"Component 1 ({first_share:.0%} of the variance)"
    ylabel = f"Component 2 ({second_share:.0%} of the variance)"
    tidy(ax, xlabel, ylabel, legend=True)
    ax.grid(False)
    ax.set(xticks=[], yticks=[])
    return ax
