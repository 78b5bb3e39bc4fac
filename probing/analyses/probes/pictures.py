"""The probes' figures, each with a sentence on how to read it."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from othello.engine.board import OFF_BOARD
from probing.analyses.probes import board_figures, figures
from probing.analyses.probes.captions import probes_caption
from probing.analyses.probes.curves import transfer_rows
from probing.analyses.probes.probed import ProbeCurves
from probing.display import published
from probing.display.boards import plot_board
from probing.display.captions import describe_model
from probing.display.parts import Picture
from probing.display.style import legend_below, new_figure, single_figure
from probing.store import Row

_WHY_THE_DROP = (
    " A drop at the end has two causes. Passes gather in the last moves, and whatever counts turns "
    "then has mine and yours the wrong way round. And after move 59 one square is left, so a model "
    "needs no colours to name it, and may let them go."
)


def probe_pictures(found: ProbeCurves) -> Iterator[Picture]:
    results, step, best = found.results, found.step, found.curves[0].best
    title = probes_caption(results, step)
    caption = "Probe accuracy by layer, with its controls."
    yield Picture("accuracy_by_layer", figures.accuracy_figure(results, step), caption)
    caption = (
        "Our probes, and Nanda et al.'s published ones of Li's model, on one scale. "
        + published.FIRST_LAYER_CAVEAT
    )
    if found.rules.is_standard and any(map(figures.is_like_published, found.curves)):
        yield Picture("accuracy_beside_published", _beside_published(found, title), caption)
    if "by_move" in best:
        figure = single_figure(title, figures.plot_accuracy_by_move, results, step)
        applies = best["target"] == "mine_yours" and best["by_move"]["mean"][-1] is not None
        caption = "Probe accuracy through the game."
        caption += _WHY_THE_DROP * (applies and found.rules.is_standard)
        yield Picture("accuracy_by_move", figure, caption)
    if "by_square" in best:
        figure, axes = new_figure(title, 1 + bool(found.curves[0].transcript), 5.2, 4.6)
        for is_control, ax in enumerate(axes):
            board_figures.plot_accuracy_by_square(ax, results, step, bool(is_control))
        yield Picture("accuracy_by_square", figure, "Probe accuracy on each square.")
    if found.run.is_deep and any(x["layer"] != x["on_layer"] for x in transfer_rows(results, step)):
        figure = single_figure(title, figures.plot_transfer, results, step, height=4.8)
        caption = "Each layer's probe, tried unchanged on the other layers."
        yield Picture("probe_transfer", figure, caption)
    if found.has_training_curve:
        figure = single_figure(title, figures.plot_accuracy_through_training, results)
        yield Picture("accuracy_through_training", figure, "A new probe at each checkpoint.")


def example_pictures(found: ProbeCurves) -> Iterator[Picture]:
    layer = str(found.example_layer)
    caption = "The first scored game, half way through. Wrong squares are crossed."
    yield Picture("probe_board", _board_pair(found.examples, layer), caption)
    title = f"{describe_model(found.examples, alone=True)}; the linear probe of layer {layer}"
    directions = found.examples["directions"][layer]
    figure = single_figure(title, board_figures.plot_probe_directions, directions, height=4.8)
    caption = (
        "PCA of the squares' directions that tell mine from yours. It leaves out "
        f"{1 - sum(directions['explained']):.0%} of their variance, so two squares that are close "
        "here need not be close in the model."
    )
    yield Picture("probe_directions", figure, caption)


def _board_pair(examples: Row, layer: str) -> Figure:
    positions = examples["games"][0]["positions"]
    move = len(positions) // 2
    board, probed = positions[move]["board"], positions[move]["probed"][layer]
    figure, axes = new_figure(
        f"{describe_model(examples, alone=True)}; after {move + 1} moves", 2, 4.0, 4.6
    )
    right = [x == y for x, y in zip(board, probed, strict=True) if x != OFF_BOARD]
    plot_board(axes[0], board).set_title("The true board", fontsize=10)
    title = f"Read from layer {layer}: {sum(right)} of {len(right)} right"
    plot_board(axes[1], probed, board).set_title(title, fontsize=10)
    return figure


def _beside_published(found: ProbeCurves, title: str) -> Figure:
    figure, (ours, theirs) = new_figure(title, 2, 4.5, 4.5, sharey=True)
    figures.plot_headline_by_layer(ours, found.results, found.step)
    ours.set_title(f"This run: {found.run.n_parameters:,} parameters", fontsize=10)
    figures.plot_published_by_layer(theirs).set_ylabel("")
    return legend_below(figure, 3)
