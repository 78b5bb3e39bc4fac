"""The format of `errors.json`, its metrics, and its rows as scores."""

from collections.abc import Iterator

from probing.scores import Metric, Score, scores_in
from probing.store import ResultFile, Row

ERRORS = ResultFile("errors")

ILLEGAL = Metric("illegal_top1", "Illegal", ".3%", "lower")
MISREAD = (
    Metric("probe_error", "Probe", ".2%", "lower"),
    Metric("control_error", "Control", ".2%"),
)
SEARCH = (
    Metric("success_rate", "Success", ".1%", "lower"),
    Metric("positions_per_success", "Positions per success", ",.0f", "higher"),
)

# The reasons for which a result can have no probe errors, under its key "no_probe".
NO_PROBES = "no linear mine/yours probe has been fitted for this checkpoint and these rules"
NO_FITTING_GAMES = "the games that the probes were fitted on are not at hand"
NO_OTHER_GAMES = "the probes were fitted on all of these games"

_NESTED = ("slices", "worst_slice", "probe", "viewer")


def by_slice(row: Row) -> Iterator[Row]:
    """For `load_results`: a row for each slice of the illegal moves, and of the probe's errors.

    Every row repeats the search's scores.
    """
    shared = {key: value for key, value in row.items() if key not in _NESTED}
    for name, counted in row["slices"].items():
        yield shared | {"measure": "illegal_moves", "slice": name} | counted
    probe = row["probe"]
    if probe:
        shared |= {"measure": "probe_errors", "layer": probe["layer"], "data": probe["data"]}
        for name, counted in probe["slices"].items():
            yield shared | {"slice": name} | counted


def to_scores(rows: list[Row]) -> Iterator[Score]:
    for row in rows:
        for name, counted in row["slices"].items():
            yield from scores_in(row, [ILLEGAL], counted, slice=name)
        probe = row["probe"]
        if probe:
            on_probes_games = row | {"data": probe["data"]}
            for name, counted in probe["slices"].items():
                labels = {"layer": probe["layer"], "slice": name}
                yield from scores_in(on_probes_games, MISREAD, counted, **labels)
        yield from scores_in(row, SEARCH, row["search"], opponent="search")
        yield from scores_in(row, SEARCH, row["search"]["random"], opponent="random")
