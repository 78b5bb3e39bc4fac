"""Rows and ratios of probes' scores, which several papers' items share."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from othello import BLACK, WHITE
from othello.engine.notation import CONTEXT, to_transcript
from othello.intervals import Ratio
from probing.activations import residuals
from probing.diagrams import as_diagram
from probing.lead import strongest
from probing.paper.measure.probes import Fit
from probing.paper.measure.setting import Setting
from probing.paper.rows import point, saved
from probing.paper.studied import Studied
from probing.result_file import Row

Counted = tuple[np.ndarray, np.ndarray]
"""Sums and counts, with games on axis 0."""
POSITIONS = range(CONTEXT)
POSITION_AXIS = "Position (moves played, less one)"
_DISC_VALUES = {".": 0, "X": 1, "O": 2}


def by_layer(series: str, fits: Iterable[Fit], metric: str, **columns: Any) -> list[Row]:
    return [point(series, metric, fit.layer, saved(fit.scores, metric), **columns) for fit in fits]


def strongest_control(
    studied: Studied, target: str, metric: str, hidden: int = 0, prefix: str = ""
) -> Row:
    """The control that is strongest by this metric."""
    controls = studied.probes.controls(target, hidden)
    if metric == "board_accuracy" and "untrained" in controls:
        layers = [fit.scores for fit in studied.probes.untrained(target, hidden)]
        controls["untrained"] = max(layers, key=lambda scores: scores[metric])
    name = strongest({name: scores[metric] for name, scores in controls.items()})
    series = f"{prefix}control: {name}"
    return point(series, metric, None, saved(controls[name], metric), role="control")


def squares_right(fit: Fit, setting: Setting) -> Counted:
    """How many squares are right at each position (test games, 59), and how many are scored."""
    n_scored = setting.is_scored * len(setting.rules.squares)
    return n_scored - (~fit.is_right).sum(axis=-1), n_scored


def boards_right(fit: Fit, setting: Setting) -> Counted:
    return fit.is_right.all(axis=-1) & setting.is_scored, setting.is_scored


def over(ratio: Counted, columns: Any = slice(None)) -> Counted:
    """A ratio (games, n) pooled over some of its columns."""
    sums, counts = ratio
    return sums[:, columns].sum(axis=1), counts[:, columns].sum(axis=1)


def mean_of(ratio: Ratio) -> float:
    sums, counts = ratio
    return float(np.sum(sums) / (np.sum(counts) or np.nan))


def example_position(setting: Setting, n_moves: int) -> tuple[int, int]:
    """The first test game that is scored after this many moves, or nearest to it, and the position.
    It is chosen without looking at any probe."""
    games, positions = np.nonzero(setting.is_scored)
    nearest = np.abs(positions + 1 - n_moves).argmin()
    return int(games[nearest]), int(positions[nearest])


def read_boards(
    setting: Setting, fits: list[Fit], game: int, position: int, target: str
) -> tuple[str, list[str]]:
    """The true board at a position of a test game, and the board that each probe reads."""
    states = setting.test_states
    mover = states.mover[game, position]
    truth = as_diagram(states.boards[game, position], mover, setting.rules)
    if target == "parity":
        mover = WHITE if position % 2 else BLACK
    layers = [fit.layer for fit in fits]
    activations = residuals(setting.model, setting.test_games[[game]], layers)
    labels = [fit.weights.predict(activations[fit.layer][0, position].cpu()) for fit in fits]
    return truth, [as_diagram(each.numpy(), mover, setting.rules) for each in labels]


def transcript_at(setting: Setting, game: int, position: int) -> str:
    return to_transcript(setting.test_games[game, : position + 1].tolist())


def board_rows(series: str, diagram: str, **columns: Any) -> list[Row]:
    """A row for each square: its `disc` is 0 for none, 1 for black and 2 for white."""
    return [
        point(series, "disc", square, _DISC_VALUES[symbol], **columns)
        for square, symbol in enumerate(diagram)
        if symbol in _DISC_VALUES
    ]
