"""Every figure that a checkpoint's results allow, each with a sentence on how to read it."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from probing.report import board_figures, edit_figures, figures, model_figures, published
from probing.report.analyses import Analyses
from probing.report.captions import (
    describe_age,
    describe_games,
    describe_model,
    describe_source,
    probes_caption,
)
from probing.report.curves import Row, transfer_rows
from probing.report.findings import headline_intervention
from probing.report.style import legend_below, new_figure, save_figure

_MAPS_SHOWN = 6
_WHY_THE_DROP = (
    " A drop at the end has two causes. Passes gather in the last moves, and whatever counts turns "
    "then has mine and yours the wrong way round. And after move 59 one square is left, so a model "
    "needs no colours to name it, and may let them go."
)


class Picture(NamedTuple):
    name: str
    """The files' stem."""
    figure: Figure
    caption: str


def save_pictures(pictures: Iterable[Picture], folder: Path) -> list[Path]:
    """As PNG and PDF. Returns the PNG files."""
    files = []
    for name, figure, _ in pictures:
        save_figure(figure, folder / name)
        files.append(folder / f"{name}.png")
    return files


def prediction_pictures(analyses: Analyses) -> Iterator[Picture]:
    result = analyses.evaluation
    if "logit_lens" not in result:
        return
    title = f"{describe_model(result)}; {describe_games(result['data'])}"
    if result["history"]:
        figure = _single(describe_model(result), model_figures.plot_loss, result)
        yield Picture("loss", figure, "Loss through training, on a fixed sample of games.")
    figure = _single(title, model_figures.plot_legality_by_move, result)
    yield Picture("legality_by_move", figure, "How often the top move is legal, through the game.")
    if "first_illegal_move" in result:
        played = f"{describe_model(result)}; {result['n_sampled']:,} games of its own"
        caption = "The model plays both sides, and each move is drawn from its probabilities."
        yield Picture(
            "whole_games", _single(played, model_figures.plot_whole_games, result), caption
        )
    if analyses.is_deep:
        figure = _single(title, model_figures.plot_logit_lens, result)
        caption = "The logit lens: what the model would play if it stopped at each layer."
        yield Picture("logit_lens", figure, caption)


def probe_pictures(analyses: Analyses) -> Iterator[Picture]:
    if not analyses.curves:
        return
    results, step, best = analyses.probes, analyses.step, analyses.curves[0].best
    title = probes_caption(results, step)
    caption = "Probe accuracy by layer, with its controls."
    yield Picture("accuracy_by_layer", figures.accuracy_figure(results, step), caption)
    caption = (
        "Our probes, and Nanda et al.'s published ones of Li's model, on one scale. "
        + published.FIRST_LAYER_CAVEAT
    )
    yield Picture("accuracy_beside_published", _beside_published(analyses, title), caption)
    if "by_move" in best:
        figure = _single(title, figures.plot_accuracy_by_move, results, step)
        applies = best["target"] == "mine_yours" and best["by_move"]["mean"][-1] is not None
        caption = "Probe accuracy through the game." + _WHY_THE_DROP * applies
        yield Picture("accuracy_by_move", figure, caption)
        figure, axes = new_figure(title, 1 + bool(analyses.curves[0].transcript), 5.2, 4.6)
        for is_control, ax in enumerate(axes):
            board_figures.plot_accuracy_by_square(ax, results, step, bool(is_control))
        yield Picture("accuracy_by_square", figure, "Probe accuracy on each square.")
    if transfer_rows(results, step) and analyses.is_deep:
        figure = _single(title, figures.plot_transfer, results, step, height=4.8)
        caption = "Each layer's probe, tried unchanged on the other layers."
        yield Picture("probe_transfer", figure, caption)
    if analyses.has_training_curve:
        figure = _single(title, figures.plot_accuracy_through_training, results)
        yield Picture("accuracy_through_training", figure, "A new probe at each checkpoint.")
    if analyses.example_layer is not None:
        layer = str(analyses.example_layer)
        caption = "The first scored game, half way through. Wrong squares are crossed."
        yield Picture("probe_board", _board_pair(analyses.examples, layer), caption)
        title = f"{describe_model(best)}; the linear probe of layer {layer}"
        directions = analyses.examples["directions"][layer]
        figure = _single(title, board_figures.plot_probe_directions, directions, height=4.8)
        caption = "PCA of the 64 directions that tell mine from yours."
        yield Picture("probe_directions", figure, caption)


def intervention_pictures(groups: list[list[Row]], is_deep: bool = True) -> Iterator[Picture]:
    """Each group is the rows of one file of cases, or set of games. The first is the latest."""
    for number, rows in enumerate(groups, start=1):
        suffix = "" if number == 1 else f"_{number}"
        source = f"{describe_source(rows[0])}.{describe_age(*rows)}"
        at_once = [row for row in rows if not row.get("play_on")]
        if at_once:
            figure = edit_figures.error_figure(at_once, edit_figures.plot_error_by_method)
            caption = f"Every method that was tried, as calibrated. {source}"
            yield Picture(f"error_by_method{suffix}", figure, caption)
        if at_once and is_deep:
            caption = f"The error when one layer alone is edited. {source}"
            yield Picture(f"error_by_layer{suffix}", edit_figures.error_figure(at_once), caption)
        if len(at_once) < len(rows):
            figure = edit_figures.error_figure(rows, edit_figures.plot_error_playing_on)
            caption = (
                "One edit, and then random legal moves on the edited board. Games that end too "
                f"soon are left out. {source}"
            )
            yield Picture(f"error_playing_on{suffix}", figure, caption)
        caption = f"One case, chosen by its length and not by its outcome. {source}"
        figure = edit_figures.edit_figure(headline_intervention(rows))
        yield Picture(f"edit_example{suffix}", figure, caption)


def saliency_pictures(rows: list[Row]) -> Iterator[Picture]:
    """The latest few."""
    for row in rows[-_MAPS_SHOWN:]:
        caption = (
            f"Latent saliency for {row['move']} (the star) after {row['moves']}. Red discs are "
            "those whose flip makes the move less likely. The discs that it would turn are framed."
            + describe_age(row)
        )
        yield Picture(edit_figures.saliency_name(row), edit_figures.saliency_figure(row), caption)


def _single(title: str, plot: Callable[..., Axes], *arguments: Any, height: float = 4.0) -> Figure:
    figure, (ax,) = new_figure(title, height=height)
    plot(ax, *arguments)
    return figure


def _board_pair(examples: Row, layer: str) -> Figure:
    positions = examples["games"][0]["positions"]
    move = len(positions) // 2
    board, probed = positions[move]["board"], positions[move]["probed"][layer]
    figure, axes = new_figure(f"{describe_model(examples)}; after {move + 1} moves", 2, 4.0, 4.6)
    right = sum(one == other for one, other in zip(board, probed, strict=True))
    board_figures.plot_board(axes[0], board).set_title("The true board", fontsize=10)
    title = f"Read from layer {layer}: {right} of 64 right"
    board_figures.plot_board(axes[1], probed, board).set_title(title, fontsize=10)
    return figure


def _beside_published(analyses: Analyses, title: str) -> Figure:
    figure, (ours, theirs) = new_figure(title, 2, 4.5, 4.5, sharey=True)
    figures.plot_headline_by_layer(ours, analyses.probes, analyses.step)
    ours.set_title(f"This run: {analyses.n_parameters:,} parameters", fontsize=10)
    figures.plot_published_by_layer(theirs).set_ylabel("")
    return legend_below(figure, 3)
