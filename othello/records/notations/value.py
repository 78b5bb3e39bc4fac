"""Parses one game in any notation, given as text or as a list. Containers start from here."""

import reprlib
from typing import Any

from othello.engine.notation import NAMES
from othello.records.notations import numbertext, start
from othello.records.notations.movetext import OPENINGS, opens_a_game, parse_moves, try_moves
from othello.records.notations.numbers import CODES, is_legal, opens_legally
from othello.records.notations.orientation import N_TELLING_MOVES
from othello.records.record import Content, Game, GarbledError, Move, Numbers, Skip, attempt
from othello.records.text import plain

# The results of `likeness`, from the weakest evidence of a game to the strongest.
NOT_A_GAME = 0
IN_OTHER_NOTATION = 1
IN_NAMES_OR_SQUARES = 2

_NUMBER_LIMIT = 1000
"""The smallest whole number that is too long to be one move."""
_HUGE_NUMBER = 2**64
"""Larger numbers are not turned into text, which is slow or fails for very long integers."""
_PADDING = (None, -1, -100)
_JOINED_LIMIT = 10**200
"""A whole number below this, and too long for one move, may be a game of two-digit moves."""
_MIN_JOINED_MOVES = 5
"""Fewer two-digit moves in one word may be a rating, a time or an id that is legal by chance."""
_MIN_MIRRORED_MOVES = 5
"""A shorter game in tokens may pass for a mirrored game in squares."""
_MOVE_KEYS = ("m", "move", "square", "action", "token", "pos", "position")
"""The keys under which an object may hold its move, in order of preference."""


def parse(value: Any) -> Content:
    """Parse one game from text or a list of moves. Raises `GarbledError` if it is not a game."""
    if _is_list_of_integers(value):
        return Numbers(value)  # the fast path, which avoids a round trip through text
    return _from_text(_as_text(value))


def written_moves(value: Any) -> list[Move] | None:
    """The moves of any part of a game, or None if the value is not moves.

    Rows and columns come as two-digit numbers, since a part cannot show how they are counted.
    """
    if _is_list_of_integers(value):
        return list(value)
    try:
        text = _as_text(value)
        words = numbertext.words_of(text)
        if numbers := numbertext.as_numbers(words):
            return list(numbers)
        if numbertext.count_pairs(words):
            return list(numbertext.pairs_as_numbers(words))
        game = parse_moves(text)
    except GarbledError:
        return None
    moves: list[Move] = [NAMES[square] for square in game.squares]
    for position in reversed(game.passes):
        moves.insert(position, None)
    return moves


def likeness(value: Any) -> int:
    """How strongly a value looks like the start of a game.

    - 2, `IN_NAMES_OR_SQUARES`: it opens a game in square names, or in a list of squares 0 to 63.
    - 1, `IN_OTHER_NOTATION`: it opens a game in another notation, such as a model's tokens.
    - 0, `NOT_A_GAME`: anything else. That includes a lone move, which may be a round or a score.
    """
    try:
        content = parse(value)
        if isinstance(content, Numbers):
            return _likeness_of_numbers(value, content)
    except GarbledError:
        return NOT_A_GAME
    if isinstance(content, Skip) or not _has_opening(content):
        return NOT_A_GAME
    return IN_NAMES_OR_SQUARES if _is_in_names(value) else IN_OTHER_NOTATION


def n_moves(value: Any) -> int:
    """Roughly how many moves a game has, or 0 if it is not a game. Padding and passes may count."""
    content = attempt("", parse, value).content
    if isinstance(content, Skip):
        return 0
    if isinstance(content, Numbers):
        return len(set(content.values))
    return len(set(content.squares))


def _likeness_of_numbers(value: Any, numbers: Numbers) -> int:
    if isinstance(value, str | int) and numbertext.is_joined(_as_text(value)):
        moves = numbers.values[:N_TELLING_MOVES]
        is_game = len(moves) >= _MIN_JOINED_MOVES and is_legal(moves)
        return IN_OTHER_NOTATION if is_game else NOT_A_GAME
    code = CODES["squares"]
    is_list = not isinstance(value, str) or value.startswith("[")
    is_list_of_squares = is_list and all(
        number in code.squares or number in _PADDING for number in numbers.values
    )
    if is_list_of_squares and _opens_in_squares(code.game(numbers.values)):
        return IN_NAMES_OR_SQUARES
    return IN_OTHER_NOTATION if opens_legally(numbers.values) else NOT_A_GAME


def _opens_in_squares(game: Game) -> bool:
    """Like `_has_opening`, for a game whose numbers may not be squares at all."""
    if not _has_opening(game):
        return False
    return game.squares[0] in OPENINGS or len(game.squares) >= _MIN_MIRRORED_MOVES


def _has_opening(game: Game) -> bool:
    """Whether the game has two moves or more, and its first move is legal."""
    return len(game.squares) > 1 and opens_a_game(game.squares)


def _is_in_names(value: Any) -> bool:
    """Whether a value that parses as a game is a transcript, or a list of moves as text."""
    if isinstance(value, str):
        return bool(try_moves(value))
    return isinstance(value[0], str)


def _is_list_of_integers(value: Any) -> bool:
    if not isinstance(value, list | tuple) or set(map(type, value)) != {int}:
        return False
    return min(value) > -_NUMBER_LIMIT and max(value) < _NUMBER_LIMIT


def _as_text(value: Any) -> str:
    """A game as text, with a list's moves in brackets. Raises `GarbledError` on other values."""
    if value is None:
        return ""
    if isinstance(value, str):
        return plain(value).strip()
    if type(value) is int and _NUMBER_LIMIT <= value < _JOINED_LIMIT:
        return str(value)
    if not isinstance(value, list | tuple):
        raise GarbledError(f"{reprlib.repr(value)} is not a game")
    words = list(map(_move_as_word, value))
    if value and not any(words):
        raise GarbledError(f"{reprlib.repr(value)} holds no moves")
    return f"[{' '.join(words)}]"


def _from_text(text: str) -> Content:
    """Parse an optional start board, and then the moves."""
    board = start.BOARD.match(text)
    if not board:
        return _from_moves(text)
    cells, side = board.groups(default="")
    moves = text[board.end() :].lstrip(" \t,;:").strip()
    return start.from_board(cells, side, lambda: _from_moves(moves))


def _from_moves(text: str) -> Game | Numbers:
    """Parse numbers, (row, column) pairs or square names."""
    words = numbertext.words_of(text)
    if not words:
        return parse_moves(text)
    # Two bare numbers may be a score.
    is_list = len(words) > 2 or text.startswith(("[", "1. ")) or numbertext.is_joined(text)
    if is_list and (numbers := numbertext.as_numbers(words)):
        return Numbers(numbers)
    if numbertext.count_pairs(words) > 1:
        return numbertext.parse_pairs(words)
    try:
        return parse_moves(text)
    except GarbledError:
        if numbertext.looks_like_numbers(" ".join(words)):
            numbertext.require_numbers(words)  # which names the right move
        raise


def _move_as_word(move: Any) -> str:
    """One item of a list of moves, as text. Raises `GarbledError` if the item is not one move."""
    if isinstance(move, dict):
        fields = {str(key).lower(): value for key, value in move.items() if value is not None}
        if "row" in fields:
            column = fields.get("col", fields.get("column"))
            return _move_as_word([fields["row"], column])
        word = _move_in_fields(fields)
        if len(try_moves(word)) < 2:
            return word
    elif move in (None, "-"):
        return "pass"
    elif isinstance(move, str):
        # An item may hold a move and its reply. Four characters cannot hold more than that.
        if len(move) <= 4 or _count_moves(move) <= 2:
            return move
    elif type(move) in (int, float):
        return "a huge number" if abs(move) > _HUGE_NUMBER else str(move)
    elif _is_row_and_column(move):
        return f"{move[0]}-{move[1]}"
    raise GarbledError(f"{reprlib.repr(move)} is not one move: is this a list of games?")


def _count_moves(text: str) -> int:
    """How many moves the text has, in names or in numbers."""
    return len(try_moves(text)) or len(numbertext.words_of(text))


def _move_in_fields(fields: dict[str, Any]) -> str:
    """The move of an object such as {"m": "f5", "t": 900}; "" if it has none, as a resignation."""
    for key in _MOVE_KEYS:
        if key in fields:
            return _move_as_word(fields[key])
    for value in fields.values():
        if isinstance(value, str) and len(try_moves(value)) == 1:
            return _move_as_word(value)
    return ""


def _is_row_and_column(move: Any) -> bool:
    """Whether a move is two numbers from 0 to 8, which covers counting from 0 and from 1."""
    if not isinstance(move, list | tuple) or len(move) != 2:
        return False
    return all(coordinate in range(9) for coordinate in move)
