"""Plots of a row of `mixture.json`."""

import textwrap

from matplotlib.axes import Axes

from othello.engine.notation import CONTEXT
from probing.analyses.mixture import verdict
from probing.analyses.mixture.saved import BOTH_POSSIBLE, MODEL, ONE_POSSIBLE, UNTRAINED
from probing.analyses.mixture.tables import PAIRS
from probing.display.style import (
    BLUE,
    GREY,
    INK,
    RED,
    SKY,
    as_text,
    bars,
    level,
    line,
    line_width,
    series_of,
    tidy,
)
from probing.result_file import Row

_MOVES = range(1, CONTEXT + 1)
_MOVES_AXIS = "Moves played"
_STAGE_LABELS = {BOTH_POSSIBLE: "Both rule sets\npossible", ONE_POSSIBLE: "One ruled out"}


def plot_alpha(ax: Axes, row: Row) -> Axes:
    """Plot alpha against the number of moves played, beside the untrained model's."""
    by_move = row["alpha_by_move"]
    line(ax, _MOVES, by_move["alpha"], 1, color=INK, label="the model")
    if "untrained_alpha" in by_move:
        untrained = by_move["untrained_alpha"]
        line(ax, _MOVES, untrained, 1, color=GREY, linestyle="--", label="the untrained model")
    level(ax, 1, color=GREY, linestyle=":", label="the best possible")
    return tidy(ax, _MOVES_AXIS, "Alpha")


def plot_boards(ax: Axes, row: Row) -> Axes:
    """Plot the accuracy of each game's own board probe, the other probe and the control by move."""
    by_move = row["boards_by_move"]
    line(
        ax,
        _MOVES,
        by_move["own"],
        color=BLUE,
        linewidth=line_width(1.3),
        label="the game's own probe",
    )
    line(ax, _MOVES, by_move["other"], color=RED, linestyle="-.", label="the other rules' probe")
    label = as_text(verdict.control_name(by_move["strongest_control"]))
    line(ax, _MOVES, by_move["control"], color=GREY, linestyle="--", label=label)
    return tidy(ax, _MOVES_AXIS, "Squares read right (%)")


def plot_rule_probe(ax: Axes, row: Row) -> Axes:
    """Plot how often the rules in play are named right, against the number of moves played."""
    probe = row["rule_probe"]
    by_move = probe["by_move"]
    posterior = probe["posterior_by_move"]
    line(ax, _MOVES, posterior, color=INK, linestyle=":", zorder=3, label="the exact posterior")
    line(
        ax,
        _MOVES,
        by_move[MODEL],
        color=BLUE,
        linewidth=line_width(1.3),
        label=f"layer {probe['layer']}",
    )
    line(ax, _MOVES, by_move["transcript"], color=GREY, linestyle="--", label="the transcript")
    strongest = probe["strongest_control"]
    if strongest != "transcript":
        label = as_text(verdict.control_name(strongest))
        line(ax, _MOVES, by_move[strongest], color=SKY, linestyle="-.", label=label)
    return tidy(ax, _MOVES_AXIS, "Rules named right (%)")


def plot_two_boards(ax: Axes, row: Row) -> Axes:
    """Plot how often each probe reads its own rule set's board, where the two boards differ."""
    stages = verdict.differing_squares(row)
    scores = [squares["two_boards"] for squares in stages]
    series = {
        "the model": (series_of(scores, "accuracy"), BLUE, ""),
        "its strongest control": (series_of(scores, "control"), "0.75", "//"),
    }
    _bars(ax, series, 100)
    ax.set_ylim(0, 102)
    tidy(ax, "", "Both boards read (% of differing squares)")
    labels = [f"{_STAGE_LABELS[each['stage']]}\n({each['n_squares']:,} squares)" for each in stages]
    ax.set_xticks(range(len(stages)), labels)
    return ax


def plot_cosines(ax: Axes, row: Row) -> Axes:
    """Plot the mean cosine of two probes' colour rows, before and after a Procrustes map."""
    by_pair = {each["pair"]: each for each in row["cosines"] if each["rows"] == "colour"}
    pairs = [pair for pair in PAIRS if pair in by_pair]
    scores = [by_pair[pair] for pair in pairs]
    series = {
        "before": (series_of(scores, "raw"), SKY, ""),
        "after, on held-out rows": (series_of(scores, "held_out"), BLUE, ""),
        "after, on the map's own rows": (series_of(scores, "fitted"), "0.75", "//"),
    }
    _bars(ax, series, 1)
    tidy(ax, "", "Mean cosine")
    labels = PAIRS | {UNTRAINED: "Untrained model"}
    ax.set_xticks(range(len(pairs)), [textwrap.fill(labels[pair], 9) for pair in pairs])
    return ax


def _bars(ax: Axes, series: dict[str, tuple[Row, str, str]], unit: float) -> None:
    """Groups of bars with their 95% intervals. Each label has a series, a colour and a hatch."""
    for index, (label, (values, colour, hatch)) in enumerate(series.items()):
        style: Row = {"color": colour, "hatch": hatch, "edgecolor": "white", "label": label}
        bars(ax, range(len(values["mean"])), values, unit, place=(index, len(series)), **style)
