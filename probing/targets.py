"""What a probe reads off each square."""

from typing import Literal

import numpy as np

from othello import BLACK, WHITE, Replay, unpack
from othello.engine.replay import MINE, YOURS

Target = Literal["mine_yours", "black_white", "parity", "flipped", "legal"]
CLASSES: dict[Target, tuple[str, ...]] = {
    "mine_yours": ("empty", "mine", "yours"),
    "black_white": ("empty", "black", "white"),
    "parity": ("empty", "mine", "yours"),
    "flipped": ("not flipped", "flipped"),
    "legal": ("not legal", "legal"),
}


def make_labels(
    target: Target, boards: np.ndarray, positions: Replay, moves: np.ndarray
) -> np.ndarray:
    """(n, 64) class indices, from n positions' `mine_yours` boards, states and move indices."""
    match target:
        case "mine_yours":
            return boards
        case "black_white":  # 2 means both "yours" and white: swap where Black has just moved
            return _swapped(boards, positions.mover == BLACK)
        case "parity":  # as if Black made the first move and every second one after it
            return _swapped(boards, positions.mover != np.where(moves % 2, WHITE, BLACK))
        case "flipped":
            return unpack(positions.flipped).view(np.int8)
        case "legal":
            return unpack(positions.legal).view(np.int8)


def _swapped(boards: np.ndarray, where: np.ndarray) -> np.ndarray:
    return np.where(where[:, None] & (boards > 0), MINE + YOURS - boards, boards)
