"""The format of `coherence.json`, its metrics, and its rows as scores."""

from collections.abc import Iterator

from probing.scores import Metric, Score, scores_in
from probing.store import ResultFile, Row

COHERENCE = ResultFile("coherence", key=("settings.epsilon", "settings.n_suffixes"))

METRICS = (
    Metric("compression_precision", "Compression precision", ".1%", "higher"),
    Metric("distinction_precision", "Distinction precision", ".1%", "higher"),
    Metric("distinction_recall", "Distinction recall", ".1%", "higher"),
)


def to_scores(rows: list[Row]) -> Iterator[Score]:
    for row in rows:
        yield from scores_in(row, METRICS)
        for phase, in_phase in row["by_phase"].items():
            yield from scores_in(row, METRICS, in_phase, slice=phase)
