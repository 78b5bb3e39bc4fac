"""What the report and the command line show of probes that were moved."""

from collections.abc import Iterator

from probing.analyses.probes.captions import describe_probe, probes_caption
from probing.analyses.probes.curves import curves
from probing.analyses.probes.findings import on_one_probe
from probing.analyses.probes.scores import LEAD
from probing.analyses.probes.text import probe_table
from probing.analyses.probes.verdict import judge, lead_of
from probing.display.captions import describe_games
from probing.display.measurements import Measurement, measurements
from probing.display.parts import Part
from probing.display.results import RunResults
from probing.display.sheets import Column, Sheet, columns_of
from probing.probe_results import headline
from probing.result_file import ResultFile, Row

_COLUMNS = (
    Column("probe", "Probe"),
    Column("games", "Scored on"),
    Column("from_step", "Fitted at step", ",d"),
    Column("step", "Scored at step", ",d"),
    Column("layer", "Layer", "d"),
    Column("score", "Score %", ".1%"),
    Column("strongest_control_name", "Strongest control"),
    Column("strongest_control_score", "Its score %", ".1%"),
    *columns_of(LEAD),
)
_NOTE = (
    "Nothing was fitted on these games. The score is the share of squares right, or F1 for two "
    "classes, or R² for numbers. The layer was chosen on the probe's own games."
)


def present(file: ResultFile, rows: list[Row], run: RunResults) -> Iterator[Part]:
    """A part for the current results, and another for any that are out of date."""
    found = measurements(file, rows)
    for name, is_stale in (("transfer", False), ("transfer_2", True)):
        group = [each for each in found if bool(each.rows[0].get("stale")) == is_stale]
        if group:
            table = [_table_row(each, run) for each in group]
            sheet = Sheet(name, "Saved probes, moved", table, _COLUMNS, _NOTE)
            yield Part([each.rows[0] for each in group], list(map(_finding, group)), sheets=[sheet])


def as_text(rows: list[Row]) -> str:
    return "\n\n".join(_from_step(row) + probe_table(row["study"]) for row in rows)


def _from_step(row: Row) -> str:
    if row["from_step"] == row["step"]:
        return ""
    return f"With the probes of step {row['from_step']:,}: "


def _finding(measurement: Measurement) -> str:
    row = measurement.rows[0]
    (curve,) = curves(row["study"])
    source = f"{_from_step(row)}{probes_caption(row['study'])}"
    return measurement.labelled(f"{source[0].upper()}{source[1:]}. {on_one_probe(curve)}")


def _table_row(measurement: Measurement, run: RunResults) -> Row:
    row = measurement.rows[0]
    (curve,) = curves(row["study"])
    cells = {
        "probe": describe_probe(curve.best),
        "games": measurement.titled(describe_games(row["data"])),
        "from_step": row["from_step"],
        "layer": curve.best["layer"],
        "score": headline(curve.best),
    }
    return run.ours(row, **cells) | lead_of(judge(curve))
