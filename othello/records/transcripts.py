"""Transcripts: one game a line, or a game with numbered moves over several lines."""

import re
from collections.abc import Iterator

from othello.engine.notation import MAX_MOVES
from othello.records.movetext import (
    is_result,
    looks_like_a_game,
    parse_moves,
    strip_comments,
    try_moves,
)
from othello.records.record import Item, Source, Text, attempt
from othello.records.text import read_lines, require_short

_MOVE_NUMBER = re.compile(r"(?<![A-Za-z0-9:-])([0-9]{1,2})(?:[.):]+\s*|\s+)(?=[A-Za-z-])")


def read(source: Source) -> Iterator[Item]:
    start, game = 0, ""
    for number, line in read_lines(source):
        if is_blank(line):
            if line.strip() and looks_like_a_game(line):
                yield Text(number, line)
            continue
        text = strip_comments(line).strip()
        if game and _continues(game, text):
            game += " " + text
            require_short(len(game), f"the game at line {start}")
        elif game or looks_like_a_game(text):
            if game:
                yield attempt(f"line {start}", parse_moves, game)
            start, game = number, text
        else:  # above the first game: a title or a header
            yield Text(number, line)
    if game:
        yield attempt(f"line {start}", parse_moves, game)


def is_blank(line: str) -> bool:
    """Whether a line is only a comment, or only separators, as a spreadsheet's empty row is."""
    text = strip_comments(line).strip()
    return not text.strip(",;|\t \"'=-*_") or text.startswith(("%", ";", "-- ", "```"))


def _continues(game: str, line: str) -> bool:
    """Whether a line carries on a game with numbered moves, and does not start the next one."""
    numbers = _MOVE_NUMBER.findall(game) if game[0].isdigit() else []
    # More than two moves to a number means that the number counts games, not moves.
    if not numbers or int(numbers[0]) != 1 or len(try_moves(game)) > 2 * len(numbers):
        return False
    if is_result(game.split()[-1]) or len(numbers) > 2 * MAX_MOVES:
        return False
    if following := _MOVE_NUMBER.findall(line):
        most = 2 * len(following) + (not line[0].isdigit())  # a wrapped line may open with a reply
        return int(following[0]) != 1 and len(try_moves(line)) <= most
    return is_result(line) or len(try_moves(line)) == 1
