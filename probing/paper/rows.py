"""The rows of an item's CSV file. Its figure or table is drawn from the same rows."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np

from othello.intervals import Estimate
from probing.result_file import Row

MEASURED = "measured"
Role = Literal["model", "control", "published"]
COLUMNS = ("source", "panel", "series", "metric", "x", "value", "low", "high", "role")
_MIRRORED = "value", "high", "low"


def point(series: str, metric: str, x: Any, value: Estimate | float | None, **columns: Any) -> Row:
    """A measured value. An `x` of None means that it holds all along the axis."""
    mean, low, high = value if isinstance(value, Estimate) else (value, None, None)
    row = dict.fromkeys(COLUMNS) | {"source": MEASURED, "panel": "", "role": "model"}
    row |= {"series": series, "metric": metric, "x": x}
    return row | {"value": _number(mean), "low": _number(low), "high": _number(high)} | columns


def curve(
    series: str, metric: str, xs: Iterable[Any], values: Estimate | Iterable[Any], **columns: Any
) -> list[Row]:
    """A row for each x that has a value."""
    each: Iterable[Any] = map(Estimate, *values) if isinstance(values, Estimate) else values
    rows = [point(series, metric, x, value, **columns) for x, value in zip(xs, each, strict=True)]
    return [row for row in rows if row["value"] is not None]


def published(
    source: str,
    series: str,
    metric: str,
    xs: Iterable[Any],
    values: Iterable[float],
    unit: float = 1,
    **columns: Any,
) -> list[Row]:
    """A paper's values. With a `unit` of 100, percentages become fractions."""
    fractions = [round(value / unit, 6) for value in values]
    return curve(series, metric, xs, fractions, source=source, role="published", **columns)


def saved(scores: Row, metric: str) -> Estimate:
    """A metric of a row that has its interval under `intervals`."""
    low, high = scores.get("intervals", {}).get(metric) or (np.nan, np.nan)
    return Estimate(*np.array([scores[metric], low, high], float))


def complement(row: Row, metric: str) -> Row:
    """The row of one minus this row's share, such as the error for an accuracy."""
    value, low, high = (row[key] if row[key] is None else 1 - row[key] for key in _MIRRORED)
    return row | {"metric": metric, "value": value, "low": low, "high": high}


def where(rows: Iterable[Row], **wanted: Any) -> list[Row]:
    return [row for row in rows if all(row.get(key) == value for key, value in wanted.items())]


def _number(value: Any) -> float | None:
    return None if value is None or np.isnan(value) else float(value)
