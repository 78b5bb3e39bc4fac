"""The probes' results as sentences, each score beside its strongest control."""

from probing.analyses.probes.captions import describe_positions, describe_probe
from probing.analyses.probes.curves import Curve, control_name
from probing.analyses.probes.probed import ProbeCurves
from probing.analyses.probes.verdict import judge
from probing.config import PHASES
from probing.display.captions import describe_games, percent
from probing.result_file import Row

_PRESETS_THAT_ARE_AHEAD = (
    "For a plain GPT whose probe is ahead of its controls on standard Othello, run reproduce.py "
    "with --preset gpt. It trains on legal_moves targets, in about 30 minutes of two cores "
    "with native bfloat16, and in twice that without. "
    "For a small recurrence that is further ahead in ten minutes, use --preset latch."
)
_BOARD_PROBES = {
    ("mine_yours", "linear", None),
    ("black_white", "linear", None),
    ("black_white", "mlp", None),
}
"""The target, kind and hook of the probes that the sentences on the board cover."""


def probe_findings(probes: ProbeCurves) -> list[str]:
    """The board first, and then a sentence for each other probe."""
    board = probes.curve("mine_yours", "linear")
    if board is None:
        return [on_one_probe(curve) for curve in probes.curves]
    sentences = _on_the_board(probes, board)
    for curve in probes.curves:
        if (curve.target, curve.probe, curve.hook) not in _BOARD_PROBES:
            sentences.append(on_one_probe(curve))
    return sentences


def on_one_probe(curve: Curve) -> str:
    best = curve.best
    if "r2" in best:
        score = f"R² is {percent(best, 'r2')}"
    elif "f1" in best:
        score = f"the F1 is {percent(best, 'f1')}"
    else:
        score = f"the accuracy is {percent(best, 'cell_accuracy')}"
    place = "" if curve.is_outside else f", at layer {best['layer']}"
    probe = describe_probe(best) + describe_positions(best)
    return f"For {probe}{place}, {score}. {judge(curve).in_words()}"


def _on_the_board(probes: ProbeCurves, board: Curve) -> list[str]:
    best = board.best
    verdict = judge(board)
    controls = ", ".join(
        f"{row['cell_accuracy']:.1%} for {control_name(name)}"
        for name, row in board.strongest_fits.items()
    )
    sentences = [
        f"On the scored share of {describe_games(probes.results['data'])}, a linear probe on "
        f"layer {best['layer']} reads {percent(best, 'cell_accuracy')} of squares as empty, mine "
        f"or yours. {verdict.in_words()} The controls read {controls}."
    ]
    if verdict.is_complete and not verdict.lead.is_ahead:
        sentences.append(_PRESETS_THAT_ARE_AHEAD)
    if "by_phase" in best and "by_phase" in verdict.row:
        sentences.append(_on_hard_cases(best, verdict.row, verdict.control_name))
    colours = [probes.curve("black_white", kind) for kind in ("linear", "mlp")]
    scores = [_score_beside_control(curve) for curve in colours if curve is not None]
    if scores:
        sentences.append(f"Black and white are read at {' and '.join(scores)}.")
    return sentences


def _on_hard_cases(best: Row, control: Row, name: str) -> str:
    by_phase = []
    for phase, (first, last) in PHASES.items():
        if phase in best["by_phase"]:
            scores = _pair(best["by_phase"][phase], control["by_phase"][phase], "board_accuracy")
            by_phase.append(f"{scores} after {first} to {last} moves")
    return (
        f"Empty squares and openings are easy. With {name} in brackets, that probe reads "
        f"{_pair(best, control, 'occupied_accuracy')} of occupied squares, and "
        f"{_pair(best, control, 'board_accuracy')} of whole boards: {', '.join(by_phase)}."
    )


def _pair(probe: Row, control: Row, score: str) -> str:
    return f"{probe[score]:.1%} ({control[score]:.1%})"


def _score_beside_control(curve: Curve) -> str:
    verdict = judge(curve)
    kind = "an MLP" if curve.probe == "mlp" else "a linear"
    control = f"{verdict.row['cell_accuracy']:.1%} for {verdict.control_name}"
    if verdict.warning:
        control += f"; {verdict.warning}"
    return f"{curve.best['cell_accuracy']:.1%} by {kind} probe ({control})"
