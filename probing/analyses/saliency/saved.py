"""The format of `saliency.json`, its metrics, and its rows as scores."""

from collections.abc import Iterator

from othello.engine.notation import NAMES
from probing.scores import Metric, Score, labels_of, scores_in
from probing.store import ResultFile, Row

SALIENCY = ResultFile("saliency", key=("moves", "move", "method", "probe"))

_PROBABILITY = Metric("probability", "Probability of the move", ".1%")
_SALIENCY = Metric("saliency", "Saliency", "+z.3f")


def to_scores(rows: list[Row]) -> Iterator[Score]:
    for row in rows:
        labels = labels_of(row, "moves", "move", "method", "probe")
        yield from scores_in(row, [_PROBABILITY], **labels)
        for square, value in zip(NAMES, row["saliency"], strict=True):
            if value is not None:
                yield Score(row, labels | {"square": square}, _SALIENCY, value)
