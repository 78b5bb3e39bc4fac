"""The format of `mixture.json`, the keys that its rows use, and its rows as scores."""

from collections.abc import Iterator
from typing import Any

from probing.analyses.interventions.saved import ERRORS, GAIN
from probing.lead import Lead
from probing.scores import Metric, Score, labels_of, scores_in
from probing.store import ResultFile, Row

MIXTURE = ResultFile("mixture")

MODEL = "trained"
UNTRAINED = "untrained"
"""Two of the names of what a probe reads. The others are controls that need no model."""

ALL_GAMES = "all"
"""In place of a rule set's name: the games of both."""

BOTH_POSSIBLE = "both_possible"
"""The positions whose moves are legal under both rule sets."""
ONE_POSSIBLE = "one_possible"
"""The positions after a move that only the game's own rules allow."""

ALPHAS = (Metric("alpha", "Alpha", "z.3f"), Metric("untrained_alpha", "Untrained model", "z.3f"))
ACCURACY = Metric("accuracy", "Right", ".2%", "higher")
_LEAD = Metric("lead", "Lead over the strongest control", "+.2%", "higher")
_DIFFERING_READINGS = "own", "crossed", "other", "two_boards"


def lead_of(contrast: Row) -> Lead:
    """The lead that a saved `contrast` records."""
    interval = contrast["intervals"]["lead"]
    return Lead(contrast["accuracy"], contrast["strongest_control"], contrast["control"], interval)


def to_scores(rows: list[Row]) -> Iterator[Score]:
    """A probe's scores have the label `reads`, which says what it is asked."""
    for row in rows:
        yield from scores_in(row, ALPHAS)
        for name, in_slice in row["alpha_by_slice"].items():
            yield from scores_in(row, ALPHAS, in_slice, slice=name)
        for board in row["board_probes"]:
            labels = {"games": board["games"], "fitted_on": board["probe"], "layer": row["layer"]}
            yield from _beside_controls(row, board, reads="board", **labels)
        for squares in row["differing_squares"]:
            labels = {"games": squares["games"], "slice": squares["stage"], "layer": row["layer"]}
            for reading in labels_of(squares, *_DIFFERING_READINGS):
                yield from _beside_controls(row, squares[reading], reads=reading, **labels)
        rules = row["rule_probe"]
        yield from _beside_controls(row, rules, reads="rules", layer=rules["layer"])
        for edit in row["edits"]:
            labels = {"games": edit["games"], "fitted_on": edit["probe"], "method": edit["method"]}
            yield from scores_in(row, [*ERRORS, GAIN], edit, **labels)


def _beside_controls(row: Row, contrast: Row, **labels: Any) -> Iterator[Score]:
    yield from scores_in(row, [ACCURACY], contrast, **labels)
    intervals = contrast["controls"]["intervals"]
    for name, interval in intervals.items():
        value = contrast["controls"][name]
        yield Score(row, labels | {"weights": name}, ACCURACY, value, *interval or ())
    lead = lead_of(contrast)
    yield from scores_in(
        row, [_LEAD], contrast, **labels, control=lead.control, verdict=lead.verdict
    )
