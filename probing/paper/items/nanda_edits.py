"""Nanda et al.'s edit, which adds a probe's direction."""

from contextlib import suppress

from othello.intervals import estimate
from probing.analyses.interventions.config import Method, Plan, TooFewCases
from probing.analyses.interventions.trial import Errors
from probing.display.published import NANDA
from probing.display.sheets import Column
from probing.paper import drawing
from probing.paper.findings import Finding, edit_finding, is_lower, judged, no_worse, unjudged
from probing.paper.item import Shown, item
from probing.paper.items.edit_rows import (
    EDIT_PROTOCOL,
    control_rows,
    plan_columns,
    plan_rows,
    span_in_words,
)
from probing.paper.items.li_edits import best_single_layer, gradient_errors
from probing.paper.measure.edits import CaseSet, Scored, among, first_layers, onwards
from probing.paper.published import NANDA_EDITS
from probing.paper.rows import point, published
from probing.paper.studied import Models, Studied
from probing.paper.tables import Table

_ADDING = (
    "They add layer 6's unit vector for the wanted state, times a constant, to attention outputs. "
    "We add each layer's own direction for the wanted state less the present one, after its block "
    "and in proportion to the activation's norm. Calibration takes the wanted state's alone if "
    f"that is clearly better. {EDIT_PROTOCOL}"
)
_EDITS: dict[str, tuple[CaseSet, Method]] = {
    "flip, add": ("reachable", "add"),
    "flip, gradient": ("reachable", "gradient"),
    "erase, add": ("erase", "add"),
    "erase, gradient": ("erase", "gradient"),
}
_FURTHER_EDITS: dict[str, CaseSet] = {
    "flip after move 30, add": "late",
    "subtract flipped": "just_flipped",
}
_COLUMNS = {
    "error": Column("error", "Edit", ".2f"),
    "null_error": Column("null_error", "No edit", ".2f"),
    "control_error": Column("control_error", "Control", ".2f"),
}


@item(
    "Adding a direction, against gradient descent",
    "Adding a probe's direction edits the board as well as gradient descent does.",
    f"{_ADDING} Our descent takes 20 steps, and theirs 1,000. The last two rows are from their "
    "text. To subtract flipped, we take a disc that has just been flipped, and score against the "
    "board on which it was not.",
    "Their code for subtracting flipped seems to leave some target boards unchanged. Ours all "
    "change.",
)
def nanda_table_2(models: Models) -> Shown:
    studied = models.main
    errors = {}
    plans = {}
    for series, (cases, method) in _EDITS.items():
        plans[series], errors[series] = _best_errors(studied, cases, method)
    for series, cases in _FURTHER_EDITS.items():
        with suppress(TooFewCases):
            plans[series], errors[series] = _best_errors(studied, cases, "add")
    rows = []
    for series, each in errors.items():
        by_key, control = each.against_controls()
        rows += [
            point(series, "error", None, estimate(by_key["error"]), **plan_columns(plans[series])),
            point(series, "null_error", None, estimate(by_key["null_error"]), role="control"),
            point(series, "control_error", None, estimate(by_key[control]), role="control")
            | {"control": control},
        ]
        for metric, value in zip(("error", "null_error"), NANDA_EDITS[series], strict=True):
            rows += published(NANDA, series, metric, [None], [value])
    rows = models.comparable(rows)

    reasons = []
    pairs = []
    for edit in ("flip", "erase"):
        added, descended = (errors[f"{edit}, {method}"].edited[0] for method in ("add", "gradient"))
        pairs.append((added, descended))
        reasons.append(
            f"To {edit}, adding gives {added.mean():.2f} and descent {descended.mean():.2f}."
        )
    if "subtract flipped" in errors:
        reasons.append(
            edit_finding(errors["subtract flipped"], studied.probes, "Subtracting flipped").reason
        )
    caption = "Top-N error after each edit, with no edit, and under its strongest control."
    finding = no_worse(pairs, " ".join(reasons))
    for edit in ("erase", "flip"):
        works = edit_finding(errors[f"{edit}, add"], studied.probes, f"Adding, to {edit},")
        finding = finding.given(works)
    return Shown(rows, Table.of(rows, "", _COLUMNS), finding, caption)


def _best_errors(studied: Studied, cases: CaseSet, method: Method) -> tuple[Plan, Errors]:
    best = studied.edits.calibrated(cases, method)[0]
    if cases != "reachable":
        return best, studied.edits.scored(cases, [best]).of(best)
    return best, (_add_errors(studied) if method == "add" else gradient_errors(studied)).of(best)


def _add_errors(studied: Studied) -> Scored:
    """Of the best plan, of the best single layer, and of the first and the last N layers."""
    plans = studied.edits.calibrated("reachable", "add")
    spans = first_layers(studied.layers) + onwards(studied.layers)
    return studied.edits.scored(
        "reachable", [plans[0], best_single_layer(studied, "add"), *among(plans, spans)]
    )


@item(
    "Error by the number of edited layers",
    "Enough layers must be edited.",
    f"{_ADDING} Each point gets its own size, so a short span may push harder than theirs does.",
    "There is no code for this figure. We read it as Table 2's flip in the first or last N layers.",
)
def nanda_figure_7(models: Models) -> Shown:
    studied = models.main
    plans = studied.edits.calibrated("reachable", "add")
    scored = _add_errors(studied)
    families = {"first N layers": first_layers, "last N layers": onwards}
    rows = []
    for series, spans_of in families.items():
        by_count = sorted(
            (len(plan.layers), plan) for plan in among(plans, spans_of(studied.layers))
        )
        rows += plan_rows(series, scored, dict(by_count), "error")
    rows += control_rows(scored, plans[0], "error")
    rows += published(NANDA, "best edit", "error", [None], [NANDA_EDITS["flip, add"][0]])
    rows = models.comparable(rows)
    figure, _ = drawing.one_panel(models.width, rows, "Layers edited, N", "Top-N error")
    caption = "A disc is flipped by adding a direction after the first or the last N blocks."
    return Shown(rows, figure, _needs_layers(studied), caption)


def _needs_layers(studied: Studied) -> Finding:
    layers = studied.layers
    if len(layers) < 2:
        return unjudged("The model has one layer.")
    plans = studied.edits.calibrated("reachable", "add")
    scored = _add_errors(studied)
    spans = first_layers(layers) + onwards(layers)
    several = next(plan for plan in among(plans, spans) if len(plan.layers) > 1)
    ends = among(plans, [(layers[0],), (layers[-1],)])
    single = best_single_layer(studied, "add")
    many, one, *at_ends = (scored.of(plan).edited[0] for plan in (several, single, *ends))
    reason = (
        f"Editing {span_in_words(several)} gives {many.mean():.2f}. The first or the last layer "
        f"alone gives {min(each.mean() for each in at_ends):.2f} at best, and the best single "
        f"edit, at {span_in_words(single)}, {one.mean():.2f}."
    )
    parts = [all(is_lower(many, each) for each in at_ends), is_lower(many, one)]
    return judged(parts, reason).given(edit_finding(scored.of(plans[0]), studied.probes, "Adding"))
