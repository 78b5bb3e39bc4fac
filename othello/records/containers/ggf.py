"""Reads SGF, `(;GM[2]...;B[d3];W[c5])`, and its offshoot GGF, `(;GM[Othello]...B[d3]W[c5];)`.

A game is a list of properties, each written `NAME[value]`. These properties are used:

- B, W: a move by Black or White.
- GM: the kind of game.
- BO (GGF): the board's size, its cells and the side to play.
- TY (GGF): the type of match, such as "8", or "s8r20" with a random start.
- SZ (SGF): the board's size.
- AB, AW, PL (SGF): Black's and White's discs at the start, and the side to play.
"""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from othello.engine.board import BLACK, WHITE
from othello.engine.notation import SQUARES
from othello.records.notations.movetext import PASS
from othello.records.notations.start import from_board
from othello.records.record import (
    GARBLED,
    OTHER_SIZE,
    OTHER_START,
    Content,
    Game,
    GarbledError,
    Item,
    Record,
    Skip,
    Source,
    Text,
    attempt,
    excerpt,
)
from othello.records.text import read_lines, require_short

GAME_START = re.compile(r"\(;\s*[A-Za-z]{2}\[")
"""The start of a game, up to the bracket of its first property: `(;GM[`."""
# The empty string just before a game, so that `split` loses no text.
_BEFORE_GAME = re.compile(f"(?={GAME_START.pattern})")
# A mark or a property: ";", "B[d3]", or a value with no name, as the "[e4]" of "AB[d5][e4]".
_TOKEN = re.compile(
    r"\s*(?:([;()])"  # group 1: a mark
    r"|([A-Za-z][A-Za-z0-9]{0,15})?"  # group 2: a property's name
    r"\[((?:[^\]\\]|\\.)*+)\])",  # group 3: its value, in which a backslash escapes a character
    re.DOTALL,
)
# The start of a board or of a move: "BO[", "B[" or "W[".
_BOARD_OR_MOVE = re.compile(r"\b(?:BO|B|W)\[")
# 64 cells, then the side to play. * is Black and O is White.
_CELLS_AND_SIDE = re.compile(r"[-*O]{64}[*O]")
# A type of match whose board size is not 8: "10" or "s6r4", but not "8" or "s8r20".
_TYPE_OF_OTHER_SIZE = re.compile(r"s?(?!8(?![0-9]))[0-9]")
_PASS = re.compile(PASS)
_SGF_PASSES = ("", "tt")

_LETTERS = "abcdefgh"
# SGF writes the column and then the row as letters: f5 is "fe".
_SGF_SQUARES = {_LETTERS[square % 8] + _LETTERS[square // 8]: square for square in range(64)}
_SQUARES_BY_NAME = SQUARES | _SGF_SQUARES

_Properties = list[tuple[str, str]]
"""A game's (upper-case name, value) pairs, in order."""


class _MainLine(NamedTuple):
    """A game without its variations."""

    properties: _Properties
    end: int
    """The position in the text at which the game ends, or at which reading had to stop."""
    is_closed: bool
    """Whether the game's closing parenthesis was reached."""


def read(source: Source) -> Iterator[Item]:
    """Yield a record for each game, and any text between the games."""
    n_games = 0
    for line_number, text in _pieces(source):
        if not GAME_START.match(text):
            yield from _outside_games(line_number, text)
            continue
        n_games += 1
        place = f"game {n_games} (line {line_number})"
        game = _main_line(text)
        rest = text[game.end :]
        if game.is_closed:
            yield attempt(place, _parse, game.properties)
            end_line = line_number + text.count("\n", 0, game.end)
            yield from _outside_games(end_line, rest)
        elif rest.strip():
            yield Record(place, Skip(GARBLED, f"{excerpt(rest)} is not a property"))
        else:
            yield Record(place, Skip(GARBLED, "it has no closing ;)"))


def is_comment(line: str) -> bool:
    return line.lstrip().startswith(("#", "//"))


def _pieces(source: Source) -> Iterator[tuple[int, str]]:
    """Cut the text before each game, and yield (number of its first line, piece)."""
    piece = ""
    piece_line = 1
    for number, line in read_lines(source):
        if not is_comment(line):
            continuation, *game_starts = _BEFORE_GAME.split(line)
            piece += continuation
            for game_start in game_starts:
                yield piece_line, piece
                piece = game_start
                piece_line = number
        piece += "\n"
        require_short(len(piece), f"the game at line {piece_line}")
    yield piece_line, piece


def _outside_games(first_line: int, text: str) -> Iterator[Item]:
    """Report text that is outside any game: as a garbled game if it has moves, else as titles."""
    if _BOARD_OR_MOVE.search(text):
        yield Record(f"line {first_line}", Skip(GARBLED, "a game has no opening (;"))
        return
    for number, line in enumerate(text.split("\n"), start=first_line):
        if line.strip(" \t0123456789"):  # a line may start with the number of games on it
            yield Text(number, line)


def _main_line(text: str) -> _MainLine:
    """Read the game at the start of the text. Its main line ends at the first `)`."""
    properties: _Properties = []
    position = 1  # past the opening parenthesis
    depth = 1
    in_main_line = True
    while depth and (token := _TOKEN.match(text, position)):
        position = token.end()
        mark, name, value = token.groups()
        if mark == "(":
            depth += 1
        elif mark == ")":
            depth -= 1
            in_main_line = False
        elif in_main_line and not mark:
            if not name:  # one more value of the previous property
                name = properties[-1][0]
            properties.append((name.upper(), value.strip()))
    return _MainLine(properties, position, is_closed=depth == 0)


def _parse(properties: _Properties) -> Content:
    header = dict(properties)
    if header.get("GM", "othello").lower() not in ("othello", "reversi", "2"):
        raise GarbledError(f"it is a game of {excerpt(header['GM'])}, not Othello")
    parse_moves = partial(_parse_moves, properties)
    if "BO" in header:
        board = _ggf_board(header["BO"])
        return from_board(board, "", parse_moves) if board else Skip(OTHER_SIZE)
    if header.get("SZ", "8") != "8":
        return Skip(OTHER_SIZE)
    if "AB" in header or "AW" in header:
        return from_board(_sgf_start_cells(properties), header.get("PL", ""), parse_moves)
    match_type = header.get("TY", "")
    if _TYPE_OF_OTHER_SIZE.match(match_type):
        return Skip(OTHER_SIZE)
    if "r" in match_type:
        return Skip(OTHER_START)
    return parse_moves()


def _ggf_board(value: str) -> str | None:
    """The cells and the side to play in a BO property, or None if its size is not 8."""
    words = value.split()  # "8 -------- ... -------- *"
    size = words[0] if words else ""
    board = "".join(words[1:]).upper().replace("X", "*")
    if not size.isdigit() or (size == "8" and not _CELLS_AND_SIDE.fullmatch(board)):
        raise GarbledError(f"{excerpt(value)} is not a board")
    return board if size == "8" else None


def _sgf_start_cells(properties: _Properties) -> str:
    """The board that the AB and AW properties set up, as 64 of "B", "W" and "-"."""
    cells = ["-"] * 64
    for name, value in properties:
        if name in ("AB", "AW") and value.lower() in _SQUARES_BY_NAME:
            square = _SQUARES_BY_NAME[value.lower()]
            cells[square] = name.removeprefix("A")
    return "".join(cells)


def _parse_moves(properties: _Properties) -> Game:
    squares = bytearray()
    colours = bytearray()
    passes: list[int] = []
    for name, value in properties:
        if name not in ("B", "W"):
            continue
        move = value.split("/")[0].strip().lower()  # an evaluation and a time may follow
        if move in _SQUARES_BY_NAME:
            squares.append(_SQUARES_BY_NAME[move])
            colours.append(BLACK if name == "B" else WHITE)
        elif move in _SGF_PASSES or _PASS.fullmatch(move):
            passes.append(len(squares))
        else:
            raise GarbledError(f"move {len(squares) + 1}: {excerpt(move)} is not a move")
    return Game(bytes(squares), tuple(passes), bytes(colours))
