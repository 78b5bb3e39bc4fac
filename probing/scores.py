"""Metrics, and the one flat form that every analysis's results take: a score for each metric."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NamedTuple

from probing.result_file import Row

ALL = "all"
"""The `slice` of a score that is over all the positions."""
DEFAULT_LABELS = {"weights": "trained", "slice": ALL}
"""The labels of a score that does not have them."""


class Metric(NamedTuple):
    """A number that an analysis measures. Tables take its title and its format from here."""

    key: str
    """Its key in a saved result, and under that result's "intervals"."""
    title: str
    format: str = ".4g"
    """A format specification. With one that ends in %, the value is a fraction."""
    better: Literal["higher", "lower"] | None = None


class Score(NamedTuple):
    """One value of one metric."""

    result: Row
    """The saved result that it is from, which says how it was measured."""
    labels: Row
    """What it is a score of, such as a layer and a target."""
    metric: Metric
    value: float | None
    """None where the metric is undefined."""
    low: float | None = None
    high: float | None = None
    """The ends of its 95% interval, if it has one."""


def scores_in(
    result: Row, metrics: Iterable[Metric], part: Row | None = None, /, **labels: Any
) -> Iterator[Score]:
    """A score for each of the metrics that the result has, or that a `part` of it has.

    A value that is no number, such as "n/a", counts as undefined.
    """
    values = result if part is None else part
    for metric in metrics:
        if metric.key in values:
            interval = (values.get("intervals") or {}).get(metric.key) or ()
            value = values[metric.key] if isinstance(values[metric.key], int | float) else None
            yield Score(result, labels, metric, value, *interval)


def scores_along(
    result: Row, metric: Metric, series: Row, axis: str, places: Iterable[Any], /, **labels: Any
) -> Iterator[Score]:
    """A score for each place of a saved series, such as `by_move`. `axis` is the places' label."""
    for place, *values in zip(places, series["mean"], series["low"], series["high"], strict=True):
        yield Score(result, labels | {axis: place}, metric, *values)


def select(scores: Iterable[Score], **wanted: Any) -> list[Score]:
    """The scores that have these labels."""
    return [score for score in scores if wanted.items() <= (DEFAULT_LABELS | score.labels).items()]


def cells(scores: Iterable[Score], prefix: str = "") -> Row:
    """One table row: each metric's value under its key, and its interval as `_low` and `_high`."""
    row = {}
    for score in scores:
        key = prefix + score.metric.key
        row[key] = score.value
        if score.low is not None:
            row |= {f"{key}_low": score.low, f"{key}_high": score.high}
    return row


def wide(scores: Iterable[Score], first_cells: Callable[[Row], Row] = lambda _: {}) -> list[Row]:
    """A table row for each result and set of labels: `first_cells(result)`, labels, and `cells`."""
    rows: dict[tuple[Any, ...], Row] = {}
    for score in scores:
        identity = id(score.result), *score.labels.items()
        if identity not in rows:
            rows[identity] = first_cells(score.result) | score.labels
        rows[identity] |= cells([score])
    return list(rows.values())


def float_metrics(results: list[Row]) -> list[Metric]:
    """For an analysis that declares no metrics: one for each key that ever holds a float."""
    keys = (key for result in results for key in result if isinstance(result[key], float))
    return [Metric(key, key) for key in dict.fromkeys(keys)]


def labels_of(result: Row, *keys: str) -> Row:
    """Those of the keys that the result has, with their values."""
    return {key: result[key] for key in keys if key in result}
