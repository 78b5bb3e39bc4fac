"""`Lead`: how a score stands against its strongest control. Every analysis is judged by it."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeVar

Name = TypeVar("Name")
Interval = Sequence[float]
Standing = Literal["ahead", "level", "behind", "cannot be judged"]

_CLEAR_ERROR_SHARE = 0.25
"""A lead is clear only if it removes at least this share of the control's errors."""


def strongest(scores: Mapping[Name, float], *, is_error: bool = False) -> Name:
    """The control with the highest score, or with `is_error` the lowest. The first wins a tie."""
    choose = min if is_error else max
    return choose(scores, key=scores.__getitem__)


class Lead(NamedTuple):
    """A score, its strongest control, and how sure the difference is."""

    score: float
    control: str
    """The strongest control's name."""
    control_score: float
    interval: Interval | None
    """The 95% interval of `margin`, or None where there is too little to give one."""
    is_error: bool = False
    """Whether the scores are errors, so that lower is better. Otherwise they are out of 1."""

    @property
    def margin(self) -> float:
        """How much better the score is than the control's. It is negative if it is worse."""
        if self.is_error:
            return self.control_score - self.score
        return self.score - self.control_score

    @property
    def verdict(self) -> Standing:
        """A score is ahead, or behind, only if the margin's whole interval is."""
        if self.interval is None:
            return "cannot be judged"
        low, high = self.interval
        if low > 0:
            return "ahead"
        if high < 0:
            return "behind"
        return "level"

    @property
    def is_ahead(self) -> bool:
        return self.verdict == "ahead"

    @property
    def errors_removed(self) -> float:
        """The margin, as a share of the control's errors."""
        control_errors = self.control_score if self.is_error else 1 - self.control_score
        return self.margin / control_errors if control_errors else 0

    @property
    def is_clear(self) -> bool:
        """Whether the score is ahead, and by enough to matter."""
        return self.is_ahead and self.errors_removed >= _CLEAR_ERROR_SHARE


def unpaired_interval(first: Interval | None, second: Interval | None) -> Interval | None:
    """An interval of `first - second`, for scores that were not saved game by game.

    It excludes 0 only if the two intervals do not overlap, so it is wider than a paired one.
    """
    if first is None or second is None:
        return None
    return first[0] - second[1], first[1] - second[0]
