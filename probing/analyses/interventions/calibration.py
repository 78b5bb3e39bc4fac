"""Chooses an edit's layers and scale by a grid search.

The constants in the papers do not transfer to other models, so each model is calibrated.
"""

from collections.abc import Sequence
from typing import NamedTuple

from models.base import SequenceModel
from probing.analyses.interventions.cases import Cases
from probing.analyses.interventions.config import Method, Plan
from probing.analyses.interventions.trial import Probes, mean_errors


class Calibration(NamedTuple):
    """The plans that gave the lowest mean top-N error on the calibration cases."""

    best: Plan
    error: float
    """The best plan's mean error. It is optimistic, since the same cases chose the plan."""
    by_layer: list[Plan]
    """For each layer, the best plan that edits only that layer."""


def calibrate(
    model: SequenceModel, probes: Probes, cases: Cases, method: Method, scales: Sequence[float]
) -> Calibration:
    """Try each scale on each span of the probes' layers, and return the best plans.

    A span is one, two or three consecutive layers, or all layers from some layer onwards.
    """
    layers = sorted(probes)
    distinct_scales = sorted(set(scales))
    plans = [Plan(method, span, scale) for span in _spans(layers) for scale in distinct_scales]
    errors = mean_errors(model, probes, cases, plans).tolist()
    error_of = dict(zip(plans, errors, strict=True))

    def best_of(candidates: list[Plan]) -> Plan:
        return min(candidates, key=lambda plan: error_of[plan])

    best = best_of(plans)
    by_layer = []
    for layer in layers:
        single_layer_plans = [plan for plan in plans if plan.layers == (layer,)]
        by_layer.append(best_of(single_layer_plans))
    return Calibration(best, error_of[best], by_layer)


def _spans(layers: list[int]) -> list[tuple[int, ...]]:
    """The distinct spans to try. Single layers come first, so they win ties."""
    spans: list[tuple[int, ...]] = []
    for length in (1, 2, 3, len(layers)):
        for first in range(len(layers)):
            span = tuple(layers[first : first + length])
            if span not in spans:
                spans.append(span)
    return spans
