"""A checkpoint's saved probes, as curves."""

from othello.engine.rules import Rules
from probing.analyses.probes.curves import Curve, curves, through_training
from probing.display.results import RunResults
from probing.probe_results import EXAMPLES, PROBES, headline


class ProbeCurves:
    def __init__(self, run: RunResults) -> None:
        self.run, self.step, self.rows = run, run.step, run.all_rows(PROBES)
        has_any = any(row["weights"] == "trained" for row in run.rows(PROBES))
        self.results = PROBES.content(self.rows) if has_any else {}
        self.curves = curves(self.results, run.step) if has_any else []
        self.rules = Rules.of(self.results.get("data"))
        self.examples = [{}, *run.rows(EXAMPLES)][-1]

    def curve(self, target: str = "mine_yours", probe: str = "linear") -> Curve | None:
        wanted = target, probe, None
        return next((x for x in self.curves if (x.target, x.probe, x.hook) == wanted), None)

    @property
    def example_layer(self) -> int | None:
        """The best layer of those that the example games were read from."""
        curve, read = self.curve(), self.examples.get("directions", {})
        rows = [row for row in curve.trained.values() if str(row["layer"]) in read] if curve else []
        return max(rows, key=headline)["layer"] if rows else None

    @property
    def has_training_curve(self) -> bool:
        return bool(self.results) and len(through_training(self.results)) > 2
