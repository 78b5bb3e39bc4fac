"""Plots of how well a model predicts moves, from the contents of `evaluation.json`."""

from itertools import accumulate
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import StrMethodFormatter

from othello.engine.rules import Rules
from othello.intervals import wilson
from probing.display.style import GREY, INK, LAYER_AXIS, line, series_of, tidy

_LEGAL_AXIS = "Top move is legal (%)"


def plot_loss(ax: Axes, evaluation: dict[str, Any]) -> Axes:
    """The floor is drawn if the training games and the scored ones are random, of one rule set."""
    history = evaluation["history"]
    history = history[1:] if len(history) > 3 else history  # step 0 would flatten the rest
    for name, label, style in (
        ("train_loss", "training games", {"color": INK, "linestyle": "--"}),
        ("val_loss", "validation games", {"color": INK, "marker": "o", "markersize": 3}),
    ):
        if rows := [row for row in history if name in row]:
            ax.plot(
                [row["step"] for row in rows], [row[name] for row in rows], label=label, **style
            )
    data = evaluation["data"]
    if (
        data["kind"] == evaluation["training_games"]["kind"] == "random"
        and "trained_under" not in data
    ):
        label = "floor: uniform over the legal moves"
        ax.axhline(evaluation["loss_floor"], color=GREY, linestyle=":", label=label)
    ax.set_xlim(left=0)
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return tidy(ax, "Training step", "Loss (nats)", legend=True)


def plot_legality_by_move(ax: Axes, evaluation: dict[str, Any]) -> Axes:
    line(ax, range(1, 60), evaluation["legal_by_move"], color=INK)
    return tidy(ax, "Moves played", _LEGAL_AXIS)


def plot_logit_lens(ax: Axes, evaluation: dict[str, Any]) -> Axes:
    rows = evaluation["logit_lens"]
    layers = [row["layer"] for row in rows]
    for name, label, dashes, marker in (
        ("legal_top1", "top move is legal", "-", "o"),
        ("legal_mass", "probability on legal moves", "--", "s"),
    ):
        style = {"color": INK, "linestyle": dashes, "marker": marker}
        line(ax, layers, series_of(rows, name), 100, label=label, **style)
    return tidy(ax, LAYER_AXIS, "Through the final norm and the head (%)", legend=True)


def plot_whole_games(ax: Axes, evaluation: dict[str, Any]) -> Axes:
    n, faults = evaluation["n_sampled"], evaluation["first_illegal_move"]["counts"]
    left = [n - gone for gone in accumulate(faults)][: Rules.of(evaluation["data"]).max_moves]
    low, high = zip(*(wilson(count, n) for count in left), strict=True)
    series = {"mean": [count / n for count in left], "low": list(low), "high": list(high)}
    line(ax, range(1, len(left) + 1), series, color=INK)
    ax.set_ylim(0, 102)
    return tidy(ax, "Moves played", "Sampled games with no illegal move yet (%)")
