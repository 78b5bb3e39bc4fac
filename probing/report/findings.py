"""A checkpoint's results in plain sentences, and how its setup differs from the papers'."""

from models.architectures import ARCHITECTURES
from probing.config import PHASES
from probing.report import published
from probing.report.analyses import Analyses
from probing.report.captions import (
    describe_age,
    describe_cases,
    describe_games,
    describe_plan,
    describe_source,
    describe_training_games,
)
from probing.report.curves import CONTROL_NAMES, Curve, Row
from probing.report.verdict import judge


def findings(analyses: Analyses) -> list[str]:
    caveat = ARCHITECTURES[analyses.model["architecture"]].caveat
    sentences = [
        f"The model is a {model_in_words(analyses)}. {_training(analyses)}. {caveat}".strip()
    ]
    if analyses.evaluation:
        sentences.append(_playing(analyses.evaluation))
    sentences += _probes(analyses)
    sentences += map(_interventions, analyses.interventions)
    return [*sentences, _scale(analyses)]


def headline_intervention(rows: list[Row]) -> Row:
    """A flip if there is one, by the method that did best in calibration, not on these cases."""

    def rank(row: Row) -> tuple[int, bool, float]:
        return row.get("play_on", 0), row["edit"] != "flip", row["calibration"]["error"]

    return min(rows, key=rank)


def model_in_words(analyses: Analyses) -> str:
    form = analyses.record["model"]
    return (
        f"{form['architecture']} of {form['n_layers']} layer{'s' * (form['n_layers'] > 1)}, "
        f"width {form['d_model']} and {analyses.n_parameters:,} parameters"
    )


def setup(analyses: Analyses) -> dict[str, str]:
    """Our side of `published.SETUPS`."""
    probes = "Mine/yours follows passes. The split is by game."
    if analyses.probes:
        data = analyses.probes["data"]
        probes += f" {describe_games(data)}, of which {data['n_scored']:,} are scored."
    edits = (
        "Through mine/yours probes or a regression, with layers and scale chosen on other cases."
    )
    for rows in analyses.interventions[:1]:
        moves = [length for row in rows for length in row["moves"]]
        edits += f" The cases have {min(moves)} to {max(moves)} moves."
    games = f" On {describe_games(analyses.evaluation['data'])}." if analyses.evaluation else ""
    return {
        "Model": model_in_words(analyses),
        "Training": _training(analyses),
        "Legality": f"Only a move of the side that really is to play counts.{games}",
        "Probes": probes,
        "Interventions": edits,
    }


def _training(analyses: Analyses) -> str:
    if analyses.step == 0:
        return "It is untrained"
    targets = {
        "next_move": " to predict the next move",
        "legal_moves": " on legal_moves targets, which tell it more than transcripts do",
    }.get(analyses.model["trained_on"], "")
    if analyses.games_seen is None:
        return f"It was imported, and trained elsewhere{targets}"
    games, seen = analyses.training_games, analyses.games_seen
    epochs = f" ({seen / games['n_games']:.2f} epochs)" if games["n_games"] else ""
    return (
        f"It was trained{targets}. In {analyses.step:,} steps it saw {seen:,} games, from a set of "
        f"{describe_training_games(games)}{epochs}"
    )


def _playing(row: Row) -> str:
    over = f", {row['loss'] - row['loss_floor']:.3f} above the best possible"
    text = (
        f"Its top move is legal {_percent(row, 'legal_top1', 2)} of the time, on "
        f"{describe_games(row['data'])}, and it puts {row['legal_mass']:.1%} of its probability on "
        f"legal moves. Its loss is {row['loss']:.3f}{over * (row['data']['kind'] == 'random')}."
    )
    if "whole_games_legal" in row:
        text += (
            f" Of {row['n_sampled']:,} games that it plays by itself, "
            f"{_percent(row, 'whole_games_legal')} are legal to their end."
        )
        if median := row["first_illegal_move"]["median"]:
            text += f" Half of those that go wrong have done so by move {median}."
    return text


def _probes(analyses: Analyses) -> list[str]:
    if not (curve := analyses.curve()):
        return []
    best, verdict = curve.best, judge(curve)
    listed = (
        f"{row['cell_accuracy']:.1%} for {CONTROL_NAMES[key]}"
        for key, row in curve.controls.items()
    )
    sentences = [
        f"On the scored share of {describe_games(analyses.probes['data'])}, a linear probe on "
        f"layer {best['layer']} reads {_percent(best, 'cell_accuracy')} of squares as empty, mine "
        f"or yours. {verdict.in_words()} The controls read {', '.join(listed)}."
    ]
    if "by_phase" in best and "by_phase" in verdict.row:
        sentences.append(_hard_cases(best, verdict.row, CONTROL_NAMES[verdict.control]))
    colours = filter(None, (analyses.curve("black_white", kind) for kind in ("linear", "mlp")))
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


def _interventions(rows: list[Row]) -> str:
    """Leads with the plan that calibration found best, on every set of cases."""
    best = headline_intervention(rows)
    same_edit = [row for row in rows if row["edit"] == best["edit"]]
    leading = [row for row in same_edit if describe_plan(row) == describe_plan(best)]
    works = [_works(row) for row in leading if row.get("play_on", 0) == best.get("play_on", 0)]
    sentences = [
        f"{'Flipping' if best['edit'] == 'flip' else 'Erasing'} one disc inside the model "
        f"({describe_plan(best)}) {'moves' if any(works) else 'does not clearly move'} its "
        "predictions towards the edited board's legal moves"
        + (", but clearly so on one set of cases only." if any(works) != all(works) else "."),
        *map(_errors, leading),
    ]
    sentences += [
        f"By {describe_plan(row)}, it is {row['error']:.2f} on the {describe_cases(row)}"
        + ("." if _works(row) else ", which is no clear gain.")
        for row in same_edit
        if row not in leading and describe_cases(row) == describe_cases(best)
    ]
    return " ".join([*sentences, f"{describe_source(best)}.{describe_age(*same_edit)}"])


def _errors(row: Row) -> str:
    controls = f"no edit {row['null_error']:.2f}; a random direction {row['random_error']:.2f}"
    if "unedited_error" in row:
        controls += f"; unedited, against the real board, {row['unedited_error']:.2f}"
    return f"On {describe_cases(row)}, the top-N error is {row['error']:.2f} ({controls})."


def _works(row: Row) -> bool:
    low = [(row["intervals"][name] or [0])[0] for name in ("null_error", "random_error")]
    return bool(row["intervals"]["error"]) and row["intervals"]["error"][1] < min(low)


def _scale(analyses: Analyses) -> str:
    share = analyses.n_parameters / published.LI_PARAMETERS
    return (
        f"These figures are this run's, not the papers'. It has {_share(share)} of the parameters "
        f"of Li et al.'s model, which had many epochs of {published.LI_GAMES:,} games. Published "
        "values are marked as such, and the last table lists the differences."
    )


def _share(value: float) -> str:
    return f"{value:.0%}" if value >= 0.1 else f"{100 * value:.2g}%"


def _percent(row: Row, name: str, places: int = 1) -> str:
    ends = row.get("intervals", {}).get(name)
    interval = f" (95% interval {ends[0]:.{places}%} to {ends[1]:.{places}%})" if ends else ""
    return f"{row[name]:.{places}%}{interval}"
