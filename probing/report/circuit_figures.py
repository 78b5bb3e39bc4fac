"""Plots of patching and of single neurons, from rows of `patching.json` and `neurons.json`."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from othello import square_name
from othello.engine.board import OFF_BOARD
from othello.engine.notation import to_squares
from probing.report.board_figures import plot_squares
from probing.report.style import GREY, INK, NotebookFigure, tidy
from probing.store import Row

PART_NAMES = {
    "layer": "whole output",
    "attn": "attention",
    "mlp": "MLP",
    "mamba": "Mamba",
    "lstm": "LSTM",
    "head": "attention head",
}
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
