"""A board that a record gives as its start."""

import re

from othello.records.record import Game

BOARD = re.compile(r"(?=[-.]*[^-.])([-.XO*BW]{64})(?![-.XO*])(?:\s*([XO*BW])(?![1-8]))?", re.I)
"""64 cells, a1 first, and perhaps the side to play."""
_START = "-" * 27 + "OX------XO" + "-" * 27 + "X"


def is_start(cells: str, side: str = "") -> bool:
    return (cells + side).upper().translate(str.maketrans("*BW.", "XXO-")) in (_START, _START[:64])


def starts_elsewhere(game: Game, text: object) -> bool:
    """Whether a cell beside a game is another start for it. A later board has its moves on it."""
    board = BOARD.fullmatch(text) if isinstance(text, str) and len(text) >= 64 else None
    if not board or is_start(board[1], board[2] or ""):
        return False
    return bool(game.squares) and all(board[1][square] in "-." for square in game.squares)
