"""The format of `errors.json`, and its rows as `load_results` gives them."""

from collections.abc import Iterator

from probing.store import ResultFile, Row

ERRORS = ResultFile("errors")

# The reasons for which a result can have no probe errors, under its key "no_probe".
NO_PROBES = "no linear mine/yours probe has been fitted for this checkpoint and these rules"
NO_FITTING_GAMES = "the games that the probes were fitted on are not at hand"
NO_OTHER_GAMES = "the probes were fitted on all of these games"

_NESTED = ("slices", "worst_slice", "probe", "viewer")


def by_slice(row: Row) -> Iterator[Row]:
    """A row for each slice of the illegal moves, and then for each slice of the probe's errors.

    Every row repeats the search's scores.
    """
    shared = {key: value for key, value in row.items() if key not in _NESTED}
    for name, scores in row["slices"].items():
        yield shared | {"measure": "illegal_moves", "slice": name} | scores
    probe = row["probe"]
    if probe:
        shared |= {"measure": "probe_errors", "layer": probe["layer"], "data": probe["data"]}
        for name, scores in probe["slices"].items():
            yield shared | {"slice": name} | scores
