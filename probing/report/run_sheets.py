"""The tables of one checkpoint, with published values beside ours."""

from collections.abc import Iterator
from typing import Any

from models.config import ModelConfig
from othello.engine.notation import NAMES
from probing.config import PHASES
from probing.report import published
from probing.report.analyses import Analyses
from probing.report.captions import (
    describe_age,
    describe_cases,
    describe_games,
    describe_layers,
    describe_method,
    describe_probe,
    describe_source,
    probes_caption,
)
from probing.report.curves import CONTROL_NAMES, Row, headline
from probing.report.findings import setup
from probing.report.sheets import Column, Sheet, measured
from probing.report.verdict import judge, lead_of

_SOURCE = Column("source", "Source")
_SCORES = ("cell_accuracy", "occupied_accuracy", "board_accuracy", "f1")
_PREDICTION = (
    "legal_top1",
    "legal_mass",
    "whole_games_legal",
    "loss",
    "loss_floor",
    "kl_from_uniform",
)
_ERRORS = ("error", "null_error", "random_error", "unedited_error")


def prediction_sheets(analyses: Analyses) -> Iterator[Sheet]:
    if not (result := analyses.evaluation):
        return
    rows = [
        _ours(analyses, each, model=f"step {each['step']}") | measured(each, *_PREDICTION)
        for each in filter(None, (result, analyses.untrained))
    ]
    rows += [
        _theirs(published.LI, model=name, legal_top1=_fraction(100 - illegal))
        for name, illegal in published.LI_ILLEGAL_PERCENT.items()
    ]
    rows += [
        _theirs(published.MAMBA, model=name, loss=loss)
        for name, (_, _, loss) in published.MAMBA_MODELS.items()
    ]
    columns = (
        _SOURCE,
        Column("model", "Model"),
        Column("legal_top1", "Top move legal %", ".2%"),
        Column("legal_mass", "Legal mass %", ".2%"),
        Column("whole_games_legal", "Whole games legal %", ".1%"),
        Column("loss", "Loss", ".3f"),
        Column("loss_floor", "Floor", ".3f"),
        Column("kl_from_uniform", "KL from uniform", ".3f"),
    )
    note = (
        f"Ours are on {describe_games(result['data'])}; the published values are on random games. "
        "The floor is the best loss possible on random games, and no bound on others."
    )
    form = ModelConfig(**analyses.record["model"])
    if analyses.untrained and form.uses("init") and form.init == "tuned":
        note += " At step 0 our head is zero: all tokens tie, and the top one is padding."
    yield Sheet("prediction", "Predicting moves", rows, columns, note)
    if "logit_lens" in result:
        ours = _ours(analyses, result)
        lens = [
            ours | {"layer": row["layer"]} | measured(row, *_PREDICTION)
            for row in result["logit_lens"]
        ]
        yield Sheet("logit_lens", "The logit lens", lens)
        by_move = _spread(ours, result["legal_by_move"], "legal_top1", "moves_played", range(1, 60))
        yield Sheet("legality_by_move", "Legality by move", by_move)
    if "first_illegal_move" in result:
        counts, ours = result["first_illegal_move"]["counts"], _ours(analyses, result)
        rows = [ours | {"move": i, "games": count} for i, count in enumerate(counts, start=1)]
        yield Sheet("first_illegal_move", "Sampled games' first illegal moves", rows)


def probe_sheets(analyses: Analyses) -> Iterator[Sheet]:
    if not analyses.curves:
        return
    yield _best_probes(analyses)
    yield _probes_by_phase(analyses)
    yield _probes_by_layer(analyses)
    results = analyses.probes

    def named(row: Row) -> Row:
        names = ("weights", "target", "probe", "layer", "on_layer")
        return _ours(analyses, row) | {name: row[name] for name in names if name in row}

    controls = [
        curve.transcript
        | {"step": None, "weights": "transcript", "target": curve.target, "probe": curve.probe}
        for curve in analyses.curves
        if curve.transcript
    ]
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
            if part in row and row["step"] in (None, 0, analyses.step)
            for each in _spread(named(row), row[part], "cell_accuracy", axis, places)
        ]
        yield Sheet(f"probes_{part}", f"Probes {part.replace('_', ' ')}", rows)


def _best_probes(analyses: Analyses) -> Sheet:
    rows = []
    for curve in analyses.curves:
        best, verdict = curve.best, judge(curve)
        rows.append(
            _ours(analyses, best, probe=describe_probe(best), layer=best["layer"])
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
        _theirs(f"{published.MAMBA}, {name}", probe=label, score=_fraction(cells))
        | {"board_accuracy": _fraction(boards)}
        for name, (cells, boards, _) in published.MAMBA_MODELS.items()
    ]
    parity = published.NANDA_PERCENT["parity", "linear"]
    rows.append(
        _theirs(published.NANDA, probe=describe_probe({"target": "parity", "probe": "linear"}))
        | {"layer": 1 + parity.index(max(parity)), "score": _fraction(max(parity))}
        | {"most_common": _fraction(published.NANDA_MOST_COMMON_PERCENT)}
    )
    columns = (
        _SOURCE,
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
        f"{probes_caption(analyses.probes, analyses.step)}. For the targets flipped and legal, F1 "
        "stands in place of the squares right. "
        "The lead is in points, with an interval paired by game."
    )
    return Sheet("best_probes", "Each probe at its best layer", rows, columns, note)


def _probes_by_phase(analyses: Analyses) -> Sheet:
    rows = [
        _ours(analyses, curve.best, probe=describe_probe(curve.best), input=name, phase=phase)
        | {"moves": "{} to {}".format(*PHASES[phase])}
        | measured(row["by_phase"][phase], *_SCORES)
        | {"csv_only": key not in ("trained", judged)}
        for curve in analyses.curves
        for judged in [judge(curve).control]
        for phase in PHASES
        for key, row in ({"trained": curve.best} | curve.controls).items()
        for name in [CONTROL_NAMES.get(key, f"layer {curve.best['layer']}")]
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


def _probes_by_layer(analyses: Analyses) -> Sheet:
    def by_layer(percentages: Any) -> Row:
        return {f"layer_{i}": _fraction(value) for i, value in enumerate(percentages, start=1)}

    rows: list[Row] = []
    for curve in analyses.curves:
        label = describe_probe(curve.best)
        rows.append(
            _ours(analyses, curve.best, probe=label)
            | {f"layer_{layer}": headline(row) for layer, row in sorted(curve.trained.items())}
        )
        if curve.transcript:
            rows.append(
                _ours(analyses, curve.best, probe=label, source="The transcript alone")
                | {f"layer_{layer}": headline(curve.transcript) for layer in curve.trained}
            )
        for (target, probe), values in published.NANDA_PERCENT.items():
            stands_in = (curve.target, target) == ("mine_yours", "parity")
            is_near = curve.target == target or (stands_in and not analyses.curve("parity"))
            if is_near and curve.probe == probe:
                name = describe_probe({"target": target, "probe": probe})
                rows.append(_theirs(published.NANDA, probe=name) | by_layer(values))
        rows += [
            _theirs(f"{published.LI}, {model}", probe=label) | by_layer(100 - x for x in errors)
            for (probe, model), errors in published.LI_ERROR_PERCENT.items()
            if (curve.target, curve.probe) == ("black_white", probe)
        ]
    layers = range(max(8, analyses.record["model"]["n_layers"]) + 1)
    columns = (
        _SOURCE,
        Column("probe", "Probe"),
        *(Column(f"layer_{i}", f"Layer {i}" if i == 0 else str(i), ".1%") for i in layers),
    )
    note = (
        "Squares right in percent, or F1 for flipped and legal. The published model has 8 layers. "
        "Li et al. give errors, shown here as 100 less the error. " + published.FIRST_LAYER_CAVEAT
    )
    return Sheet("probes_by_layer", "Probes by layer", rows, columns, note)


def intervention_sheets(analyses: Analyses) -> Iterator[Sheet]:
    """One for each file of cases, or set of games."""
    columns = (
        _SOURCE,
        Column("edit", "Edit"),
        Column("method", "Method"),
        Column("cases", "Cases"),
        Column("layers", "Layers"),
        Column("scale", "Scale", "g"),
        Column("error", "Error", ".2f"),
        Column("null_error", "No edit", ".2f"),
        Column("random_error", "Random direction", ".2f"),
        Column("unedited_error", "Real board", ".2f"),
    )
    note = (
        "Top-N error: false positives plus false negatives between the edited board's N legal "
        "moves and the model's N likeliest. The last column is the error against the real board, "
        "with no edit."
    )
    theirs = [_theirs(**each._asdict()) for each in published.INTERVENTIONS]
    for number, results in enumerate(analyses.interventions, start=1):
        rows, by_layer = [], []
        for row in results:
            ours = _ours(analyses, row, edit=row["edit"], method=describe_method(row))
            ours |= {
                "cases": describe_cases(row),
                "play_on": row.get("play_on", 0),
                "file": row["file"],
            }
            plan = {"layers": describe_layers(row["layers"]), "scale": row["scale"]}
            rows.append(ours | plan | measured(row, *_ERRORS))
            by_layer += [
                ours | measured(each, "layer", "scale", *_ERRORS) for each in row["by_layer"]
            ]
        title = describe_source(results[0])
        yield Sheet(
            f"interventions_{number}", title, rows + theirs, columns, note + describe_age(*results)
        )
        yield Sheet(f"interventions_{number}_by_layer", "Interventions by layer", by_layer)


def setup_sheet(analyses: Analyses) -> Sheet:
    rows = [
        {"topic": topic, "ours": ours}
        | {name: theirs[topic] for name, theirs in published.SETUPS.items()}
        for topic, ours in setup(analyses).items()
    ]
    theirs = (Column(name, f"{name} (published)") for name in published.SETUPS)
    columns = (Column("topic", ""), Column("ours", "This run"), *theirs)
    return Sheet("differences", "Model, data and protocol", rows, columns)


def _ours(analyses: Analyses, result: Row, **more: Any) -> Row:
    """Every row names its run, its checkpoint and its training targets."""
    source = "This run" + (" (legal_moves)" if result.get("trained_on") == "legal_moves" else "")
    return {
        "source": source,
        "published": False,
        "run": analyses.name,
        "step": result["step"],
        "trained_on": analyses.model["trained_on"],
    } | more


def _theirs(source: str, **values: Any) -> Row:
    return {"source": source, "published": True, **values}


def _fraction(percent: float) -> float:
    return round(percent / 100, 6)


def _spread(
    shared: Row, series: dict[str, list[Any]], name: str, axis: str, places: Any
) -> list[Row]:
    return [
        shared | {axis: place, name: mean, f"{name}_low": low, f"{name}_high": high}
        for place, mean, low, high in zip(
            places, series["mean"], series["low"], series["high"], strict=True
        )
    ]
