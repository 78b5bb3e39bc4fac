"""What the figures share: colours, bands, legends and files."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from othello.support.storage import atomic_file

# One colour for one thing, in every figure. Markers repeat the difference, for print in grey.
# What is probed has Okabe and Ito's colour-blind-safe palette, and the rest Paul Tol's.
PALETTE = BLUE, RED, GREEN, PINK, ORANGE, SKY = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
)
MARKERS = "os^DvP"
TARGET_COLOURS = {
    "mine_yours": BLUE,
    "parity": BLUE,  # it is mine and yours as Nanda et al. label them
    "black_white": RED,
    "flipped": PINK,
    "legal": ORANGE,
    "frontier": GREEN,
}
METHOD_COLOURS = {"add": "#332288", "gradient": "#882255", "regression": "#117733"}
INK, GREY = "0.1", "0.35"
"""A model's own play, and controls."""
_SPARE = SKY, "#44AA99", "#999933", "#661100", "#AA4499"
_TRUETYPE: Any = {"pdf.fonttype": 42, "ps.fonttype": 42}  # many journals refuse the default, Type 3
COLOURED = ("mine_yours", "black_white", "parity", "flipped", "legal", "frontier")
"""The targets that have the same colour in every figure."""
LAYER_AXIS = "Layer (0 is the embeddings)"


class NotebookFigure(Figure):
    """A notebook shows it without pyplot. Its label says what it was made from."""

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png", dpi=96)
        return image.getvalue()

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with rc_context(_TRUETYPE):
            super().savefig(*arguments, **options)


def probe_style(
    target: str, probe: str, hook: str | None = None, number: int = 0
) -> dict[str, Any]:
    """A colour and a marker for each target. An MLP probe's marker is hollow."""
    if target in COLOURED and not hook:
        colour, marker = TARGET_COLOURS[target], MARKERS[COLOURED.index(target)]
    else:
        colour, marker = _SPARE[number % len(_SPARE)], "X*hp<>"[number % 6]
    fill = colour if probe == "linear" else "white"
    return {"color": colour, "marker": marker, "markerfacecolor": fill}


def model_style(number: int, count: int) -> dict[str, Any]:
    """The models of a comparison take their colours in order, as suits a sweep."""
    colour = colormaps["plasma"](0.85 * number / max(1, count - 1))
    return {"color": colour, "marker": MARKERS[number % 6]}


def as_text(words: str) -> str:
    """matplotlib would read what stands between two dollar signs as a formula."""
    return words.replace("$", r"\$")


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
    ax.xaxis.set_major_locator(
        MaxNLocator(6 if "step" in xlabel.lower() else 10, integer=True, min_n_ticks=1)
    )
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="y", alpha=0.25)
    if legend:
        ax.legend(frameon=False, fontsize=9)
    return ax


def new_figure(
    caption: str, panels: int = 1, width: float = 6.0, height: float = 4.0, **options: Any
) -> tuple[Figure, list[Axes]]:
    """Panels side by side, each `width` inches. `caption` says what was measured: it goes into
    the report's caption and the files' metadata, and is not drawn."""
    figure = NotebookFigure(figsize=(panels * width, height), layout="constrained")
    figure.set_label(caption)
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
    about = str(figure.get_label()) or None
    png = {"Source": source, "Description": about}
    pdf = {"Keywords": source, "Subject": about, "CreationDate": None}
    for kind, metadata in (("png", png), ("pdf", pdf)):
        with atomic_file(stem.with_suffix(f".{kind}")) as partial, rc_context(_TRUETYPE):
            figure.savefig(partial, format=kind, dpi=160, metadata=metadata)
        figure.set_layout_engine("none")  # laying out is half of the work, and is now done
