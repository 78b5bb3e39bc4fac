"""The rows of `mixture.json` as scores. A probe's have the label `reads`: what it is asked."""

from collections.abc import Iterator

from probing.analyses.interventions import ERRORS, GAIN
from probing.analyses.interventions.config import FEWEST_CASES_TO_JUDGE
from probing.analyses.mixture import verdict
from probing.analyses.mixture.saved import ACCURACY, ALPHAS, lead_of
from probing.analyses.probes.scores import LEAD
from probing.result_file import Row
from probing.scores import Score, labels_of, scores_in

_DIFFERING_READINGS = "own", "crossed", "other", "two_boards"


def to_scores(rows: list[Row]) -> Iterator[Score]:
    for row in rows:
        yield from scores_in(row, ALPHAS)
        for name, in_slice in row["alpha_by_slice"].items():
            yield from scores_in(row, ALPHAS, in_slice, slice=name)
        yield from _probe_scores(row)
        for edit in row["edits"]:
            labels = {"games": edit["games"], "fitted_on": edit["probe"], "method": edit["method"]}
            yield from scores_in(row, [*ERRORS, GAIN], edit, **labels)


def _probe_scores(row: Row) -> Iterator[Score]:
    doubt = verdict.doubt(row)
    for board in row["board_probes"]:
        labels = {"reads": "board", "games": board["games"], "fitted_on": board["probe"]}
        # A probe of the other rule set's games has to beat the controls of these games.
        contrast = board.get("over_own_controls", board)
        yield from _beside_controls(row, contrast, labels | {"layer": row["layer"]}, doubt)
    for squares in row["differing_squares"]:
        labels = {"games": squares["games"], "slice": squares["stage"], "layer": row["layer"]}
        for reading, contrast in labels_of(squares, *_DIFFERING_READINGS).items():
            reason = doubt or _doubt_of(squares)
            yield from _beside_controls(row, contrast, labels | {"reads": reading}, reason)
    rules = row["rule_probe"]
    yield from _beside_controls(row, rules, {"reads": "rules", "layer": rules["layer"]}, doubt)


def _doubt_of(squares: Row) -> str:
    if squares["n_games"] < FEWEST_CASES_TO_JUDGE:
        return f"the boards differ in only {squares['n_games']} games"
    if verdict.are_too_easy(squares):
        return "a control reads these squares almost perfectly"
    return ""


def _beside_controls(row: Row, contrast: Row, labels: Row, doubt: str) -> Iterator[Score]:
    yield from scores_in(row, [ACCURACY], contrast, **labels)
    controls = contrast["controls"]
    for name, interval in controls["intervals"].items():
        yield Score(row, labels | {"weights": name}, ACCURACY, controls[name], *interval or ())
    lead = lead_of(contrast)
    judged = {"control": lead.control, "verdict": lead.verdict, "doubt": doubt}
    yield from scores_in(row, [LEAD], contrast, **labels, **judged)
