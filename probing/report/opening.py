"""The first screen of a run's report: the answer, the key figures and one picture."""

from probing.display.headline import Answer, KeyFigure
from probing.display.parts import Headline, Picture
from probing.report.run_report import RunReport

_MAX_KEY_FIGURES = 4
NO_ANSWER = Answer(
    "has not been tested for the board",
    "no linear probe of mine and yours has been fitted at this checkpoint, with its controls",
)


def answer(run: RunReport) -> Answer:
    """Whether the model holds the board, as far as the saved results can say."""
    answers = [headline.answer for headline in _headlines(run) if headline.answer]
    return answers[0] if answers else NO_ANSWER


def key_figures(run: RunReport) -> list[KeyFigure]:
    """The first few key figures. Of those that share a name, only the first is shown."""
    by_name: dict[str, KeyFigure] = {}
    for headline in _headlines(run):
        for figure in headline.key_figures:
            by_name.setdefault(figure.name, figure)
    return list(by_name.values())[:_MAX_KEY_FIGURES]


def lead_picture(run: RunReport) -> Picture | None:
    """Draw the first picture that an analysis offers for the first screen, if any does."""
    for headline in _headlines(run):
        if headline.picture:
            return headline.picture()
    return None


def _headlines(run: RunReport) -> list[Headline]:
    """The parts' headlines, starting with those that have an answer."""
    headlines = [part.headline for part in run.parts]
    return sorted(headlines, key=lambda headline: headline.answer is None)
