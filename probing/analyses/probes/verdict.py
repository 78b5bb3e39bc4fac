"""Judges whether a probe's best layer is clearly ahead of its strongest control."""

from collections.abc import Callable
from typing import NamedTuple

from othello.intervals import paired_difference
from probing.analyses.probes.curves import CONTROL_NAMES, ControlFit, Curve
from probing.config import FEWEST_POSITIONS
from probing.lead import Lead, Standing, strongest
from probing.probe_results import headline
from probing.result_file import Row


class Verdict(NamedTuple):
    """A probe's lead at its best layer, and the reasons that there may be to doubt it."""

    lead: Lead
    """Its `control` is a key of `CONTROL_NAMES`, or a user's name. Its interval is paired by game,
    and is None unless the results hold counts by game for at least two games."""
    row: Row
    """The strongest control's scores."""
    is_complete: bool
    """Whether the transcript control was measured."""
    has_untrained: bool = True
    """Whether the untrained control was measured."""
    has_neighbourhood: bool = True
    """Whether the neighbourhood control was measured."""
    difference: str = ""
    """The control's kind of probe and its layer, where they are not the probe's."""
    unconverged: tuple[str, ...] = ()
    """The names of the fits that --probe_steps ended before they had converged."""
    has_enough_games: bool = True
    """Whether the train split had `FEWEST_POSITIONS`."""

    @property
    def control_name(self) -> str:
        """How a sentence refers to the strongest control."""
        return ControlFit(self.lead.control, self.row, self.difference).name

    @property
    def is_clear(self) -> bool:
        """Whether the probe is clearly ahead, with no reason for doubt."""
        return self.lead.is_clear and not self.warning

    @property
    def standing(self) -> Standing:
        """The lead's own verdict, unless it is ahead of a control that may be underfitted."""
        return "cannot be judged" if self.lead.is_ahead and self.warning else self.lead.verdict

    @property
    def warning(self) -> str:
        """A short reason to doubt the lead, or an empty string if there is none."""
        if not self.is_complete:
            return "the transcript control has not been measured"
        if self.lead.interval is None and self.lead.margin > 0:
            return "the lead has not been tested"
        if self.lead.margin < 0:
            return "behind its control"
        if not self.lead.is_ahead:
            return "not clearly ahead"
        if not self.has_neighbourhood:
            return "the neighbourhood control has not been measured"
        if self.unconverged:
            return "a fit has not converged"
        if not self.has_enough_games:
            return "there were too few games to fit on"
        return ""

    def in_words(self) -> str:
        """The verdict as sentences, to follow a sentence that names the probe."""
        text = self._lead_in_words()
        if not self.has_untrained:
            text += " The untrained control is absent: no untrained model was probed."
        if self.is_complete and not self.has_neighbourhood:
            text += (
                " The neighbourhood control, which is usually stronger, has not been measured. "
                "Fit the probes again to add it."
            )
        if self.unconverged:
            text += (
                f" The fit of {' and of '.join(self.unconverged)} has not converged: leave out "
                "--probe_steps."
            )
        return text

    def _lead_in_words(self) -> str:
        lead = self.lead
        side = "above" if lead.margin >= 0 else "below"
        points = 100 * abs(lead.margin)
        gap = f"The probe is {points:.1f} points {side} {self.control_name}"
        if not self.is_complete:
            return (
                f"{gap}. The transcript control, often the strongest, has not been measured, "
                "so this does not show that the model holds the board."
            )
        if lead.interval is None:
            return f"{gap}, its strongest control, with no interval: {self.warning}."

        low, high = lead.interval
        interval = f"paired 95% interval {100 * low:+.1f} to {100 * high:+.1f}"
        stated = f"{gap}, its strongest control ({interval})"
        if lead.verdict == "behind":
            return f"{stated}, so the model is clearly behind that control."
        if lead.margin < 0:
            return f"{stated}, so the model is behind that control, though not clearly."
        if not lead.is_ahead:
            return f"{stated}, so the model is not clearly ahead of that control."
        if self.unconverged:
            return f"{stated}. That cannot be judged."
        if not self.has_enough_games:
            return (
                f"{stated}. That cannot be judged: with under {FEWEST_POSITIONS:,} positions to "
                "fit on, a control falls further short of its best than a probe does."
            )
        share = lead.errors_removed
        if not lead.is_clear:
            return f"{stated}: ahead, but it removes only {share:.0%} of that control's errors."
        return f"{stated}: clearly ahead, with {share:.0%} of that control's errors removed."


def lead_of(verdict: Verdict) -> Row:
    """A table's cells for the lead, its interval and the strongest control.

    There are none without the transcript control, since a lead over weaker controls would flatter.
    """
    if not verdict.is_complete:
        return {}
    lead = verdict.lead
    cells: Row = {"lead": lead.margin}
    if lead.interval:
        cells["lead_low"], cells["lead_high"] = lead.interval
    cells["strongest_control"] = lead.control
    cells["strongest_control_name"] = verdict.control_name.removeprefix("the ")
    cells["strongest_control_score"] = lead.control_score
    return cells


def strongest_fit(fits: list[ControlFit], score: Callable[[Row], float]) -> ControlFit:
    """The fit with the highest score. One control may have several fits."""
    return fits[strongest({index: score(fit.row) for index, fit in enumerate(fits)})]


def judge(curve: Curve) -> Verdict:
    """Compare the curve's best layer with the control, of any kind, that scores highest."""
    best = curve.best
    fit = strongest_fit(curve.all_controls, headline)
    control = fit.row

    interval = None
    if "by_game" in best and "by_game" in control:
        best_by_game = (best["by_game"]["sums"], best["by_game"]["counts"])
        control_by_game = (control["by_game"]["sums"], control["by_game"]["counts"])
        interval = paired_difference(best_by_game, control_by_game, best["seed"]).interval
    fits = {"the probe": best, fit.name: control}
    if curve.neighbourhood:
        fits[CONTROL_NAMES["neighbourhood"]] = curve.neighbourhood  # the slowest to converge
    return Verdict(
        lead=Lead(headline(best), fit.key, headline(control), interval),
        row=control,
        is_complete=curve.transcript is not None,
        has_untrained="untrained" in curve.controls,
        has_neighbourhood=curve.neighbourhood is not None,
        difference=fit.difference,
        unconverged=tuple(name for name, row in fits.items() if not row.get("converged", True)),
        has_enough_games=best.get("n_fitted_positions", FEWEST_POSITIONS) >= FEWEST_POSITIONS,
    )
