"""Tables of saved interventions: for the terminal, the report, and the comparison of runs."""

from collections.abc import Iterator

from othello.engine.rules import Rules
from probing.analyses.interventions import ANALYSIS, ERRORS, GAIN
from probing.analyses.interventions.captions import (
    describe_calibration,
    describe_cases,
    describe_method,
    describe_play_on,
    describe_source,
    describe_variant,
)
from probing.analyses.interventions.verdict import LACKS_CONTROLS, has_all_controls
from probing.display import published
from probing.display.captions import describe_layers, under
from probing.display.entries import games_of, warning_of
from probing.display.parts import Comparison, Entry
from probing.display.results import RunResults
from probing.display.sheets import SOURCE, Column, Sheet, columns_of, theirs
from probing.result_file import Row
from probing.scores import ALL, cells, select, wide

_ERROR_COLUMNS = columns_of(*ERRORS)
(_GAIN,) = columns_of(GAIN)

_NAME_COLUMNS = (Column("edit", "Edit"), Column("method", "Method"), Column("cases", "Cases"))
_REPORT_COLUMNS = (
    SOURCE,
    *_NAME_COLUMNS,
    Column("layers", "Layers"),
    Column("scale", "Scale", "g"),
    *_ERROR_COLUMNS,
    _GAIN,
)
_NOTE = (
    "Top-N error: false positives plus false negatives between the edited board's N legal "
    "moves and the model's N likeliest. Wrong disc is the same edit of another disc. Logit edit "
    "adds the disc's average effect to the logits, with no access to the model's insides. Real "
    "board is the error with no edit against the real board, which an edit can hardly beat. Gain "
    "is the lowest of the four controls' errors, less the edit's."
)
_COMPARISON = Comparison(
    "interventions",
    "Interventions",
    (*_NAME_COLUMNS, Column("protocol", "Protocol"), *_ERROR_COLUMNS, _GAIN),
    note=_NOTE,
    published=lambda: [
        theirs(**result._asdict(), model=result.source) for result in published.INTERVENTIONS
    ],
)


def printed_table(rows: list[Row]) -> str:
    """The report's table, with each method named as `--method` names it."""
    table = [_names(row, row["method"]) | _plan_and_scores(row) for row in rows]
    return Sheet("", "", table, _REPORT_COLUMNS).as_text(interval_of=GAIN.key)


def report_sheets(rows: list[Row], number: int, run: RunResults) -> Iterator[Sheet]:
    """The tables of the report's `number`th part: our errors beside the published errors, and a
    CSV file of the errors by layer."""
    main_rows = []
    layer_rows = []
    for row in rows:
        labels = run.ours(row) | _names(row, describe_method(row))
        main_rows.append(labels | _plan_and_scores(row))
        for one_layer in wide(select(ANALYSIS.scores([row]), slice="one_layer")):
            layer_rows.append(one_layer | labels)
    for published_result in published.INTERVENTIONS:
        main_rows.append(theirs(**published_result._asdict()))

    title = describe_source(rows[0])
    note = f"{_NOTE} Measured with seed {rows[0]['seed']} and {describe_calibration(rows[0])}."
    if not all(map(has_all_controls, rows)):
        note += f" Our rows with no gain were {LACKS_CONTROLS}."
    yield Sheet(
        f"interventions_{number}",
        title,
        main_rows,
        _REPORT_COLUMNS,
        note,
        published.INTERVENTIONS_NOTE,
    )
    yield Sheet(f"interventions_{number}_by_layer", "Interventions by layer", layer_rows)


def comparison_entry(row: Row) -> Entry:
    """A saved row's entry in the table that compares several runs."""
    data = row["data"]
    if row["file"]:
        population = f"{row['source']} {Rules.of(data)}"
        games = (population, f"the cases in {row['file']}{under(data)}")
    else:
        games = games_of(data)

    text = {
        "edit": row["edit"],
        "method": describe_method(row),
        "cases": row["cases"] + describe_play_on(row),
        "protocol": describe_calibration(row),
        **warning_of(data),
    }
    doubt = "" if has_all_controls(row) else LACKS_CONTROLS
    return Entry(_COMPARISON, games, text, _scores(row), doubt)


def _names(row: Row, method: str) -> Row:
    if row.get("variant"):
        method += f", {describe_variant(row)}"
    return {
        "edit": row["edit"],
        "method": method,
        "cases": describe_cases(row),
        "play_on": row.get("play_on", 0),
        "file": row["file"],
    }


def _plan_and_scores(row: Row) -> Row:
    return {"layers": describe_layers(row["layers"]), "scale": row["scale"]} | _scores(row)


def _scores(row: Row) -> Row:
    return cells(select(ANALYSIS.scores([row]), slice=ALL))
