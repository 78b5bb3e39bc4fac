"""Chooses an edit's layers, scale and variant by a grid search.

The constants in the papers do not transfer to other models, so each model is calibrated.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from models.base import SequenceModel
from othello.intervals import estimate
from probing.analyses.interventions.batches import AnyCases, Batches
from probing.analyses.interventions.config import (
    BETA,
    FEWEST_CASES_TO_JUDGE,
    VARIANTS,
    Method,
    Plan,
)
from probing.analyses.interventions.controls import LogitEdit
from probing.analyses.interventions.regression import Regression
from probing.analyses.interventions.trial import Probes, case_errors, mean_logit_edit_errors

_LOGIT_SCALES = (0.1, 0.2, 0.35, 0.6, 0.8, 1.0, 1.3, 1.7, 2.2, 3.0, 4.0, 6.0)
"""The logit edit has its own scales, so that a narrow `--scale` cannot weaken this control."""

Span = tuple[int, ...]
"""Layers that are edited together."""
_ErrorsByPlan = dict[Plan, np.ndarray]
"""The top-N error of each case."""


class Calibration(NamedTuple):
    """The plans that gave the lowest mean top-N error on the calibration cases."""

    best: Plan
    error: float
    """The best plan's mean error. It is optimistic, since the same cases chose the plan."""
    by_layer: list[Plan]
    """For each layer, the best plan that edits only that layer."""
    by_span: Mapping[Span, Plan] = {}
    """Each span's best plan, from the lowest error to the highest."""


def calibrate(
    model: SequenceModel,
    probes: Probes,
    cases: AnyCases,
    method: Method,
    scales: Sequence[float],
    spans: Sequence[Span] = (),
    beta: float = BETA,
) -> Calibration:
    """Try each scale on each span of the probes' layers, and return the best plans.

    By default a span is one, two or three consecutive layers, or all from some layer onwards.
    The method's variant is then tried on the best span. If it is clearly better there, it gets the
    whole search, and the plans are all of that variant.
    """
    batches = Batches.of(model, cases)
    spans = spans or usual_spans(sorted(probes))
    distinct_scales = sorted(set(scales))

    def errors_of(plans: list[Plan]) -> _ErrorsByPlan:
        return dict(zip(plans, case_errors(model, probes, batches, plans), strict=True))

    plans = [Plan(method, span, scale, beta=beta) for span in spans for scale in distinct_scales]
    errors = errors_of(plans)
    best = _best_of(errors)

    if method in VARIANTS:
        variants = [plan._replace(variant=VARIANTS[method]) for plan in plans]
        tried = errors_of([plan for plan in variants if plan.layers == best.layers])
        if _is_clearly_lower(tried[_best_of(tried)], errors[best]):
            untried = [plan for plan in variants if plan not in tried]
            if untried:
                tried |= errors_of(untried)
            errors = {plan: tried[plan] for plan in variants}
            best = _best_of(errors)

    by_span: dict[Span, Plan] = {}
    for plan in sorted(errors, key=lambda plan: errors[plan].mean()):
        by_span.setdefault(plan.layers, plan)
    by_layer = [by_span[span] for span in spans if len(span) == 1]
    return Calibration(best, float(errors[best].mean()), by_layer, by_span)


def calibrate_logit_edit(
    model: SequenceModel, regression: Regression, cases: AnyCases
) -> LogitEdit:
    """The edit of the logits alone, at the scale that gives the lowest error on these cases."""
    candidates = [LogitEdit(regression, scale) for scale in _LOGIT_SCALES]
    return candidates[mean_logit_edit_errors(model, cases, candidates).argmin()]


def _best_of(errors: _ErrorsByPlan) -> Plan:
    """The plan with the lowest mean error. The first wins a tie."""
    return min(errors, key=lambda plan: errors[plan].mean())


def _is_clearly_lower(errors: np.ndarray, other_errors: np.ndarray) -> bool:
    """Whether the interval of the paired difference, on the same cases, lies wholly below zero."""
    if len(errors) < FEWEST_CASES_TO_JUDGE:
        return False
    return bool(estimate(errors - other_errors).high < 0)


def usual_spans(layers: list[int]) -> list[Span]:
    """The distinct spans to try. Single layers come first, so they win ties."""
    spans: list[Span] = []
    for length in (1, 2, 3, len(layers)):
        for first in range(len(layers)):
            span = tuple(layers[first : first + length])
            if span not in spans:
                spans.append(span)
    return spans
