"""The metrics of `probes.json`, and its rows as scores."""

from collections.abc import Iterator

from othello.engine.notation import CONTEXT, NAMES
from probing.probe_results import PROBES
from probing.result_file import Row
from probing.scores import Metric, Score, labels_of, scores_along, scores_in

CELL_ACCURACY = Metric("cell_accuracy", "Squares right", ".1%", "higher")
ACCURACIES = (
    CELL_ACCURACY,
    Metric("occupied_accuracy", "Occupied squares right", ".1%", "higher"),
    Metric("board_accuracy", "Whole boards right", ".1%", "higher"),
)
METRICS = (*ACCURACIES, Metric("f1", "F1", ".1%", "higher"), Metric("r2", "R²", ".1%", "higher"))
LEAD = Metric("lead", "Lead over the strongest control", "+.1%", "higher")
_LABELS = "weights", "target", "probe", "layer", "hook"
_BREAKDOWNS = {"move": ("moves_played", range(1, CONTEXT + 1)), "square": ("square", NAMES)}


def to_scores(rows: list[Row]) -> Iterator[Score]:
    """Every probe's and control's scores, and then each best layer's lead."""
    yield from measured_scores(rows)
    yield from _leads(rows)


def measured_scores(rows: list[Row]) -> Iterator[Score]:
    """The slices are the phases, "move", "square", and "transfer": a probe on another layer."""
    for row in rows:
        labels = labels_of(row, *_LABELS)
        yield from _with_phases(row, row, labels)
        if "shuffled" in row:
            yield from _with_phases(row, row["shuffled"], labels | {"weights": "shuffled"})
        for name, (axis, places) in _BREAKDOWNS.items():
            if series := row.get(f"by_{name}"):
                yield from scores_along(
                    row, CELL_ACCURACY, series, axis, places, **labels, slice=name
                )
        for moved in row.get("transfer", []):
            yield from scores_in(
                row, METRICS, moved, **labels, slice="transfer", on_layer=moved["on_layer"]
            )


def _with_phases(row: Row, part: Row, labels: Row) -> Iterator[Score]:
    yield from scores_in(row, METRICS, part, **labels)
    for phase, in_phase in part.get("by_phase", {}).items():
        yield from scores_in(row, METRICS, in_phase, **labels, slice=phase)


def _leads(rows: list[Row]) -> Iterator[Score]:
    """A lead over weaker controls would flatter, so a result that lacks the strongest has none."""
    # These load matplotlib, which --help has no need of.
    from probing.analyses.probes.curves import curves
    from probing.analyses.probes.verdict import judge

    for step in sorted({row["step"] for row in rows if row["weights"] == "trained"}):
        content = PROBES.content(rows)
        for curve in curves(content, step):
            verdict = judge(curve)
            if not (verdict.is_complete and verdict.has_neighbourhood):
                continue
            lead = verdict.lead
            labels = labels_of(curve.best, *_LABELS)
            labels |= {"control": lead.control, "verdict": verdict.standing}
            labels["doubt"] = verdict.warning
            result = curve.best | {"data": content["data"]}
            yield Score(result, labels, LEAD, lead.margin, *lead.interval or ())
