"""Judges a saved edit against its strongest control, and says so in sentences."""

from probing.analyses.interventions.captions import describe_cases, describe_plan, describe_source
from probing.analyses.interventions.config import CONTROLS, FEWEST_CASES_TO_JUDGE
from probing.lead import Lead, strongest
from probing.result_file import Row

LACKS_CONTROLS = "measured without the wrong-disc and logit controls"


def headline_intervention(rows: list[Row]) -> Row:
    """The row to report first.

    It has the fewest moves after the edit, and is a flip if there is one. Its method is the one
    with the lowest calibration error, so the scored cases play no part in the choice.
    """

    def rank(row: Row) -> tuple[int, bool, float]:
        return row.get("play_on", 0), row["edit"] != "flip", row["calibration"]["error"]

    return min(rows, key=rank)


def has_all_controls(row: Row) -> bool:
    """Older rows have only two: no edit, and a random direction."""
    return all(control in row for control in CONTROLS)


def lead_of(row: Row) -> Lead:
    """An edit's error against its strongest control's. Its interval is paired case by case."""
    control = strongest({key: row[key] for key in CONTROLS if key in row}, is_error=True)
    interval = row["intervals"].get("gain") if row["n_cases"] >= FEWEST_CASES_TO_JUDGE else None
    return Lead(row["error"], control, row[control], interval, is_error=True)


def findings(rows: list[Row]) -> list[str]:
    """The verdict on the best calibrated plan, and then its error on each set of cases.

    The table has the weaker controls and the other plans.
    """
    best = headline_intervention(rows)
    same_plan = [
        row
        for row in rows
        if row["edit"] == best["edit"] and describe_plan(row) == describe_plan(best)
    ]
    return [f"{verdict(rows)} {describe_source(best)}.", *map(_error_with_control, same_plan)]


def verdict(rows: list[Row]) -> str:
    """Say whether the best calibrated plan works on all, some or none of the sets of cases."""
    best = headline_intervention(rows)
    judged = [
        row
        for row in rows
        if row["edit"] == best["edit"]
        and describe_plan(row) == describe_plan(best)
        and row.get("play_on", 0) == best.get("play_on", 0)
    ]
    edit = "Flipping" if best["edit"] == "flip" else "Erasing"
    subject = f"{edit} one disc inside the model ({describe_plan(best)})"
    aim = "its predictions towards the edited board's legal moves"

    works = [lead_of(row).is_ahead for row in judged]
    if all(works):
        return f"{subject} moves {aim}, clearly further than any control does."
    if any(works):
        return f"{subject} moves {aim}, but clearly beats every control on one set of cases only."
    helps = [_beats_weak_controls(row) for row in judged]
    if not any(helps):
        return f"{subject} does not clearly move {aim}."
    if not all(helps):
        aim += " on one set of cases"
    if not all(map(has_all_controls, judged)):
        return f"{subject} moves {aim}, but it was {LACKS_CONTROLS}: run it again to add them."
    strongest = " or ".join(dict.fromkeys(CONTROLS[row["strongest_control"]] for row in judged))
    if all(lead_of(row).verdict == "behind" for row in judged):
        return f"{subject} moves {aim}, but clearly less far than {strongest} does."
    return f"{subject} moves {aim}, but not clearly further than {strongest} does."


def _error_with_control(row: Row) -> str:
    lead = lead_of(row)
    text = (
        f"On {describe_cases(row)}, the top-N error is {row['error']:.2f}, against "
        f"{lead.control_score:.2f} for {CONTROLS[lead.control]}."
    )
    return f"{text} {_gain(row)}" if has_all_controls(row) else text


def _gain(row: Row) -> str:
    text = f"The gain over the strongest control is {row['gain']:z.2f}"
    if row["n_cases"] < FEWEST_CASES_TO_JUDGE:
        return f"{text}, on too few cases to judge."
    low, high = row["intervals"]["gain"]
    if low == high:
        return f"{text} in every case."
    return f"{text} (95% interval {low:z.2f} to {high:z.2f})."


def _beats_weak_controls(row: Row) -> bool:
    """Whether the error's interval lies wholly below the intervals of no edit and of a random edit.
    A missing interval counts as a no."""
    error = row["intervals"]["error"]
    no_edit = row["intervals"]["null_error"]
    random_edit = row["intervals"]["random_error"]
    if not (error and no_edit and random_edit) or row["n_cases"] < FEWEST_CASES_TO_JUDGE:
        return False
    return error[1] < min(no_edit[0], random_edit[0])
