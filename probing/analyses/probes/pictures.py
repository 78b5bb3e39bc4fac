"""Chooses the probe figures for the report, and gives each a caption on how to read it."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from othello.engine.board import OFF_BOARD
from probing.analyses.probes import board_figures, figures
from probing.analyses.probes.captions import probes_caption
from probing.analyses.probes.curves import transfer_rows
from probing.analyses.probes.layer_by_step import layer_by_step_pictures
from probing.analyses.probes.probed import ProbeCurves
from probing.analyses.probes.verdict import judge
from probing.display import published
from probing.display.boards import plot_board
from probing.display.captions import describe_model
from probing.display.parts import Picture
from probing.display.style import legend_below, new_figure, set_title, single_figure
from probing.result_file import Row

_WHY_ACCURACY_DROPS = (
    " A drop at the end has two causes. Passes are most common in the last moves, and after a pass "
    "anything that counts turns has mine and yours the wrong way round. Also, only one square is "
    "left after move 59, so a model needs no colours to predict that move, and may discard them."
)


def probe_pictures(found: ProbeCurves) -> Iterator[Picture]:
    """Each figure of accuracy that the saved results allow. The figures are drawn lazily."""
    best = found.curves[0].best
    title = probes_caption(found.results, found.step)

    figure = figures.accuracy_figure(found.results, found.step)
    yield Picture("accuracy_by_layer", figure, "Each probe beside its strongest controls.")
    if found.rules.is_standard and any(map(figures.is_like_published, found.curves)):
        yield _beside_published(found, title)
    if "by_move" in best:
        yield _by_move(found, title)
    if "by_square" in best:
        yield _by_square(found, title)
    if found.run.is_deep and _was_tried_on_other_layers(found):
        figure = single_figure(title, figures.plot_transfer, found.results, found.step, height=4.8)
        caption = "Each layer's probe, tried unchanged on the other layers."
        yield Picture("probe_transfer", figure, caption)
    if found.has_training_curve:
        figure = single_figure(title, figures.plot_accuracy_through_training, found.results)
        caption = "Probe accuracy through training, with a new probe at each checkpoint."
        yield Picture("accuracy_through_training", figure, caption)
    yield from layer_by_step_pictures(found.results, title)


def example_pictures(found: ProbeCurves) -> Iterator[Picture]:
    """From `examples.json`: one board as the best layer's probe reads it, and the probe's PCA."""
    layer = str(found.example_layer)
    caption = "The first scored game, half way through. Wrong squares are crossed."
    yield Picture("probe_board", _true_and_probed_boards(found.examples, layer), caption)

    title = f"{describe_model(found.examples, alone=True)}; the linear probe of layer {layer}"
    directions = found.examples["directions"][layer]
    figure = single_figure(title, board_figures.plot_probe_directions, directions, height=4.8)
    unexplained = 1 - sum(directions["explained"])
    caption = (
        "PCA of the squares' directions that tell mine from yours. The plot leaves out "
        f"{unexplained:.0%} of their variance, so two squares that are close here need not be "
        "close in the model."
    )
    yield Picture("probe_directions", figure, caption)


def _was_tried_on_other_layers(found: ProbeCurves) -> bool:
    return any(row["layer"] != row["on_layer"] for row in transfer_rows(found.results, found.step))


def _beside_published(found: ProbeCurves, title: str) -> Picture:
    figure, (our_ax, published_ax) = new_figure(title, 2, 4.5, 4.5, sharey=True)
    figures.plot_headline_by_layer(our_ax, found.results, found.step)
    set_title(our_ax, f"This run: {found.run.n_parameters:,} parameters")
    figures.plot_published_by_layer(published_ax)
    published_ax.set_ylabel("")
    caption = (
        "Our probes, and Nanda et al.'s published probes of Li's model, on one scale. "
        + published.FIRST_LAYER_CAVEAT
    )
    return Picture("accuracy_beside_published", legend_below(figure, 3), caption)


def _by_move(found: ProbeCurves, title: str) -> Picture:
    figure = single_figure(title, figures.plot_accuracy_by_move, found.results, found.step)
    best = found.curves[0].best
    reaches_last_move = best["by_move"]["mean"][-1] is not None
    caption = "Probe accuracy through the game."
    if best["target"] == "mine_yours" and reaches_last_move and found.rules.is_standard:
        caption += _WHY_ACCURACY_DROPS
    return Picture("accuracy_by_move", figure, caption)


def _by_square(found: ProbeCurves, title: str) -> Picture:
    has_control = "by_square" in judge(found.curves[0]).row
    n_panels = 2 if has_control else 1
    figure, axes = new_figure(title, n_panels, 5.2, 4.6)
    board_figures.plot_accuracy_by_square(axes[0], found.results, found.step)
    if has_control:
        board_figures.plot_accuracy_by_square(
            axes[1], found.results, found.step, strongest_control=True
        )
    return Picture("accuracy_by_square", figure, "Probe accuracy on each square.")


def _true_and_probed_boards(examples: Row, layer: str) -> Figure:
    """The middle position of the first example game, beside the probe's reading of it."""
    positions = examples["games"][0]["positions"]
    move = len(positions) // 2
    board = positions[move]["board"]
    probed = positions[move]["probed"][layer]
    is_right = [
        true_state == probed_state
        for true_state, probed_state in zip(board, probed, strict=True)
        if true_state != OFF_BOARD
    ]

    title = f"{describe_model(examples, alone=True)}; after {move + 1} moves"
    figure, (true_ax, probed_ax) = new_figure(title, 2, 4.0, 4.6)
    plot_board(true_ax, board)
    set_title(true_ax, "The true board")
    plot_board(probed_ax, probed, board)
    probed_title = f"Read from layer {layer}: {sum(is_right)} of {len(is_right)} right"
    set_title(probed_ax, probed_title)
    return figure
