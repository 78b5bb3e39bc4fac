"""Heat maps of patching and of attribution, and the display names of a model's parts."""

import math
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from othello import square_name
from othello.engine.notation import to_squares
from othello.support.errors import require
from probing.display.style import NotebookFigure, as_text, heat_map, set_title, small_text
from probing.result_file import Row

if TYPE_CHECKING:
    import pandas as pd

PART_NAMES = {
    "layer": "whole output",
    "attn": "attention",
    "mlp": "MLP",
    "mamba": "Mamba",
    "lstm": "LSTM",
    "head": "attention head",
}

_COORDINATES = "position", "head", "neuron", "unit"
_MOST_HEADS_LABELLED = 16
_TICKS_FOR_MANY_HEADS = 8
_MOST_HORIZONTAL_LABELS = 5
_COLUMNS_AN_INCH = 50
"""Few enough for each neuron to get a pixel."""

# In inches.
_PANEL_HEIGHT = 2.8
_NARROWEST_PANEL = 3.6
_WIDEST_PANEL = 40
_WIDEST_SIDE_BY_SIDE = 5
_AXIS_WIDTH = 0.8
_WIDTH_PER_CHARACTER = 0.07
_COLOUR_BAR_WIDTH = 1


def plot_patching(ax: Axes, row: Row, part: str = "layer") -> Axes:
    """Draw the share that patching one kind of part restores, by layer and by move or head.

    All the row's parts share one colour scale, which covers at least -1 to 1.
    """
    grid = row["parts"][part]
    limit = max(np.abs(other["restored"]).max(initial=1) for other in row["parts"].values())
    heat_map(
        ax, grid["restored"], cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", origin="lower"
    )
    ax.set_yticks(range(len(grid["layers"])), [str(layer) for layer in grid["layers"]])
    if part == "head":
        _label_heads(ax, n_heads=len(grid["restored"][0]))
    else:
        _label_moves(ax, row["moves"], row["other_moves"])
    ax.set_ylabel("Layer")
    name = PART_NAMES.get(part, part)
    set_title(ax, name[0].upper() + name[1:])  # `capitalize` would give "Mlp"
    return ax


def show_patching(row: Row) -> Figure:
    """A figure of a result of `patch_games`, with one panel for each kind of part."""
    n_panels = len(row["parts"])
    panel_width = max(_NARROWEST_PANEL, _AXIS_WIDTH + _WIDTH_PER_CHARACTER * len(row["moves"]))
    n_across = 1 if panel_width > _WIDEST_SIDE_BY_SIDE else min(n_panels, 2)
    n_down = math.ceil(n_panels / n_across)
    size = (n_across * panel_width + _COLOUR_BAR_WIDTH, _PANEL_HEIGHT * n_down)

    figure = NotebookFigure(figsize=size, layout="constrained")
    axes: list[Axes] = [
        figure.add_subplot(n_down, n_across, number) for number in range(1, n_panels + 1)
    ]
    for ax, part in zip(axes, row["parts"], strict=True):
        plot_patching(ax, row, part)
    label = f"Share restored, for {row['move']}"
    figure.colorbar(axes[0].images[0], ax=axes, label=label, shrink=0.9)
    return figure


def show_attribution(
    frames: "pd.DataFrame | dict[str, pd.DataFrame]", column: str = "effect"
) -> Figure:
    """A heat map of a result of `attribute`, or of several by title, on one colour scale."""
    by_title = frames if isinstance(frames, dict) else {"": frames}
    require(
        by_title
        and all(column in frame and frame[column].notna().any() for frame in by_title.values()),
        f"there are no values of {column!r} to show",
    )
    limit = max(frame[column].abs().max() for frame in by_title.values()) or 1
    n_columns = max(len(frame) / frame["layer"].nunique() for frame in by_title.values())
    panel_width = np.clip(n_columns / _COLUMNS_AN_INCH, _NARROWEST_PANEL, _WIDEST_PANEL)
    size = len(by_title) * panel_width + _COLOUR_BAR_WIDTH, _PANEL_HEIGHT
    figure = NotebookFigure(figsize=size, layout="constrained")
    axes = figure.subplots(1, len(by_title), squeeze=False)[0]
    for ax, (title, frame) in zip(axes, by_title.items(), strict=True):
        _plot_attribution(ax, frame, column, limit)
        set_title(ax, as_text(title))
    figure.colorbar(axes[0].images[0], ax=axes, label=column.capitalize(), shrink=0.9)
    return figure


def _plot_attribution(ax: Axes, frame: "pd.DataFrame", column: str, limit: float) -> None:
    """A coordinate that has one value in the frame, as after choosing a position, is no axis."""
    varying = [name for name in _COORDINATES if name in frame and frame[name].nunique() > 1]
    require(
        len(varying) <= 1, f"choose one position first: these vary by {' and by '.join(varying)}"
    )
    places = frame[varying[0]].to_numpy() if varying else np.zeros(len(frame), int)
    layers, rows = np.unique(frame["layer"], return_inverse=True)
    grid = np.full((len(layers), places.max() + 1), np.nan)
    grid[rows, places] = frame[column]
    scale = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}
    heat_map(ax, grid, aspect="auto", origin="lower", interpolation="nearest", **scale)
    ax.set_yticks(range(len(layers)), [str(layer) for layer in layers])
    ax.set(xlabel="".join(varying).capitalize(), ylabel="Layer")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if not varying:
        ax.set_xticks([])


def _label_heads(ax: Axes, n_heads: int) -> None:
    spacing = 1 if n_heads <= _MOST_HEADS_LABELLED else n_heads // _TICKS_FOR_MANY_HEADS
    ax.set_xticks(range(0, n_heads, spacing))
    ax.set_xlabel("Head")


def _label_moves(ax: Axes, moves: str, other_moves: str) -> None:
    """Label each position with its move, or with both moves where the two games differ."""
    labels = []
    for square, other_square in zip(to_squares(moves), to_squares(other_moves), strict=True):
        if square == other_square:
            labels.append(square_name(square))
        else:
            labels.append(f"{square_name(square)} / {square_name(other_square)}")
    rotation = 90 if len(labels) > _MOST_HORIZONTAL_LABELS else 0
    ax.set_xticks(range(len(labels)), labels, size=small_text(0.8), rotation=rotation)
    ax.set_xlabel("Move")
