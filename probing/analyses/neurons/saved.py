"""The format of `neurons.json`, its metrics, and its rows as scores."""

from collections.abc import Iterator

from probing.scores import Metric, Score, scores_in
from probing.store import ResultFile, Row

NEURONS = ResultFile("neurons", key=("layer", "point"))

METRICS = (
    Metric("n_neurons", "Neurons", ",d"),
    Metric("median_r2", "Median tree R²", "z.2f", "higher"),
    Metric("n_explained", "Explained by a tree", ",d", "higher"),
    Metric("n_lines", "Matching a flanking line", ",d", "higher"),
)


def to_scores(rows: list[Row]) -> Iterator[Score]:
    for row in rows:
        labels = {"layer": row["layer"], "hook": row["point"]}
        yield from scores_in(row, METRICS, **labels)
        yield from scores_in(row, METRICS, row["untrained"] or {}, **labels, weights="untrained")
