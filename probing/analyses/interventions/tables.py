"""Tables of saved interventions: for the terminal, the report, and the comparison of runs."""

import textwrap
from collections.abc import Iterator

from tabulate import tabulate

from othello.engine.rules import Rules
from probing.analyses.interventions.captions import (
    describe_cases,
    describe_method,
    describe_play_on,
    describe_source,
)
from probing.display import published
from probing.display.captions import describe_layers, under
from probing.display.entries import games_of, picked, warning_of
from probing.display.parts import Comparison, Entry
from probing.display.results import RunResults
from probing.display.sheets import SOURCE, Column, Sheet, measured, theirs
from probing.store import Row

_ERROR_KEYS = ("error", "null_error", "random_error", "unedited_error")
_PRINTED_TITLES = (
    "edit",
    "method",
    "cases",
    "layers",
    "scale",
    "error",
    "no edit",
    "random",
    "real board",
)

_NAME_COLUMNS = (Column("edit", "Edit"), Column("method", "Method"), Column("cases", "Cases"))
_ERROR_COLUMNS = (
    Column("error", "Error", ".2f"),
    Column("null_error", "No edit", ".2f"),
    Column("random_error", "Random direction", ".2f"),
)
_REPORT_COLUMNS = (
    SOURCE,
    *_NAME_COLUMNS,
    Column("layers", "Layers"),
    Column("scale", "Scale", "g"),
    *_ERROR_COLUMNS,
    Column("unedited_error", "Real board", ".2f"),
)
_REPORT_NOTE = (
    "Top-N error: false positives plus false negatives between the edited board's N legal "
    "moves and the model's N likeliest. The last column is the error against the real board, "
    "with no edit."
)
_COMPARISON = Comparison(
    "interventions",
    "Interventions",
    (*_NAME_COLUMNS, Column("protocol", "Protocol"), *_ERROR_COLUMNS),
)


def printed_table(rows: list[Row]) -> str:
    """An indented text table with a line for each saved row."""
    lines = []
    for row in rows:
        cells = [
            row["edit"],
            row["method"],
            describe_cases(row),
            describe_layers(row["layers"]),
            f"{row['scale']:g}",
        ]
        for key in _ERROR_KEYS:
            cells.append(f"{row[key]:.2f}" if key in row else "")
        lines.append(cells)
    table = tabulate(lines, _PRINTED_TITLES, "plain", disable_numparse=True)
    return textwrap.indent(table, "  ")


def report_sheets(rows: list[Row], number: int, run: RunResults) -> Iterator[Sheet]:
    """The tables of the report's `number`th part: our errors beside the published errors, and a
    CSV file of the errors by layer."""
    main_rows = []
    layer_rows = []
    for row in rows:
        labels = run.ours(
            row,
            edit=row["edit"],
            method=describe_method(row),
            cases=describe_cases(row),
            play_on=row.get("play_on", 0),
            file=row["file"],
        )
        plan = {"layers": describe_layers(row["layers"]), "scale": row["scale"]}
        main_rows.append({**labels, **plan, **measured(row, *_ERROR_KEYS)})
        for layer_result in row["by_layer"]:
            layer_rows.append(labels | measured(layer_result, "layer", "scale", *_ERROR_KEYS))
    for published_result in published.INTERVENTIONS:
        main_rows.append(theirs(**published_result._asdict()))

    title = describe_source(rows[0])
    yield Sheet(f"interventions_{number}", title, main_rows, _REPORT_COLUMNS, _REPORT_NOTE)
    yield Sheet(f"interventions_{number}_by_layer", "Interventions by layer", layer_rows)


def comparison_entry(row: Row) -> Entry:
    """A saved row's entry in the table that compares several runs."""
    data = row["data"]
    if row["file"]:
        population = f"{row['source']} {Rules.of(data)}"
        games = (population, f"the cases in {row['file']}{under(data)}")
    else:
        games = games_of(data)

    settings = row["settings"]
    scales = " ".join(f"{scale:g}" for scale in settings["scales"])
    protocol = (
        f"{data['n_games']:,} games, {settings['n_calibration']} of them to calibrate; "
        f"layers {describe_layers(settings['layers'])}; scales {scales}"
    )
    text = {
        "edit": row["edit"],
        "method": describe_method(row),
        "cases": row["cases"] + describe_play_on(row),
        "protocol": protocol,
        **warning_of(data),
    }
    error_keys = [column.key for column in _ERROR_COLUMNS]
    return Entry(_COMPARISON, games, text, picked(row, *error_keys))
