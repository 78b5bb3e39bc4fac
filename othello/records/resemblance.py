"""Guesses whether an unreadable file holds games, so that no games are dropped silently."""

import re
from collections.abc import Sequence
from typing import Any

from othello.engine.notation import SQUARES
from othello.records.notations.numbers import opens_legally
from othello.records.notations.value import written_moves
from othello.records.record import Source
from othello.records.text import sample

_RUN_LENGTH = 30
"""How many different words in succession suggest a game."""
_MAX_LINES = 200
"""How many long lines are examined."""
_MAX_VOCABULARY = 100
"""The most different words that a notation for moves is taken to have."""
_N_OPENING_MOVES = 4
_MAX_QUOTED_CHARACTERS = 200
"""A file with more characters than this in long transcripts is taken to hold games."""

# 20 or more square names with nothing between them: f5d6c3d3c4...
_LONG_TRANSCRIPT = re.compile(r"(?:[a-h][1-8]){20,}", re.IGNORECASE)
# A square name as a word of its own: the f5 of "f5, d6", but not of "f5d6".
_LONE_SQUARE = re.compile(r"\b[a-h][1-8]\b")
# The end of a line or of a list, either of which may end a game.
_LINE_END = re.compile(r"[\n\]]")
# Anything between separators, brackets and quotes: the 37 and the 43 of "[37, 43".
_WORD = re.compile(r"""[^\s,;|\[\]"']+""")
# Part of a number that is not whole: the .25 of 0.25 or the e- of 1e-3. Not 37.0 or 3.7e+01.
_FRACTION = re.compile(r"\.[0-9]*[1-9][0-9]*(?![e0-9])|e-")
# What may enclose a game in broken JSON: brackets, as in ['f5', 'd6'], or quotes, as in 'f5d6'.
_ENCLOSURES = (re.compile(r"[\[\]{}]"), re.compile(r"""["']"""))
_MIN_QUOTED_MOVES = 3


def quotes_a_game(line: str) -> bool:
    """Whether a line that cannot be decoded has the legal start of a game in it."""
    for enclosure in _ENCLOSURES:
        for piece in enclosure.split(line):
            moves = written_moves(piece) or []
            if len(moves) >= _MIN_QUOTED_MOVES and opens_legally(moves):
                return True
    return bool(_LONG_TRANSCRIPT.search(line))


def resembles_games(source: Source, rows: Sequence[Any]) -> bool:
    """Whether a file that no reader could read seems to hold games.

    `rows` are the file's first values, if a reader got that far. If not, the file's text is used.
    """
    text = "\n".join(map(str, rows)) if rows else sample(source)
    return _has_named_moves(text) or _has_game_like_lines(text)


def _has_named_moves(text: str) -> bool:
    """Whether the text has long transcripts, or many square names that start a legal game."""
    if sum(map(len, _LONG_TRANSCRIPT.findall(text))) > _MAX_QUOTED_CHARACTERS:
        return True
    squares = [SQUARES[name] for name in _LONE_SQUARE.findall(text.lower())]
    return len(squares) > _RUN_LENGTH and opens_legally(squares)


def _has_game_like_lines(text: str) -> bool:
    """In any notation, games are long lines over a small vocabulary that never repeat a move."""
    lines = map(_WORD.findall, _LINE_END.split(text))
    long_lines = [words for words in lines if len(words) >= _RUN_LENGTH][:_MAX_LINES]
    runs = [run for run in map(_run_of_different_words, long_lines) if run]
    if len(runs) <= max(1, len(long_lines) / 2):
        return False
    vocabulary = {word for run in runs for word in run}
    if len(vocabulary) > _MAX_VOCABULARY:
        return False
    if any(map(_FRACTION.search, runs[0])):
        return False
    # One column must hold the first moves, and a game can open in only four ways.
    columns = zip(*long_lines, strict=False)
    return any(len(set(column)) <= _N_OPENING_MOVES for column in columns)


def _run_of_different_words(words: list[str]) -> list[str]:
    """`_RUN_LENGTH` successive words that all differ and are not sorted; [] if there are none.

    The latest start is tried first, to get past any columns that come before the moves.
    """
    latest_start = min(len(words) - _RUN_LENGTH, _RUN_LENGTH)
    for start in range(latest_start, -1, -1):
        run = words[start : start + _RUN_LENGTH]
        if len(set(run)) == _RUN_LENGTH and not _is_sorted(run):
            return run
    return []


def _is_sorted(words: list[str]) -> bool:
    """Whether the words count upwards, as an index does. Shorter words sort first: 9 before 10."""
    return words == sorted(words, key=lambda word: (len(word), word))
