"""The format of `sae.json`, its metrics, and its rows as scores."""

from collections.abc import Iterator

from probing.scores import Metric, Score, labels_of, scores_in
from probing.store import ResultFile, Row

SAE = ResultFile("sae", key=("layer", "settings.n_features", "settings.k"))
"""`weights` is not in the key, so that an autoencoder and its control are replaced together."""

CONTROLS_WITH_MODEL = ("activations", "probe")
"""The controls that read the same layer as the autoencoder. The others need no model."""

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
    """Only autoencoders have the `weights` "trained" and "untrained". A control has its name."""
    for row in rows:
        labels = labels_of(row, "layer", "hook")
        is_trained = row["weights"] == "trained"
        yield from scores_in(
            row, BOARD_METRICS + FIDELITY_METRICS, **labels, weights=row["weights"]
        )
        for name, control in row["controls"].items():
            if is_trained:
                yield from scores_in(row, BOARD_METRICS, control, **labels, weights=name)
            elif name in CONTROLS_WITH_MODEL:
                yield from scores_in(
                    row, BOARD_METRICS, control, **labels, weights=f"untrained_{name}"
                )
