"""The sparse autoencoder analysis: how much of the board is found in a layer without labels."""

from collections.abc import Iterator

from probing.analyses.sae.config import SaeConfig
from probing.built_in import BuiltIn
from probing.result_file import ResultFile, Row
from probing.scores import Metric, Score, labels_of, scores_in

SAE = ResultFile("sae", key=("layer", "settings.n_features", "settings.k"), version=1)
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
METRICS = BOARD_METRICS + FIDELITY_METRICS


class SparseAutoencoders(BuiltIn):
    name = "sae"
    settings = SaeConfig
    title = "Sparse autoencoders"
    layout = SAE

    def scores(self, rows: list[Row]) -> Iterator[Score]:
        """The `weights` of an autoencoder are "trained" or "untrained". A control has its name."""
        for row in rows:
            labels = labels_of(row, "layer", "hook")
            yield from scores_in(row, METRICS, **labels, weights=row["weights"])
            for name, control in row["controls"].items():
                if row["weights"] == "trained":
                    yield from scores_in(row, METRICS, control, **labels, weights=name)
                elif name in CONTROLS_WITH_MODEL:
                    yield from scores_in(
                        row, METRICS, control, **labels, weights=f"untrained_{name}"
                    )


ANALYSIS = SparseAutoencoders()
