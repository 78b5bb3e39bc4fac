"""Li et al.'s edit, by the first layer that it is made at and by its beta."""

from probing.analyses.interventions.config import Method, Plan
from probing.display.published import INTERVENTIONS, LI
from probing.paper import drawing
from probing.paper.findings import (
    Finding,
    edit_finding,
    edit_lead,
    is_lower,
    judged,
    no_worse,
    unjudged,
)
from probing.paper.item import Shown, item
from probing.paper.items.edit_rows import EDIT_PROTOCOL, control_rows, plan_rows, span_in_words
from probing.paper.measure.edits import CaseSet, EditMetric, Scored, among, onwards
from probing.paper.published import LI_BEST_FIRST_LAYER, LI_ERROR_BY_BETA
from probing.paper.rows import complement, published
from probing.paper.studied import Models, Studied
from probing.paper.tables import Table
from probing.result_file import Row

LI_EDIT = (
    "Li et al. descend for 1,000 steps at each layer, through an MLP probe of black and white. We "
    "take 20 steps, by Adam or, if calibration finds that clearly better, along the gradient. "
    f"{EDIT_PROTOCOL}"
)
_CURVES = (
    " Only their best point is known. Our arbitrary flips stand in for their unreachable ones."
)
_AGREE = "The top-N error, F1 and KL agree on where to start."
_AGREEING = (
    " Their values were not found. Metrics agree if their best starts are within a layer, or tie."
)
_PANELS: dict[CaseSet, str] = {"reachable": "reachable", "arbitrary": "unreachable"}
_AXES: dict[EditMetric, str] = {"error": "Top-N error", "f1": "F1", "kl": "KL (nats)"}
_BETAS = [tenths / 10 for tenths in range(10)]


def plans_onwards(studied: Studied, cases: CaseSet = "reachable") -> list[Plan]:
    """Li et al.'s edit from each layer to the last. The best calibrated one is first."""
    spans = onwards(studied.layers)
    if cases == "reachable":  # other items need these cases' other spans too
        return among(studied.edits.calibrated(cases, "gradient"), spans)
    return studied.edits.calibrated(cases, "gradient", spans)


def best_single_layer(studied: Studied, method: Method = "gradient") -> Plan:
    plans = studied.edits.calibrated("reachable", method)
    return next(plan for plan in plans if len(plan.layers) == 1)


def gradient_errors(studied: Studied, cases: CaseSet = "reachable") -> Scored:
    """Of `plans_onwards`. Reachable cases also get the best single layer, and the best span."""
    plans = plans_onwards(studied, cases)
    if cases == "reachable":
        plans += [best_single_layer(studied), studied.edits.calibrated(cases, "gradient")[0]]
    return studied.edits.scored(cases, plans)


def edit_works(studied: Studied) -> Finding:
    best = plans_onwards(studied)[0]
    errors = gradient_errors(studied).of(best)
    return edit_finding(errors, studied.probes, f"The edit of {span_in_words(best)}")


@item(
    "Error by the first edited layer",
    "Editing from a middle layer onwards works best.",
    LI_EDIT + _CURVES,
    "That reachable and unreachable boards have a panel each.",
)
def li_figure_3(models: Models) -> Shown:
    rows = _by_first_layer(models.main, "error")
    for result in INTERVENTIONS:
        if result.source == LI:
            panel = result.cases.removesuffix(" boards")
            best = [LI_BEST_FIRST_LAYER], [result.error]
            rows += published(LI, "best edit", "error", *best, panel=panel)
            rows += published(LI, "no edit", "error", [None], [result.null_error], panel=panel)
    return _shown(models, rows, "error", _starts_midway(models.main))


@item(
    "F1 by the first edited layer",
    _AGREE,
    LI_EDIT + _AGREEING,
    "F1 is taken between the N likeliest moves and the N legal ones, so it is 1 - error / 2N.",
)
def li_figure_9(models: Models) -> Shown:
    rows = [complement(row, "f1") for row in _by_first_layer(models.main, "f1")]
    return _shown(models, rows, "f1", _agrees(models.main, "f1"))


@item(
    "KL by the first edited layer",
    _AGREE,
    LI_EDIT + _AGREEING + " Every edit and control is calibrated by top-N error.",
    "The divergence is KL(uniform over the legal moves || the model), since the reverse is "
    "infinite.",
)
def li_figure_10(models: Models) -> Shown:
    return _shown(models, _by_first_layer(models.main, "kl"), "kl", _agrees(models.main, "kl"))


def _by_first_layer(studied: Studied, metric: EditMetric) -> list[Row]:
    rows = []
    for cases, panel in _PANELS.items():
        plans = plans_onwards(studied, cases)
        by_first_layer = dict(sorted((plan.layers[0], plan) for plan in plans))
        scored = gradient_errors(studied, cases)
        rows += plan_rows("edit", scored, by_first_layer, metric, panel=panel)
        rows += control_rows(scored, plans[0], metric, panel=panel)
    return rows


def _shown(models: Models, rows: list[Row], metric: EditMetric, finding: Finding) -> Shown:
    rows = models.comparable(rows)
    figure = drawing.several_panels(models.width, rows, "First edited layer", _AXES[metric])
    caption = (
        "A disc is flipped by gradient descent at one layer and at every later one, and the "
        "model's moves are scored against the edited board."
    )
    return Shown(rows, figure, finding, caption)


def _starts_midway(studied: Studied) -> Finding:
    works = edit_works(studied)
    if len(studied.layers) < 3:
        return unjudged(f"{works.reason} The model has no middle layer.")
    scored = gradient_errors(studied)
    plans = plans_onwards(studied)
    whole, *_, shortest = sorted(plans, key=lambda plan: plan.layers[0])
    midway = next(plan for plan in plans if plan not in (whole, shortest))
    first, middle, last = (scored.of(plan).edited[0] for plan in (whole, midway, shortest))
    reason = (
        f"Starting at the best middle layer, {midway.layers[0]}, gives {middle.mean():.2f}, at the "
        f"first layer {first.mean():.2f}, and at the last {last.mean():.2f}."
    )
    return judged([is_lower(middle, first) and is_lower(middle, last)], reason).given(works)


def _agrees(studied: Studied, metric: EditMetric) -> Finding:
    scored = gradient_errors(studied)
    plans = plans_onwards(studied)
    if len(plans) < 3:
        return unjudged("The model has too few layers to choose among.")
    by_error, by_metric = (
        min(plans, key=lambda plan: scored.of(plan, each).edited.mean())
        for each in ("error", metric)
    )
    lead = edit_lead(scored.of(plans[0], metric))
    reason = (
        f"By top-N error it is best to start at layer {by_error.layers[0]}, and by "
        f"{metric.upper()} at layer {by_metric.layers[0]}. By {metric.upper()}, the calibrated "
        f"edit is {'ahead' if lead.is_ahead else 'not ahead'} of its strongest control, "
        f"{lead.control}."
    )
    is_near = abs(by_error.layers[0] - by_metric.layers[0]) <= 1
    is_tied = not is_lower(*(scored.of(plan, metric).edited[0] for plan in (by_metric, by_error)))
    if not is_near:
        reason += f" Those two starts {'tie' if is_tied else 'clearly differ'} by {metric.upper()}."
    return judged([(is_near or is_tied) and lead.is_ahead], reason).given(edit_works(studied))


@item(
    "The sweep of beta",
    "Holding the other squares in place, with a weight of beta, gives no clear gain.",
    f"{LI_EDIT} They start at layer 5, and we at the calibrated layer. Each beta gets its own "
    "optimizer and size.",
)
def li_table_3(models: Models) -> Shown:
    studied = models.main
    edits = studied.edits
    span = plans_onwards(studied)[0].layers
    plans = {beta: edits.calibrated("reachable", "gradient", [span], beta)[0] for beta in _BETAS}
    scored = edits.scored("reachable", plans.values())
    best = edits.best_of("reachable", "gradient", [plans[beta] for beta in _BETAS[1:]])
    rows = plan_rows("edit", scored, plans, "error") + control_rows(scored, best, "error")
    rows = models.comparable(rows + published(LI, "edit", "error", _BETAS, LI_ERROR_BY_BETA))

    with_beta, without = (scored.of(plan).edited[0] for plan in (best, plans[0]))
    reason = (
        f"The error is {without.mean():.2f} with no beta, and {with_beta.mean():.2f} with the beta "
        f"that the calibration cases choose, {best.beta}."
    )
    finding = no_worse([(without, with_beta)], reason).given(edit_works(studied))
    caption = f"Top-N error after a reachable flip at {span_in_words(best)}, for each beta."
    return Shown(rows, Table.of(rows, "Beta", ".2f"), finding, caption)
