"""Judges a probe against its strongest control."""

from typing import NamedTuple

from othello.intervals import paired_difference
from probing.analyses.probes.curves import CONTROL_NAMES, Curve
from probing.probe_results import headline
from probing.store import Row


class Verdict(NamedTuple):
    control: str
    """The key of the control with the highest score."""
    row: Row
    lead: float
    """The best layer's headline score less that control's."""
    interval: list[float] | None
    """Of the lead, paired by game. It needs two scored games, and their counts in the results."""
    is_complete: bool
    """The transcript control is among those that were measured."""
    has_untrained: bool = True

    @property
    def is_ahead(self) -> bool:
        """The lead's whole interval is above zero."""
        return self.interval is not None and self.interval[0] > 0

    @property
    def warning(self) -> str:
        """In brief. Empty if the lead is above zero beyond doubt."""
        if not self.is_complete:
            return "the transcript control has not been measured"
        if self.interval is None and self.lead > 0:
            return "the lead has not been tested"
        return "" if self.is_ahead else "not clearly ahead"

    def in_words(self) -> str:
        absent = " The untrained control is absent: no untrained twin of the model was probed."
        return self._lead_in_words() + absent * (not self.has_untrained)

    def _lead_in_words(self) -> str:
        name, size = CONTROL_NAMES[self.control], f"{100 * abs(self.lead):.1f} points"
        gap = f"{size} {'above' if self.lead >= 0 else 'below'} {name}"
        if not self.is_complete:
            return (
                f"It is {gap}. The transcript control, often the strongest, has not been measured, "
                "so this does not show that the model holds the board."
            )
        if self.interval is None:
            return f"It is {gap}, its strongest control, with no interval: {self.warning}."
        low, high = (100 * end for end in self.interval)
        stated = (
            f"It is {gap}, its strongest control (paired 95% interval {low:+.1f} to {high:+.1f})"
        )
        if self.warning:
            return f"{stated}, so the model is not clearly ahead of that control."
        if (share := self.lead / (1 - headline(self.row))) < 0.25:
            return f"{stated}: ahead, but it removes only {share:.0%} of that control's errors."
        return f"{stated}: clearly ahead, with {share:.0%} of that control's errors removed."


def lead_of(verdict: Verdict) -> Row:
    """For a table. A lead over the other controls alone would flatter, and is left out."""
    if not verdict.is_complete:
        return {}
    ends = dict(zip(("lead_low", "lead_high"), verdict.interval or (), strict=False))
    return {"lead": verdict.lead, **ends, "strongest_control": verdict.control}


def judge(curve: Curve) -> Verdict:
    best, (name, control) = curve.best, max(curve.controls.items(), key=lambda x: headline(x[1]))
    interval = None
    if "by_game" in best and "by_game" in control:
        first, second = (
            (row["by_game"]["sums"], row["by_game"]["counts"]) for row in (best, control)
        )
        interval = paired_difference(first, second, best["seed"]).interval
    lead = headline(best) - headline(control)
    return Verdict(
        name, control, lead, interval, curve.transcript is not None, "untrained" in curve.controls
    )
