"""GGF, the format of the Generic Game Server: `(;GM[Othello]...BO[8 ... *]B[d3]W[c5]...;)`."""

import re
from collections.abc import Iterator

from othello.engine.board import BLACK, WHITE
from othello.engine.notation import SQUARES
from othello.records.movetext import PASS
from othello.records.record import (
    GARBLED,
    OTHER_SIZE,
    OTHER_START,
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
_GAME_STARTS = re.compile(f"(?={GAME_START.pattern})")
_PROPERTY = re.compile(r"\s*([A-Za-z][A-Za-z0-9]{0,15})\[((?:[^\]\\]|\\.)*+)\]", re.DOTALL)
_END = re.compile(r"\s*;\)")
_START = "-" * 27 + "O*------*O" + "-" * 27 + "*"


def read(source: Source) -> Iterator[Item]:
    n_games = 0
    for line, text in _pieces(source):
        if GAME_START.match(text):
            n_games += 1
            place = f"game {n_games} (line {line})"
            properties, position = [], 2
            while found := _PROPERTY.match(text, position):
                properties.append((found[1].upper(), found[2].strip()))
                position = found.end()
            end = _END.match(text, position)
            if not end:
                rest = text[position:].strip()
                fault = f"{excerpt(rest)} is not a GGF property" if rest else "it has no closing ;)"
                yield Record(place, Skip(GARBLED, fault))
                continue
            yield attempt(place, _parse, properties)
            line, text = line + text.count("\n", 0, end.end()), text[end.end() :]
        if re.search(r"\b(?:BO|B|W)\[", text):
            yield Record(f"line {line}", Skip(GARBLED, "a game has no opening (;"))
        else:  # a line may open with the number of its games
            for offset, words in enumerate(text.split("\n")):
                if words.strip(" \t0123456789"):
                    yield Text(line + offset, words)


def is_comment(line: str) -> bool:
    return line.lstrip().startswith(("#", "//"))


def _pieces(source: Source) -> Iterator[tuple[int, str]]:
    """The text cut before each game, with the line on which each piece starts."""
    start, piece = 1, ""
    for number, line in read_lines(source):
        before, *games = _GAME_STARTS.split("" if is_comment(line) else line)
        piece += before
        for game in games:
            yield start, piece
            start, piece = number, game
        piece += "\n"
        require_short(len(piece), f"the game at line {start}")
    yield start, piece


def _parse(properties: list[tuple[str, str]]) -> Game | Skip:
    header = dict(properties)
    if header.get("GM", "othello").lower() not in ("othello", "reversi"):
        raise GarbledError(f"it is a game of {excerpt(header['GM'])}, not Othello")
    if "BO" in header:
        size, *rows = header["BO"].split() or [""]
        board = "".join(rows).upper().replace("X", "*")
        if not size.isdigit() or (size == "8" and not re.fullmatch(r"[-*O]{64}[*O]", board)):
            raise GarbledError(f"{excerpt(header['BO'])} is not a board")
        if size != "8" or board != _START:
            return Skip(OTHER_START if size == "8" else OTHER_SIZE)
    elif re.match(r"s?(?!8(?![0-9]))[0-9]", header.get("TY", "")):  # the type names the size too
        return Skip(OTHER_SIZE)
    elif "r" in header.get("TY", ""):
        return Skip(OTHER_START)
    squares, passes, colours = bytearray(), [], bytearray()
    for name, value in properties:
        if name not in ("B", "W"):
            continue
        move = value.split("/")[0].strip().lower()  # an evaluation and a time may follow
        if move in SQUARES:
            squares.append(SQUARES[move])
            colours.append(BLACK if name == "B" else WHITE)
        elif not move or re.fullmatch(PASS, move):
            passes.append(len(squares))
        else:
            raise GarbledError(f"move {len(squares) + 1}: {excerpt(move)} is not a move")
    return Game(bytes(squares), tuple(passes), bytes(colours))
