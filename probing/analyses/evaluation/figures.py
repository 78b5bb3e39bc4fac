"""Plots of how well a model predicts moves, from a row of `evaluation.json`."""

from itertools import accumulate
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import StrMethodFormatter

from othello.engine.notation import CONTEXT
from othello.engine.rules import Rules
from othello.intervals import binomial_interval
from probing.display.style import (
    GREY,
    INK,
    LAYER_AXIS,
    level,
    line,
    marker_size,
    points,
    series_of,
    tidy,
)

_LEGAL_AXIS = "Top move is legal (%)"
_SHORT_HISTORY = 3
"""A history of at most this many records is drawn whole."""


def plot_loss(ax: Axes, evaluation: dict[str, Any]) -> Axes:
    """Plot the training and validation loss against the training step.

    The loss floor is drawn only if the training games and the scored games are both random games
    under the same rules. A mixture's floor is that of the validation curve's own games.
    """
    history = evaluation["history"]
    if len(history) > _SHORT_HISTORY:
        history = history[1:]  # the high loss at step 0 would flatten the rest of the curve
    _plot_history(ax, history, "train_loss", label="training games", linestyle="--")
    _plot_history(
        ax, history, "val_loss", label="validation games", marker="o", markersize=marker_size(0.5)
    )

    data = evaluation["data"]
    both_random = data["kind"] == evaluation["training_games"]["kind"] == "random"
    same_rules = "trained_under" not in data
    if both_random and same_rules:
        label = "floor: uniform over the legal moves"
        level(ax, evaluation["loss_floor"], color=GREY, linestyle=":", label=label)
    elif "val_loss_floor" in evaluation:
        label = "floor: the best possible prediction"
        level(ax, evaluation["val_loss_floor"], color=GREY, linestyle=":", label=label)
    ax.set_xlim(left=0)
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    # Left to itself, a legend can cover the floor.
    return tidy(ax, "Training step", "Loss (nats)", legend="upper right")


def plot_legality_by_move(ax: Axes, evaluation: dict[str, Any]) -> Axes:
    """Plot how often the top move is legal against the number of moves played."""
    line(ax, range(1, CONTEXT + 1), evaluation["legal_by_move"], color=INK)
    return tidy(ax, "Moves played", _LEGAL_AXIS)


def plot_logit_lens(ax: Axes, evaluation: dict[str, Any]) -> Axes:
    """Plot how legal the predictions are when each layer is fed straight to the model's head."""
    lens = evaluation["logit_lens"]
    layers = [point["layer"] for point in lens]
    for key, label, linestyle, marker in (
        ("legal_top1", "top move is legal", "-", "o"),
        ("legal_mass", "probability on legal moves", "--", "s"),
    ):
        series = series_of(lens, key)
        line(ax, layers, series, 100, label=label, color=INK, linestyle=linestyle, marker=marker)
    return tidy(ax, LAYER_AXIS, "Through the final norm and the head (%)", legend=True)


def plot_whole_games(ax: Axes, evaluation: dict[str, Any]) -> Axes:
    """Plot the share of sampled games that are still legal against the number of moves played."""
    n_sampled = evaluation["n_sampled"]
    max_moves = Rules.of(evaluation["data"]).max_moves
    failures_by_move = evaluation["first_illegal_move"]["counts"][:max_moves]
    series: dict[str, list[float]] = {"mean": [], "low": [], "high": []}
    for n_failed in accumulate(failures_by_move):
        n_legal = n_sampled - n_failed
        low, high = binomial_interval(n_legal, n_sampled)
        series["mean"].append(n_legal / n_sampled)
        series["low"].append(low)
        series["high"].append(high)
    line(ax, range(1, len(failures_by_move) + 1), series, color=INK)
    ax.set_ylim(0, 102)
    return tidy(ax, "Moves played", "Sampled games with no illegal move yet (%)")


def _plot_history(ax: Axes, history: list[dict[str, Any]], key: str, **style: Any) -> None:
    """Plot one logged value against the step, if any record of the training log has that value."""
    records = [record for record in history if key in record]
    if records:
        steps = [record["step"] for record in records]
        values = [record[key] for record in records]
        if len(records) == 1:  # one point makes no line, in the plot or in the legend
            style = {"marker": "x"} | style | {"linestyle": "none"}
        points(ax, steps, values, color=INK, **style)
