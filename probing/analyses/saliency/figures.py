"""Plots of saliency maps, from rows of `saliency.json`, and the names of their files."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from othello.engine.notation import SQUARES
from probing.analyses.interventions.captions import edit_caption
from probing.display.boards import coordinates, draw_discs, frame_squares, shade_squares
from probing.display.style import line_width, marker_size, new_figure, points, set_title
from probing.result_file import Row

_SMALLEST_LIMIT = 1e-6
"""Keeps the colour scale from having no width when every saliency is zero."""


def plot_saliency(ax: Axes, row: dict[str, Any]) -> Axes:
    """Draw a row of `saliency.json` as a shaded board.

    A star marks the move, and the discs that the move would turn over are framed.
    """
    shades = 100 * np.array(row["saliency"], float)  # an empty square's None becomes NaN
    limit = max(np.nanmax(np.abs(shades)), _SMALLEST_LIMIT)
    image = shade_squares(ax, shades, cmap="RdBu_r", vmin=-limit, vmax=limit)
    draw_discs(ax, row["board"], radius=0.24)
    frame_squares(
        ax, row["flips"], "flipped by the move", edgecolor="black", linewidth=line_width(1.2)
    )
    square = SQUARES[row["move"]]
    points(
        ax,
        *coordinates([square]),
        "the move",
        marker="*",
        color="black",
        markersize=marker_size(2.7),
    )

    remark = "" if row["is_legal"] else ", illegal"
    set_title(ax, f"Why {row['move']}? (probability {row['probability']:.1%}{remark})")
    label = "Fall in the move's probability when the\ndisc is flipped, less the mean (points)"
    ax.figure.colorbar(image, ax=ax, label=label, shrink=0.85)
    return ax


def saliency_figure(row: Row) -> Figure:
    """A figure with one saliency map."""
    n_moves = len(row["moves"]) // 2  # a transcript has two characters for each move
    figure, (ax,) = new_figure(edit_caption(row, n_moves), width=5.2, height=4.5)
    plot_saliency(ax, row)
    return figure


def saliency_name(row: Row) -> str:
    """The stem of the figure's files. Gradient descent through a linear probe gets no suffix."""
    stem = f"saliency_{row['moves']}_{row['move']}"
    if row["method"] != "gradient":
        return f"{stem}_{row['method']}"
    if row["probe"] == "mlp":
        return f"{stem}_mlp"
    return stem
