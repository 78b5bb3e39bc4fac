"""One game, in any notation, as text or as a list: all that a container needs to call."""

import re
import reprlib
from typing import Any

from othello.records.notations import start
from othello.records.notations.movetext import PASS, opens_a_game, parse_moves, try_moves
from othello.records.notations.numbers import CODES, opens_legally
from othello.records.record import OTHER_START, Content, Game, GarbledError, Numbers, Skip, attempt

_NUMBER = re.compile(r"-?[0-9]{1,3}(?:\.[0-9]*(?:e[-+]?[0-9]+)?)?")
_NO_MOVE = re.compile(rf"{PASS}|nan|none|null")
_PAIR = re.compile(r"([0-8])[-:/]([0-8])")
_BRACKETED_PAIR = re.compile(r"[(\[]\s*([0-8])\s*,\s*([0-8])\s*[)\]]")
_WORD = re.compile(r"""[^\s,;|\[\]()"']+""")
_MOVE_KEYS = ("m", "move", "square", "action", "token", "pos", "position")


def parse(value: Any) -> Content:
    """Raises `GarbledError` for what is no game."""
    if value is None or isinstance(value, str):
        return _from_text(value or "")
    if not isinstance(value, list | tuple):
        raise GarbledError(f"{reprlib.repr(value)} is not a game")
    if value and {*map(type, value)} == {int} and -1000 < min(value) <= max(value) < 1000:
        return Numbers(value)
    words = list(map(_word, value))
    if value and not any(words):
        raise GarbledError(f"{reprlib.repr(value)} holds no moves")
    return _from_text(f"[{' '.join(words)}]")


def likeness(value: Any) -> int:
    """2 if it opens a game in names or squares, 1 if it does in another notation, else 0.

    A lone move is as likely to be a round or a score, so it is 0.
    """
    try:
        game = parse(value)
        if isinstance(game, Numbers):
            is_list = not isinstance(value, str) or value.startswith("[")
            as_squares = CODES["squares"].squares
            is_squares = is_list and all(x in as_squares or x in (None, -1, -100) for x in game[0])
            if not (is_squares and _opens(CODES["squares"].game(game.values))):
                return int(opens_legally(game.values))
            return 2
    except GarbledError:
        return 0
    if isinstance(game, Skip) or not _opens(game):
        return 0
    is_named = try_moves(value) if isinstance(value, str) else isinstance(value[0], str)
    return 2 if is_named else 1


def n_moves(value: Any) -> int:
    """Give or take its padding and its passes."""
    game = attempt("", parse, value).content
    return 0 if isinstance(game, Skip) else len(set(game[0]))


def _opens(game: Game) -> bool:
    return len(game.squares) > 1 and opens_a_game(game.squares)


def _from_text(text: str) -> Content:
    text = text.strip()
    if board := start.BOARD.match(text):
        is_usual = start.is_start(board[1], board[2] or "")
        return _from_text(text[board.end() :].lstrip(" \t,;:")) if is_usual else Skip(OTHER_START)
    if re.match(r"[\[(\"'\s]*-?[0-9]", text):
        words = _WORD.findall(_BRACKETED_PAIR.sub(r" \1-\2 ", text.lower()))
        moves = [word for word in words if not _NO_MOVE.fullmatch(word)]
        if (len(words) > 2 or text.startswith("[")) and all(map(_NUMBER.fullmatch, moves)):
            numbers = (float(word) if _NUMBER.fullmatch(word) else None for word in words)
            return Numbers([int(x) if x is not None and x.is_integer() else x for x in numbers])
        if len(moves) > 1 and all(map(_PAIR.fullmatch, moves)):
            return _from_pairs(words)
    return parse_moves(text)


def _from_pairs(words: list[str]) -> Game:
    """Rows and columns. The first move tells whether they count from 0 or from 1."""
    first = 0 if words[0][::2] in ("23", "32", "45", "54") else 1
    squares, passes = bytearray(), []
    for word in words:
        pair = _PAIR.fullmatch(word)
        row, column = (int(part) - first for part in pair.groups()) if pair else (-1, -1)
        if row == column == -1:
            passes.append(len(squares))
        elif row in range(8) and column in range(8):
            squares.append(8 * row + column)
        else:
            raise GarbledError(f"move {len(squares) + 1}: {word} is off the board")
    return Game(bytes(squares), tuple(each for each in passes if each < len(squares)))


def _word(move: Any) -> str:
    """One move of a list, as text. An object with no move, such as a resignation, gives none."""
    if isinstance(move, dict):
        fields = {str(key).lower(): value for key, value in move.items() if value is not None}
        if "row" in fields:
            return _word([fields["row"], fields.get("col", fields.get("column"))])
        named = [fields[key] for key in _MOVE_KEYS if key in fields]
        named += [x for x in fields.values() if isinstance(x, str) and len(try_moves(x)) == 1]
        word = _word(named[0]) if named else ""
        if len(try_moves(word)) < 2:
            return word
    elif move in (None, "-"):
        return "pass"
    elif isinstance(move, str):
        if len(move) <= 4 or len(try_moves(move)) <= 2:
            return move
    elif type(move) in (int, float):
        return "a huge number" if abs(move) > 2**64 else str(move)
    elif isinstance(move, list | tuple) and len(move) == 2 and all(x in range(9) for x in move):
        return f"{move[0]}-{move[1]}"
    raise GarbledError(f"{reprlib.repr(move)} is not one move: is this a list of games?")
