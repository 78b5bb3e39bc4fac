"""A checkpoint's model and training in words, and how its setup differs from the papers'."""

from models.architectures import ARCHITECTURES
from probing.display import published
from probing.display.captions import describe_training_games, under
from probing.display.sheets import Column, Sheet
from probing.report.run_report import RunReport

_TRAINING_TARGETS = {
    "next_move": " to predict the next move",
    "legal_moves": (
        " on legal_moves targets: the exact distribution of the next move, which says which moves "
        "are legal, and never what is on a square"
    ),
}
"""The words that follow "trained", by the run's training targets."""


def model_in_words(run: RunReport) -> str:
    """The model's size, such as "transformer of 4 layers, width 128 and 800,000 parameters"."""
    config = run.record["model"]
    layers = "layers" if config["n_layers"] > 1 else "layer"
    text = f"{config['architecture']} of {config['n_layers']} {layers}"
    if "d_model" in config:
        text += f", width {config['d_model']}"
    return f"{text} and {run.n_parameters:,} parameters"


def setup_sheet(run: RunReport) -> Sheet:
    """A table of this run's model, training and protocols, beside those of the papers."""
    our_setup = {"Model": model_in_words(run), "Training": _describe_training(run)}
    for part in run.parts:
        our_setup.update(part.protocol)

    rows = []
    for topic in published.SETUPS[published.LI]:
        row = {"topic": topic, "ours": our_setup.get(topic, "Not measured")}
        for source, setup in published.SETUPS.items():
            row[source] = setup[topic]
        rows.append(row)

    published_columns = [Column(source, f"{source} (published)") for source in published.SETUPS]
    columns = (Column("topic", ""), Column("ours", "This run"), *published_columns)
    return Sheet("differences", "How this run differs from the papers", rows, columns)


def caveat(run: RunReport) -> str:
    """The warning that goes with any result on the run's architecture. Most have none."""
    architecture = ARCHITECTURES.get(run.model["architecture"])
    return architecture.caveat if architecture else ""


def describe_run(run: RunReport) -> str:
    """The model and its training, in a few sentences."""
    text = f"The model is a {model_in_words(run)}. {_describe_training(run)}. "
    layer_names = run.record["model"].get("layers")
    if layer_names:
        text += f"Its layers, from 1, are the outputs of {', '.join(layer_names)}."
    return text.strip()


def _describe_training(run: RunReport) -> str:
    """How the model was trained, without a final full stop."""
    if run.step == 0:
        return "It is untrained"
    targets = _TRAINING_TARGETS.get(run.model["trained_on"], "")
    games_seen = run.games_seen
    if games_seen is None:
        return f"It was imported, and trained elsewhere{targets}{under(run.model)}"

    training_set = run.training_games
    text = (
        f"It was trained{targets}. In {run.step:,} steps it saw {games_seen:,} games, from a set "
        f"of {describe_training_games(training_set)}{under(run.model)}"
    )
    if training_set["n_games"]:
        text += f" ({games_seen / training_set['n_games']:.2f} epochs)"
    cost = run.cost(run.step)
    if cost["training_flops"]:
        text += f". That took {cost['training_flops']:.1e} FLOPs"
    if cost["training_flops"] and cost["training_seconds"]:
        text += f", in {cost['training_seconds']:,.1f} seconds"
    return text


def note_on_published_values(run: RunReport) -> str:
    """A reminder of how this run differs in scale from Li et al.'s model."""
    if not run.is_standard:
        return "No published value stands beside other rules' games."
    share = _as_percentage(run.n_parameters / published.LI_PARAMETERS)
    return (
        f"These figures are this run's, not the papers'. It has {share} of the parameters "
        f"of Li et al.'s model, which had many epochs of {published.LI_GAMES:,} games. Published "
        "values are marked as such, and the table below lists the differences."
    )


def _as_percentage(share: float) -> str:
    """A whole percentage, or two significant digits below 10%."""
    if share >= 0.1:
        return f"{share:.0%}"
    return f"{100 * share:.2g}%"
