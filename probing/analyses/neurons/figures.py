"""Plots from `neurons.json`: one neuron as boards, and the R² of all a layer's neurons."""

import math
import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from othello.engine.board import OFF_BOARD
from probing.display.boards import plot_squares
from probing.display.plotted import record
from probing.display.style import (
    GREY,
    INK,
    NotebookFigure,
    small_text,
    tidy,
)
from probing.result_file import Row

_BOARD_TITLES = {
    "top_empty": "Top positions:\nshare empty",
    "top_mine": "Top positions:\nmine less yours",
    "reads_empty": "Input weights:\nempty",
    "reads_mine": "Input weights:\nmine less yours",
    "writes_empty": "Output weights:\nempty",
    "writes_mine": "Output weights:\nmine less yours",
    "writes_move": "Output weights:\nthe move's logit",
}
_MAX_COLUMNS = 4
_TITLE_CHARACTERS_PER_COLUMN = 28
_MIN_COLOUR_LIMIT = 1e-3
_TRAINED_STYLE: dict[str, Any] = {"color": INK, "label": "trained"}
_UNTRAINED_STYLE: dict[str, Any] = {"color": GREY, "linestyle": "--", "label": "untrained model"}


def show_neuron(details: Row) -> Figure:
    """Plot the mean board of a neuron's top positions, and then the neuron's weights by square.

    `details` comes from `NeuronStudy.details`. Each pair of boards shares one colour scale.
    """
    empty, mine, yours = np.array(details["mean_board"])
    boards = {"top_empty": empty, "top_mine": mine - yours} | details["weights"]
    # A square that is never empty, mine or yours lies outside a smaller board.
    outline = "".join("." if total else OFF_BOARD for total in empty + mine + yours)

    n_columns = min(len(boards), _MAX_COLUMNS)
    n_rows = math.ceil(len(boards) / _MAX_COLUMNS)
    figure = NotebookFigure(figsize=(2.6 * n_columns, 0.4 + 2.5 * n_rows), layout="constrained")
    all_values = list(boards.values())
    for i, (name, values) in enumerate(boards.items()):
        pair_start = i - i % 2
        pair = all_values[pair_start : pair_start + 2]
        limit = np.abs(pair).max(initial=_MIN_COLOUR_LIMIT)
        ax = figure.add_subplot(n_rows, n_columns, i + 1)
        plot_squares(ax, values, outline, cmap="RdBu_r", vmin=-limit, vmax=limit)
        ax.set_title(_BOARD_TITLES[name], fontsize=small_text())
        colour_bar = figure.colorbar(ax.images[0], ax=ax, shrink=0.7)
        colour_bar.ax.tick_params(labelsize=small_text(0.7))

    rule = details["rule"] or "no rule"
    title = f"{details['name']}: {rule} (R² {details['rule_r2']:z.2f})"
    figure.suptitle(
        textwrap.fill(title, _TITLE_CHARACTERS_PER_COLUMN * n_columns), fontsize="medium"
    )
    return figure


def plot_rule_scores(ax: Axes, row: Row) -> Axes:
    """Plot every neuron's test R², highest first, for the trained and the untrained model.

    `row` is a row of `neurons.json`.
    """
    trained = [neuron["r2"] for neuron in row["neurons"]]
    untrained = row["untrained"].get("r2", []) if row["untrained"] else []
    for scores, style in ((trained, _TRAINED_STYLE), (untrained, _UNTRAINED_STYLE)):
        if scores:
            percentiles = np.linspace(0, 100, len(scores))
            highest_first = np.sort(scores)[::-1]
            record(ax, style["label"], x=percentiles, y=highest_first)
            if len(scores) == 1:  # one point makes no line
                percentiles, highest_first = np.array([0, 100]), highest_first.repeat(2)
            ax.plot(percentiles, highest_first.clip(0), **style)
    ax.set(xlim=(0, 100), ylim=(0, 1.02))
    xlabel = f"The {row['kind']}, best first (%)"
    return tidy(ax, xlabel, "R² of its tree, held out", legend=bool(trained))
