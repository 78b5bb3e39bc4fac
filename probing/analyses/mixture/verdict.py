"""Judges a row of `mixture.json`: does the model hold the board, and one board or two?"""

from othello import Rules
from othello.engine.notation import CONTEXT
from probing.analyses.interventions.config import FEWEST_CASES_TO_JUDGE
from probing.analyses.mixture.saved import ALL_GAMES, BOTH_POSSIBLE, MODEL, ONE_POSSIBLE, lead_of
from probing.config import FEWEST_POSITIONS
from probing.display.headline import NOT_JUDGED, Answer
from probing.result_file import Row

CONTROL_NAMES = {
    "untrained": "the untrained model",
    "transcript": "the transcript",
    "neighbourhood": "the neighbourhood",
}
STAGES = {
    BOTH_POSSIBLE: "while both rule sets are possible",
    ONE_POSSIBLE: "after the moves have ruled one out",
}
_NEAR_PERFECT = 0.95
"""A control that reads both boards this often leaves the test nothing to show."""


def control_name(key: str) -> str:
    return CONTROL_NAMES.get(key, f"the control {key}")


def own_probes(row: Row) -> list[Row]:
    """Each rule set's probe on its own games, the standard one first."""
    return [each for each in row["board_probes"] if each["probe"] == each["games"]]


def crossed_probes(row: Row) -> list[Row]:
    """Each rule set's probe on the other's games, the standard games first."""
    return [each for each in row["board_probes"] if each["probe"] != each["games"]]


def differing_squares(row: Row) -> list[Row]:
    """The scores on all the games, for each stage that has squares that differ."""
    return [each for each in row["differing_squares"] if each["games"] == ALL_GAMES]


def are_too_easy(squares: Row) -> bool:
    return squares["two_boards"]["control"] >= _NEAR_PERFECT


def reads_two_boards(squares: Row) -> bool:
    if squares["n_games"] < FEWEST_CASES_TO_JUDGE or are_too_easy(squares):
        return False
    return lead_of(squares["two_boards"]).is_clear


def answer(row: Row) -> Answer:
    """The first screen's answer. Only clear leads with no reason for doubt give a firm one."""
    own = own_probes(row)
    weaker = min(own, key=_strength)
    evidence = (
        f"in {weaker['games']} games, where the lead is smaller, a linear probe reads "
        f"{weaker['accuracy']:.1%} of squares right, against {_control(weaker)}"
    )
    if not lead_of(weaker).is_ahead:
        return Answer("is not shown to hold the board under both rule sets", evidence)
    if reason := doubt(row):
        return Answer(NOT_JUDGED, f"{evidence}, but {reason}")
    if not lead_of(weaker).is_clear:
        return Answer("is only a little ahead of its control", evidence)

    for squares in differing_squares(row):
        if reads_two_boards(squares):
            both = squares["two_boards"]
            return Answer(
                "holds two boards at once",
                f"where the two rule sets' boards differ, {STAGES[squares['stage']]}, each probe "
                f"reads its own board on {both['accuracy']:.1%} of squares, against "
                f"{_control(both)}",
            )
    crossed = [each["over_own_controls"] for each in crossed_probes(row)]
    worse = min(crossed, key=_strength)
    in_other_games = f"{worse['accuracy']:.1%} of squares right in the other's games"
    if lead_of(worse).is_clear:
        return Answer(
            "appears to hold one board for both rule sets",
            f"one rule set's probe reads {in_other_games}, against {_control(worse)}, and where "
            "the two boards differ the probes do not clearly read both",
        )
    return Answer(
        "holds the board under each rule set",
        f"{evidence}. But one rule set's probe reads only {in_other_games}, so the two are not "
        "shown to share it",
    )


def doubt(row: Row) -> str:
    """A reason to doubt the board probes' leads, or "" if there is none."""
    data = row["data"]
    if data["overlap_with_training"]:
        return f"{data['overlap_with_training']:,} of the games are training games"
    if Rules.of(row) != Rules.of(data):
        return f"the model was trained under {Rules.of(row)}"
    for own in own_probes(row):
        for name in own.get("unconverged", ()):
            if name in (MODEL, own["strongest_control"], "neighbourhood"):
                fitted = "the probe" if name == MODEL else control_name(name)
                return f"the fit of {fitted} has not converged: leave out --probe_steps"
    if row["n_fitting"] * CONTEXT < 2 * FEWEST_POSITIONS:
        return "there were too few games to fit on"
    return ""


def _strength(contrast: Row) -> tuple[bool, bool, float]:
    """A sort key, by which a lead that is not ahead comes before one that is not clear."""
    lead = lead_of(contrast)
    return lead.is_ahead, lead.is_clear, lead.margin


def _control(contrast: Row) -> str:
    name = control_name(contrast["strongest_control"])
    return f"{contrast['control']:.1%} for its strongest control, {name}"
