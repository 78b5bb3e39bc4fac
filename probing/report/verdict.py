"""Judges a probe against its strongest control."""

from typing import NamedTuple

from othello.intervals import paired_difference
from probing.report.curves import CONTROL_NAMES, Curve, Row, headline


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

    @property
    def is_ahead(self) -> bool:
        return self.is_complete and self.interval is not None and self.interval[0] > 0

    def in_words(self) -> str:
        name, size = CONTROL_NAMES[self.control], f"{100 * abs(self.lead):.1f} points"
        gap = f"{size} {'above' if self.lead >= 0 else 'below'} {name}"
        if not self.is_complete:
            return (
                f"It is {gap}. The transcript control, often the strongest, has not been measured, "
                "so this does not show that the model holds the board."
            )
        ends = " to ".join(f"{100 * end:+.1f}" for end in self.interval or ())
        interval = f"paired 95% interval {ends}" if ends else "with no interval"
        stated = f"It is {gap}, its strongest control ({interval})"
        if not self.is_ahead:
            return f"{stated}, so the model is not clearly ahead of that control."
        if (share := self.lead / (1 - headline(self.row))) < 0.25:
            return f"{stated}: ahead, but it removes only {share:.0%} of that control's errors."
        return f"{stated}: clearly ahead, with {share:.0%} of that control's errors removed."


def judge(curve: Curve) -> Verdict:
    best, (name, control) = curve.best, max(curve.controls.items(), key=lambda x: headline(x[1]))
    interval = None
    if "by_game" in best and "by_game" in control:
        first, second = (
            (row["by_game"]["sums"], row["by_game"]["counts"]) for row in (best, control)
        )
        interval = paired_difference(first, second, best["seed"]).interval
    lead = headline(best) - headline(control)
    return Verdict(name, control, lead, interval, curve.transcript is not None)
