"""A checkpoint's results in plain sentences, and how its setup differs from the papers'."""

from models.architectures import ARCHITECTURES
from probing.display import published
from probing.display.captions import describe_training_games, under
from probing.display.sheets import Column, Sheet
from probing.report.run_report import RunReport


def findings(run: RunReport) -> list[str]:
    design = ARCHITECTURES.get(run.model["architecture"])
    model = (
        f"The model is a {model_in_words(run)}. {_training(run)}. {design.caveat if design else ''}"
    )
    if names := run.record["model"].get("layers"):
        model += f"Its layers, from 1, are the outputs of {', '.join(names)}."
    is_standard = run.rules.is_standard and all(part.is_standard for part in run.parts)
    last = _scale(run) if is_standard else "No published value stands beside other rules' games."
    return [model.strip(), *(each for part in run.parts for each in part.findings), last]


def model_in_words(run: RunReport) -> str:
    form = run.record["model"]
    width = f", width {form['d_model']}" if "d_model" in form else ""
    return (
        f"{form['architecture']} of {form['n_layers']} layer{'s' * (form['n_layers'] > 1)}{width} "
        f"and {run.n_parameters:,} parameters"
    )


def setup_sheet(run: RunReport) -> Sheet:
    ours = {"Model": model_in_words(run), "Training": _training(run)}
    ours |= {topic: text for part in run.parts for topic, text in part.protocol.items()}
    rows = [
        {"topic": topic, "ours": ours.get(topic, "Not measured")}
        | {name: theirs[topic] for name, theirs in published.SETUPS.items()}
        for topic in published.SETUPS[published.LI]
    ]
    theirs = (Column(name, f"{name} (published)") for name in published.SETUPS)
    columns = (Column("topic", ""), Column("ours", "This run"), *theirs)
    return Sheet("differences", "Model, data and protocol", rows, columns)


def _training(run: RunReport) -> str:
    if run.step == 0:
        return "It is untrained"
    targets = {
        "next_move": " to predict the next move",
        "legal_moves": " on legal_moves targets, which tell it more than transcripts do",
    }.get(run.model["trained_on"], "")
    if run.games_seen is None:
        return f"It was imported, and trained elsewhere{targets}{under(run.model)}"
    games, seen = run.training_games, run.games_seen
    epochs = f" ({seen / games['n_games']:.2f} epochs)" if games["n_games"] else ""
    return (
        f"It was trained{targets}. In {run.step:,} steps it saw {seen:,} games, from a set of "
        f"{describe_training_games(games)}{under(run.model)}{epochs}"
    )


def _scale(run: RunReport) -> str:
    share = run.n_parameters / published.LI_PARAMETERS
    return (
        f"These figures are this run's, not the papers'. It has {_share(share)} of the parameters "
        f"of Li et al.'s model, which had many epochs of {published.LI_GAMES:,} games. Published "
        "values are marked as such, and the last table lists the differences."
    )


def _share(value: float) -> str:
    return f"{value:.0%}" if value >= 0.1 else f"{100 * value:.2g}%"
