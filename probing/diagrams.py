"""Boards and move probabilities in the form that results store and that figures draw."""

from typing import Any

import numpy as np
from torch import Tensor

from othello import BLACK
from othello.engine.board import OFF_BOARD
from othello.engine.rules import STANDARD, Rules


def as_diagram(labels: np.ndarray, mover: int, rules: Rules = STANDARD) -> str:
    """64 `mine_yours` labels as X for black, O for white, . for empty and # off the board."""
    symbols = np.array(list(".OX" if mover == BLACK else ".XO"))[labels]
    return "".join(np.where(rules.on_board, symbols, OFF_BOARD))


def move_probabilities(logits: Tensor) -> list[Any]:
    """Logits (..., 65) as probabilities by square, to four places."""
    return logits.double().softmax(dim=-1)[..., 1:].round(decimals=4).tolist()
