"""Transcripts: one game a line, or a game with numbered moves over several lines."""

import re
from collections.abc import Iterator

from othello.engine.notation import MAX_MOVES
from othello.records.notations.movetext import (
    is_outcome,
    is_result,
    is_title,
    looks_like_a_game,
    strip_comments,
    try_moves,
)
from othello.records.notations.value import likeness, parse
from othello.records.record import Item, Source, Text, attempt
from othello.records.text import read_lines, require_short, sample

_MOVE_NUMBER = re.compile(r"(?<![A-Za-z0-9:-])([0-9]{1,2})(?:[.):]+[\s,;]*|[\s,;]+)(?=[A-Za-z-])")
_GAME_LABEL = re.compile(r"^\s*(?:game\s*#?\s*[0-9]+\s*(?::|$)|\[[0-9]+\](?=\s))", re.IGNORECASE)
_ROUND = re.compile(r"[A-H][1-8]")


def read(source: Source) -> Iterator[Item]:
    # Among games in small letters, a lone "F5" is a round and not a game of one move.
    has_rounds = bool(re.search(r"[a-h][1-8]", sample(source)))
    start, game, in_comment = 0, "", False
    for number, written in read_lines(source):
        line = _GAME_LABEL.sub("", written)
        text = strip_comments(line).strip()
        is_comment = in_comment or text.startswith("/*")
        in_comment = is_comment and "*/" not in line
        if is_comment or is_blank(line):
            if looks_like_a_game(line):
                yield Text(number, line)
        elif game and _continues(game, text):
            game += " " + text
            require_short(len(game), f"the game at line {start}")
        elif (has_rounds and _ROUND.fullmatch(text)) or (
            not game and is_title(line) and likeness(text) != 1
        ):
            yield Text(number, line)
        else:
            if game:
                yield attempt(f"line {start}", parse, game)
            start, game = number, text
    if game:
        yield attempt(f"line {start}", parse, game)


def is_record(line: str) -> bool:
    """Whether a line marks its file as one of games. A sentence that names two squares does not."""
    text = strip_comments(_GAME_LABEL.sub("", line)).strip()
    if likeness(text) == 1:
        return True
    if is_blank(text) or _ROUND.fullmatch(text) or is_title(text):
        return False
    opening, five_moves = r"^[\W\d]*(?:d3|c4|f5|e6)", r"(?:[a-h][1-8][^a-z]{0,6}){5}"
    return bool(try_moves(text) or re.search(f"{opening}|{five_moves}", text.lower()))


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
    return is_outcome(line) or len(try_moves(line)) == 1
