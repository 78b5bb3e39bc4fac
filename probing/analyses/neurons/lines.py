"""The true flanking lines, against which neurons are checked."""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from othello import square_name
from probing.analyses.neurons.rules import EMPTY, MINE, YOURS


class Line(NamedTuple):
    """A move's square is empty, a run of discs from it is yours, and the next disc is mine."""

    move: int
    step: int
    """From a square to the next."""
    lengths: tuple[int, ...]
    """The distances at which the closing disc may stand: one, or any that the board allows."""

    def holds(self, features: np.ndarray) -> np.ndarray:
        run, found = features[:, 64 * EMPTY + self.move], np.zeros(len(features), bool)
        for length in range(2, self.lengths[-1] + 1):
            run = run & features[:, 64 * YOURS + self.move + self.step * (length - 1)]
            if length in self.lengths:
                found |= run & features[:, 64 * MINE + self.move + self.step * length]
        return found

    @property
    def name(self) -> str:
        start, end = self.move, self.move + self.step * self.lengths[-1]
        return f"{square_name(start)} {'towards' if self.lengths[1:] else 'to'} {square_name(end)}"


@cache
def all_lines() -> list[Line]:
    found = []
    for move, down, right in product(range(64), (-1, 0, 1), (-1, 0, 1)):
        row, column = divmod(move, 8)
        lengths = [
            n for n in range(2, 8) if 0 <= row + down * n < 8 and 0 <= column + right * n < 8
        ]
        if lengths and (down or right):
            choices = dict.fromkeys([*((n,) for n in lengths), tuple(lengths)])
            found += [Line(move, 8 * down + right, each) for each in choices]
    return found


def nearest_lines(
    features: np.ndarray, activations: np.ndarray, moves: list[int | None]
) -> list[Line]:
    """For each neuron, the line that it follows best, among those of its own move if it has one."""
    lines = [line for line in all_lines() if None in moves or line.move in moves]
    features, y = np.asfortranarray(features), torch.from_numpy(activations)
    x = torch.from_numpy(np.array([line.holds(features) for line in lines])).float()
    fit = (F.normalize(x - x.mean(dim=1, keepdim=True)) @ (y - y.mean(dim=0))).T.numpy()
    allowed = [[move in (None, line.move) for line in lines] for move in moves]
    return [lines[best] for best in np.where(allowed, fit, -np.inf).argmax(axis=1)]


def line_r2(line: Line, features: np.ndarray, activations: np.ndarray) -> float:
    """The share of a neuron's variance that its being higher on the line explains."""
    holds = line.holds(features)
    if holds.all() or not holds.any() or not activations.std():
        return 0.0
    return float(max(0.0, np.corrcoef(holds, activations)[0, 1]) ** 2)
