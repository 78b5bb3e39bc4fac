"""Chooses an edit's layers and scale. The papers' constants do not transfer to other models."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from models.base import SequenceModel
from probing.analyses.interventions.cases import Cases
from probing.analyses.interventions.config import Method, Plan
from probing.analyses.interventions.trial import Probes, mean_errors


class Calibration(NamedTuple):
    best: Plan
    error: float
    """The best plan's mean error on the calibration cases, which flatters it."""
    by_layer: list[Plan]
    """For each layer, the best plan that edits it alone."""


def calibrate(
    model: SequenceModel, probes: Probes, cases: Cases, method: Method, scales: Sequence[float]
) -> Calibration:
    """Tries each scale on one, two and three layers in a row, and on all from each layer on."""
    layers = sorted(probes)
    spans = _distinct(
        tuple(layers[first : first + count])
        for count in (1, 2, 3, len(layers))
        for first in range(len(layers))
    )
    plans = [Plan(method, span, scale) for span in spans for scale in sorted(set(scales))]
    errors = dict(zip(plans, mean_errors(model, probes, cases, plans).tolist(), strict=True))
    best = min(plans, key=errors.__getitem__)
    by_layer = [
        min((plan for plan in plans if plan.layers == (layer,)), key=errors.__getitem__)
        for layer in layers
    ]
    return Calibration(best, errors[best], by_layer)


def _distinct(spans: Iterable[tuple[int, ...]]) -> list[tuple[int, ...]]:
    return list(dict.fromkeys(spans))
