"""A checkpoint's results in plain sentences, and how its setup differs from the papers'."""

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
from probing.report.curves import Row


def findings(analyses: Analyses) -> list[str]:
    sentences = [f"The model is a {model_in_words(analyses)}. {_training(analyses)}."]
    if row := analyses.evaluation:
        over = f", {row['loss'] - row['loss_floor']:.3f} above the best possible"
        sentences.append(
            f"Its top move is legal {_percent(row, 'legal_top1', 2)} of the time, on "
            f"{describe_games(row['data'])}. Its loss is {row['loss']:.3f}"
            f"{over if row['data']['kind'] == 'random' else ''}."
        )
    sentences += _probes(analyses)
    for rows in analyses.interventions[:1]:
        sentences.append(_intervention(headline_intervention(rows)))
    return [*sentences, _scale(analyses)]


def headline_intervention(rows: list[Row]) -> Row:
    """A flip if there is one, by the method that did best in calibration, not on these cases."""
    return min(
        rows,
        key=lambda row: (row.get("play_on", 0), row["edit"] != "flip", row["calibration"]["error"]),
    )


def model_in_words(analyses: Analyses) -> str:
    form = analyses.record["model"]
    return (
        f"{form['architecture']} of {form['n_layers']} layers, width {form['d_model']} and "
        f"{analyses.n_parameters:,} parameters"
    )


def setup(analyses: Analyses) -> dict[str, str]:
    """Our side of `published.SETUPS`."""
    probes = "Mine/yours follows passes. The split is by game."
    if analyses.probes:
        data = analyses.probes["data"]
        probes += f" {describe_games(data)}, of which {data['n_scored']:,} are scored."
    edits = "Through mine/yours probes, with the layers and scale chosen on separate cases."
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


def _probes(analyses: Analyses) -> list[str]:
    if not (curve := analyses.curve()):
        return []
    best = curve.best
    untrained = curve.untrained[best["layer"]]
    controls = {"the untrained model": untrained, "the most common state": curve.most_common}
    if "shuffled" in best:
        controls["shuffled labels"] = best["shuffled"]
    listed = ", ".join(f"{row['cell_accuracy']:.1%} for {name}" for name, row in controls.items())
    is_clear = all(_is_below(row, best, "cell_accuracy") for row in controls.values())
    sentence = (
        f"On the scored share of {describe_games(analyses.probes['data'])}, a linear probe on "
        f"layer {best['layer']} reads {_percent(best, 'cell_accuracy')} of "
        f"squares as empty, mine or yours, and {best['board_accuracy']:.1%} of whole boards. The "
        f"controls read {listed}"
        + ("." if is_clear else ", so the probe is not clearly better than they are.")
    )
    if colours := analyses.curve("black_white"):
        sentence += f" Black and white are read at {colours.best['cell_accuracy']:.1%}"
        mlp = analyses.curve("black_white", "mlp")
        sentence += f", and by an MLP probe at {mlp.best['cell_accuracy']:.1%}." if mlp else "."
    return [sentence]


def _intervention(row: Row) -> str:
    low = [(row["intervals"][name] or [0])[0] for name in ("null_error", "random_error")]
    works = row["intervals"]["error"] and row["intervals"]["error"][1] < min(low)
    return (
        f"{'Flipping' if row['edit'] == 'flip' else 'Erasing'} one disc inside the model "
        f"{'moves' if works else 'does not clearly move'} its predictions towards the edited "
        f"board's legal moves: the top-N error is {row['error']:.2f}, against "
        f"{row['null_error']:.2f} with no edit and {row['random_error']:.2f} for a random "
        f"direction ({describe_plan(row)}; {describe_cases(row)}). {describe_source(row)}."
        + describe_age(row)
    )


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


def _is_below(lower: Row, upper: Row, name: str) -> bool:
    """By their intervals, or where a result has none, by their values."""
    first, second = (row.get("intervals", {}).get(name) or [row[name]] for row in (lower, upper))
    return first[-1] < second[0]
