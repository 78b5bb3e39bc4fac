"""The format of `sae.json`, its metrics, and its rows as scores."""

from collections.abc import Iterator

from probing.scores import Metric, Score, labels_of, scores_in
from probing.store import ResultFile, Row

SAE = ResultFile("sae", key=("layer", "settings.n_features", "settings.k"))
"""`weights` is not in the key, so that an autoencoder and its control are replaced together."""

BOARD_METRICS = (
    Metric("coverage", "Coverage", ".3f", "higher"),
    Metric("reconstruction", "Reconstruction", ".3f", "higher"),
)
FIDELITY_METRICS = (
    Metric("variance_explained", "Variance explained", "z.1%", "higher"),
    Metric("dead_features", "Dead", ".1%", "lower"),
    Metric("spliced_loss", "Loss, replaced", ".3f", "lower"),
)


def to_scores(rows: list[Row]) -> Iterator[Score]:
    for row in rows:
        labels = labels_of(row, "weights", "layer", "hook")
        metrics = BOARD_METRICS + FIDELITY_METRICS
        yield from scores_in(row, metrics, **labels, features="autoencoder")
        for name, control in row["controls"].items():
            yield from scores_in(row, BOARD_METRICS, control, **labels, features=name)
