"""What the probes show, and what is still to be probed."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from probing.analyses.probes import figures
from probing.analyses.probes.captions import describe_probe, fitting_settings
from probing.analyses.probes.curves import CONTROL_NAMES, Curve
from probing.analyses.probes.figures import plot_comparison
from probing.analyses.probes.pictures import example_pictures, probe_pictures
from probing.analyses.probes.probed import ProbeCurves
from probing.analyses.probes.sheets import probe_sheets
from probing.analyses.probes.text import probe_table
from probing.analyses.probes.verdict import judge, lead_of
from probing.config import PHASES, ProbeConfig
from probing.display.captions import describe_games, describe_layers, percent
from probing.display.entries import games_of, listed, picked, warning_of
from probing.display.parts import Comparison, Entry, Part, Picture
from probing.display.results import RunResults
from probing.display.sheets import Column, Sheet
from probing.display.style import new_figure
from probing.probe_results import PROBES
from probing.store import OTHER_GAMES, Row

if TYPE_CHECKING:
    from probing.subject import Subject

_PRESETS_THAT_ARE_AHEAD = (
    "For a transformer whose probe is ahead of its controls on standard Othello, run reproduce.py "
    "with --preset stick_gpt. For a small recurrence that is further ahead, use --preset latch. "
    "Each trains in about ten minutes of two cores."
)


def present(rows: list[Row], run: RunResults) -> Iterator[Part]:
    found = ProbeCurves(run)
    if not found.curves:
        return
    data = found.results["data"]
    protocol = (
        f"Mine/yours follows passes. The split is by game. {describe_games(data)}, of which "
        f"{data['n_scored']:,} are scored."
    )
    yield Part(
        [
            row
            for row in found.rows
            if row["step"] in (None, 0, run.step) or found.has_training_curve
        ],
        _findings(found),
        probe_pictures(found),
        probe_sheets(found),
        _entries(found),
        {"Probes": protocol},
    )
    if found.example_layer is not None:
        layers = [int(layer) for layer in found.examples["directions"]]
        viewer = {"games": found.examples["games"], "layers": layers, "best": found.example_layer}
        yield Part([found.examples], pictures=example_pictures(found), viewer=viewer)


def announce(rows: list[Row], subject: "Subject") -> tuple[str, Iterable[Picture]]:
    """The new probes among those that were there."""
    shown = subject.store.rows(PROBES)
    results, step = PROBES.content(shown), subject.step
    picture = Picture("accuracy_by_layer", figures.accuracy_figure(results, step), "")
    part = Part(shown, [probe_table(results, step)], [picture]).marked()
    return part.findings[0], part.pictures


def recap(rows: list[Row], step: int) -> str:
    return probe_table(PROBES.content(rows), step)


def missing(run: RunResults) -> dict[str, str]:
    found = ProbeCurves(run)

    def has(target: str, probe: str = "linear") -> bool:
        if (curve := found.curve(target, probe)) is None or not curve.transcript:
            return False
        rows = [*curve.trained.values(), *curve.untrained.values()]
        return "by_phase" in curve.best and not any(row["stale"] for row in rows)

    board = found.curve()
    is_viewable = found.examples and not found.examples["stale"]
    can_trace = any(0 < step < run.step for step in run.run.steps())
    is_traced = found.has_training_curve and not any(row["stale"] for row in found.rows)
    checks = {
        "Linear mine/yours probes with all their controls, and the game viewer": (
            has("mine_yours") and board and "shuffled" in board.best and is_viewable,
            "",
        ),
        "Linear and MLP black/white probes, as in Li et al.": (
            has("black_white") and has("black_white", "mlp"),
            "--target black_white --probe linear mlp",
        ),
        "Nanda et al.'s parity and flipped probes, and legal moves": (
            all(map(has, ("parity", "flipped", "legal"))),
            "--target parity flipped legal",
        ),
        "Probes through training": (
            is_traced or not can_trace,
            "--target mine_yours --checkpoints 5",
        ),
    }
    if found.results and found.results["data"]["kind"] == "given":  # no flag names its games
        (what, (done, _)), *_ = checks.items()
        place = f"{str(run.run.path)!r}, tag={run.store.tag!r}"
        return {} if done else {what: f"probe_model(model, games).save({place})"}
    return {
        what: run.command("train_probe", "--stream", *_same_games(found), *flags.split())
        for what, (done, flags) in checks.items()
        if not done
    }


def _same_games(found: ProbeCurves) -> list[str]:
    """The flags with which new rows join those that are there."""
    if not found.results:
        return []
    data = found.results["data"]
    words = ["--total_games", str(data["n_games"]), "--seed", str(data["seed"])]
    for name, value in fitting_settings(found.curves[0].best).items():
        words += [f"--{name}", str(value)] if value != getattr(ProbeConfig, name) else []
    if data["n_scored"] != round(0.2 * data["n_games"]):
        words += ["--held_out", str(data["n_scored"] / data["n_games"])]
    own = (found.run.record["data"] or {}).get("fingerprint")
    if data["dir"] and (data["fingerprint"] != own or found.rows[0]["stale"] == OTHER_GAMES):
        words += ["--data_dir", data["dir"]]
    return words


def _findings(found: ProbeCurves) -> list[str]:
    sentences = _on_the_board(found)
    told = (
        ("mine_yours", "linear", None),
        ("black_white", "linear", None),
        ("black_white", "mlp", None),
    )
    for curve in found.curves:
        if not found.curve() or (curve.target, curve.probe, curve.hook) not in told:
            best, what = curve.best, "F1" if "f1" in curve.best else "accuracy"
            score = percent(best, "f1" if "f1" in best else "cell_accuracy")
            place = "" if curve.is_outside else f", at layer {best['layer']}"
            sentences.append(
                f"For {describe_probe(best)}{place}, the {what} is {score}. "
                + judge(curve).in_words()
            )
    return sentences


def _on_the_board(found: ProbeCurves) -> list[str]:
    if not (curve := found.curve()):
        return []
    best, verdict = curve.best, judge(curve)
    controls = (
        f"{row['cell_accuracy']:.1%} for {CONTROL_NAMES[key]}"
        for key, row in curve.controls.items()
    )
    sentences = [
        f"On the scored share of {describe_games(found.results['data'])}, a linear probe on "
        f"layer {best['layer']} reads {percent(best, 'cell_accuracy')} of squares as empty, mine "
        f"or yours. {verdict.in_words()} The controls read {', '.join(controls)}."
    ]
    if verdict.is_complete and not verdict.is_ahead:
        sentences.append(_PRESETS_THAT_ARE_AHEAD)
    if "by_phase" in best and "by_phase" in verdict.row:
        sentences.append(_hard_cases(best, verdict.row, CONTROL_NAMES[verdict.control]))
    colours = filter(None, (found.curve("black_white", kind) for kind in ("linear", "mlp")))
    if read := " and ".join(map(_beside_control, colours)):
        sentences.append(f"Black and white are read at {read}.")
    return sentences


def _hard_cases(best: Row, control: Row, name: str) -> str:
    def pair(key: str, phase: str = "") -> str:
        ours, theirs = (row["by_phase"][phase] if phase else row for row in (best, control))
        return f"{ours[key]:.1%} ({theirs[key]:.1%})"

    phases = (
        f"{pair('board_accuracy', phase)} after {first} to {last} moves"
        for phase, (first, last) in PHASES.items()
        if phase in best["by_phase"]
    )
    return (
        f"Empty squares and openings are easy. With {name} in brackets, that probe reads "
        f"{pair('occupied_accuracy')} of occupied squares, and {pair('board_accuracy')} of whole "
        f"boards: {', '.join(phases)}."
    )


def _beside_control(curve: Curve) -> str:
    verdict, kind = judge(curve), "an MLP" if curve.probe == "mlp" else "a linear"
    return (
        f"{curve.best['cell_accuracy']:.1%} by {kind} probe "
        f"({verdict.row['cell_accuracy']:.1%} for "
        f"{CONTROL_NAMES[verdict.control]}{verdict.warning and '; '}{verdict.warning})"
    )


def _entries(found: ProbeCurves) -> Iterator[Entry]:
    if curve := found.curve():
        best, data = curve.best, found.results["data"]
        figures = picked(best, "cell_accuracy", "occupied_accuracy", "board_accuracy")
        figures |= {name: row["cell_accuracy"] for name, row in curve.controls.items()}
        figures |= {f"layer_{i}": row["cell_accuracy"] for i, row in curve.trained.items()}
        figures |= {f"untrained_layer_{i}": x["cell_accuracy"] for i, x in curve.untrained.items()}
        protocol = (
            f"{data['n_fitting']:,} games, {best['settings']['probe_steps']} steps of "
            f"{best['settings']['probe_batch_size']}; "
            f"layers {describe_layers(sorted(curve.trained))}; {data['n_scored']:,} games scored"
        )
        verdict = judge(curve)
        figures |= picked(lead_of(verdict), "lead", "lead_low", "lead_high")
        text = {"protocol": protocol} | warning_of(data)
        yield Entry(_COMPARED, games_of(data), text, figures, verdict.warning)


def _compared_in_words(sheet: Sheet) -> str:
    def control(row: Row) -> str:
        strongest = max(CONTROL_NAMES, key=lambda name: row.get(name, 0))
        return f" (against {row[strongest]:.2%} for {CONTROL_NAMES[strongest]})"

    shares = listed(sheet, "cell_accuracy", control)
    return f"the share of squares that the best layer gets right is {shares}"


def _compared_by_layer(sheet: Sheet) -> Picture:
    figure, (ax,) = new_figure(sheet.title, width=8.5)
    plot_comparison(ax, sheet.rows)
    return Picture(sheet.name, figure, "Bands are one standard deviation over seeds.")


_COMPARED = Comparison(
    "probes",
    "Linear mine/yours probes",
    (
        Column("protocol", "Fitted on"),
        Column("cell_accuracy", "Best layer: squares right %", ".2%"),
        Column("lead", "Lead over the strongest control", "+.2%"),
        Column("transcript", "Transcript alone %", ".2%"),
        Column("untrained", "Untrained %", ".2%"),
        Column("most_common", "Most common %", ".2%"),
        Column("occupied_accuracy", "Occupied squares %", ".1%"),
        Column("board_accuracy", "Whole boards %", ".1%"),
    ),
    _compared_in_words,
    _compared_by_layer,
)
