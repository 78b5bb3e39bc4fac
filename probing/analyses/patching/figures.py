"""Plots of patching, from rows of `patching.json`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from othello import square_name
from othello.engine.notation import to_squares
from probing.display.style import NotebookFigure
from probing.store import Row

PART_NAMES = {
    "layer": "whole output",
    "attn": "attention",
    "mlp": "MLP",
    "mamba": "Mamba",
    "lstm": "LSTM",
    "head": "attention head",
}


def plot_patching(ax: Axes, row: Row, part: str = "layer") -> Axes:
    """One kind of part, by layer, on a scale that all the row's parts share."""
    grid = row["parts"][part]
    top = max(np.abs(each["restored"]).max(initial=1) for each in row["parts"].values())
    ax.imshow(grid["restored"], cmap="RdBu_r", vmin=-top, vmax=top, aspect="auto", origin="lower")
    ax.set_yticks(range(len(grid["layers"])), map(str, grid["layers"]))
    if part == "head":
        n_heads = len(grid["restored"][0])
        ax.set_xticks(range(0, n_heads, 1 if n_heads <= 16 else n_heads // 8))
    else:
        pairs = zip(to_squares(row["moves"]), to_squares(row["other_moves"]), strict=True)
        names = [" / ".join(map(square_name, dict.fromkeys(pair))) for pair in pairs]
        ax.set_xticks(range(len(names)), names, size=8, rotation=90 * (len(names) > 5))
    ax.set(xlabel="Head" if part == "head" else "Move", ylabel="Layer")
    name = PART_NAMES.get(part, part)
    ax.set_title(name[0].upper() + name[1:], fontsize=10)
    return ax


def show_patching(row: Row) -> Figure:
    """All that `patch_games` gives."""
    count, width = len(row["parts"]), max(3.6, 0.8 + 0.07 * len(row["moves"]))
    columns = 1 if width > 5 else min(count, 2)
    rows = -(-count // columns)
    figure = NotebookFigure(figsize=(columns * width + 1, 2.8 * rows), layout="constrained")
    axes: Any = [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
    for ax, part in zip(axes, row["parts"], strict=True):
        plot_patching(ax, row, part)
    label = f"Share restored, for {row['move']}"
    figure.colorbar(axes[0].images[0], ax=axes, label=label, shrink=0.9)
    return figure
