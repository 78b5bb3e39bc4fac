"""Reads transcripts: one game a line, or a game with numbered moves over several lines."""

import re
from collections.abc import Iterator

from othello.engine.notation import MAX_MOVES
from othello.records.notations.movetext import (
    is_lost_value,
    is_outcome,
    is_result,
    is_title,
    looks_like_a_game,
    strip_comments,
    try_moves,
)
from othello.records.notations.numbers import opens_legally
from othello.records.notations.numbertext import looks_like_numbers
from othello.records.notations.value import IN_OTHER_NOTATION, likeness, parse, written_moves
from othello.records.record import Item, Source, Text, attempt
from othello.records.text import read_lines, require_short, sample

# A move number, as the 12 in "12. f5", "12) f5" or "12 f5".
_MOVE_NUMBER = re.compile(
    r"(?<![A-Za-z0-9:-])"  # not the end of a square, a longer number or a score
    r"([0-9]{1,2})"
    r"(?:[.):]+[\s,;]*|[\s,;]+)"  # punctuation, separators or both
    r"(?=[A-Za-z-])"  # a move or a pass follows
)
# A label at the start of a line: "Game 3:", "game #3" with nothing after it, or "[3]".
_GAME_LABEL = re.compile(r"^\s*(?:game\s*#?\s*[0-9]+\s*(?::|$)|\[[0-9]+\](?=\s))", re.IGNORECASE)
# A line about a game, as Othello Sensei saves below its moves: "Black: Ann" or "Notes:".
_FIELD = re.compile(r"[^\W\d_]{2,}(?: \w+){0,2} ?:(.*)")
# Free text, which may name moves and run over several lines.
_NOTES = re.compile(r"\s*(?:note|comment)s? ?:", re.IGNORECASE)
_LOWER_CASE_SQUARE = re.compile(r"[a-h][1-8]")
# The name of a tournament round that looks like a square in capitals: "F5".
_ROUND = re.compile(r"[A-H][1-8]")
# A legal first move with no letter before it: "f5..." or "1. f5...".
_LEADING_OPENING = re.compile(r"^[\W\d]*(?:d3|c4|f5|e6)")
# Five squares with no letters between them: "f5d6c3d3c4" or "f5 d6 2. c3 d3 3. c4".
_FIVE_MOVES = re.compile(r"(?:[a-h][1-8][^a-z]{0,6}){5}")

_SEPARATORS = ",;|\t \"'=-*_"
_COMMENT_STARTS = ("%", ";", "-- ", "```")


def read(source: Source) -> Iterator[Item]:
    """Yield a record for each game, and the lines that were taken for titles or comments."""
    # Among games in lower case, a lone "F5" is a round and not a game of one move.
    may_have_rounds = bool(_LOWER_CASE_SQUARE.search(sample(source)))
    game = ""  # the text of the latest game, which the next line may continue
    game_line = 0
    in_block_comment = False
    in_notes = False
    for number, labelled_line in read_lines(source):
        line = _GAME_LABEL.sub("", labelled_line)
        text = strip_comments(line).strip()
        is_comment = in_block_comment or text.startswith("/*")
        in_block_comment = is_comment and "*/" not in line
        in_notes = bool(game and _NOTES.match(line)) or (in_notes and not _may_begin_game(text))

        if is_comment or is_blank(line):
            if looks_like_a_game(line):
                yield Text(number, line)
        elif in_notes or (game and _is_field(line)):
            yield Text(number, line)
        elif game and _continues(game, text):
            game += " " + text
            require_short(len(game), f"the game at line {game_line}")
        else:
            is_round = may_have_rounds and _ROUND.fullmatch(text)
            if is_round or (not game and _is_heading(line, text)):
                yield Text(number, line)
                continue
            if game:
                yield attempt(f"line {game_line}", parse, game)
            game = text
            game_line = number
    if game:
        yield attempt(f"line {game_line}", parse, game)


def is_record(line: str) -> bool:
    """Whether a line shows that its file holds games. A sentence naming two squares does not."""
    text = strip_comments(_GAME_LABEL.sub("", line)).strip()
    if likeness(text) == IN_OTHER_NOTATION:
        return True
    if is_blank(text) or _ROUND.fullmatch(text) or is_title(text):
        return False
    if try_moves(text):
        return True
    # A garbled game counts too.
    lower_case = text.lower()
    return bool(_LEADING_OPENING.search(lower_case) or _FIVE_MOVES.search(lower_case))


def is_blank(line: str) -> bool:
    """Whether a line is only a comment, or only separators, as a spreadsheet's empty row is."""
    text = strip_comments(line).strip()
    return not text.strip(_SEPARATORS) or text.startswith(_COMMENT_STARTS)


def _may_begin_game(text: str) -> bool:
    """Whether a line below some notes is a game, whole or garbled, and not more of the notes."""
    if not text:
        return False
    is_named = try_moves(text) or _FIVE_MOVES.search(text.lower())
    return bool(is_named or looks_like_numbers(text) or likeness(text) == IN_OTHER_NOTATION)


def _is_field(line: str) -> bool:
    """Whether a line is a label with a value that is no game."""
    field = _FIELD.fullmatch(line.strip())
    if field is None:
        return False
    value = field[1].strip()
    return (
        not _FIVE_MOVES.search(value.lower())
        and len(try_moves(value)) < 2
        and likeness(value) != IN_OTHER_NOTATION
    )


def _is_heading(line: str, uncommented: str) -> bool:
    """Whether a line above the first game is a title. `is_title` alone knows only named moves."""
    if is_lost_value(uncommented) or looks_like_numbers(uncommented) or not is_title(line):
        return False
    is_short_game = uncommented.isdigit() and opens_legally(written_moves(uncommented) or [])
    return not is_short_game and likeness(uncommented) != IN_OTHER_NOTATION


def _continues(game: str, line: str) -> bool:
    """Whether a line continues a game with numbered moves, rather than starting the next game."""
    if not _is_open_numbered_game(game):
        return False
    move_numbers = _MOVE_NUMBER.findall(line)
    if not move_numbers:
        return is_outcome(line) or len(try_moves(line)) == 1
    max_moves = 2 * len(move_numbers)
    if not line[0].isdigit():  # a wrapped line may start with the reply to the last move
        max_moves += 1
    return int(move_numbers[0]) != 1 and len(try_moves(line)) <= max_moves


def _is_open_numbered_game(game: str) -> bool:
    """Whether a game's moves are numbered from 1, and more of them may follow."""
    if not game[0].isdigit():
        return False
    move_numbers = _MOVE_NUMBER.findall(game)
    if not move_numbers or int(move_numbers[0]) != 1:
        return False
    # With more than two moves to a number, the number counts games and not moves.
    if len(try_moves(game)) > 2 * len(move_numbers):
        return False
    last_word = game.split()[-1]
    return not is_result(last_word) and len(move_numbers) <= 2 * MAX_MOVES
