"""Parses one game in any notation, given as text or as a list. Containers start from here."""

import re
import reprlib
from typing import Any

from othello.records.notations import start
from othello.records.notations.movetext import PASS, opens_a_game, parse_moves, try_moves
from othello.records.notations.numbers import CODES, opens_legally
from othello.records.record import OTHER_START, Content, Game, GarbledError, Numbers, Skip, attempt

# The results of `likeness`, from the weakest evidence of a game to the strongest.
NOT_A_GAME = 0
IN_OTHER_NOTATION = 1
IN_NAMES_OR_SQUARES = 2

# Text whose first word is a number: "37 43", "[-1, 37" or "(4, 5)".
_STARTS_WITH_NUMBER = re.compile(r"[\[(\"'\s]*-?[0-9]")
# A number with up to three digits before any point: 37, -100, 37.0 or 3.7e+01.
_NUMBER = re.compile(r"-?[0-9]{1,3}(?:\.[0-9]*(?:e[-+]?[0-9]+)?)?")
# A pass or a missing value: "pass", "--" or "nan".
_NO_MOVE = re.compile(rf"{PASS}|nan|none|null")
# A row and a column: 5-6, 5:6 or 5/6.
_PAIR = re.compile(r"([0-8])[-:/]([0-8])")
# A row and a column in brackets: (4, 5) or [4, 5].
_BRACKETED_PAIR = re.compile(r"[(\[]\s*([0-8])\s*,\s*([0-8])\s*[)\]]")
# Anything between separators, brackets and quotes: the 37 and the 43 of "[37, 43]".
_WORD = re.compile(r"""[^\s,;|\[\]()"']+""")

_NUMBER_LIMIT = 1000
"""The smallest whole number that is too long for `_NUMBER`."""
_HUGE_NUMBER = 2**64
"""Larger numbers are not turned into text, which is slow or fails for very long integers."""
_PADDING = (None, -1, -100)
_OPENINGS_FROM_ZERO = ("23", "32", "45", "54")
"""The row and the column of d3, c4, f5 and e6, counted from 0."""
_MOVE_KEYS = ("m", "move", "square", "action", "token", "pos", "position")
"""The keys under which an object may hold its move, in order of preference."""


def parse(value: Any) -> Content:
    """Parse one game from text or a list of moves. Raises `GarbledError` if it is not a game."""
    if value is None:
        return _from_text("")
    if isinstance(value, str):
        return _from_text(value)
    if not isinstance(value, list | tuple):
        raise GarbledError(f"{reprlib.repr(value)} is not a game")

    is_integers = set(map(type, value)) == {int}
    if is_integers and min(value) > -_NUMBER_LIMIT and max(value) < _NUMBER_LIMIT:
        return Numbers(value)  # the fast path, which avoids a round trip through text
    words = list(map(_move_as_word, value))
    if value and not any(words):
        raise GarbledError(f"{reprlib.repr(value)} holds no moves")
    return _from_text(f"[{' '.join(words)}]")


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
    code = CODES["squares"]
    is_list = not isinstance(value, str) or value.startswith("[")
    is_list_of_squares = is_list and all(
        number in code.squares or number in _PADDING for number in numbers.values
    )
    if is_list_of_squares and _has_opening(code.game(numbers.values)):
        return IN_NAMES_OR_SQUARES
    return IN_OTHER_NOTATION if opens_legally(numbers.values) else NOT_A_GAME


def _has_opening(game: Game) -> bool:
    """Whether the game has two moves or more, and its first move is legal."""
    return len(game.squares) > 1 and opens_a_game(game.squares)


def _is_in_names(value: Any) -> bool:
    """Whether a value that parses as a game is a transcript, or a list of moves as text."""
    if isinstance(value, str):
        return bool(try_moves(value))
    return isinstance(value[0], str)


def _from_text(text: str) -> Content:
    """Parse text: an optional start board, then numbers, (row, column) pairs or square names."""
    text = text.strip()
    if board := start.BOARD.match(text):
        cells, side = board.groups(default="")
        if not start.is_start(cells, side):
            return Skip(OTHER_START)
        return _from_text(text[board.end() :].lstrip(" \t,;:"))

    if _STARTS_WITH_NUMBER.match(text):
        unbracketed = _BRACKETED_PAIR.sub(r" \1-\2 ", text.lower())  # (4, 5) becomes 4-5
        words = _WORD.findall(unbracketed)
        moves = [word for word in words if not _NO_MOVE.fullmatch(word)]
        is_list = len(words) > 2 or text.startswith("[")  # two bare numbers may be a score
        if is_list and all(map(_NUMBER.fullmatch, moves)):
            return Numbers(list(map(_word_as_number, words)))
        if len(moves) > 1 and all(map(_PAIR.fullmatch, moves)):
            return _from_pairs(words)
    return parse_moves(text)


def _word_as_number(word: str) -> float | None:
    """A word's number, as an int if it is whole. None for a pass or a missing value."""
    if not _NUMBER.fullmatch(word):
        return None
    number = float(word)
    return int(number) if number.is_integer() else number


def _from_pairs(words: list[str]) -> Game:
    """Parse row-column pairs such as "5-6". The first move shows whether they count from 0 or 1."""
    first_move = words[0][::2]  # "4-5" becomes "45"
    origin = 0 if first_move in _OPENINGS_FROM_ZERO else 1
    squares = bytearray()
    passes: list[int] = []
    for word in words:
        pair = _PAIR.fullmatch(word)
        if not pair:  # a pass or a missing value
            passes.append(len(squares))
            continue
        row = int(pair[1]) - origin
        column = int(pair[2]) - origin
        if row == column == -1:  # where pairs count from 1, "0-0" stands for a pass
            passes.append(len(squares))
        elif row in range(8) and column in range(8):
            squares.append(8 * row + column)
        else:
            raise GarbledError(f"move {len(squares) + 1}: {word} is off the board")
    # Passes after the last move are padding.
    return Game(bytes(squares), tuple(position for position in passes if position < len(squares)))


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
        if len(move) <= 4 or len(try_moves(move)) <= 2:
            return move
    elif type(move) in (int, float):
        return "a huge number" if abs(move) > _HUGE_NUMBER else str(move)
    elif _is_row_and_column(move):
        return f"{move[0]}-{move[1]}"
    raise GarbledError(f"{reprlib.repr(move)} is not one move: is this a list of games?")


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
