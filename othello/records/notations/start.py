"""Recognises a start board in a record, and tells the standard start from any other."""

import re
from collections.abc import Callable

from othello.records.record import OTHER_START, Content, Game, Numbers, Skip, attempt

BOARD = re.compile(
    r"(?=[-.]*[^-.])"  # not only dashes and dots, as a ruled line is
    r"([-.XO*BW]{64})(?![-.XO*])"  # group 1: exactly 64 cells, a1 first
    r"(?:\s*([XO*BW])(?![1-8]))?",  # group 2, optional: the side to play, but not the b of b4
    re.IGNORECASE,
)
"""A board as text, such as `---...---OX------XO---...--- X`.

An empty cell is - or a dot, Black is X, * or B, and White is O or W.
"""
_N_CELLS = 64
_EMPTY_SYMBOLS = "-."
_TO_STANDARD_SYMBOLS = str.maketrans("*BW.", "XXO-")
_START_CELLS = "-" * 27 + "OX------XO" + "-" * 27
_START_SIDE = "X"
_MIRRORED_CELLS = "-" * 27 + "XO------OX" + "-" * 27
_MIRRORED_STARTS = (_MIRRORED_CELLS, _MIRRORED_CELLS + "X", _START_CELLS + "O")
"""The boards, with any side to play, on which the first player has d4 and e5."""


def is_start(cells: str, side: str = "") -> bool:
    """Whether a board is the standard start. The side to play, if given, must be Black."""
    board = (cells + side).upper().translate(_TO_STANDARD_SYMBOLS)
    return board in (_START_CELLS, _START_CELLS + _START_SIDE)


def is_mirrored_start(cells: str, side: str = "") -> bool:
    """Whether a board is the mirror image of the standard start, for the side to play."""
    return (cells + side).upper().translate(_TO_STANDARD_SYMBOLS) in _MIRRORED_STARTS


def from_board(cells: str, side: str, parse: Callable[[], Content]) -> Content:
    """The game that `parse` gives, for a record that states its start board.

    A mirrored board is noted, since only --mirror can read its game. Any other board is skipped.
    """
    if is_start(cells, side):
        return parse()
    if not is_mirrored_start(cells, side):
        return Skip(OTHER_START)
    content = attempt("", parse).content
    if isinstance(content, Game):
        return content._replace(has_mirrored_board=True)
    return content if isinstance(content, Numbers) else Skip(OTHER_START)


def starts_elsewhere(game: Game, text: object) -> bool:
    """Whether `text`, a cell or field beside a game, is a non-standard start board for the game.

    A board from later in the game does not count. Such a board has discs on the game's squares.
    """
    if not isinstance(text, str) or len(text) < _N_CELLS:
        return False
    board = BOARD.fullmatch(text)
    if not board:
        return False
    cells, side = board.groups(default="")
    if is_start(cells, side) or not game.squares:
        return False
    return all(cells[square] in _EMPTY_SYMBOLS for square in game.squares)
