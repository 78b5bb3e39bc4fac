"""Draws an item's rows at the size at which they are printed."""

import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from probing.display import style
from probing.display.boards import coordinates, draw_discs, draw_grid, mark_wrong, shade_squares
from probing.paper.config import Width
from probing.paper.rows import MEASURED, where
from probing.result_file import Row

INCHES: dict[Width, float] = {"column": 3.25, "page": 6.5}
FOR_PRINT: Any = {
    **dict.fromkeys(["font.size", "axes.titlesize", "axes.labelsize", "figure.titlesize"], 8),
    **dict.fromkeys(["xtick.labelsize", "ytick.labelsize", "legend.fontsize"], 8),
    **dict.fromkeys(["figure.constrained_layout.w_pad", "figure.constrained_layout.h_pad"], 0.02),
    "axes.titlepad": 3,
    "axes.linewidth": 0.6,
    "patch.linewidth": 0.4,
    "lines.linewidth": 1.2,
    "lines.markersize": 3,
    "legend.handlelength": 1.9,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1,
    "legend.labelspacing": 0.25,
    "savefig.dpi": 300,
    "savefig.bbox": "standard",
}
"""Text of 8 points is still above 7 in the narrowest usual column, of 3 inches."""
COLOURS = (style.BLUE, style.RED, style.GREEN, style.PINK)

_PANEL_INCHES = 1.9
_CONTROL_DASHES = ("--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)))
_MOST_MARKERS = 17
_LABEL_CHARACTERS = 46
_TITLE_INCHES = 0.25
_MOST_BOARDS_ACROSS: dict[Width, int] = {"column": 4, "page": 8}


def panels(
    width: Width, count: int = 1, height: float = _PANEL_INCHES, extra: float = 0
) -> tuple[Figure, list[Axes]]:
    """Panels side by side on a page, and one above another in a column."""
    columns = 1 if width == "column" else 2 if count == 4 else count
    rows = count // columns
    if width == "page":
        height *= 1.15
    figure = _figure(width, rows * height + extra)
    figure.set_layout_engine("constrained", hspace=0.06, wspace=0.06)
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def draw_panels(
    width: Width, rows: list[Row], draw: Callable[[Axes, list[Row]], None], height: float
) -> tuple[Figure, list[Axes]]:
    """A panel for the model, for its control and for the published values, above a colour bar."""
    keys = list(dict.fromkeys((row["source"], row["panel"]) for row in rows))
    figure, axes = panels(width, len(keys), height, extra=0.45)
    for ax, (source, panel) in zip(axes, keys, strict=True):
        draw(ax, where(rows, source=source, panel=panel))
        title = panel.capitalize() or "Measured"
        ax.set_title(title if source == MEASURED else f"Published: {source}")
    return figure, axes


def boards(width: Width, rows: int, columns: int, extra: float = 0) -> tuple[Figure, np.ndarray]:
    """Square axes (rows, columns). Columns that do not fit go on below, in more blocks of rows."""
    n_blocks = math.ceil(columns / _MOST_BOARDS_ACROSS[width])
    across = math.ceil(columns / n_blocks)
    side = min((INCHES[width] - 0.25) / across, 1.6)
    figure = _figure(width, n_blocks * (rows * side + _TITLE_INCHES) + extra)
    grid = figure.subplots(n_blocks * rows, across, squeeze=False)
    grid = np.concatenate(np.split(grid, n_blocks), axis=1)
    for ax in grid.flat:
        ax.set_anchor("N")  # or the layout may leave too little room for its title
    for unused in grid[:, columns:].flat:
        unused.remove()
    return figure, grid[:, :columns]


def name_rows(grid: np.ndarray, names: Sequence[str]) -> None:
    """Label each row of `boards`, in every block."""
    for row, name in zip(grid, names, strict=True):
        for ax in row:
            if ax.get_subplotspec().is_first_col():
                ax.set_ylabel(style.as_text(name))


def draw_board(
    ax: Axes, diagram: str, shades: Any = None, truth: str | None = None, **scale: Any
) -> AxesImage | None:
    """A small board, with no coordinates. Squares that differ from `truth` are crossed."""
    image = None
    if shades is None:
        draw_grid(ax)
    else:
        image = shade_squares(ax, np.array(shades, float), **scale)
    draw_discs(ax, diagram, radius=0.38 if shades is None else 0.3)
    if truth:
        mark_wrong(ax, diagram, truth)
    ax.set(xticks=[], yticks=[])
    return image


def mark(ax: Axes, squares: Sequence[int], label: str, marker: str, **options: Any) -> None:
    """Put a marker on some squares, with an entry in the legend."""
    ax.plot(*coordinates(squares), marker, label=label, zorder=6, **options)


def write_in_cell(ax: Axes, x: float, y: float, value: float, is_dark: bool) -> None:
    text = f"{value:z.2f}".replace("0.", ".")
    ax.text(x, y, text, ha="center", va="center", color="white" if is_dark else "black")


def colour_bar(figure: Figure, image: Any, label: str, **options: Any) -> None:
    options |= {
        "location": "bottom",
        "aspect": 35,
        "pad": 0.02,
        "ticks": MaxNLocator(4, steps=[1, 2, 5, 10]),
    }
    options |= {"shrink": INCHES["column"] / figure.get_figwidth(), "panchor": False}
    figure.colorbar(image, ax=figure.axes, label=label, **options)


def draw_curves(
    ax: Axes, rows: list[Row], xlabel: str, ylabel: str, unit: float = 1, styles: Any = None
) -> None:
    """A line for each series. Controls are grey and dashed, and published values are hollow marks.

    `styles`, from `styles_of`, gives a series the same look in several panels.
    """
    for (source, series), look in (styles or styles_of(rows)).items():
        own = where(rows, source=source, series=series)
        if not own:
            continue
        if own[0]["x"] is None:
            style.level(ax, unit * own[0]["value"], **look | {"marker": None})
            continue
        if len(own) > _MOST_MARKERS:
            look = look | {"marker": "None"}
        values = {key: [row[key] for row in own] for key in ("low", "high")}
        values["mean"] = [row["value"] for row in own]
        if all(row.get("sd") is not None for row in own):
            values["sd"] = [row["sd"] for row in own]
        style.line(ax, [row["x"] for row in own], values, unit, **look)
    style.tidy(ax, xlabel, ylabel)
    ax.locator_params(axis="x", steps=[1, 2, 5, 10])


def styles_of(rows: list[Row]) -> dict[tuple[str, str], dict[str, Any]]:
    """The keywords for `plot` of each source and series."""
    roles = {(row["source"], row["series"]): row["role"] for row in rows}
    n_models = list(roles.values()).count("model")
    looks: dict[str, Iterator[dict[str, Any]]] = {
        "model": (_model_look(number, n_models) for number in range(n_models)),
        "control": ({"color": style.GREY, "linestyle": each} for each in cycle(_CONTROL_DASHES)),
        "published": (_published_look(marker) for marker in cycle(style.MARKERS)),
    }
    return {key: next(looks[role]) | {"label": label_of(*key)} for key, role in roles.items()}


def label_of(source: str, series: str) -> str:
    label = series if source == MEASURED else f"{series} (published)"
    # matplotlib leaves out a label that starts with an underscore, as a run's name may.
    if label.startswith("_"):
        label = f" {label}"
    return style.as_text(textwrap.fill(label, _LABEL_CHARACTERS))


def with_legend(figure: Figure, columns: int = 4) -> Figure:
    """Add the legend below the panels, where it can cover nothing."""
    style.legend_below(figure, columns)
    extra_inches = figure.legends[0].get_window_extent().height / figure.dpi
    figure.set_figheight(figure.get_figheight() + extra_inches)
    return figure


def one_panel(
    width: Width, rows: list[Row], xlabel: str, ylabel: str, unit: float = 1
) -> tuple[Figure, Axes]:
    figure, (ax,) = panels(width)
    draw_curves(ax, rows, xlabel, ylabel, unit)
    return with_legend(figure), ax


def several_panels(
    width: Width, rows: list[Row], xlabel: str, ylabel: str, unit: float = 1
) -> Figure:
    """A panel for each of the rows' `panel`, all on one scale."""
    titles = list(dict.fromkeys(row["panel"] for row in rows))
    figure, axes = panels(width, len(titles), height=1.6)
    styles = styles_of(rows)
    for ax, title in zip(axes, titles, strict=True):
        draw_curves(ax, where(rows, panel=title), xlabel, ylabel, unit, styles)
        ax.set_title(style.as_text(title))
    for ax in axes[1:]:
        ax.sharey(axes[0])
    axes[0].autoscale(axis="y")
    return with_legend(figure)


def _figure(width: Width, height: float) -> Figure:
    return style.NotebookFigure(figsize=(INCHES[width], height), layout="constrained")


def _model_look(number: int, count: int) -> dict[str, Any]:
    if count > len(COLOURS):  # many series are layers or widths, which have an order
        return style.model_style(number, count)
    return {"color": COLOURS[number], "marker": style.MARKERS[number]}


def _published_look(marker: str) -> dict[str, Any]:
    hollow = {"marker": marker, "markerfacecolor": "white", "markeredgewidth": 0.6}
    return {"color": style.INK, "linewidth": 0.5, "markersize": 3.5, **hollow}
