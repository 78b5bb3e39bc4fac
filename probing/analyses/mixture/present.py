"""Presents the rows of `mixture.json`: in the report, on its first screen, and in the terminal."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from matplotlib.axes import Axes

from probing.analyses.mixture import figures, tables, verdict
from probing.analyses.mixture.findings import findings
from probing.analyses.mixture.saved import MIXTURE, lead_of
from probing.display.captions import describe_games, describe_model
from probing.display.entries import games_of, warning_of
from probing.display.headline import KeyFigure, Term
from probing.display.measurements import one_by_one
from probing.display.parts import Headline, Part, Picture
from probing.display.results import RunResults
from probing.display.style import legend_below, single_figure
from probing.display.terminal import wrapped
from probing.result_file import Row
from probing.subject import Subject

_TERMS = (
    Term(
        "Alpha",
        "how much of the way a model's probabilities go from an even guess, at 0, to the best "
        "possible prediction, at 1.",
    ),
    Term("Posterior", "the exact probability of each rule set, given the moves so far."),
    Term(
        "Procrustes map",
        "the rotation or reflection that takes one probe's directions nearest to another's.",
        r"\bProcrustes",
    ),
)


def present(rows: list[Row], run: RunResults) -> Iterator[Part]:
    return one_by_one(MIXTURE, rows, partial(_present_one, run))


def _present_one(run: RunResults, rows: list[Row]) -> Iterator[Part]:
    row = rows[-1]
    yield Part(
        [row],
        findings=findings(row),
        pictures=_pictures(row),
        sheets=[
            sheet._replace(rows=[run.ours(row) | each for each in sheet.rows])
            for sheet in tables.sheets(row)
        ],
        compared=[tables.comparison_entry(row)],
        headline=_first_screen(row),
        terms=_TERMS,
    )


def announce(rows: list[Row], subject: Subject) -> tuple[str, Iterable[Picture]]:
    """The report's seven tables are too many for a terminal, so this has the findings alone."""
    return recap(rows, subject.step), _pictures(rows[0])


def recap(rows: list[Row], step: int) -> str:
    row = [row for row in rows if row["step"] == step][-1]
    answer = verdict.answer(row)
    opening = f"{describe_model(row)}. This model {answer.verdict}: {answer.evidence}."
    return "\n\n".join(map(wrapped, [opening, *findings(row)]))


def _first_screen(row: Row) -> Headline:
    games = games_of(row["data"])
    warning = warning_of(row["data"])["warning"]
    key_figures = [
        KeyFigure(
            name="Alpha",
            value=row["alpha"],
            control=row.get("untrained_alpha"),
            control_name="the untrained model",
            format="z.3f",
            detail=f"in {row['n_scored']:,} games",
            warning=warning,
            games=games,
        )
    ]
    for squares in verdict.differing_squares(row)[:1]:
        detail = f"of {squares['n_squares']:,} squares on which they differ"
        two_boards = _key_figure("Two boards read", squares["two_boards"], detail, games)
        if verdict.are_too_easy(squares):
            two_boards = two_boards._replace(warning="too easy to show two boards")
        key_figures.append(two_boards)
    rule_probe = row["rule_probe"]
    detail = f"the exact posterior gets {rule_probe['posterior']:.1%}"
    key_figures.append(_key_figure("Rules named right", rule_probe, detail, games))
    caption = "Each rule set's board probe in its own games and in the other's, with 95% bands."
    picture = partial(_picture, row, "two_board_probes", figures.plot_boards, caption, height=3.5)
    return Headline(key_figures, verdict.answer(row), picture)


def _key_figure(name: str, contrast: Row, detail: str, games: tuple[str, str]) -> KeyFigure:
    return KeyFigure(
        name=name,
        value=contrast["accuracy"],
        control=contrast["control"],
        control_name=verdict.control_name(contrast["strongest_control"]),
        detail=detail,
        warning="" if lead_of(contrast).is_clear else "not clearly ahead",
        games=games,
    )


def _pictures(row: Row) -> Iterator[Picture]:
    caption = "Alpha through the game, with 95% bands."
    yield _picture(row, "alpha_by_move", figures.plot_alpha, caption)
    if verdict.differing_squares(row):
        caption = (
            "Where the two rule sets' boards differ, how often each probe reads its own at the "
            "same time. A model with two perfect boards would score 100%."
        )
        yield _picture(row, "one_board_or_two", figures.plot_two_boards, caption)
    caption = (
        "The cosine between two probes' colour directions, before and after a Procrustes map. The "
        "map aligns even shuffled rows, if it is scored on the rows that it was fitted on."
    )
    yield _picture(row, "cosines_between_rule_sets", figures.plot_cosines, caption)
    caption = "A probe for which rules are in play, with 95% bands. A guess gets 50%."
    yield _picture(row, "rules_in_play", figures.plot_rule_probe, caption)


def _picture(
    row: Row, name: str, plot: Callable[[Axes, Row], Axes], caption: str, height: float = 4.0
) -> Picture:
    title = f"{describe_model(row)}; {row['n_scored']:,} of {describe_games(row['data'])}"
    figure = single_figure(title, plot, row, height=height)
    return Picture(name, figure if figure.legends else legend_below(figure, 2), caption)
