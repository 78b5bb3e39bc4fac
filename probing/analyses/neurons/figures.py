"""Plots of single neurons, from rows of `neurons.json`."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from othello.engine.board import OFF_BOARD
from probing.display.boards import plot_squares
from probing.display.style import GREY, INK, NotebookFigure, tidy
from probing.store import Row

_BOARD_TITLES = {
    "top_empty": "Top positions:\nshare empty",
    "top_mine": "Top positions:\nmine less yours",
    "reads_empty": "Input weights:\nempty",
    "reads_mine": "Input weights:\nmine less yours",
    "writes_empty": "Output weights:\nempty",
    "writes_mine": "Output weights:\nmine less yours",
    "writes_move": "Output weights:\nthe move's logit",
}
_UNTRAINED: dict[str, Any] = {"color": GREY, "linestyle": "--", "label": "untrained model"}


def show_neuron(details: Row) -> Figure:
    """The mean of its top positions, and then its weights. Each pair of boards has one scale."""
    empty, mine, yours = np.array(details["mean_board"])
    boards = {"top_empty": empty, "top_mine": mine - yours} | details["weights"]
    outline = "".join("." if total else OFF_BOARD for total in empty + mine + yours)
    columns, rows = min(len(boards), 4), -(-len(boards) // 4)
    figure = NotebookFigure(figsize=(2.6 * columns, 0.4 + 2.5 * rows), layout="constrained")
    for i, (name, values) in enumerate(boards.items()):
        top = np.abs([*boards.values()][i - i % 2 :][:2]).max(initial=1e-3)
        ax = figure.add_subplot(rows, columns, i + 1)
        plot_squares(ax, values, outline, cmap="RdBu_r", vmin=-top, vmax=top)
        ax.set_title(_BOARD_TITLES[name], fontsize=9)
        figure.colorbar(ax.images[0], ax=ax, shrink=0.7).ax.tick_params(labelsize=7)
    title = f"{details['name']}: {details['rule'] or 'no rule'} (R² {details['rule_r2']:.2f})"
    figure.suptitle(textwrap.fill(title, 28 * columns), fontsize=10)
    return figure


def plot_rule_scores(ax: Axes, row: Row) -> Axes:
    """A row of `neurons.json`: how many neurons a tree explains how well, trained and untrained."""
    trained = [each["r2"] for each in row["neurons"]]
    untrained = (row["untrained"] or {}).get("r2", [])
    for scores, style in ((trained, {"color": INK, "label": "trained"}), (untrained, _UNTRAINED)):
        if scores:
            ax.plot(np.linspace(0, 100, len(scores)), np.sort(scores)[::-1].clip(0), **style)
    ax.set(xlim=(0, 100), ylim=(0, 1.02))
    return tidy(ax, f"The {row['kind']}, best first (%)", "R² of its tree, held out", bool(trained))
