"""Whether a model treats one board alike, however it was reached, and tells two boards apart."""

from collections.abc import Iterator

from probing.analyses.coherence.config import CoherenceConfig
from probing.built_in import BuiltIn
from probing.result_file import ResultFile, Row
from probing.scores import Metric, Score, scores_in

COHERENCE = ResultFile("coherence", key=("settings.epsilon", "settings.n_suffixes"), version=1)

METRICS = (
    Metric("compression_precision", "Compression precision", ".1%", "higher"),
    Metric("distinction_precision", "Distinction precision", ".1%", "higher"),
    Metric("distinction_recall", "Distinction recall", ".1%", "higher"),
)


class Coherence(BuiltIn):
    name = "coherence"
    settings = CoherenceConfig
    title = "Compression and distinction"
    layout = COHERENCE

    def scores(self, rows: list[Row]) -> Iterator[Score]:
        for row in rows:
            yield from scores_in(row, METRICS)
            for phase, in_phase in row["by_phase"].items():
                if any(in_phase["n_scored"].values()) or any(in_phase["n_empty"].values()):
                    yield from scores_in(row, METRICS, in_phase, slice=phase)


ANALYSIS = Coherence()
