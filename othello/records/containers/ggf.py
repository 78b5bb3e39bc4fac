"""SGF, `(;GM[2]...;B[d3];W[c5])`, and its offshoot GGF, `(;GM[Othello]...B[d3]W[c5];)`."""

import re
from collections.abc import Iterator

from othello.engine.board import BLACK, WHITE
from othello.engine.notation import SQUARES
from othello.records.notations.movetext import PASS
from othello.records.notations.start import is_start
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
_TOKEN = re.compile(
    r"\s*(?:([;()])|([A-Za-z][A-Za-z0-9]{0,15})?\[((?:[^\]\\]|\\.)*+)\])", re.DOTALL
)
_SGF_POINTS = {"abcdefgh"[i % 8] + "abcdefgh"[i // 8]: i for i in range(64)}


def read(source: Source) -> Iterator[Item]:
    n_games = 0
    for line, text in _pieces(source):
        if GAME_START.match(text):
            n_games += 1
            place = f"game {n_games} (line {line})"
            properties, end, is_closed = _main_line(text)
            if not is_closed:
                rest = text[end:].strip()
                fault = f"{excerpt(rest)} is not a property" if rest else "it has no closing ;)"
                yield Record(place, Skip(GARBLED, fault))
                continue
            yield attempt(place, _parse, properties)
            line, text = line + text.count("\n", 0, end), text[end:]
        if re.search(r"\b(?:BO|B|W)\[", text):
            yield Record(f"line {line}", Skip(GARBLED, "a game has no opening (;"))
        else:  # a line may open with the number of its games
            for offset, words in enumerate(text.split("\n")):
                if words.strip(" \t0123456789"):
                    yield Text(line + offset, words)


def _main_line(text: str) -> tuple[list[tuple[str, str]], int, bool]:
    """Its properties, which end at the first `)`; where the game ends; and whether it does."""
    properties: list[tuple[str, str]] = []
    position, depth, is_main = 1, 1, True
    while depth and (token := _TOKEN.match(text, position)):
        position, (mark, name, value) = token.end(), token.groups()
        depth += (mark == "(") - (mark == ")")
        is_main &= mark != ")"
        if is_main and not mark:  # a value with no name is one more of the last property
            properties.append(((name or properties[-1][0]).upper(), value.strip()))
    return properties, position, not depth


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
    header, points = dict(properties), SQUARES | _SGF_POINTS
    if header.get("GM", "othello").lower() not in ("othello", "reversi", "2"):
        raise GarbledError(f"it is a game of {excerpt(header['GM'])}, not Othello")
    if "BO" in header:
        size, *rows = header["BO"].split() or [""]
        board = "".join(rows).upper().replace("X", "*")
        if not size.isdigit() or (size == "8" and not re.fullmatch(r"[-*O]{64}[*O]", board)):
            raise GarbledError(f"{excerpt(header['BO'])} is not a board")
        if size != "8" or not is_start(board):
            return Skip(OTHER_START if size == "8" else OTHER_SIZE)
    elif header.get("SZ", "8") != "8":
        return Skip(OTHER_SIZE)
    elif header.keys() & {"AB", "AW"}:
        discs = {points.get(at.lower()): name[1] for name, at in properties if name in ("AB", "AW")}
        if not is_start("".join(discs.get(i, "-") for i in range(64)), header.get("PL", "")):
            return Skip(OTHER_START)
    elif re.match(r"s?(?!8(?![0-9]))[0-9]", header.get("TY", "")):  # the type names the size too
        return Skip(OTHER_SIZE)
    elif "r" in header.get("TY", ""):
        return Skip(OTHER_START)
    squares, passes, colours = bytearray(), [], bytearray()
    for name, value in properties:
        if name not in ("B", "W"):
            continue
        move = value.split("/")[0].strip().lower()  # an evaluation and a time may follow
        if move in points:
            squares.append(points[move])
            colours.append(BLACK if name == "B" else WHITE)
        elif move in ("", "tt") or re.fullmatch(PASS, move):
            passes.append(len(squares))
        else:
            raise GarbledError(f"move {len(squares) + 1}: {excerpt(move)} is not a move")
    return Game(bytes(squares), tuple(passes), bytes(colours))
