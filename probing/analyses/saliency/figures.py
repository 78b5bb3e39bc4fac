"""Plots of saliency maps, from rows of `saliency.json`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from othello.engine.notation import SQUARES
from probing.analyses.interventions.captions import edit_caption
from probing.display.boards import coordinates, draw_discs, frame_squares, shade_squares
from probing.display.style import new_figure
from probing.store import Row


def plot_saliency(ax: Axes, row: dict[str, Any]) -> Axes:
    """A row of `saliency.json`. The star is the move, and the discs that it turns are framed."""
    values = 100 * np.array(row["saliency"], float)
    limit = max(np.nanmax(np.abs(values)), 1e-6)
    image = shade_squares(ax, values, cmap="RdBu_r", vmin=-limit, vmax=limit)
    draw_discs(ax, row["board"], radius=0.24)
    frame_squares(ax, row["flips"], edgecolor="black", linewidth=1.8)
    ax.plot(*coordinates([SQUARES[row["move"]]]), "*", color="black", markersize=16)
    legal = "" if row["is_legal"] else ", illegal"
    ax.set_title(f"Why {row['move']}? (probability {row['probability']:.0%}{legal})", fontsize=10)
    label = "Fall in its probability when the disc\nis flipped, less the mean (points)"
    ax.figure.colorbar(image, ax=ax, label=label, shrink=0.85)
    return ax


def saliency_figure(row: Row) -> Figure:
    figure, (ax,) = new_figure(edit_caption(row, len(row["moves"]) // 2), 1, 5.2, 4.5)
    plot_saliency(ax, row)
    return figure


def saliency_name(row: Row) -> str:
    how = f"_{row['method']}" if row["method"] != "gradient" else "_mlp" * (row["probe"] == "mlp")
    return f"saliency_{row['moves']}_{row['move']}{how}"
