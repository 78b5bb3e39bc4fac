"""Presents saved interventions: the report's findings and figures, and the command's output.

Each file of cases, set of held-out games and calibration gets a separate part of the report.
"""

import json
from collections.abc import Hashable, Iterable, Iterator
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from othello.engine.rules import Rules
from probing.analyses.interventions import figures
from probing.analyses.interventions.captions import describe_source
from probing.analyses.interventions.headline import first_screen
from probing.analyses.interventions.tables import comparison_entry, printed_table, report_sheets
from probing.analyses.interventions.verdict import (
    LACKS_CONTROLS,
    findings,
    has_all_controls,
    headline_intervention,
    verdict,
)
from probing.display.captions import describe_model
from probing.display.file_names import title_of
from probing.display.parts import Part, Picture
from probing.display.results import RunResults
from probing.display.terminal import wrapped
from probing.result_file import Row

if TYPE_CHECKING:
    from probing.subject import Subject


def present(rows: list[Row], run: RunResults) -> Iterator[Part]:
    """Yield one part for each source of cases, the latest first. Out-of-date rows come last, in
    separate parts."""
    for number, group in enumerate(_group_by_source(rows), start=1):
        protocol = {"Interventions": _protocol(group)} if number == 1 else {}
        yield Part(
            group,
            findings=findings(group),
            headline=first_screen(group),
            pictures=_pictures(group, number, run.is_deep),
            sheets=report_sheets(group, number, run),
            compared=map(comparison_entry, group),
            protocol=protocol,
        )


def announce(rows: list[Row], subject: "Subject") -> tuple[str, Iterable[Picture]]:
    """The table that `analyze.py intervene` prints, and the figures that it saves."""
    heading = f"{describe_model(rows[0])}; top-N error against the edited board's legal moves"
    is_deep = subject.model.layers[-1] > 1
    return f"{heading}\n{printed_table(rows)}\n{wrapped(verdict(rows))}", _pictures(
        rows, 1, is_deep
    )


def _group_by_source(rows: list[Row]) -> list[list[Row]]:
    """Group the rows, which are oldest first, by all that was the same for one command's rows."""
    groups: dict[Hashable, list[Row]] = {}
    for row in rows:
        data = row["data"]
        games = row["source"], data["sha256"], str(Rules.of(data))
        key = games, row["seed"], json.dumps(row["settings"], sort_keys=True), row["stale"]
        group = groups.pop(key, [])  # so that the groups end up ordered by their latest rows
        group.append(row)
        groups[key] = group
    latest_first = list(reversed(groups.values()))
    current = [group for group in latest_first if not group[0]["stale"]]
    out_of_date = [group for group in latest_first if group[0]["stale"]]
    return current + out_of_date


def _protocol(rows: list[Row]) -> str:
    lengths = [length for row in rows for length in row["moves"]]
    shortest = min(lengths)
    longest = max(lengths)
    when = f"move {shortest}" if shortest == longest else f"moves {shortest} to {longest}"
    return (
        "Through mine/yours probes or a regression, with layers and scale chosen on other "
        f"cases. The edits are made after {when}."
    )


def _intervals_note(rows: list[Row]) -> str:
    """A caption's sentence on the figure's whiskers, if the rows have intervals."""
    if not any(row["intervals"]["error"] for row in rows):
        return ""
    return "Whiskers are 95% intervals, bootstrapped over cases. "


def _pictures(rows: list[Row], number: int, is_deep: bool) -> Iterator[Picture]:
    """The figures of the report's `number`th part, counting from 1."""
    suffix = "" if number == 1 else f"_{number}"

    def picture(name: str, figure: Figure, caption: str) -> Picture:
        return Picture(name + suffix, figure, caption, title=title_of(name))

    source = f"{describe_source(rows[0])}."
    if not all(map(has_all_controls, rows)):
        source += f" Some of these edits were {LACKS_CONTROLS}."
    scored_at_once = [row for row in rows if not row.get("play_on")]

    if scored_at_once:
        figure = figures.error_figure(scored_at_once, figures.plot_error_by_method)
        caption = (
            "The error of each method at its calibrated layers and scale, beside its controls. "
            f"{_intervals_note(scored_at_once)}{source}"
        )
        yield picture("error_by_method", figure, caption)

    if scored_at_once and is_deep:
        figure = figures.error_figure(scored_at_once, figures.plot_error_by_layer)
        caption = f"The error when one layer alone is edited. {source}"
        yield picture("error_by_layer", figure, caption)

    if len(scored_at_once) < len(rows):
        figure = figures.error_figure(rows, figures.plot_error_playing_on)
        caption = (
            "The error after one edit and then random legal moves on the edited board. Games that "
            f"end too soon are left out. {source}"
        )
        yield picture("error_playing_on", figure, caption)

    figure = figures.edit_figure(headline_intervention(rows))
    caption = (
        "One case, chosen by its length and not by its outcome. Numbers are move probabilities in "
        f"percent, and the board's legal moves are framed. {source}"
    )
    yield picture("edit_example", figure, caption)
