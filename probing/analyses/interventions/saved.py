"""The format of `interventions.json`, its metrics, and its rows as scores."""

from collections.abc import Iterator

from probing.scores import Metric, Score, labels_of, scores_in
from probing.store import ResultFile, Row

INTERVENTIONS = ResultFile(
    "interventions", key=("source", "cases", "edit", "method", "probe", "play_on")
)

ERRORS = (
    Metric("error", "Error", ".2f", "lower"),
    Metric("null_error", "No edit", ".2f"),
    Metric("random_error", "Random direction", ".2f"),
    Metric("wrong_disc_error", "Wrong disc", ".2f"),
    Metric("logit_edit_error", "Logit edit", ".2f"),
    Metric("unedited_error", "Real board", ".2f", "lower"),
)
GAIN = Metric("gain", "Gain", "z.2f", "higher")


def to_scores(rows: list[Row]) -> Iterator[Score]:
    """The calibrated edit's scores, and as slices those of the edit at each layer alone."""
    for row in rows:
        labels = labels_of(row, "edit", "method", "probe", "cases", "play_on", "file")
        yield from scores_in(row, ERRORS, **labels)
        yield from scores_in(row, [GAIN], **labels, control=row.get("strongest_control"))
        for alone in row["by_layer"]:
            layer = alone["layer"]
            yield from scores_in(row, ERRORS, alone, **labels, layer=layer, slice="one_layer")
