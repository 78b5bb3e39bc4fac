"""The report's first screen: the best calibrated edit's error, beside its strongest control."""

from probing.analyses.interventions.captions import describe_plan, describe_play_on
from probing.analyses.interventions.config import CONTROLS
from probing.analyses.interventions.verdict import (
    has_all_controls,
    headline_intervention,
    lead_of,
)
from probing.display.entries import games_of, warning_of
from probing.display.headline import KeyFigure
from probing.display.parts import Headline
from probing.result_file import Row


def first_screen(rows: list[Row]) -> Headline:
    """One key figure: the best calibrated plan, on the set of cases where it does worst."""
    best = headline_intervention(rows)
    same_plan = [row for row in rows if _plan(row) == _plan(best)]
    row = max(same_plan, key=lambda row: row["error"])
    lead = lead_of(row)

    warnings = [warning_of(row["data"])["warning"]]
    if not has_all_controls(row):
        warnings.append("stronger controls not measured")
    elif lead.verdict == "behind":
        warnings.append("clearly worse")
    elif not lead.is_ahead:
        warnings.append("not clearly better")
    games = games_of(row["data"])
    if row["file"]:
        games = (row["source"], f"the cases in {row['file']}")
    edit = "an edit" if row["edit"] == "flip" else "erasing a disc"
    figure = KeyFigure(
        name=f"Wrong moves after {edit}{describe_play_on(row)}",
        value=row["error"],
        control=lead.control_score,
        control_name=CONTROLS[lead.control],
        format=".2f",
        detail=f"illegal moves picked, plus legal ones missed; 0 is best; {row['n_cases']:,} cases",
        warning="; ".join(filter(None, warnings)),
        games=games,
    )
    return Headline([figure])


def _plan(row: Row) -> tuple[str, str, int]:
    return row["edit"], describe_plan(row), row.get("play_on", 0)
