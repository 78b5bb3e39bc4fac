"""Figures. Each plot is a function that takes and returns matplotlib axes."""

import textwrap
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from othello.storage import atomic_file
from probing.report.captions import probes_caption
from probing.report.curves import curves

# Okabe and Ito's colour-blind-safe palette. Markers repeat the difference, for print in grey.
_STYLES = {
    "mine_yours": ("#0072B2", "o", "mine / yours"),
    "black_white": ("#D55E00", "s", "black / white"),
    "parity": ("#009E73", "^", "mine / yours by parity"),
    "flipped": ("#CC79A7", "D", "flipped"),
    "legal": ("#E69F00", "v", "legal"),
}
_AXIS_LABELS = {"cell_accuracy": "Squares right (%)", "board_accuracy": "Whole boards right (%)"}


def plot_accuracy_by_layer(
    ax: Axes, results: dict[str, Any], metric: str = "cell_accuracy", step: int | None = None
) -> Axes:
    """Probe accuracy by layer with both controls, from the contents of `probes.json`."""
    for curve in curves(results, step):
        colour, marker, name = _STYLES[curve.target]
        layers = sorted(curve.trained)
        trained, untrained = (
            [100 * rows[i][metric] for i in layers] for rows in (curve.trained, curve.untrained)
        )
        fill = colour if curve.probe == "linear" else "white"
        style: dict[str, Any] = {"color": colour, "marker": marker, "markerfacecolor": fill}
        ax.plot(
            layers, trained, linewidth=2, label=f"{name}, {curve.probe} probe", zorder=3, **style
        )
        ax.plot(layers, untrained, linestyle="--", linewidth=1.2, markersize=3.5, **style)
        ax.axhline(100 * curve.most_common[metric], color=colour, linestyle=":", linewidth=1.2)
    ax.set(xlabel="Layer (0 is the embeddings)", ylabel=_AXIS_LABELS[metric])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="y", alpha=0.25)
    return ax


def accuracy_figure(results: dict[str, Any], step: int | None = None) -> Figure:
    figure = Figure(figsize=(9, 4.3), layout="constrained")
    for ax, metric in zip(figure.subplots(1, 2), _AXIS_LABELS, strict=True):
        plot_accuracy_by_layer(ax, results, metric, step)
    controls = [
        Line2D([], [], color="0.3", linestyle="--", label="same probe, untrained model"),
        Line2D([], [], color="0.3", linestyle=":", label="most common state"),
    ]
    handles = figure.axes[0].get_legend_handles_labels()[0] + controls
    figure.legend(handles=handles, loc="outside lower center", ncols=4, frameon=False, fontsize=9)
    figure.suptitle(textwrap.fill(probes_caption(results, step), 110), fontsize=10)
    return figure


def save_figure(figure: Figure, stem: Path) -> None:
    """As PNG and as PDF. With no date in them, equal results give equal files."""
    for kind, metadata in (("png", {}), ("pdf", {"CreationDate": None})):
        with atomic_file(stem.with_suffix(f".{kind}")) as partial:
            figure.savefig(partial, format=kind, dpi=160, metadata=metadata)
