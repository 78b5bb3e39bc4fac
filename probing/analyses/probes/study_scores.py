"""`StudyScores`: the scores, controls and verdict of probes, as Python code reads them."""

from dataclasses import dataclass
from typing import Any

from othello.support.errors import require
from probing.analyses.probes.curves import Curve, curves
from probing.analyses.probes.result import ProbeResult
from probing.analyses.probes.text import probe_table
from probing.analyses.probes.verdict import judge
from probing.metrics import Scores
from probing.probe_results import PROBES
from probing.probes import Probe


@dataclass(repr=False)
class StudyScores:
    """`print` shows the table. `scores`, `cell_accuracy`, `r2`, `probe` and `verdict` are those of
    the best layer."""

    _result: ProbeResult

    @property
    def results(self) -> dict[str, Any]:
        """In the form of `probes.json`, which the plots take."""
        return PROBES.content(self._result.to_rows())

    @property
    def scores(self) -> Scores:
        return self._curve.best

    @property
    def cell_accuracy(self) -> float:
        require("r2" not in self.scores, "a numeric target has no accuracy: its score is .r2")
        return self.scores["cell_accuracy"]

    @property
    def r2(self) -> float:
        """R squared, the score of a numeric target."""
        require("r2" in self.scores, "a target with classes has no R squared: use .cell_accuracy")
        return self.scores["r2"]

    @property
    def layer(self) -> int:
        """The layer whose probe scores best."""
        return self.scores["layer"]

    @property
    def probes(self) -> dict[int, Probe]:
        """The trained model's probes by layer, on the CPU."""
        return {
            scored.layer: scored.probe
            for scored in self._result.probes
            if scored.name.weights == "trained"
        }

    @property
    def probe(self) -> Probe:
        return self.probes[self.layer]

    @property
    def controls(self) -> dict[str, Scores]:
        """The scores of `neighbourhood`, `transcript`, `untrained`, `most_common`, `shuffled`, and
        of each control from `define_control`."""
        return self._curve.controls

    @property
    def verdict(self) -> str:
        """The probe's lead over its strongest control, as a sentence."""
        return judge(self._curve).in_words()

    def __repr__(self) -> str:
        return probe_table(self.results)

    @property
    def _curve(self) -> Curve:
        return curves(self.results)[0]
