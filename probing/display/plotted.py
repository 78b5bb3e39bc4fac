"""The values that a figure was drawn from, for its CSV file and for a screen reader.

The functions that draw, in `style.py` and `boards.py`, `record` what they are given. So a value is
never changed by how it is drawn, as when bars are moved apart.
"""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

from probing.result_file import Row

_COLUMNS = (
    *("panel", "series", "x", "x_label", "y", "y_label", "value", "low", "high", "sd"),
    *("x_axis", "y_axis", "value_axis", "source"),
)
_DIGITS = 12
"""Enough significant digits for any score, without the noise of multiplying it by 100."""
_MAX_DESCRIBED = 6
_RECORDED: WeakKeyDictionary[Axes, list[Row]] = WeakKeyDictionary()


def record(ax: Axes, series: str = "", **columns: Any) -> None:
    """Note a series' points, in the units of the axes: `x`, `y`, `value`, `low`, `high` and `sd`.

    Each is a number or an array. A point whose `y` or `value` is undefined is left out.
    """
    arrays = np.broadcast_arrays(*(np.asarray(values, float) for values in columns.values()))
    points = _RECORDED.setdefault(ax, [])
    for values in zip(*(array.ravel().tolist() for array in arrays), strict=True):
        point = dict(zip(columns, map(_rounded, values), strict=True))
        if None not in (point.get("y", 0), point.get("value", 0)):
            points.append({"series": _plain(series), **point})


def plotted_rows(figure: Figure) -> list[Row]:
    """A row for each recorded point, with the names of its panel and its axes.

    `low` and `high` are the ends of a point's 95% interval. A horizontal line has no `x`. A panel
    of published values names their source with `ax.set_label`.
    """
    source = "; ".join(filter(None, [figure.get_suptitle(), str(figure.get_label())]))
    panels = [ax for ax in figure.axes if ax in _RECORDED]
    rows = []
    for number, ax in enumerate(panels, start=1):
        shared = {
            "panel": _plain(ax.get_title()) or str(number),
            "x_axis": _plain(ax.get_xlabel()),
            "y_axis": _plain(ax.get_ylabel()),
            "value_axis": _value_axis(ax, panels),
            "source": _plain(str(ax.get_label()) or source),
        }
        x_labels = _tick_labels(ax.xaxis)
        y_labels = _tick_labels(ax.yaxis)
        for point in _RECORDED[ax]:
            labels = {
                "x_label": x_labels.get(point.get("x")),
                "y_label": y_labels.get(point.get("y")),
            }
            rows.append(shared | point | labels)
    used = [key for key in _COLUMNS if any(row.get(key) not in (None, "") for row in rows)]
    return [{key: row.get(key) for key in used} for row in rows]


def describe_plot(rows: list[Row]) -> str:
    """What a figure's rows hold, in a sentence or two for someone who cannot see the figure."""
    sentences = []
    for key, words in (
        ("panel", "Panels"),
        ("x_axis", "Across"),
        ("y_axis", "Up"),
        ("value_axis", "Shading"),
        ("series", "It shows"),
    ):
        names = [str(name) for name in dict.fromkeys(row.get(key) for row in rows) if name]
        names = [name for name in names if not name.isdigit()]
        if len(names) > _MAX_DESCRIBED:
            names[_MAX_DESCRIBED:] = [f"and {len(names) - _MAX_DESCRIBED} more"]
        if names:
            sentences.append(f"{words}: {'; '.join(names)}.")
    return " ".join(sentences)


def _value_axis(ax: Axes, panels: list[Axes]) -> str:
    """The label of the panel's colour bar, or else of the one that the panels share."""
    bars = [image.colorbar for each in (ax, *panels) for image in each.images if image.colorbar]
    return _plain(bars[0].ax.get_ylabel()) if ax.images and bars else ""


def _tick_labels(axis: Axis) -> dict[Any, str]:
    """The names on an axis of categories, by position. An axis of numbers has none."""
    if not isinstance(axis.get_major_locator(), FixedLocator):
        return {}
    positions = list(axis.get_majorticklocs())
    labels = axis.get_major_formatter().format_ticks(positions)
    return dict(zip(positions, map(_plain, labels), strict=True))


def _plain(text: str) -> str:
    """A figure's text on one line, without the escapes that `as_text` adds."""
    return " ".join(text.replace(r"\$", "$").split())


def _rounded(value: float) -> float | None:
    if not np.isfinite(value):
        return None
    number = float(f"{value:.{_DIGITS}g}")
    return int(number) if number.is_integer() else number
