"""The flanking lines that make a move legal, and how well a neuron follows one of them.

`features` are always the (positions, 320) booleans of `rules.board_features`.
"""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from othello import square_name
from probing.analyses.neurons.rules import EMPTY, MINE, YOURS

_MIN_LENGTH = 2
"""The closing disc is at least two squares from the move, since a disc must lie between them."""


class Line(NamedTuple):
    """A pattern that makes `move` legal: its square is empty, a run of discs in one direction is
    yours, and the disc that closes the run is mine."""

    move: int
    step: int
    """The difference between the numbers of two neighbouring squares along the line."""
    lengths: tuple[int, ...]
    """The allowed distances from the move to the closing disc: one distance, or all that fit."""

    def holds(self, features: np.ndarray) -> np.ndarray:
        """Whether the pattern is on the board, as (positions,) booleans."""
        is_open = features[:, 64 * EMPTY + self.move]
        is_closed = np.zeros(len(features), bool)
        for length in range(_MIN_LENGTH, self.lengths[-1] + 1):
            closing_square = self.move + self.step * length
            last_of_run = closing_square - self.step
            is_open = is_open & features[:, 64 * YOURS + last_of_run]
            if length in self.lengths:
                is_closed |= is_open & features[:, 64 * MINE + closing_square]
        return is_closed

    @property
    def name(self) -> str:
        """Such as "c1 to e3" for a line of one length, or "c1 towards h6" for any length."""
        end = self.move + self.step * self.lengths[-1]
        preposition = "towards" if len(self.lengths) > 1 else "to"
        return f"{square_name(self.move)} {preposition} {square_name(end)}"


@cache
def all_lines() -> list[Line]:
    """For every move and direction, a line of each length, and a line that allows any length."""
    lines = []
    for move, down, right in product(range(64), (-1, 0, 1), (-1, 0, 1)):
        if down == 0 and right == 0:
            continue
        step = 8 * down + right
        lengths = _lengths_on_board(move, down, right)
        for length in lengths:
            lines.append(Line(move, step, (length,)))
        if len(lengths) > 1:
            lines.append(Line(move, step, lengths))
    return lines


def _lengths_on_board(move: int, down: int, right: int) -> tuple[int, ...]:
    """The distances from the move, in one direction, at which a closing disc fits on the board."""
    rank, file = divmod(move, 8)
    return tuple(
        length
        for length in range(_MIN_LENGTH, 8)
        if 0 <= rank + down * length < 8 and 0 <= file + right * length < 8
    )


def nearest_lines(
    features: np.ndarray, activations: np.ndarray, moves: list[int | None]
) -> list[Line]:
    """For each column of `activations` (positions, neurons), the line most correlated with it.

    `moves` gives the move that each neuron belongs to, and only that move's lines are considered.
    A neuron whose move is None may match any line.
    """
    lines = [line for line in all_lines() if None in moves or line.move in moves]
    features = np.asfortranarray(features)  # a line reads whole columns
    x = torch.from_numpy(np.array([line.holds(features) for line in lines])).float()
    y = torch.from_numpy(activations)
    # (lines, neurons): the correlations, up to one positive factor for each neuron.
    scores = F.normalize(x - x.mean(dim=1, keepdim=True)) @ (y - y.mean(dim=0))

    is_allowed = []
    for move in moves:
        is_allowed.append([move is None or move == line.move for line in lines])
    best_lines = np.where(is_allowed, scores.T.numpy(), -np.inf).argmax(axis=1)
    return [lines[best] for best in best_lines]


def line_r2(line: Line, features: np.ndarray, activations: np.ndarray) -> float:
    """The share of the variance of one neuron's `activations` (positions,) that the line explains.

    It is 0 unless the neuron is higher where the line holds.
    """
    holds = line.holds(features)
    if holds.all() or not holds.any() or not activations.std():
        return 0.0
    correlation = np.corrcoef(holds, activations)[0, 1]
    return float(max(0.0, correlation) ** 2)
