"""Nanda et al.'s comparison of the layers at which the board and the moves come right."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes

from othello import unpack
from othello.intervals import estimate
from probing.activations import residuals
from probing.analysis import NothingToMeasure
from probing.diagrams import move_probabilities
from probing.display import style
from probing.display.published import NANDA
from probing.paper import drawing
from probing.paper.findings import (
    Finding,
    by_game,
    is_above,
    is_below,
    judged,
    probe_finding,
    unjudged,
)
from probing.paper.item import Shown, item
from probing.paper.items.nanda_probes import PARITY
from probing.paper.items.probe_rows import (
    POSITION_AXIS,
    POSITIONS,
    board_rows,
    example_position,
    mean_of,
    over,
    read_boards,
    transcript_at,
)
from probing.paper.measure.moves import evaluation, head_on_untrained, moves_are_right, with_a_lens
from probing.paper.measure.setting import Setting
from probing.paper.measure.squares import line_discs
from probing.paper.published import (
    LAYERS,
    NANDA_EARLIEST_LAYER,
    NANDA_LENS_BASELINE,
    NANDA_LENS_ERROR,
    NANDA_ORDER,
    NANDA_POSITIONS,
)
from probing.paper.rows import MEASURED, complement, curve, point, published, saved, where
from probing.paper.studied import Models, Studied
from probing.paper.tables import Table
from probing.result_file import Row

_LENS = "Our lens keeps the model's final norm and bias, which theirs leaves out."
_ORDER = (
    f"{PARITY} {_LENS} Layers count from 1, and their notebook's from 0, so we add 1 to its means. "
    "We judge the ten positions before the last three. Where the board is right, the moves must "
    "come first in most cases."
)
_STILL_FIRST = "The moves still come first late in the game"
_SHARE_COLOURS = {
    "moves first": style.RED,
    "same layer": "#DDCC77",
    "board first": style.SKY,
    "moves never": style.GREEN,
    "board never": "0.85",
}
_MOST_OF_THE_BOARD = 0.9
_LEAST_SHARE_RIGHT = 0.1
_FEWEST_RIGHT = 10
"""A mean earliest layer is left out at a position where fewer games have one."""
_EXAMPLE_MOVES = 30
_MOST_LAYERS_SHOWN = 8

_BoardTest = Callable[[np.ndarray], Any]
"""From whether each square is right, (games, 59, 64), to whether the board counts as right."""


@item(
    "Which comes right first, the board or the moves",
    "Late in the game, the legal moves are right at an earlier layer than the board is.",
    _ORDER,
)
def nanda_figure_5(models: Models) -> Shown:
    theirs = []
    for series, shares in NANDA_ORDER.items():
        theirs += published(NANDA, series, "share", NANDA_POSITIONS, shares, panel="order")
    for series, layers in NANDA_EARLIEST_LAYER.items():
        theirs += published(NANDA, series, "layer", NANDA_POSITIONS, layers, panel="earliest")
    return _order(models, lambda is_right: is_right.all(axis=-1), "every square", theirs)


@item(
    "The same, with most of the board",
    f"{_STILL_FIRST}, if 90% of the board will do.",
    f"{_ORDER} Their values were not found.",
    "That 90% means 58 squares.",
)
def nanda_figure_8(models: Models) -> Shown:
    n_squares = len(models.main.setting.rules.squares)
    n_needed = math.ceil(_MOST_OF_THE_BOARD * n_squares)

    def is_mostly_right(is_right: np.ndarray) -> np.ndarray:
        return (~is_right).sum(axis=-1) <= n_squares - n_needed

    return _order(models, is_mostly_right, f"{n_needed} squares", [])


@item(
    "The same, with the discs that matter",
    f"{_STILL_FIRST}, if only the discs that make them legal must be right.",
    f"{_ORDER} Their values were not found.",
    "Their code marks only the disc that closes each line. We take the flanked discs too.",
)
def nanda_figure_9(models: Models) -> Shown:
    setting = models.main.setting
    if setting.rules.removes_flanked:
        raise NothingToMeasure(f"under {setting.rules}, a move needs no line of discs")
    matters = line_discs(setting.test_states, unpack(setting.test_states.legal))
    needed = "every disc in a legal move's lines"
    return _order(models, lambda is_right: (is_right | ~matters).all(axis=-1), needed, [])


def _order(models: Models, board_test: _BoardTest, needed: str, theirs: list[Row]) -> Shown:
    studied = models.main
    setting = studied.setting
    counted = setting.is_scored & (setting.test_states.legal != 0)
    moves = _earliest(moves_are_right(setting), studied.layers)
    fits = studied.probes.by_layer("parity")
    board = _earliest(np.stack([board_test(fit.is_right) for fit in fits]), studied.layers)
    orders = {name: cases & counted for name, cases in order_of(board, moves).items()}

    rows = []
    for series, cases in orders.items():
        rows += curve(series, "share", POSITIONS, estimate(cases, counted), panel="order")
    for series, layers in {"board": board, "moves": moves}.items():
        has_one = counted & np.isfinite(layers)
        has_one &= has_one.sum(axis=0) >= min(_FEWEST_RIGHT, len(has_one))
        mean = estimate(np.where(has_one, layers, 0), has_one)
        rows += curve(series, "layer", POSITIONS, mean, panel="earliest")
    control = board_test(studied.probes.neighbourhood("parity").is_right) & counted
    labels = {"panel": "order", "role": "control"}
    rows += curve("neighbourhood", "control_right", POSITIONS, estimate(control, counted), **labels)
    rows = models.comparable(rows + theirs)

    figure, (above, below) = drawing.panels(models.width, 2, height=1.7)
    _draw_order(above, rows)
    _draw_earliest(below, where(rows, panel="earliest"))
    caption = (
        f"The first layer whose probe reads {needed}, against the first whose lens ranks exactly "
        "the legal moves on top. The dashed line is how often the neighbourhood control reads as "
        "much. The means leave out whatever is never right."
    )
    return Shown(rows, drawing.with_legend(figure), _moves_first(studied, orders, counted), caption)


def order_of(board: np.ndarray, moves: np.ndarray) -> dict[str, np.ndarray]:
    """Sort positions by their earliest layers, which are infinite for what is never right."""
    both = np.isfinite(board) & np.isfinite(moves)
    return {
        "board first": both & (board < moves),
        "same layer": both & (board == moves),
        "moves first": both & (board > moves),
        "moves never": np.isfinite(board) & ~both,
        "board never": ~np.isfinite(board),
    }


def _earliest(is_right: np.ndarray, layers: list[int]) -> np.ndarray:
    """From booleans (layers, ...) to the first layer that is right, or infinity."""
    return np.where(is_right.any(axis=0), np.array(layers)[is_right.argmax(axis=0)], np.inf)


def _draw_order(ax: Axes, rows: list[Row]) -> None:
    shares = [where(rows, source=MEASURED, metric="share", series=name) for name in _SHARE_COLOURS]
    heights = [[100 * row["value"] for row in own] for own in shares]
    positions = [row["x"] for row in shares[0]]
    colours = list(_SHARE_COLOURS.values())
    ax.stackplot(positions, heights, labels=list(_SHARE_COLOURS), colors=colours, linewidth=0)
    control = [row | {"low": None, "high": None} for row in where(rows, role="control")]
    drawing.draw_curves(ax, control, POSITION_AXIS, "Positions (%)", 100)
    theirs = where(rows, source=NANDA, series="moves first")
    drawing.draw_curves(ax, theirs, POSITION_AXIS, "Positions (%)", 100)
    ax.set(xlim=(positions[0], max(positions[-1], 1)), ylim=(0, 100))


def _draw_earliest(ax: Axes, rows: list[Row]) -> None:
    colours = {"board": style.METHOD_COLOURS["add"], "moves": style.PINK}
    ours = where(rows, source=MEASURED)
    styles = drawing.styles_of(rows)
    for (_, series), look in styles.items():
        look["color"] = colours[series]
        if "markerfacecolor" in look:
            look["marker"] = "s"
    gaps = [
        point(series, "layer", position, None)
        for series in colours
        for position in set(POSITIONS) - {row["x"] for row in where(ours, series=series)}
    ]
    with_gaps = sorted(rows + gaps, key=lambda row: row["x"])  # so that no line bridges one
    drawing.draw_curves(ax, with_gaps, POSITION_AXIS, "Mean earliest layer", styles=styles)


def _moves_first(studied: Studied, orders: dict[str, np.ndarray], counted: np.ndarray) -> Finding:
    if len(studied.layers) < 2:
        return unjudged("The model has one layer.")
    last = studied.setting.rules.max_moves - 2
    late = slice(last - 12, last - 2)
    shares = {name: over((cases, counted), late) for name, cases in orders.items()}
    reason = (
        f"At positions {late.start} to {late.stop - 1} the moves come first in "
        f"{mean_of(shares['moves first']):.1%} of cases and the board in "
        f"{mean_of(shares['board first']):.1%}. The board is never right in "
        f"{mean_of(shares['board never']):.1%}."
    )
    others = orders["board first"] | orders["same layer"] | orders["moves never"]
    finding = judged([is_above(shares["moves first"], over((others, counted), late))], reason)
    if mean_of(shares["board never"]) > 1 - _LEAST_SHARE_RIGHT:
        finding = unjudged(f"{reason} That leaves too few cases.")
    return finding.given(probe_finding(studied.probes, "parity"))


@item(
    "The board and the moves at each layer",
    "The probed board and the predicted moves both sharpen with depth.",
    f"{PARITY} {_LENS} The position is that of the first test game, and the answer is from them "
    "all.",
    "There is no code for this figure.",
)
def nanda_figure_6(models: Models) -> Shown:
    studied = models.main
    setting = studied.setting
    model = with_a_lens(setting)
    fits = studied.probes.by_layer("parity")
    places = np.linspace(0, len(fits) - 1, min(len(fits), _MOST_LAYERS_SHOWN))
    shown = [fits[round(place)] for place in places]
    game, position = example_position(setting, _EXAMPLE_MOVES)
    truth, boards = read_boards(setting, shown, game, position, "parity")
    activations = residuals(model, setting.test_games[[game]], [fit.layer for fit in shown])
    legal = np.flatnonzero(unpack(setting.test_states.legal)[game, position]).tolist()

    figure, grid = drawing.boards(models.width, 2, len(shown), extra=0.45)
    rows = board_rows("rules", truth)
    for (board_ax, moves_ax), fit, board in zip(grid.T, shown, boards, strict=True):
        panel = f"layer {fit.layer}"
        with torch.no_grad():
            moves = move_probabilities(model.unembed(activations[fit.layer][0, position]).cpu())
        drawing.draw_board(board_ax, board, truth=truth)
        board_ax.set_title(panel.capitalize())
        no_discs = truth.replace("X", ".").replace("O", ".")
        image = drawing.draw_board(moves_ax, no_discs, moves, cmap="Blues", vmin=0, vmax=0.3)
        drawing.mark(moves_ax, legal, "legal move", "+", color=style.INK, markeredgewidth=0.6)
        rows += board_rows("probed", board, panel=panel)
        rows += curve("lens", "probability", range(64), moves, panel=panel)
    drawing.name_rows(grid, ["Board", "Moves"])
    drawing.colour_bar(figure, image, "Probability", extend="max")
    caption = (
        f"After {transcript_at(setting, game, position)}: the board that each layer's probe reads, "
        "with a cross on each misread square, and that layer's moves."
    )
    return Shown(rows, drawing.with_legend(figure), _both_sharpen(studied), caption)


def _both_sharpen(studied: Studied) -> Finding:
    if len(studied.layers) < 2:
        return unjudged("The model has one layer.")
    first, best = studied.probes.by_layer("parity")[0], studied.probes.best("parity")
    first_lens, *_, last_lens = _lens_errors(studied.setting)
    reason = (
        f"Squares right go from {first.scores['cell_accuracy']:.1%} at layer {first.layer} to "
        f"{best.scores['cell_accuracy']:.1%} at layer {best.layer}. Illegal top moves go from "
        f"{first_lens['value']:.1%} to {last_lens['value']:.1%} at the last."
    )
    parts = [is_above(by_game(best.scores), by_game(first.scores)), is_below(last_lens, first_lens)]
    return judged(parts, reason).given(probe_finding(studied.probes, "parity"))


@item(
    "Illegal moves by layer",
    "The moves that the layers give improve steadily.",
    _LENS,
    "That their error is the share of top moves that are illegal.",
)
def nanda_table_5(models: Models) -> Shown:
    setting = models.main.setting
    lens = _lens_errors(setting)
    control = saved(head_on_untrained(setting), "legal_top1")
    control_row = complement(
        point("untrained, same head", "", None, control, role="control"), "error"
    )
    rows = models.comparable(
        [
            *lens,
            control_row,
            *published(NANDA, "lens", "error", LAYERS, NANDA_LENS_ERROR),
            *published(NANDA, "untrained, same head", "error", [None], [NANDA_LENS_BASELINE]),
        ]
    )
    n_falls = sum(is_below(later, earlier) for earlier, later in pairwise(lens))
    reason = (
        f"The error goes from {lens[0]['value']:.1%} to {lens[-1]['value']:.2%}, against "
        f"{control_row['value']:.1%} untrained. It clearly falls at {n_falls} of the "
        f"{len(lens) - 1} steps from one layer to the next."
    )
    improves = is_below(lens[-1], lens[0]) and is_below(lens[-1], control_row)
    finding = judged([improves, improves and n_falls == len(lens) - 1], reason)
    if len(lens) < 2:
        finding = unjudged("The model has one layer.")
    caption = "How often the top move is illegal, in percent, when a layer goes through the head."
    return Shown(rows, Table.of(rows, "Layer"), finding, caption)


def _lens_errors(setting: Setting) -> list[Row]:
    with_a_lens(setting)
    return [
        complement(point("lens", "", row["layer"], saved(row, "legal_top1")), "error")
        for row in evaluation(setting)["logit_lens"][1:]
    ]
