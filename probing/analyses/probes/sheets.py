"""The probes' tables for the report and the CSV files, with published values beside ours."""

from collections.abc import Iterable, Iterator

from probing.analyses.probes.captions import describe_place, describe_probe, probes_caption
from probing.analyses.probes.curves import Curve, control_column, control_name
from probing.analyses.probes.probed import ProbeCurves
from probing.analyses.probes.scores import ACCURACIES, LEAD, METRICS, measured_scores
from probing.analyses.probes.verdict import judge, lead_of
from probing.config import PHASES
from probing.display import published
from probing.display.sheets import (
    SOURCE,
    Column,
    Sheet,
    columns_of,
    fraction,
    theirs,
)
from probing.probe_results import headline, headline_metric
from probing.result_file import Row
from probing.scores import ALL, cells, scores_in, select, wide

_N_PUBLISHED_LAYERS = 8

_BEST_PROBE_COLUMNS = (
    Column("probe", "Probe"),
    SOURCE,
    Column("layer", "Layer", "d"),
    Column("score", "Squares right %", ".1%"),
    *columns_of(LEAD),
    Column("strongest_control_name", "Strongest control"),
    *columns_of(*ACCURACIES[1:]),
    Column("neighbourhood", "Neighbourhood %", ".1%"),
    Column("transcript", "Transcript alone %", ".1%"),
    Column("untrained", "Untrained, best layer %", ".1%"),
    Column("most_common", "Most common state %", ".1%"),
    Column("shuffled", "Shuffled labels %", ".1%"),
)
_PHASE_COLUMNS = (
    Column("probe", "Probe"),
    Column("moves", "Moves played"),
    Column("input", "Read from"),
)


def probe_sheets(found: ProbeCurves) -> Iterator[Sheet]:
    """Three tables for the page, and then four that are only written as CSV files."""
    yield best_probes(found)
    yield _probes_by_phase(found)
    yield _probes_by_layer(found)

    scores = list(measured_scores(found.rows))
    shown_steps = (None, 0, found.step)  # controls with no model, the untrained model, this model
    of_this_step = [score for score in scores if score.result["step"] in shown_steps]
    for name, title, selected in (
        ("probes", "Every probe, at every checkpoint", select(scores, slice=ALL)),
        ("probe_transfer", "Probes on other layers", select(scores, slice="transfer")),
        ("probes_by_move", "Probes by move", select(of_this_step, slice="move")),
        ("probes_by_square", "Probes by square", select(of_this_step, slice="square")),
    ):
        yield Sheet(name, title, wide(selected, found.run.ours))


def best_probes(found: ProbeCurves) -> Sheet:
    table = [_best_probe_row(found, curve) for curve in found.curves]
    table += published_best_probes()
    note = (
        f"{probes_caption(found.results, found.step)}. For a target of two classes, the score is "
        "F1 in place of the squares right, and for a target of numbers it is R². For a target that "
        "is not by square, the score counts labels in place of squares. The lead is in percentage "
        "points, with an interval paired by game, over the strongest control of any kind of probe "
        "and any layer."
    )
    defined = sorted({name for curve in found.curves for name in curve.defined})
    columns: tuple[Column, ...] = _BEST_PROBE_COLUMNS
    columns += tuple(Column(control_column(name), f"{name} %", ".1%") for name in defined)
    return Sheet(
        "best_probes", "Each probe at its best layer", table, columns, note, published.PROBES_NOTE
    )


def _best_probe_row(found: ProbeCurves, curve: Curve) -> Row:
    best = curve.best
    layer = None if curve.is_outside else best["layer"]
    row = found.run.ours(best, probe=describe_probe(best), layer=layer)

    scores = cells(scores_in(best, METRICS))
    for end in ("", "_low", "_high"):
        row[f"score{end}"] = scores.get(headline_metric(best) + end)
    row |= scores
    for name, control in curve.strongest_fits.items():
        row[control_column(name)] = headline(control)
    row.update(lead_of(judge(curve)))
    return row


def published_best_probes() -> list[Row]:
    table = []
    for name, (squares, boards, _) in published.MAMBA_MODELS.items():
        table.append(
            theirs(
                f"{published.MAMBA}, {name}",
                probe=describe_probe({"target": "mine_yours", "probe": "linear"}),
                score=fraction(squares),
                board_accuracy=fraction(boards),
            )
        )
    by_layer = published.NANDA_PERCENT["parity", "linear"]
    highest = max(by_layer)
    table.append(
        theirs(
            published.NANDA,
            probe=describe_probe({"target": "parity", "probe": "linear"}),
            layer=1 + by_layer.index(highest),
            score=fraction(highest),
            most_common=fraction(published.NANDA_MOST_COMMON_PERCENT),
        )
    )
    return table


def _probes_by_phase(found: ProbeCurves) -> Sheet:
    table: list[Row] = []
    for curve in found.curves:
        table += _phase_rows(found, curve)

    metrics = [metric for metric in METRICS if any(metric.key in row for row in table)]
    columns = (*_PHASE_COLUMNS, *columns_of(*metrics))
    note = "Each probe at its best layer, beside its strongest control. The CSV has every control."
    return Sheet("probes_by_phase", "Through the game", table, columns, note)


def _phase_rows(found: ProbeCurves, curve: Curve) -> Iterator[Row]:
    """For each phase of the game, the best layer's scores and then each control's."""
    best = curve.best
    label = describe_probe(best)
    verdict = judge(curve)
    inputs = {describe_place(best): best}
    for key, row in curve.controls.items():
        inputs[control_name(key, row)] = row
    inputs[verdict.control_name] = verdict.row
    for phase, (first_move, last_move) in PHASES.items():
        for input_name, row in inputs.items():
            if phase not in row.get("by_phase", {}):
                continue
            yield {
                **found.run.ours(best, probe=label, input=input_name, phase=phase),
                "moves": f"{first_move} to {last_move}",
                **cells(scores_in(row, METRICS, row["by_phase"][phase])),
                "csv_only": row is not best and row is not verdict.row,
            }


def _probes_by_layer(found: ProbeCurves) -> Sheet:
    table: list[Row] = []
    for curve in found.curves:
        if curve.is_outside:
            continue
        table += _our_rows_by_layer(found, curve)
        if not curve.hook:
            table += _nanda_rows_by_layer(found, curve)
            table += _li_rows_by_layer(curve)

    n_layers = found.run.record["model"]["n_layers"]
    if found.rules.is_standard:
        n_layers = max(n_layers, _N_PUBLISHED_LAYERS)
    columns = [SOURCE, Column("probe", "Probe"), Column("layer_0", "Layer 0", ".1%")]
    columns += [Column(f"layer_{layer}", str(layer), ".1%") for layer in range(1, n_layers + 1)]

    note = "Squares right in percent, or F1 for two classes, or R² for a target of numbers."
    published_note = (
        f"The published model has {_N_PUBLISHED_LAYERS} layers. Li et al. give errors, shown here "
        f"as 100 minus the error. {published.FIRST_LAYER_CAVEAT} {published.PROBES_NOTE}"
    )
    return Sheet("probes_by_layer", "Probes by layer", table, tuple(columns), note, published_note)


def _our_rows_by_layer(found: ProbeCurves, curve: Curve) -> Iterator[Row]:
    """The probe's score at each layer, and then the strongest control's one score under each."""
    best = curve.best
    label = describe_probe(best)
    scores = {f"layer_{layer}": headline(curve.trained[layer]) for layer in sorted(curve.trained)}
    yield found.run.ours(best, probe=label) | scores
    verdict = judge(curve)
    if verdict.is_complete:
        scores = {f"layer_{layer}": headline(verdict.row) for layer in curve.trained}
        source = verdict.control_name[0].upper() + verdict.control_name[1:]
        yield found.run.ours(best, probe=label, source=source) | scores


def _nanda_rows_by_layer(found: ProbeCurves, curve: Curve) -> Iterator[Row]:
    """Nanda et al.'s scores for this probe. Their parity probe is shown beside `mine_yours` if the
    run has no linear parity probe."""
    comparable_targets = {curve.target}
    if curve.target == "mine_yours" and found.curve("parity") is None:
        comparable_targets.add("parity")
    for (target, probe), percentages in published.NANDA_PERCENT.items():
        if target in comparable_targets and probe == curve.probe:
            label = describe_probe({"target": target, "probe": probe})
            yield theirs(published.NANDA, probe=label) | _layer_cells(percentages)


def _li_rows_by_layer(curve: Curve) -> Iterator[Row]:
    """Li et al.'s scores for this kind of probe. They probed only `black_white`."""
    if curve.target != "black_white":
        return
    label = describe_probe(curve.best)
    for (probe, model), errors in published.LI_ERROR_PERCENT.items():
        if probe == curve.probe:
            percentages = [100 - error for error in errors]
            yield theirs(f"{published.LI}, {model}", probe=label) | _layer_cells(percentages)


def _layer_cells(percentages: Iterable[float]) -> Row:
    """Published percentages, from layer 1 on, as the fractions in a table row."""
    return {f"layer_{layer}": fraction(value) for layer, value in enumerate(percentages, start=1)}
