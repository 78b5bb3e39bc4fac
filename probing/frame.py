"""Loads the saved results of many runs as one pandas table, long or wide."""

import json
import os
from collections.abc import Iterable
from typing import Any

import pandas as pd

from models.recipe import INCIDENTAL
from models.runs import Run
from othello.engine.rules import Rules
from othello.support.errors import notice, require
from othello.support.storage import PathLike
from probing.analysis import Analysis, analyses_of
from probing.display.entries import warning_of
from probing.display.results import COSTS, RunResults
from probing.result_file import Row
from probing.scores import ALL, DEFAULT_LABELS, Score
from probing.store import Store

_LEFT_OUT = {"format_version", "probe_files", "labels", "games", "by_game", "training_games"}
"""Keys of a saved result that get no column."""
_NEVER_PREFIXED = {"architecture", "rules", "board_size"}
"""Keys that mean the same in a run and in its results, and so share one column."""
_COMMON_LABELS = (*DEFAULT_LABELS, "layer", "target", "control", "verdict", "doubt")
"""These have a column even where no score has them, so that a query works on any run."""
_FIRST_COLUMNS = ("run", "analysis", "step")
_LAST_COLUMNS = (
    *("metric", "value", "low", "high", "better"),
    *COSTS,
    *("run_dir", "tag", "trained_on", "data_kind", "data_dir", "data_n_games"),
    *("data_rules", "data_board_size", "analysis_seed", "settings", "warning", "stale"),
)
"""The long table's own columns. Its labels go between the first and the last."""


def load_scores(
    runs: PathLike | Iterable[PathLike], *, tag: str | None = None, slices: bool = False
) -> pd.DataFrame:
    """The long table: a row for each saved score of the given runs, from every analysis and step.

    A row has `run`, `analysis`, `step`, its labels, `metric`, `value`, and its 95% interval as
    `low` and `high`. The columns after those say how it was measured.

    With `slices`, it also has the scores of parts, such as one phase of the game. They are left
    out by default, so that an easy part is never taken for the whole.
    """
    rows = []
    for run in _open_runs(runs):
        results = RunResults(run, tag=tag)
        found = [
            _score_row(source, analysis, score) | {"run": results.name}
            for analysis in analyses_of(results.store)
            for source in results.with_earlier(analysis.other_tags(results.store))
            for score in analysis.scores(source.all_rows(analysis.file))
            if slices or score.labels.get("slice", ALL) == ALL
        ]
        if not found:
            notice(f"{results.store.folder} has no results")
        rows += found
    _note_stale(rows)

    names = dict.fromkeys([*_COMMON_LABELS, *(name for row in rows for name in row)])
    labels = [name for name in names if name not in _FIRST_COLUMNS + _LAST_COLUMNS]
    table = pd.DataFrame(rows, columns=[*_FIRST_COLUMNS, *labels, *_LAST_COLUMNS])
    return table.astype(dict.fromkeys(("value", "low", "high", *COSTS), float))


def load_results(
    runs: PathLike | Iterable[PathLike], analysis: str = "probes", *, tag: str | None = None
) -> pd.DataFrame:
    """The wide table of one analysis's saved results, for every step of the given runs.

    It has a row for each result, and a column for each metric and for each setting of the run and
    of the analysis. The column `stale` says why a row is out of date, if it is.
    """
    rows = []
    for run in _open_runs(runs):
        results = RunResults(run, tag=tag)
        chosen = _find_analysis(results.store, analysis)
        saved_rows = chosen.tabulate(results.all_rows(chosen.file))
        if not saved_rows:
            notice(f"{results.store.folder} has no results of {analysis}")
        run_columns = _run_columns(results)
        rows += [_table_row(run_columns | results.cost(row["step"]), row) for row in saved_rows]

    _note_stale(rows)
    return pd.DataFrame(rows).astype(dict.fromkeys(COSTS, float) if rows else {})


def _note_stale(rows: list[Row]) -> None:
    n_stale = sum(1 for row in rows if row["stale"])
    if n_stale:
        notice(f"{n_stale} of these {len(rows)} results are out of date: see the column stale")


def _score_row(results: RunResults, analysis: Analysis, score: Score) -> Row:
    """A label that has the name of one of the table's own columns becomes `own_<name>`."""
    result = score.result
    data = result.get("data") or {}
    rules = Rules.of(data)
    row = {
        "run": results.name,
        "analysis": analysis.name,
        "step": result["step"],
        "metric": score.metric.key,
        "value": score.value,
        "low": score.low,
        "high": score.high,
        "better": score.metric.better,
        **results.cost(result["step"]),
        "run_dir": results.run.path.as_posix(),
        "tag": results.store.tag or "",
        "trained_on": results.model["trained_on"],
        "data_kind": data.get("kind"),
        "data_dir": data.get("dir"),
        "data_n_games": data.get("n_games"),
        "data_rules": rules.name,
        "data_board_size": rules.board_size,
        "analysis_seed": result.get("seed"),
        "settings": json.dumps(result.get("settings") or {}, sort_keys=True),
        "warning": warning_of(data)["warning"] if "overlap_with_training" in data else "",
        "stale": result["stale"],
    }
    for name, value in (DEFAULT_LABELS | score.labels).items():
        row[f"own_{name}" if name in row else name] = value
    return row


def _open_runs(paths: PathLike | Iterable[PathLike]) -> list[Run]:
    """Open one run or several. A run that is named twice counts once."""
    if isinstance(paths, str | os.PathLike):
        runs = [Run.open(paths)]
    else:
        runs = [Run.open(path) for path in paths]
    require(runs, "name at least one run")
    by_folder = {run.path.resolve(): run for run in runs}
    return list(by_folder.values())


def _find_analysis(store: Store, name: str) -> Analysis:
    """The analysis that has this name, or this command in `analyze.py`."""
    known = {}
    for analysis in analyses_of(store):
        known[analysis.name] = analysis
        known[analysis.command] = analysis
    require(name in known, f"there is no analysis {name!r}: there are {', '.join(known)}")
    return known[name]


def _run_columns(results: RunResults) -> Row:
    """The columns that describe a run: its name, its training settings, its size and its rules."""
    run = results.run
    settings = {
        name: value for name, value in results.record["settings"].items() if name not in INCIDENTAL
    }
    return {
        "run": results.name,
        "run_dir": run.path.as_posix(),
        **_flatten(settings),
        "n_parameters": results.n_parameters,
        "rules": run.rules.name,
        "board_size": run.rules.board_size,
    }


def _table_row(run_columns: Row, result: Row) -> Row:
    """The run's columns, followed by one result's.

    Where both have a name, such as `seed`, the run keeps it and the result's is `analysis_seed`.
    """
    result_columns = _flatten(result.get("settings") or {})
    without_settings = {key: value for key, value in result.items() if key != "settings"}
    result_columns.update(_flatten(without_settings))
    data_rules = Rules.of(result.get("data"))
    result_columns["data_rules"] = data_rules.name
    result_columns["data_board_size"] = data_rules.board_size

    row = dict(run_columns)
    for name, value in result_columns.items():
        if name in run_columns and name not in _NEVER_PREFIXED:
            row[f"analysis_{name}"] = value
        else:
            row[name] = value
    return row


def _flatten(nested: dict[str, Any], prefix: str = "") -> Row:
    """The numbers and text in nested dicts, with their keys joined by _.

    An interval becomes `_low` and `_high`. Lists, such as curves, are left out, except `layers`.
    """
    columns: Row = {}
    for key, value in nested.items():
        if key in _LEFT_OUT:
            continue
        if key == "intervals":
            for name, interval in value.items():
                low, high = interval or (None, None)
                columns[f"{prefix}{name}_low"] = low
                columns[f"{prefix}{name}_high"] = high
        elif isinstance(value, dict):
            inner_prefix = f"{prefix}{key}_".removeprefix("by_phase_")
            columns.update(_flatten(value, inner_prefix))
        elif isinstance(value, int | float | str):
            columns[prefix + key] = value
        elif key == "layers":
            columns[prefix + key] = tuple(value)
    return columns
