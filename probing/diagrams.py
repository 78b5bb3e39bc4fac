"""Converts boards and move probabilities to the form that results store and figures draw."""

from typing import Any

import numpy as np
from torch import Tensor

from othello import BLACK
from othello.engine.board import OFF_BOARD
from othello.engine.rules import STANDARD, Rules


def as_diagram(labels: np.ndarray, mover: int, rules: Rules = STANDARD) -> str:
    """64 `mine_yours` labels as text: X for black, O for white, . for empty and # off the board.

    `mover` is the colour that has just moved, whose discs are labelled "yours".
    """
    empty_mine_yours = ".OX" if mover == BLACK else ".XO"
    symbols = np.array(list(empty_mine_yours))[labels]
    return "".join(np.where(rules.on_board, symbols, OFF_BOARD))


def move_probabilities(logits: Tensor) -> list[Any]:
    """Logits (..., 65) as nested lists (..., 64) of each square's probability, to four places."""
    probabilities = logits.double().softmax(dim=-1)
    by_square = probabilities[..., 1:]  # token 0 is padding
    return by_square.round(decimals=4).tolist()
