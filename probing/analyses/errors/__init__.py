"""Where a model fails: its errors by slice, and a search for games that draw an illegal move."""

from collections.abc import Iterator

from probing.analyses.errors.config import ErrorsConfig
from probing.built_in import BuiltIn
from probing.result_file import ResultFile, Row
from probing.scores import Metric, Score, scores_in

ERRORS = ResultFile("errors", version=1)

_SHARE_OF_ERRORS = Metric("share_of_errors", "Share of errors", ".1%")
ILLEGAL = (
    Metric("n_positions", "Positions", ",d"),
    Metric("n_errors", "Errors", ",d"),
    Metric("illegal_top1", "Illegal", ".3%", "lower"),
    _SHARE_OF_ERRORS,
    Metric("share_of_positions", "Share of positions", ".1%"),
)
MISREAD = (
    Metric("n_squares", "Squares", ",d"),
    Metric("n_errors", "Misread", ",d"),
    Metric("probe_error", "Probe", ".2%", "lower"),
    Metric("control_error", "Control", ".2%"),
    _SHARE_OF_ERRORS,
    Metric("share_of_squares", "Share of squares", ".2%"),
)
SEARCH = (
    Metric("n_broken", "Drew an illegal move", ",d"),
    Metric("n_positions", "Positions tried", ",d"),
    Metric("success_rate", "Success", ".1%", "lower"),
    Metric("positions_per_success", "Positions per success", ",.0f", "higher"),
)

# The reasons for which a result can have no probe errors, under its key "no_probe".
NO_PROBES = "no linear mine/yours probe has been fitted for this checkpoint and these rules"
NO_FITTING_GAMES = "the games that the probes were fitted on are not at hand"
NO_OTHER_GAMES = "the probes were fitted on all of these games"

_NESTED = ("slices", "worst_slice", "probe", "viewer")


class Errors(BuiltIn):
    name = "errors"
    settings = ErrorsConfig
    title = "Where it fails"
    layout = ERRORS
    tables = r"(illegal_moves|probe_errors|search_for_illegal_moves|broken_games)(_\d+)?"

    def scores(self, rows: list[Row]) -> Iterator[Score]:
        for row in rows:
            for name, counted in row["slices"].items():
                yield from scores_in(row, ILLEGAL, counted, measure="illegal_moves", slice=name)
            probe = row["probe"]
            if probe:
                on_probes_games = row | {"data": probe["data"]}
                labels = {"measure": "probe_errors", "layer": probe["layer"]}
                for name, counted in probe["slices"].items():
                    yield from scores_in(on_probes_games, MISREAD, counted, **labels, slice=name)
            yield from scores_in(row, SEARCH, row["search"], opponent="search")
            yield from scores_in(row, SEARCH, row["search"]["random"], opponent="random")

    def tabulate(self, rows: list[Row]) -> list[Row]:
        return [table_row for row in rows for table_row in _by_slice(row)]


def _by_slice(row: Row) -> Iterator[Row]:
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


ANALYSIS = Errors()
