"""A checkpoint's saved probe results, arranged as curves for the tables and figures."""

from typing import Any

from othello.engine.rules import Rules
from probing.analyses.probes.curves import Curve, curves, through_training
from probing.display.results import RunResults
from probing.probe_results import EXAMPLES, PROBES, best_of
from probing.result_file import OLD_METHOD, Row

_MIN_TRAINING_POINTS = 3
"""The untrained model and one checkpoint give two points, which is too few for a curve."""


class ProbeCurves:
    """The probe results at a run's chosen step. `results` and `curves` are empty without probes."""

    def __init__(self, run: RunResults) -> None:
        self.run = run
        self.step = run.step
        self.rows = _without_old_targets(run.all_rows(PROBES))
        """The saved rows of every step, with the controls."""
        self.results: dict[str, Any] = {}
        """The content of `probes.json`."""
        self.curves: list[Curve] = []
        if any(row["weights"] == "trained" and row["step"] == run.step for row in self.rows):
            self.results = PROBES.content(self.rows)
            self.curves = curves(self.results, run.step)
        self.rules = Rules.of(self.results.get("data"))
        example_rows = run.rows(EXAMPLES)
        self.examples: Row = example_rows[-1] if example_rows else {}
        """This step's row of `examples.json`, or an empty dict."""

    def curve(self, target: str = "mine_yours", probe: str = "linear") -> Curve | None:
        """The curve of this target and kind of probe, on the layers themselves (with no hook)."""
        for curve in self.curves:
            if curve.target == target and curve.probe == probe and curve.hook is None:
                return curve
        return None

    @property
    def example_layer(self) -> int | None:
        """The best layer, among the layers that `examples.json` has."""
        curve = self.curve()
        if curve is None:
            return None
        example_layers = self.examples.get("directions", {})
        rows = [row for row in curve.trained.values() if str(row["layer"]) in example_layers]
        return best_of(rows)["layer"] if rows else None

    @property
    def has_training_curve(self) -> bool:
        """Whether one probe was fitted at enough checkpoints to plot it through training."""
        return bool(self.results) and len(through_training(self.results)) >= _MIN_TRAINING_POINTS


def _without_old_targets(rows: list[Row]) -> list[Row]:
    """Once the board's probes have been fitted again, other targets' old ones no longer make all of
    the section out of date. The report lists them as still to be measured."""
    current = [row for row in rows if row["stale"] != OLD_METHOD]
    return current if any(row["target"] == "mine_yours" for row in current) else rows
