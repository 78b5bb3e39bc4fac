"""Judges whether a probe's best layer is clearly ahead of its strongest control."""

from typing import NamedTuple

from othello.intervals import paired_difference
from probing.analyses.probes.convergence import recent_gain, why_not_converged
from probing.analyses.probes.curves import ControlFit, Curve
from probing.probe_results import headline
from probing.store import Row

_CLEAR_ERROR_SHARE = 0.25
"""A probe is called clearly ahead only if it removes at least this share of a control's errors."""


class Verdict(NamedTuple):
    """How a probe's best layer compares with the control that has the highest score."""

    control: str
    """That control's key in `CONTROL_NAMES`, or a user's name for it."""
    row: Row
    """That control's scores."""
    lead: float
    """The best layer's headline score minus the control's."""
    interval: list[float] | None
    """The lead's 95% interval, paired by game. It is None unless the results hold counts by game
    for at least two games."""
    is_complete: bool
    """Whether the transcript control was measured."""
    has_untrained: bool = True
    """Whether the untrained control was measured."""
    has_neighbourhood: bool = True
    """Whether the neighbourhood control was measured."""
    difference: str = ""
    """The control's kind of probe and its layer, where they are not the probe's."""
    unconverged: tuple[str, ...] = ()
    """A clause for each fit that has not converged, among those that could change the lead."""

    @property
    def control_name(self) -> str:
        """How a sentence refers to the strongest control."""
        return ControlFit(self.control, self.row, self.difference).name

    @property
    def errors_removed(self) -> float:
        """The share of the control's errors that the probe does not make."""
        control_errors = 1 - headline(self.row)
        return self.lead / control_errors if control_errors else 0

    @property
    def is_clear(self) -> bool:
        """Whether the probe is clearly ahead, with no reason for doubt."""
        return not self.warning and self.errors_removed >= _CLEAR_ERROR_SHARE

    @property
    def is_ahead(self) -> bool:
        """Whether the lead's whole interval is above zero."""
        return self.interval is not None and self.interval[0] > 0

    @property
    def warning(self) -> str:
        """A short reason to doubt the lead, or an empty string if there is none."""
        if not self.is_complete:
            return "the transcript control has not been measured"
        if self.interval is None and self.lead > 0:
            return "the lead has not been tested"
        if not self.is_ahead:
            return "not clearly ahead"
        if not self.has_neighbourhood:
            return "the neighbourhood control has not been measured"
        if self.unconverged:
            return "a fit has not converged"
        return ""

    def in_words(self) -> str:
        """The verdict as sentences, to follow a sentence that names the probe."""
        text = self._lead_in_words()
        if not self.has_untrained:
            text += " The untrained control is absent: no untrained model was probed."
        if self.is_complete and not self.has_neighbourhood:
            text += (
                " The neighbourhood control, which is usually stronger, has not been measured, so "
                "the lead is probably smaller. Fit the probes again to add it."
            )
        if self.unconverged:
            text += (
                f" Warning: {'; '.join(self.unconverged)}. Use more games and more --probe_steps "
                "before you rely on this lead."
            )
        return text

    def _lead_in_words(self) -> str:
        side = "above" if self.lead >= 0 else "below"
        points = 100 * abs(self.lead)
        gap = f"The probe is {points:.1f} points {side} {self.control_name}"
        if not self.is_complete:
            return (
                f"{gap}. The transcript control, often the strongest, has not been measured, "
                "so this does not show that the model holds the board."
            )
        if self.interval is None:
            return f"{gap}, its strongest control, with no interval: {self.warning}."

        low, high = self.interval
        interval = f"paired 95% interval {100 * low:+.1f} to {100 * high:+.1f}"
        stated = f"{gap}, its strongest control ({interval})"
        if not self.is_ahead:
            return f"{stated}, so the model is not clearly ahead of that control."
        share = self.errors_removed
        if share < _CLEAR_ERROR_SHARE:
            return f"{stated}: ahead, but it removes only {share:.0%} of that control's errors."
        return f"{stated}: clearly ahead, with {share:.0%} of that control's errors removed."


def lead_of(verdict: Verdict) -> Row:
    """A table's cells for the lead, its interval and the strongest control.

    There are none without the transcript control, since a lead over weaker controls would flatter.
    """
    if not verdict.is_complete:
        return {}
    cells: Row = {"lead": verdict.lead}
    if verdict.interval:
        cells["lead_low"], cells["lead_high"] = verdict.interval
    cells["strongest_control"] = verdict.control
    cells["strongest_control_name"] = verdict.control_name.removeprefix("the ")
    cells["strongest_control_score"] = headline(verdict.row)
    return cells


def judge(curve: Curve) -> Verdict:
    """Compare the curve's best layer with the control, of any kind, that scores highest."""
    best = curve.best
    strongest = max(curve.all_controls, key=lambda fit: headline(fit.row))
    control = strongest.row

    interval = None
    if "by_game" in best and "by_game" in control:
        best_by_game = (best["by_game"]["sums"], best["by_game"]["counts"])
        control_by_game = (control["by_game"]["sums"], control["by_game"]["counts"])
        interval = paired_difference(best_by_game, control_by_game, best["seed"]).interval
    return Verdict(
        control=strongest.key,
        row=control,
        lead=headline(best) - headline(control),
        interval=interval,
        is_complete=curve.transcript is not None,
        has_untrained="untrained" in curve.controls,
        has_neighbourhood=curve.neighbourhood is not None,
        difference=strongest.difference,
        unconverged=_unconverged(curve, headline(control)),
    )


def _unconverged(curve: Curve, strongest_score: float) -> tuple[str, ...]:
    """The probe counts, and any control that is the strongest or could become so."""
    fits = {"the probe": curve.best}
    for fit in curve.all_controls:
        if headline(fit.row) + max(0, recent_gain(fit.row)) >= strongest_score:
            fits[fit.name] = fit.row
    clauses = []
    for name, row in fits.items():
        reason = why_not_converged(row)
        if reason:
            clauses.append(f"the fit of {name} has not converged ({reason})")
    return tuple(clauses)
