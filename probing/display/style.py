"""What all figures share: colours, markers, lines with bands, bars, legends and saving."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context, rcParams, rcParamsDefault
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import offset_copy
from numpy.typing import ArrayLike

from othello.support.storage import atomic_file
from probing.display.plotted import record

# A target or method has the same colour in every figure. Markers differ too, for greyscale print.
# Probe targets use Okabe and Ito's colour-blind-safe palette, and the rest use Paul Tol's.
BLUE = "#0072B2"
RED = "#D55E00"
GREEN = "#009E73"
PINK = "#CC79A7"
ORANGE = "#E69F00"
SKY = "#56B4E9"
MARKERS = "os^DvP"
TARGET_COLOURS = {
    "mine_yours": BLUE,
    "parity": SKY,
    "black_white": RED,
    "flipped": PINK,
    "legal": ORANGE,
    "frontier": GREEN,
}
METHOD_COLOURS = {"add": "#332288", "gradient": "#882255", "regression": "#117733"}
INK = "0.1"
"""The colour of a model's own play."""
GREY = "0.35"
"""The colour of controls."""
COLOURED = ("mine_yours", "black_white", "parity", "flipped", "legal", "frontier")
"""The targets that have the same colour in every figure."""
LAYER_AXIS = "Layer (0 is the embeddings)"

_SPARE_COLOURS = ("#332288", "#44AA99", "#999933", "#661100", "#AA4499")
_SPARE_MARKERS = "X*hp<>"
_PLASMA_END = 0.85  # the rest of the colour map is a yellow too pale to read
_TRUETYPE: Any = {"pdf.fonttype": 42, "ps.fonttype": 42}  # many journals refuse the default, Type 3
_GROUP_WIDTH = 0.8
"""Of the bars at one x, together."""
_BRIGHTNESS_OF_RGB = np.array([0.3, 0.59, 0.11])
_NOTEBOOK_DPI = 96
_FILE_DPI = 160
_SINGLE_WIDTH = 5.0
"""In inches. A figure this narrow fits a phone's screen with its text still readable."""
_SMALLEST_POINTS = 7
_FULL = 0.96
"""The share of a figure's width that a legend may take. It is a little wider in some formats."""
_LABEL_CHARACTERS = 34
"""A longer label of the y axis would not fit a figure that is one column wide."""
_LINES_BELOW_AXES = 3.4
"""The height of the ticks and the label of the x axis, in lines of text."""


class NotebookFigure(Figure):
    """A figure that a notebook can show without pyplot. Its label says what was measured."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=_NOTEBOOK_DPI)
        return image.getvalue()

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with rc_context(_TRUETYPE):
            super().savefig(*arguments, **options)


def users_or(name: Any, ours: Any) -> Any:
    """The value that the user has given one of matplotlib's rcParams, or else ours."""
    return ours if rcParams[name] == rcParamsDefault[name] else rcParams[name]


def small_text(share: float = 0.9) -> float:
    """A size in points for text in cells and other tight places, as a share of the font's."""
    size = rcParams["font.size"]
    return max(share * size, min(size, _SMALLEST_POINTS))


def line_width(factor: float) -> float:
    """A multiple of the usual width of a line."""
    return factor * rcParams["lines.linewidth"]


def marker_size(factor: float) -> float:
    return factor * rcParams["lines.markersize"]


def set_title(ax: Axes, text: str) -> None:
    ax.set_title(text, fontsize=users_or("axes.titlesize", "medium"))


def legend_style() -> dict[str, Any]:
    """A key must be long enough to show the gaps between long dashes."""
    return {
        "frameon": users_or("legend.frameon", False),
        "handlelength": users_or("legend.handlelength", 3.6),
    }


def probe_style(
    target: str, probe: str, hook: str | None = None, number: int = 0
) -> dict[str, Any]:
    """The colour and marker of a probe's curve, as keywords for `plot`. An MLP's marker is hollow.

    A target outside `COLOURED`, or a probe at a `hook`, gets the spare style of that `number`.
    """
    if target in COLOURED and not hook:
        colour = TARGET_COLOURS[target]
        marker = MARKERS[COLOURED.index(target)]
    else:
        colour = _SPARE_COLOURS[number % len(_SPARE_COLOURS)]
        marker = _SPARE_MARKERS[number % len(_SPARE_MARKERS)]
    fill = colour if probe == "linear" else "white"
    return {"color": colour, "marker": marker, "markerfacecolor": fill}


def model_style(number: int, count: int) -> dict[str, Any]:
    """The colour and marker of one of `count` compared models, as keywords for `plot`.

    The colours run in order along a colour map, which suits a sweep.
    """
    colour = colormaps["plasma"](_PLASMA_END * number / max(1, count - 1))
    return {"color": colour, "marker": MARKERS[number % len(MARKERS)]}


def as_text(words: str) -> str:
    """Escape dollar signs, since matplotlib reads the text between two of them as a formula."""
    return words.replace("$", r"\$")


def series_of(rows: Sequence[dict[str, Any]], name: str) -> dict[str, list[Any]]:
    """The metric `name` of each row, as a series for `line`: lists of "mean", "low" and "high".

    "low" and "high" are None for a row that has no interval.
    """
    intervals = [row.get("intervals", {}).get(name) or (None, None) for row in rows]
    return {
        "mean": [row[name] for row in rows],
        "low": [low for low, _ in intervals],
        "high": [high for _, high in intervals],
    }


def line(
    ax: Axes,
    x: Sequence[float],
    series: dict[str, list[Any]],
    unit: float = 100,
    *,
    name: str = "",
    shift: float = 0,
    **style: Any,
) -> None:
    """Plot a series with its 95% band. A `unit` of 100 shows fractions as percentages.

    `name` is its name in the CSV file, by default its label. It is drawn `shift` to the right. A
    series with "sd" has a band of one standard deviation instead.
    """
    mean, low, high = _in_units(series, unit)
    spread = {"low": low, "high": high}
    if "sd" in series:
        spread = {"sd": unit * np.array(series["sd"], float)}
        low, high = mean - spread["sd"], mean + spread["sd"]
    record(ax, name or style.get("label", ""), x=x, y=mean, **spread)
    x = [place + shift for place in x]
    (drawn,) = ax.plot(x, mean, **style)
    if len(mean) != 1:
        ax.fill_between(x, low, high, color=drawn.get_color(), alpha=0.2, linewidth=0)
        return
    # One point makes neither a line nor a band, so it is a dot with an error bar.
    if drawn.get_marker() == "None":
        drawn.set_marker("o")
    if style.get("label"):
        drawn.set_linestyle("none")
    if np.isfinite([low, high]).all():
        ax.vlines(x, low, high, color=drawn.get_color(), linewidth=line_width(0.8))


def points(ax: Axes, x: ArrayLike, y: ArrayLike, name: str = "", **style: Any) -> None:
    """Plot values that have no intervals."""
    record(ax, name or style.get("label", ""), x=x, y=y)
    ax.plot(x, y, **style)


def level(
    ax: Axes, y: float, interval: Sequence[float] | None = None, name: str = "", **style: Any
) -> None:
    """Plot a value that is the same all along the x axis, such as a control's."""
    low, high = interval or (None, None)
    record(ax, name or style.get("label", ""), y=y, low=low, high=high)
    drawn = ax.axhline(y, **style)
    if interval:
        ax.axhspan(*interval, color=drawn.get_color(), alpha=0.2, linewidth=0, zorder=0)


def bars(
    ax: Axes,
    x: Sequence[float],
    series: dict[str, list[Any]],
    unit: float = 100,
    *,
    place: tuple[int, int] = (0, 1),
    name: str = "",
    **style: Any,
) -> None:
    """Plot a series as bars with 95% whiskers. `place` (i, n) makes each the i-th of n at its x."""
    mean, low, high = _in_units(series, unit)
    record(ax, name or style.get("label", ""), x=x, y=mean, low=low, high=high)
    index, count = place
    width = _GROUP_WIDTH / count
    centres = np.asarray(x) + (index + 0.5) * width - _GROUP_WIDTH / 2
    ax.bar(centres, mean, width, **style)
    has_interval = np.isfinite(low)
    ax.vlines(
        centres[has_interval], low[has_interval], high[has_interval], INK, linewidth=line_width(0.8)
    )


def heat_map(ax: Axes, values: ArrayLike, **options: Any) -> AxesImage:
    """Shade a grid of values (rows, columns). Returns the image, for a colour bar."""
    rows, columns = np.indices(np.shape(values))
    record(ax, x=columns, y=rows, value=values)
    return ax.imshow(values, **options)


def write_in_cells(ax: Axes, image: AxesImage, specification: str, size: float = 0.9) -> None:
    """Write each value of a `heat_map` in its cell, in black or white to suit its colour."""
    values: np.ndarray = np.ma.asarray(image.get_array()).filled(np.nan)
    brightness = image.to_rgba(values)[..., :3] @ _BRIGHTNESS_OF_RGB
    for row, column in np.argwhere(np.isfinite(values)):
        colour = "black" if brightness[row, column] > 0.5 else "white"
        text = format(values[row, column], specification)
        ax.text(column, row, text, ha="center", va="center", color=colour, size=small_text(size))


def _in_units(series: dict[str, list[Any]], unit: float) -> list[np.ndarray]:
    """The mean and the interval's ends. What is undefined is NaN."""
    return [unit * np.array(series.get(key), float) for key in ("mean", "low", "high")]


def tidy(ax: Axes, xlabel: str, ylabel: str, legend: bool | str = False) -> Axes:
    """Label the axes and apply the shared look: integer x ticks, a light grid, an open frame.

    A `legend` may name its corner, for a figure that has no room for it below.
    """
    ax.set(xlabel=xlabel, ylabel=ylabel if "\n" in ylabel else fill(ylabel, _LABEL_CHARACTERS))
    max_intervals = 6 if "step" in xlabel.lower() else 10  # step numbers are long
    ax.xaxis.set_major_locator(MaxNLocator(max_intervals, integer=True, min_n_ticks=1))
    ax.spines[["top", "right"]].set_visible(False)
    if not rcParams["axes.grid"]:
        ax.grid(axis="y", alpha=users_or("grid.alpha", 0.25))
    if legend:
        ax.legend(**legend_style(), **_legend_place(ax, "best" if legend is True else legend))
    return ax


def _legend_place(ax: Axes, corner: str) -> dict[str, Any]:
    """Below the axes, if the figure's layout makes room there and the user has chosen no place."""
    figure = ax.figure.figure  # the whole figure, if the axes are in a subfigure
    if figure.get_layout_engine() is None or users_or("legend.loc", None):
        return {"loc": users_or("legend.loc", corner)}
    drop = _LINES_BELOW_AXES * rcParams["font.size"]
    below = offset_copy(ax.transAxes, figure, y=-drop, units="points")
    return {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}


def new_figure(
    caption: str, panels: int = 1, width: float = 6.0, height: float = 4.0, **options: Any
) -> tuple[Figure, list[Axes]]:
    """A figure and its axes: `panels` side by side, each `width` inches wide.

    `caption` says what was measured. It is not drawn, but goes into the report's caption and the
    files' metadata. `options` go to `subplots`.
    """
    figure = NotebookFigure(figsize=(panels * width, height), layout="constrained")
    figure.set_label(caption)
    grid = figure.subplots(1, panels, squeeze=False, **options)
    return figure, list(grid[0])


def single_figure(
    title: str, plot: Callable[..., Axes], *arguments: Any, height: float = 4.0
) -> Figure:
    """A figure of one panel, drawn by `plot(ax, *arguments)`. `title` becomes its caption."""
    figure, (ax,) = new_figure(title, width=_SINGLE_WIDTH, height=height)
    plot(ax, *arguments)
    return with_legend_outside(figure)


def with_legend_outside(figure: Figure) -> Figure:
    """Move the axes' legends below the panels, where no curve can run through them."""
    legends = [legend for ax in figure.axes if (legend := ax.get_legend())]
    for legend in legends:
        legend.remove()
    if legends:
        legend_below(figure, 3)
        extra_inches = figure.legends[0].get_window_extent().height / figure.dpi
        figure.set_figheight(figure.get_figheight() + extra_inches)
    return figure


def legend_below(figure: Figure, columns: int) -> Figure:
    """Add one legend below all the panels, with each label once.

    It has fewer `columns` if that many would be wider than the figure.
    """
    handles_by_label: dict[str, Any] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        # A later panel's labels are listed first, but a repeated label keeps its first handle.
        handles_by_label = dict(zip(labels, handles, strict=True)) | handles_by_label
    place: Any = "outside lower center"
    for n_columns in range(columns, 0, -1):
        legend = figure.legend(
            handles_by_label.values(),
            handles_by_label,
            loc=place,
            ncols=n_columns,
            **legend_style(),
        )
        if n_columns == 1 or legend.get_window_extent().width <= _FULL * figure.bbox.width:
            break
        legend.remove()
    return figure


def save_figure(figure: Figure, stem: Path, source: str | None = None) -> None:
    """Save a figure as PNG and as PDF, with its caption and `source` in the metadata.

    The files hold no date, so equal results give equal files.
    """
    if stem.suffix in (".png", ".pdf"):  # any other dot, as in lr_0.1, is part of the name
        stem = stem.with_suffix("")
    caption = str(figure.get_label()) or None
    metadata_by_format = {
        "png": {"Source": source, "Description": caption},
        "pdf": {"Keywords": source, "Subject": caption, "CreationDate": None},
    }
    for file_format, metadata in metadata_by_format.items():
        file = stem.with_name(f"{stem.name}.{file_format}")
        with atomic_file(file) as partial, rc_context(_TRUETYPE):
            figure.savefig(
                partial,
                format=file_format,
                dpi=users_or("savefig.dpi", _FILE_DPI),
                metadata=metadata,
            )
        figure.set_layout_engine("none")  # layout is half of the work, so do it only once
