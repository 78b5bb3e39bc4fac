"""Presents saved interventions: the report's findings and figures, and the command's output.

Each file of cases, or set of held-out games, gets a separate part of the report.
"""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from othello.engine.rules import Rules
from probing.analyses.interventions import figures
from probing.analyses.interventions.captions import describe_cases, describe_plan, describe_source
from probing.analyses.interventions.tables import comparison_entry, printed_table, report_sheets
from probing.display.captions import describe_model
from probing.display.parts import Part, Picture
from probing.display.results import RunResults
from probing.store import Row

if TYPE_CHECKING:
    from probing.subject import Subject


def present(rows: list[Row], run: RunResults) -> Iterator[Part]:
    """Yield one part for each source of cases, the latest first. Out-of-date rows come last, in
    separate parts."""
    for number, group in enumerate(_group_by_source(rows), start=1):
        protocol = {"Interventions": _protocol(group)} if number == 1 else {}
        yield Part(
            group,
            findings=[_finding(group)],
            pictures=_pictures(group, number, run.is_deep),
            sheets=report_sheets(group, number, run),
            compared=map(comparison_entry, group),
            protocol=protocol,
        )


def announce(rows: list[Row], subject: "Subject") -> tuple[str, Iterable[Picture]]:
    """The table that `analyze.py intervene` prints, and the figures that it saves."""
    heading = f"{describe_model(rows[0])}; top-N error against the edited board's legal moves"
    is_deep = subject.model.layers[-1] > 1
    return f"{heading}\n{printed_table(rows)}", _pictures(rows, 1, is_deep)


def headline_intervention(rows: list[Row]) -> Row:
    """The row to report first.

    It has the fewest moves after the edit, and is a flip if there is one. Its method is the one
    with the lowest calibration error, so the scored cases play no part in the choice.
    """

    def rank(row: Row) -> tuple[int, bool, float]:
        return row.get("play_on", 0), row["edit"] != "flip", row["calibration"]["error"]

    return min(rows, key=rank)


def _group_by_source(rows: list[Row]) -> list[list[Row]]:
    """Group the rows, which are oldest first, by their cases, their rules and their staleness."""
    groups: dict[tuple[str, str, str], list[Row]] = {}
    for row in rows:
        key = (row["source"], str(Rules.of(row["data"])), row["stale"])
        group = groups.pop(key, [])  # so that the groups end up ordered by their latest rows
        group.append(row)
        groups[key] = group
    latest_first = list(reversed(groups.values()))
    current = [group for group in latest_first if not group[0]["stale"]]
    out_of_date = [group for group in latest_first if group[0]["stale"]]
    return current + out_of_date


def _protocol(rows: list[Row]) -> str:
    lengths = [length for row in rows for length in row["moves"]]
    return (
        "Through mine/yours probes or a regression, with layers and scale chosen on other "
        f"cases. The cases have {min(lengths)} to {max(lengths)} moves."
    )


def _finding(rows: list[Row]) -> str:
    """A paragraph: the best calibrated plan on every set of cases, and then the other plans."""
    best = headline_intervention(rows)
    same_edit = [row for row in rows if row["edit"] == best["edit"]]
    same_plan = [row for row in same_edit if describe_plan(row) == describe_plan(best)]
    other_plans = [row for row in same_edit if describe_plan(row) != describe_plan(best)]

    sentences = [_verdict(best, same_plan)]
    for row in same_plan:
        sentences.append(_error_with_baselines(row))
    for row in other_plans:
        if describe_cases(row) == describe_cases(best):
            sentences.append(_error_of_other_plan(row))
    sentences.append(f"{describe_source(best)}.")
    return " ".join(sentences)


def _verdict(best: Row, same_plan: list[Row]) -> str:
    """Say whether the best plan works on all, some or none of the sets of cases."""
    n_moves = best.get("play_on", 0)
    works = [_beats_baselines(row) for row in same_plan if row.get("play_on", 0) == n_moves]
    edit = "Flipping" if best["edit"] == "flip" else "Erasing"
    effect = "moves" if any(works) else "does not clearly move"
    sentence = (
        f"{edit} one disc inside the model ({describe_plan(best)}) {effect} its predictions "
        "towards the edited board's legal moves"
    )
    if any(works) and not all(works):
        sentence += ", but clearly so on one set of cases only"
    return f"{sentence}."


def _error_with_baselines(row: Row) -> str:
    baselines = f"no edit {row['null_error']:.2f}; a random direction {row['random_error']:.2f}"
    if "unedited_error" in row:
        baselines += f"; unedited, against the real board, {row['unedited_error']:.2f}"
    return f"On {describe_cases(row)}, the top-N error is {row['error']:.2f} ({baselines})."


def _error_of_other_plan(row: Row) -> str:
    sentence = (
        f"By {describe_plan(row)}, the error is {row['error']:.2f} on the {describe_cases(row)}"
    )
    if not _beats_baselines(row):
        sentence += ", which is not a clear gain"
    return f"{sentence}."


def _beats_baselines(row: Row) -> bool:
    """Whether the error's interval lies wholly below the intervals of both baselines: no edit, and
    a random edit. A missing interval counts as a no."""
    error = row["intervals"]["error"]
    no_edit = row["intervals"]["null_error"]
    random_edit = row["intervals"]["random_error"]
    if not (error and no_edit and random_edit):
        return False
    return error[1] < min(no_edit[0], random_edit[0])


def _pictures(rows: list[Row], number: int, is_deep: bool) -> Iterator[Picture]:
    """The figures of the report's `number`th part, counting from 1."""
    suffix = "" if number == 1 else f"_{number}"
    source = f"{describe_source(rows[0])}."
    scored_at_once = [row for row in rows if not row.get("play_on")]

    if scored_at_once:
        figure = figures.error_figure(scored_at_once, figures.plot_error_by_method)
        caption = f"The error of each method, at its calibrated layers and scale. {source}"
        yield Picture(f"error_by_method{suffix}", figure, caption)

    if scored_at_once and is_deep:
        figure = figures.error_figure(scored_at_once, figures.plot_error_by_layer)
        caption = f"The error when one layer alone is edited. {source}"
        yield Picture(f"error_by_layer{suffix}", figure, caption)

    if len(scored_at_once) < len(rows):
        figure = figures.error_figure(rows, figures.plot_error_playing_on)
        caption = (
            "The error after one edit and then random legal moves on the edited board. Games that "
            f"end too soon are left out. {source}"
        )
        yield Picture(f"error_playing_on{suffix}", figure, caption)

    figure = figures.edit_figure(headline_intervention(rows))
    caption = (
        "One case, chosen by its length and not by its outcome. Numbers are move probabilities in "
        f"percent, and the board's legal moves are framed. {source}"
    )
    yield Picture(f"edit_example{suffix}", figure, caption)
