"""Edits in words, figures and tables. Each file of cases, or set of games, stands apart."""

import textwrap
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from tabulate import tabulate

from othello.engine.rules import Rules
from probing.analyses.interventions import figures
from probing.analyses.interventions.captions import (
    describe_cases,
    describe_method,
    describe_plan,
    describe_play_on,
    describe_source,
)
from probing.display import published
from probing.display.captions import describe_layers, describe_model, under
from probing.display.entries import games_of, picked, warning_of
from probing.display.parts import Comparison, Entry, Part, Picture
from probing.display.results import RunResults
from probing.display.sheets import SOURCE, Column, Sheet, measured, theirs
from probing.store import Row

if TYPE_CHECKING:
    from probing.subject import Subject

_ERRORS = ("error", "null_error", "random_error", "unedited_error")
_ERROR_COLUMNS = (
    Column("error", "Error", ".2f"),
    Column("null_error", "No edit", ".2f"),
    Column("random_error", "Random direction", ".2f"),
)
_NAMES = Column("edit", "Edit"), Column("method", "Method"), Column("cases", "Cases")
_COMPARED = Comparison(
    "interventions", "Interventions", (*_NAMES, Column("protocol", "Protocol"), *_ERROR_COLUMNS)
)


def present(rows: list[Row], run: RunResults) -> Iterator[Part]:
    """The latest first. Rows that are out of date stand apart from the others."""
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        key = row["source"] + str(Rules.of(row["data"])), row["stale"]
        groups[key] = [*groups.pop(key, []), row]
    latest_first = [*reversed(groups.values())]
    latest_first.sort(key=lambda group: bool(group[0]["stale"]))
    for number, group in enumerate(latest_first, start=1):
        moves = [length for row in group for length in row["moves"]]
        protocol = (
            "Through mine/yours probes or a regression, with layers and scale chosen on other "
            f"cases. The cases have {min(moves)} to {max(moves)} moves."
        )
        yield Part(
            group,
            [_finding(group)],
            _pictures(group, number, run.is_deep),
            _sheets(group, number, run),
            map(_entry, group),
            {"Interventions": protocol} if number == 1 else {},
        )


def announce(rows: list[Row], subject: "Subject") -> tuple[str, Iterable[Picture]]:
    cells = [
        [
            *(row["edit"], row["method"], describe_cases(row), describe_layers(row["layers"])),
            *(f"{row['scale']:g}", *(f"{row[key]:.2f}" if key in row else "" for key in _ERRORS)),
        ]
        for row in rows
    ]
    titles = ["edit", "method", "cases", "layers", "scale"]
    titles += ["error", "no edit", "random", "real board"]
    text = (
        f"{describe_model(rows[0])}; top-N error against the edited board's legal moves\n"
        + textwrap.indent(tabulate(cells, titles, "plain", disable_numparse=True), "  ")
    )
    return text, _pictures(rows, 1, subject.model.layers[-1] > 1)


def headline_intervention(rows: list[Row]) -> Row:
    """A flip if there is one, by the method that did best in calibration, not on these cases."""

    def rank(row: Row) -> tuple[int, bool, float]:
        return row.get("play_on", 0), row["edit"] != "flip", row["calibration"]["error"]

    return min(rows, key=rank)


def _finding(rows: list[Row]) -> str:
    """Leads with the plan that calibration found best, on every set of cases."""
    best = headline_intervention(rows)
    same_edit = [row for row in rows if row["edit"] == best["edit"]]
    leading = [row for row in same_edit if describe_plan(row) == describe_plan(best)]
    works = [_works(row) for row in leading if row.get("play_on", 0) == best.get("play_on", 0)]
    sentences = [
        f"{'Flipping' if best['edit'] == 'flip' else 'Erasing'} one disc inside the model "
        f"({describe_plan(best)}) {'moves' if any(works) else 'does not clearly move'} its "
        "predictions towards the edited board's legal moves"
        + (", but clearly so on one set of cases only." if any(works) != all(works) else "."),
        *map(_errors, leading),
    ]
    sentences += [
        f"By {describe_plan(row)}, it is {row['error']:.2f} on the {describe_cases(row)}"
        + ("." if _works(row) else ", which is no clear gain.")
        for row in same_edit
        if row not in leading and describe_cases(row) == describe_cases(best)
    ]
    return " ".join([*sentences, f"{describe_source(best)}."])


def _errors(row: Row) -> str:
    controls = f"no edit {row['null_error']:.2f}; a random direction {row['random_error']:.2f}"
    if "unedited_error" in row:
        controls += f"; unedited, against the real board, {row['unedited_error']:.2f}"
    return f"On {describe_cases(row)}, the top-N error is {row['error']:.2f} ({controls})."


def _works(row: Row) -> bool:
    low = [(row["intervals"][name] or [0])[0] for name in ("null_error", "random_error")]
    return bool(row["intervals"]["error"]) and row["intervals"]["error"][1] < min(low)


def _pictures(rows: list[Row], number: int, is_deep: bool) -> Iterator[Picture]:
    suffix = "" if number == 1 else f"_{number}"
    source = f"{describe_source(rows[0])}."
    at_once = [row for row in rows if not row.get("play_on")]
    if at_once:
        figure = figures.error_figure(at_once, figures.plot_error_by_method)
        caption = f"Every method that was tried, as calibrated. {source}"
        yield Picture(f"error_by_method{suffix}", figure, caption)
    if at_once and is_deep:
        caption = f"The error when one layer alone is edited. {source}"
        yield Picture(f"error_by_layer{suffix}", figures.error_figure(at_once), caption)
    if len(at_once) < len(rows):
        figure = figures.error_figure(rows, figures.plot_error_playing_on)
        caption = (
            "One edit, and then random legal moves on the edited board. Games that end too "
            f"soon are left out. {source}"
        )
        yield Picture(f"error_playing_on{suffix}", figure, caption)
    caption = (
        "One case, chosen by its length and not by its outcome. Numbers are move probabilities in "
        f"percent, and the board's legal moves are framed. {source}"
    )
    figure = figures.edit_figure(headline_intervention(rows))
    yield Picture(f"edit_example{suffix}", figure, caption)


def _sheets(results: list[Row], number: int, run: RunResults) -> Iterator[Sheet]:
    columns = (
        SOURCE,
        *_NAMES,
        Column("layers", "Layers"),
        Column("scale", "Scale", "g"),
        *_ERROR_COLUMNS,
        Column("unedited_error", "Real board", ".2f"),
    )
    note = (
        "Top-N error: false positives plus false negatives between the edited board's N legal "
        "moves and the model's N likeliest. The last column is the error against the real board, "
        "with no edit."
    )
    rows, by_layer = [], []
    for row in results:
        ours = run.ours(row, edit=row["edit"], method=describe_method(row))
        ours |= {
            "cases": describe_cases(row),
            "play_on": row.get("play_on", 0),
            "file": row["file"],
        }
        plan = {"layers": describe_layers(row["layers"]), "scale": row["scale"]}
        rows.append(ours | plan | measured(row, *_ERRORS))
        by_layer += [ours | measured(each, "layer", "scale", *_ERRORS) for each in row["by_layer"]]
    rows += [theirs(**each._asdict()) for each in published.INTERVENTIONS]
    title = describe_source(results[0])
    yield Sheet(f"interventions_{number}", title, rows, columns, note)
    yield Sheet(f"interventions_{number}_by_layer", "Interventions by layer", by_layer)


def _entry(row: Row) -> Entry:
    tried, data = row["settings"], row["data"]
    from_file = f"{row['source']} {Rules.of(data)}", f"the cases in {row['file']}{under(data)}"
    games = from_file if row["file"] else games_of(data)
    text = {
        "edit": row["edit"],
        "method": describe_method(row),
        "cases": row["cases"] + describe_play_on(row),
        "protocol": f"{data['n_games']:,} games, {tried['n_calibration']} of them to calibrate; "
        f"layers {describe_layers(tried['layers'])}; "
        f"scales {' '.join(f'{scale:g}' for scale in tried['scales'])}",
    }
    figures = picked(row, *(column.key for column in _ERROR_COLUMNS))
    return Entry(_COMPARED, games, text | warning_of(data), figures)
