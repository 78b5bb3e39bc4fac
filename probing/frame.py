"""The saved results of many runs, as one tidy table."""

import os
from collections.abc import Iterable
from typing import Any

from models.recipe import INCIDENTAL
from models.runs import Run
from othello.engine.rules import Rules
from othello.support.errors import notice, require
from othello.support.extras import import_extra
from othello.support.storage import PathLike
from probing.analysis import analyses_of
from probing.display.results import RunResults
from probing.store import Row

_UNWANTED = {"format_version", "probe_files", "labels", "games", "by_game", "training_games"}


def load_results(
    runs: PathLike | Iterable[PathLike], analysis: str = "probes", *, tag: str | None = None
) -> Any:
    """A pandas frame: a row for each result, of every step, and a column for each figure and for
    each setting of the run and of the analysis. `stale` says why a row is out of date, if it is."""
    pandas = import_extra("pandas", "pandas")
    opened = [Run.open(each) for each in ([runs] if isinstance(runs, str | os.PathLike) else runs)]
    require(opened, "name at least one run")
    rows = []
    for run in {each.path.resolve(): each for each in opened}.values():
        studied = RunResults(run, tag=tag)
        known = {
            name: each for each in analyses_of(studied.store) for name in (each.name, each.command)
        }
        require(
            analysis in known, f"there is no analysis {analysis!r}: there are {', '.join(known)}"
        )
        found = known[analysis].tabulate(studied.all_rows(known[analysis].file))
        if not found:
            notice(f"{studied.store.folder} has no results of {analysis}")
        settings = {k: x for k, x in studied.record["settings"].items() if k not in INCIDENTAL}
        start = {"run": studied.name, "run_dir": run.path.as_posix(), **_flat(settings)}
        start["n_parameters"] = studied.n_parameters
        start |= {"rules": run.rules.name, "board_size": run.rules.board_size}
        rows += [_joined(start, row) for row in found]
    if count := sum(bool(row["stale"]) for row in rows):
        notice(f"{count} of these {len(rows)} results are out of date: see the column stale")
    return pandas.DataFrame(rows)


def _joined(start: Row, result: Row) -> Row:
    """`seed` is the training's, and so is any other name that both have."""
    own = _flat(result.get("settings") or {}) | _flat(result | {"settings": None})
    scored = Rules.of(result.get("data"))
    own |= {"data_rules": scored.name, "data_board_size": scored.board_size}
    shared = start.keys() & own.keys() - {"architecture", "rules", "board_size"}
    return start | {f"analysis_{k}" if k in shared else k: x for k, x in own.items()}


def _flat(row: Row, prefix: str = "") -> Row:
    """Numbers and text, with the names of nested ones joined by _. Curves are left out."""
    found: Row = {}
    for key, value in row.items():
        if key == "intervals":
            for name, ends in value.items():
                found[f"{prefix}{name}_low"], found[f"{prefix}{name}_high"] = ends or (None, None)
        elif isinstance(value, dict) and key not in _UNWANTED:
            found |= _flat(value, f"{prefix}{key}_".removeprefix("by_phase_"))
        elif isinstance(value, int | float | str) and key not in _UNWANTED:
            found[prefix + key] = value
        elif key == "layers":
            found[prefix + key] = tuple(value)
    return found
