"""Reads the values back from a figure, for its CSV file and for a screen reader.

An artist is named by its label. A label that begins with an underscore names it here and keeps it
out of the legend. An artist with no label is named as a reader would name it, from the legend.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.category import StrCategoryLocator
from matplotlib.collections import LineCollection, PathCollection, PolyCollection, QuadMesh
from matplotlib.colors import to_hex
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Rectangle
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator, ScalarFormatter

from probing.store import Row

_COLUMNS = (
    *("panel", "series", "x", "x_label", "y", "y_label", "value", "low", "high"),
    *("x_axis", "y_axis", "value_axis", "source"),
)
_AUTOMATIC_LABEL = re.compile(r"(_child\d+|_container\d+|_nolegend_)?")
"""The labels that matplotlib gives to artists that were given none."""
_DIGITS = 12
"""Enough significant digits for any score, without the noise of multiplying it by 100."""
_MAX_DESCRIBED = 6


def plotted_rows(figure: Figure) -> list[Row]:
    """A row for each point, bar, cell and disc of the figure, in the units of its axes.

    `low` and `high` are the ends of a point's band or error bar. A horizontal line has no `x`.
    """
    source = "; ".join(filter(None, [figure.get_suptitle(), str(figure.get_label())]))
    rows = []
    for number, ax in enumerate(_panels(figure), start=1):
        shared = {
            "panel": _plain(ax.get_title()) or str(number),
            "x_axis": _plain(ax.get_xlabel()),
            "y_axis": _plain(ax.get_ylabel()),
            "source": _plain(source),
        }
        x_labels = _tick_labels(ax.xaxis)
        y_labels = _tick_labels(ax.yaxis)
        for point in _points(ax, _legend_keys(figure)):
            point["x_label"] = _nearest_label(x_labels, point.get("x"))
            point["y_label"] = _nearest_label(y_labels, point.get("y"))
            rows.append(shared | point)
    used = [key for key in _COLUMNS if any(row.get(key) not in (None, "") for row in rows)]
    return [{key: _rounded(row.get(key)) for key in used} for row in rows]


def describe_plot(rows: list[Row]) -> str:
    """What `plotted_rows` holds, in a sentence or two for someone who cannot see the figure."""
    sentences = []
    for key, words in (
        ("panel", "Panels"),
        ("x_axis", "Across"),
        ("y_axis", "Up"),
        ("value_axis", "Shading"),
        ("series", "It shows"),
    ):
        names = [name for name in dict.fromkeys(row.get(key) for row in rows) if name]
        names = [name for name in names if not name.isdigit()]
        if len(names) > _MAX_DESCRIBED:
            names[_MAX_DESCRIBED:] = [f"and {len(names) - _MAX_DESCRIBED} more"]
        if names:
            sentences.append(f"{words}: {'; '.join(names)}.")
    return " ".join(sentences)


def _panels(figure: Figure) -> list[Axes]:
    return [ax for ax in figure.axes if ax.get_label() != "<colorbar>"]


def _points(ax: Axes, keys: dict[Any, str]) -> list[Row]:
    """The panel's points, in the order in which they were drawn."""
    bars = _bars(ax)
    names_by_colour: dict[str, str] = {}
    points: list[Row] = []
    for artist in ax.get_children():
        intervals = _intervals(artist)
        if intervals is not None:
            _attach_intervals(points, intervals)
        elif isinstance(artist, Line2D):
            series = _line_name(artist, keys, names_by_colour)
            points.extend({"series": series} | point for point in _line_points(ax, artist))
        elif artist in bars:
            points.extend(_bar_points(artist, bars[artist], keys))
        else:
            points.extend({"series": _label(artist)} | point for point in _marks(ax, artist))
    return points


def _line_points(ax: Axes, line: Line2D) -> Iterator[Row]:
    xy = np.asarray(line.get_xydata(), float).tolist()
    if line.get_transform() is ax.get_yaxis_transform():
        yield {"y": xy[0][1]}
    elif line.get_transform() is ax.get_xaxis_transform():
        yield {"x": xy[0][0]}
    else:
        yield from ({"x": x, "y": y} for x, y in xy if np.isfinite([x, y]).all())


def _bars(ax: Axes) -> dict[Artist, BarContainer]:
    containers = [each for each in ax.containers if isinstance(each, BarContainer)]
    return {bar: container for container in containers for bar in container}


def _bar_points(bar: Any, container: BarContainer, keys: dict[Any, str]) -> Iterator[Row]:
    series = _label(bar) or _label(container) or keys.get(_look(bar), "")
    x, y = bar.get_center()
    if container.orientation == "horizontal":
        if bar.get_height():  # a bar with no thickness is only a key for the legend
            yield {"series": series, "x": bar.get_width(), "y": y}
    elif bar.get_width():
        yield {"series": series, "x": x, "y": bar.get_height()}


def _marks(ax: Axes, artist: Artist) -> Iterator[Row]:
    """The cells of a heat map, the points of a scatter plot, or a disc, frame or word."""
    if isinstance(artist, AxesImage):
        left, right, bottom, top = artist.get_extent()
        first, last = (top, bottom) if artist.origin == "upper" else (bottom, top)
        n_rows, n_columns = np.asarray(artist.get_array()).shape[:2]
        x_edges = np.linspace(left, right, n_columns + 1)
        yield from _cells(artist, x_edges, np.linspace(first, last, n_rows + 1))
    elif isinstance(artist, QuadMesh):
        corners = np.asarray(artist.get_coordinates())
        yield from _cells(artist, corners[0, :, 0], corners[:, 0, 1])
    elif isinstance(artist, PathCollection):
        yield from ({"x": x, "y": y} for x, y in np.asarray(artist.get_offsets()).tolist())
    elif isinstance(artist, Circle | Rectangle) and _label(artist):
        x, y = np.asarray(artist.get_center()).tolist()
        yield {"x": x, "y": y}
    elif isinstance(artist, Text) and artist.get_transform() is ax.transData and not ax.images:
        x, y = artist.get_unitless_position()
        yield {"series": "text", "x": x, "y": y, "value": _plain(artist.get_text())}


def _cells(image: AxesImage | QuadMesh, x_edges: np.ndarray, y_edges: np.ndarray) -> Iterator[Row]:
    values: np.ndarray = np.ma.filled(np.ma.asarray(image.get_array(), float), np.nan)
    if values.shape != (len(y_edges) - 1, len(x_edges) - 1):  # a photograph, or smooth shading
        return
    colour_bars = [each for each in image.figure.axes if each.get_label() == "<colorbar>"]
    value_axis = ""
    if image.colorbar is not None:
        value_axis = image.colorbar.ax.get_ylabel()
    elif len(colour_bars) == 1:
        value_axis = colour_bars[0].get_ylabel()
    for row, column in np.argwhere(np.isfinite(values)):
        yield {
            "x": x_edges[column : column + 2].mean(),
            "y": y_edges[row : row + 2].mean(),
            "value": values[row, column],
            "value_axis": _plain(value_axis),
        }


def _intervals(artist: Artist) -> dict[float, list[float]] | None:
    """The heights that a band or an error bar reaches at each x. None for any other artist."""
    if isinstance(artist, PolyCollection):
        outlines = [np.asarray(path.vertices) for path in artist.get_paths()]
    elif isinstance(artist, LineCollection):
        outlines = [segment for segment in artist.get_segments() if _is_upright(segment)]
    elif isinstance(artist, Line2D) and _is_error_bar(artist):
        outlines = [np.asarray(artist.get_xydata())]
    else:
        return None
    heights: dict[float, list[float]] = {}
    for outline in outlines:
        for x, y in outline.tolist():
            heights.setdefault(_rounded(x), []).append(y)
    return heights


def _is_error_bar(line: Line2D) -> bool:
    is_bare = not _label(line) and line.get_marker() == "None"
    is_in_data = line.axes is not None and line.get_transform() is line.axes.transData
    return is_bare and is_in_data and _is_upright(np.asarray(line.get_xydata()))


def _is_upright(segment: np.ndarray) -> bool:
    return len(segment) == 2 and segment[0, 0] == segment[1, 0]


def _attach_intervals(points: list[Row], intervals: dict[float, list[float]]) -> None:
    """Give each interval to the last point that was drawn at its x, and that it spans."""
    for x, heights in intervals.items():
        low = _rounded(min(heights))
        high = _rounded(max(heights))
        for point in reversed(points):
            is_candidate = "y" in point and "low" not in point and _rounded(point.get("x")) == x
            if is_candidate and low <= _rounded(point["y"]) <= high:
                point["low"] = low
                point["high"] = high
                break


def _line_name(line: Line2D, keys: dict[Any, str], names_by_colour: dict[str, str]) -> str:
    """Its label. With none, the name of the last line of its colour, and the key of its dashes."""
    colour = to_hex(line.get_color())
    label = _label(line)
    if label:
        names_by_colour[colour] = label
        return label
    return ": ".join(filter(None, [names_by_colour.get(colour), keys.get(_look(line))]))


def _legend_keys(figure: Figure) -> dict[Any, str]:
    """The labels of the empty lines and bars that stand in a legend for a look, by that look.

    A look that two labels share tells nothing, and is left out.
    """
    labels: dict[Any, set[str]] = {}
    for ax in _panels(figure):
        for line in ax.lines:
            if len(np.asarray(line.get_xydata())) == 0:
                labels.setdefault(_look(line), set()).add(_label(line))
        for bar, container in _bars(ax).items():
            if isinstance(bar, Rectangle) and bar.get_width() == bar.get_height() == 0:
                labels.setdefault(_look(bar), set()).add(_label(container))
    return {look: names.pop() for look, names in labels.items() if len(names) == 1}


def _look(artist: Any) -> Any:
    """A bar's hatching, or a line's dashes. `get_linestyle` gives "--" for any custom dashes."""
    if isinstance(artist, Line2D):
        return str(getattr(artist, "_unscaled_dash_pattern", artist.get_linestyle()))
    return "bar", artist.get_hatch()


def _label(artist: Any) -> str:
    label = str(artist.get_label() or "")
    if _AUTOMATIC_LABEL.fullmatch(label):
        return ""
    return _plain(label.removeprefix("_"))


def _tick_labels(axis: Axis) -> dict[float, str]:
    """The names on an axis of categories, by position. An axis of numbers has none."""
    has_fixed_ticks = isinstance(axis.get_major_locator(), FixedLocator | StrCategoryLocator)
    formatter = axis.get_major_formatter()
    if not has_fixed_ticks or isinstance(formatter, ScalarFormatter):
        return {}
    positions = list(axis.get_majorticklocs())
    return dict(zip(positions, map(_plain, formatter.format_ticks(positions)), strict=True))


def _nearest_label(labels: dict[float, str], position: float | None) -> str:
    if position is None or not labels:
        return ""
    nearest = min(labels, key=lambda tick: abs(tick - position))
    return labels[nearest] if abs(nearest - position) < 0.5 else ""


def _plain(text: str) -> str:
    """A figure's text on one line, without the escapes that `as_text` adds."""
    return " ".join(text.replace(r"\$", "$").split())


def _rounded(value: Any) -> Any:
    if not isinstance(value, float):
        return value
    number = float(f"{value:.{_DIGITS}g}")
    return int(number) if number.is_integer() else number
