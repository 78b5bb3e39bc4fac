"""The probes' tables, with published values beside ours."""

from collections.abc import Iterator
from typing import Any

from othello.engine.notation import NAMES
from probing.analyses.probes.captions import describe_place, describe_probe, probes_caption
from probing.analyses.probes.curves import CONTROL_NAMES
from probing.analyses.probes.probed import ProbeCurves
from probing.analyses.probes.verdict import judge, lead_of
from probing.config import PHASES
from probing.display import published
from probing.display.sheets import SOURCE, Column, Sheet, fraction, measured, spread, theirs
from probing.probe_results import headline
from probing.store import Row

_SCORES = ("cell_accuracy", "occupied_accuracy", "board_accuracy", "f1")


def probe_sheets(found: ProbeCurves) -> Iterator[Sheet]:
    yield _best_probes(found)
    yield _probes_by_phase(found)
    yield _probes_by_layer(found)
    results = found.results

    def named(row: Row) -> Row:
        names = ("weights", "target", "probe", "layer", "hook", "on_layer")
        return found.run.ours(row) | {name: row[name] for name in names if name in row}

    controls = [row for row in found.rows if row["weights"] == "transcript"]
    every = [named(row) | measured(row, *_SCORES) for row in results["probes"] + controls]
    yield Sheet("probes", "Every probe, at every checkpoint", every)
    transfer = [named(row) | measured(row, *_SCORES) for row in results.get("transfer", [])]
    yield Sheet("probe_transfer", "Probes on other layers", transfer)
    for part, axis, places in (
        ("by_move", "moves_played", range(1, 60)),
        ("by_square", "square", NAMES),
    ):
        rows = [
            each
            for row in results["probes"] + controls
            if part in row and row["step"] in (None, 0, found.step)
            for each in spread(named(row), row[part], "cell_accuracy", axis, places)
        ]
        yield Sheet(f"probes_{part}", f"Probes {part.replace('_', ' ')}", rows)


def _best_probes(found: ProbeCurves) -> Sheet:
    rows = []
    for curve in found.curves:
        best, verdict = curve.best, judge(curve)
        rows.append(
            found.run.ours(
                best, probe=describe_probe(best), layer=None if curve.is_outside else best["layer"]
            )
            | {
                "score" + key.removeprefix(metric): value
                for metric in ["f1" if "f1" in best else "cell_accuracy"]
                for key, value in measured(best, metric).items()
            }
            | measured(best, "occupied_accuracy", "board_accuracy")
            | {name: headline(row) for name, row in curve.controls.items()}
            | lead_of(verdict)
        )
    label = describe_probe({"target": "mine_yours", "probe": "linear"})
    rows += [
        theirs(f"{published.MAMBA}, {name}", probe=label, score=fraction(cells))
        | {"board_accuracy": fraction(boards)}
        for name, (cells, boards, _) in published.MAMBA_MODELS.items()
    ]
    parity = published.NANDA_PERCENT["parity", "linear"]
    rows.append(
        theirs(published.NANDA, probe=describe_probe({"target": "parity", "probe": "linear"}))
        | {"layer": 1 + parity.index(max(parity)), "score": fraction(max(parity))}
        | {"most_common": fraction(published.NANDA_MOST_COMMON_PERCENT)}
    )
    columns = (
        SOURCE,
        Column("probe", "Probe"),
        Column("layer", "Layer", "d"),
        Column("score", "Squares right %", ".1%"),
        Column("lead", "Lead over the strongest control", "+.1%"),
        Column("occupied_accuracy", "Occupied squares %", ".1%"),
        Column("board_accuracy", "Whole boards %", ".0%"),
        Column("transcript", "Transcript alone %", ".1%"),
        Column("untrained", "Untrained %", ".1%"),
        Column("most_common", "Most common state %", ".1%"),
        Column("shuffled", "Shuffled labels %", ".1%"),
    )
    note = (
        f"{probes_caption(found.results, found.step)}. For a target of two classes, F1 "
        "stands in place of the squares right; for one that is not by square, read labels for "
        "squares. "
        "The lead is in points, with an interval paired by game."
    )
    return Sheet("best_probes", "Each probe at its best layer", rows, columns, note)


def _probes_by_phase(found: ProbeCurves) -> Sheet:
    rows = [
        found.run.ours(curve.best, probe=describe_probe(curve.best), input=name, phase=phase)
        | {"moves": "{} to {}".format(*PHASES[phase])}
        | measured(row["by_phase"][phase], *_SCORES)
        | {"csv_only": key not in ("trained", judged)}
        for curve in found.curves
        for judged in [judge(curve).control]
        for phase in PHASES
        for key, row in ({"trained": curve.best} | curve.controls).items()
        for name in [CONTROL_NAMES.get(key, describe_place(curve.best))]
        if phase in row.get("by_phase", {})
    ]
    columns = (
        Column("probe", "Probe"),
        Column("moves", "Moves played"),
        Column("input", "Read from"),
        Column("cell_accuracy", "Squares right %", ".1%"),
        Column("occupied_accuracy", "Occupied squares %", ".1%"),
        Column("board_accuracy", "Whole boards %", ".1%"),
        *[Column("f1", "F1 %", ".1%")] * any("f1" in row for row in rows),
    )
    note = "Each probe at its best layer, beside its strongest control. The CSV has every control."
    return Sheet("probes_by_phase", "Through the game", rows, columns if rows else (), note)


def _probes_by_layer(found: ProbeCurves) -> Sheet:
    def by_layer(percentages: Any) -> Row:
        return {f"layer_{i}": fraction(value) for i, value in enumerate(percentages, start=1)}

    rows: list[Row] = []
    for curve in (each for each in found.curves if not each.is_outside):
        label = describe_probe(curve.best)
        rows.append(
            found.run.ours(curve.best, probe=label)
            | {f"layer_{layer}": headline(row) for layer, row in sorted(curve.trained.items())}
        )
        if curve.transcript:
            rows.append(
                found.run.ours(curve.best, probe=label, source="The transcript alone")
                | {f"layer_{layer}": headline(curve.transcript) for layer in curve.trained}
            )
        for (target, probe), values in published.NANDA_PERCENT.items():
            stands_in = (curve.target, target) == ("mine_yours", "parity")
            is_near = curve.target == target or (stands_in and not found.curve("parity"))
            if is_near and curve.probe == probe and not curve.hook:
                name = describe_probe({"target": target, "probe": probe})
                rows.append(theirs(published.NANDA, probe=name) | by_layer(values))
        rows += [
            theirs(f"{published.LI}, {model}", probe=label) | by_layer(100 - x for x in errors)
            for (probe, model), errors in published.LI_ERROR_PERCENT.items()
            if (curve.target, curve.probe, curve.hook) == ("black_white", probe, None)
        ]
    layers = range(max(8 * found.rules.is_standard, found.run.record["model"]["n_layers"]) + 1)
    columns = (
        SOURCE,
        Column("probe", "Probe"),
        *(Column(f"layer_{i}", f"Layer {i}" if i == 0 else str(i), ".1%") for i in layers),
    )
    note = "Squares right in percent, or F1 for a target of two classes."
    theirs_note = (
        "The published model has 8 layers. Li et al. give errors, shown here as 100 less the "
        f"error. {published.FIRST_LAYER_CAVEAT}"
    )
    return Sheet("probes_by_layer", "Probes by layer", rows, columns, note, theirs_note)
