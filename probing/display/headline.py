"""What an analysis offers for the report's first screen: an answer, key figures and a picture."""

from typing import NamedTuple

NOT_JUDGED = "cannot be judged yet"
"""The verdict on results that are out of date, or that lack something."""
_OUT_OF_DATE = "out of date"


class Answer(NamedTuple):
    """Whether a model holds the board. The page says "This model <verdict>: <evidence>."."""

    verdict: str
    """Such as "holds the board". A comparison lists the runs that have each verdict."""
    evidence: str
    """The rest of the sentence: the score and its control, with no final full stop."""

    def out_of_date(self, reason: str) -> "Answer":
        """The answer to give instead, when the results behind this one are out of date."""
        return Answer(NOT_JUDGED, f"its results are out of date, since {reason}")


class KeyFigure(NamedTuple):
    """One number for the first screen, beside its strongest control."""

    name: str
    """What it counts, in a few words. A comparison has one column for each name."""
    value: float
    control: float | None
    """The control's value, or None if there is no control."""
    control_name: str = ""
    """The words that follow "against 91.0% for", such as "the untrained model"."""
    format: str = ".1%"
    detail: str = ""
    """Small print, such as the layer or the number of cases."""
    warning: str = ""
    """A short reason to doubt the figure."""
    games: tuple[str, str] = ("", "")
    """The games' population and its name, from `games_of`. A comparison says where they differ."""
    control_format: str = ""
    """For a control that is known less precisely than the value. By default, `format`."""

    @property
    def is_out_of_date(self) -> bool:
        return self.warning.startswith(_OUT_OF_DATE)

    @property
    def value_text(self) -> str:
        return format(self.value, self.format)

    @property
    def control_text(self) -> str:
        return format(self.control, self.control_format or self.format)

    def out_of_date(self) -> "KeyFigure":
        """A copy that warns that its results are out of date."""
        warnings = [_OUT_OF_DATE]
        if self.warning:
            warnings.append(self.warning)
        return self._replace(warning="; ".join(warnings))


class Term(NamedTuple):
    """A word that the page explains, just after the first text that uses it."""

    name: str
    meaning: str
    """The words that follow "<name>:", with a final full stop."""
    pattern: str = ""
    """A regular expression for its uses, in any case. By default, words that begin with `name`."""
