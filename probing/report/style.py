"""What the figures share: colours, bands, legends and files."""

import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from othello.storage import atomic_file
from probing.report.curves import COLOURED

# Okabe and Ito's colour-blind-safe palette. Markers repeat the difference, for print in grey.
PALETTE = BLUE, RED, GREEN, PINK, ORANGE, SKY = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
)
MARKERS = "os^DvP"
GREY = "0.35"
_SPARE = "#332288", "#882255", "#44AA99", "#999933", "#661100"  # from Paul Tol's palette


def probe_style(
    target: str, probe: str, hook: str | None = None, number: int = 0
) -> dict[str, Any]:
    """A colour and a marker for each target. An MLP probe's marker is hollow."""
    if target in COLOURED and not hook:
        colour, marker = PALETTE[COLOURED.index(target)], MARKERS[COLOURED.index(target)]
    else:
        colour, marker = _SPARE[number % len(_SPARE)], "X*hp<>"[number % 6]
    fill = colour if probe == "linear" else "white"
    return {"color": colour, "marker": marker, "markerfacecolor": fill}


def series_of(rows: Sequence[dict[str, Any]], name: str) -> dict[str, list[Any]]:
    """One figure of each row, with its interval where there is one."""
    ends = [row.get("intervals", {}).get(name) or (None, None) for row in rows]
    return {
        "mean": [row[name] for row in rows],
        "low": [low for low, _ in ends],
        "high": [high for _, high in ends],
    }


def line(
    ax: Axes, x: Sequence[float], series: dict[str, list[Any]], unit: float = 100, **style: Any
) -> None:
    """A line with its 95% band. A `unit` of 100 shows fractions as percentages."""
    mean, low, high = (unit * np.array(series[part], float) for part in ("mean", "low", "high"))
    (drawn,) = ax.plot(x, mean, **style)
    ax.fill_between(x, low, high, color=drawn.get_color(), alpha=0.2, linewidth=0)


def tidy(ax: Axes, xlabel: str, ylabel: str, legend: bool = False) -> Axes:
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.xaxis.set_major_locator(MaxNLocator(6 if "step" in xlabel.lower() else 10, integer=True, min_n_ticks=1))
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="y", alpha=0.25)
    if legend:
        ax.legend(frameon=False, fontsize=9)
    return ax


def new_figure(
    caption: str, panels: int = 1, width: float = 6.0, height: float = 4.0, **options: Any
) -> tuple[Figure, list[Axes]]:
    """Panels side by side, each `width` inches, under a line that says what was measured."""
    figure = Figure(figsize=(panels * width, height), layout="constrained")
    figure.suptitle(textwrap.fill(caption, int(14.5 * panels * width)), fontsize=9)
    return figure, list(figure.subplots(1, panels, squeeze=False, **options)[0])


def single_figure(
    title: str, plot: Callable[..., Axes], *arguments: Any, height: float = 4.0
) -> Figure:
    figure, (ax,) = new_figure(title, height=height)
    plot(ax, *arguments)
    return figure


def legend_below(figure: Figure, columns: int) -> Figure:
    """One legend for all the panels."""
    entries: dict[str, Any] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries = dict(zip(labels, handles, strict=True)) | entries
    place: Any = "outside lower center"
    figure.legend(entries.values(), entries, loc=place, ncols=columns, frameon=False, fontsize=9)
    return figure


def save_figure(figure: Figure, stem: Path, source: str | None = None) -> None:
    """As PNG and as PDF. With no date in them, equal results give equal files."""
    for kind, metadata in (("png", {"Source": source}), ("pdf", {"CreationDate": None})):
        with atomic_file(stem.with_suffix(f".{kind}")) as partial:
            figure.savefig(partial, format=kind, dpi=160, metadata=metadata)
        figure.set_layout_engine("none")  # laying out is half of the work, and is now done
