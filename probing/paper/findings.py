"""Whether a model shows what a paper found. Each answer is decided from intervals."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from othello.intervals import Ratio, estimate, paired_difference
from probing.analyses.interventions.config import CONTROLS
from probing.analyses.interventions.trial import Errors
from probing.config import FEWEST_POSITIONS
from probing.lead import Lead, strongest
from probing.paper.measure.probes import Probes
from probing.probe_results import headline
from probing.result_file import Row

AS_GOOD = 0.15
"""Two edits count as equally good if their top-N errors are within this of each other."""
Answer = Literal["yes", "in part", "no", "cannot be judged"]


class Finding(NamedTuple):
    answer: Answer
    reason: str
    """The numbers that decided it, as sentences."""

    def given(self, premise: "Finding") -> "Finding":
        """This finding, which holds no better than the premise that it rests on."""
        if premise.answer == "yes":
            return self
        is_capped = premise.answer != "in part" or self.answer == "yes"
        answer = premise.answer if is_capped else self.answer
        return Finding(answer, f"{premise.reason} {self.reason}")


def judged(parts: Iterable[bool], reason: str) -> Finding:
    """Yes if every part of the claim holds, and in part if some do."""
    holds = list(parts)
    return Finding("yes" if all(holds) else "in part" if any(holds) else "no", reason)


def unjudged(reason: str) -> Finding:
    return Finding("cannot be judged", reason)


def of_lead(lead: Lead, reason: str) -> Finding:
    """Yes for a clear lead, and in part for a small one."""
    if lead.verdict == "cannot be judged":
        return unjudged(f"{reason} There is too little for an interval.")
    if lead.is_ahead and not lead.is_clear:
        reason += " That lead removes less than a quarter of the control's errors."
    elif not lead.is_ahead:
        reason += " It is not ahead."
    return judged([lead.is_ahead, lead.is_clear], reason)


def is_above(first: Ratio, second: Ratio) -> bool:
    """Whether the whole interval of a paired difference is above zero."""
    return bool(paired_difference(first, second).low > 0)


def by_game(scores: Row) -> Ratio:
    """A probe's or a control's headline score."""
    return np.array(scores["by_game"]["sums"]), np.array(scores["by_game"]["counts"])


def probe_lead(probes: Probes, target: str, hidden: int = 0) -> Lead:
    best = probes.best(target, hidden).scores
    controls = probes.controls(target, hidden)
    name = strongest({name: headline(row) for name, row in controls.items()})
    difference = paired_difference(by_game(best), by_game(controls[name]))
    return Lead(headline(best), name, headline(controls[name]), difference.interval)


def probe_finding(probes: Probes, target: str, hidden: int = 0) -> Finding:
    """Whether the best layer's probe is ahead of its strongest control."""
    best = probes.best(target, hidden)
    lead = probe_lead(probes, target, hidden)
    score = "has an F1 of" if "f1" in best.scores else "reads"
    reason = (
        f"The {'MLP' if hidden else 'linear'} probe of {target} {score} {lead.score:.1%} at layer "
        f"{best.layer}, against {lead.control_score:.1%} for the {lead.control} control."
    )
    doubt = doubt_of(probes, target, hidden)
    return unjudged(f"{reason} {doubt}") if doubt else of_lead(lead, reason)


def doubt_of(probes: Probes, target: str, hidden: int = 0) -> str:
    """Why the best layer's probe cannot be judged against its controls, or "" if it can."""
    best, controls = probes.best(target, hidden), probes.controls(target, hidden)
    if "untrained" not in controls:
        return "There is no untrained model to compare with."
    return _doubt_of_fits(probes, [best.scores, *controls.values()])


def _doubt_of_fits(probes: Probes, fits: list[Row]) -> str:
    if probes.n_fitted_positions < FEWEST_POSITIONS:
        return "There are too few games to fit on: raise --total_games."
    if not all(row.get("converged", True) for row in fits):
        return "A fit has not converged."
    return ""


def edit_lead(errors: Errors) -> Lead:
    """Of the first plan."""
    by_key, control = errors.against_controls()
    means = float(by_key["error"].mean()), float(by_key[control].mean())
    interval = estimate(by_key["gain"]).interval
    return Lead(means[0], CONTROLS[control], means[1], interval, is_error=True)


def edit_finding(errors: Errors, probes: Probes, what: str) -> Finding:
    """An edit through poorly fitted probes can fail even if the model uses its board."""
    lead = edit_lead(errors)
    reason = (
        f"{what} has an error of {lead.score:.2f} on {len(errors.null):,} cases, against "
        f"{lead.control_score:.2f} for its strongest control, {lead.control}."
    )
    doubt = _doubt_of_fits(probes, [fit.scores for fit in probes.by_layer("mine_yours")])
    if doubt and not lead.is_ahead:
        return unjudged(f"{reason} {doubt}")
    return of_lead(lead, reason)


def no_worse(pairs: Iterable[tuple[np.ndarray, np.ndarray]], reason: str) -> Finding:
    """Whether the first errors of each pair are about as low as the second, on the same cases.

    Failing to find a difference is not enough: the interval must rule out a large one.
    """
    differences = [estimate(errors - others) for errors, others in pairs]
    if not all(each.high <= AS_GOOD or each.low > 0 for each in differences):
        return unjudged(f"{reason} There are too few cases to tell.")
    return judged((bool(each.high <= AS_GOOD) for each in differences), reason)


def is_lower(errors: np.ndarray, others: np.ndarray) -> bool:
    """On the same cases, by the whole interval of the difference."""
    return bool(estimate(errors - others).high < 0)


def is_below(row: Row, other: Row) -> bool:
    """Whether one row's interval is wholly below another's, for scores that are not paired."""
    return row["high"] is not None and other["low"] is not None and row["high"] < other["low"]
