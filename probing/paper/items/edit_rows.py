"""Rows of edits' errors, which both papers' items share."""

from collections.abc import Mapping
from typing import Any

from othello.intervals import estimate
from probing.analyses.interventions.config import Plan
from probing.paper.measure.edits import EditMetric, Scored
from probing.paper.rows import point
from probing.result_file import Row

EDIT_PROTOCOL = (
    "The edits go through linear probes of mine and yours, and their size is calibrated on other "
    "games. Without --cases, the cases are generated, with 5 to 30 moves as in Li et al.'s file."
)
_CONTROL_NAMES = {
    "null_error": "no edit",
    "logit_edit_error": "control: logit edit",
    "random_error": "control: random direction",
    "wrong_disc_error": "control: wrong disc",
}


def plan_rows(
    series: str, scored: Scored, plans: Mapping[Any, Plan], metric: EditMetric, **columns: Any
) -> list[Row]:
    """A row for each plan, whose key is its x."""
    return [
        point(series, metric, x, estimate(scored.of(plan, metric).edited[0]), **columns)
        | plan_columns(plan)
        for x, plan in plans.items()
    ]


def plan_columns(plan: Plan) -> Row:
    return {"layers": " ".join(map(str, plan.layers)), "scale": plan.scale, "variant": plan.variant}


def control_rows(scored: Scored, best: Plan, metric: EditMetric, **columns: Any) -> list[Row]:
    """The error with no edit, and that of the best plan's strongest control."""
    by_key, control = scored.of(best, metric).against_controls()
    return [
        point(_CONTROL_NAMES[key], metric, None, estimate(by_key[key]), role="control", **columns)
        for key in dict.fromkeys(["null_error", control])
    ]


def span_in_words(plan: Plan) -> str:
    first, last = plan.layers[0], plan.layers[-1]
    return f"layer {first}" if first == last else f"layers {first} to {last}"
