"""Parses text that gives a game's moves as numbers, or as rows and columns."""

import re
from collections.abc import Sequence
from itertools import pairwise

from othello.records.notations.movetext import PASS, is_result
from othello.records.notations.orientation import opens_mirrored
from othello.records.record import Game, GarbledError, excerpt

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
# One move among others in the same word: two digits, or a pass.
_JOINED_MOVE = re.compile(r"[0-9]{2}|pass|pa|ps|--")
# A whole game in one word.
_JOINED = re.compile(
    rf"[0-9]{{2}}(?:{_JOINED_MOVE.pattern})++"  # 566433
    r"|[0-9]{2}(?:[-/.:_][0-9]{2}){2,}+"  # 56-64-33, but not the score 33-31
)
# The start of numbered moves, "1. 56 64 2. 33", but not of the floats "1. 56. 64."
_FIRST_NUMBERED_MOVE = re.compile(r"1\.\s+[0-9]{2}(?![0-9.])")
_MOVE_NUMBER = re.compile(r"[0-9]+\.+")
_DIGITS = re.compile(r"[0-9]+")
_HUGE_NUMBER = re.compile(
    r"[0-9]{16}"  # more digits in succession than a date or a time has
    r"|[2-6][.,][0-9]+[eE]\+1[01][0-9]"  # a whole game that a spreadsheet has rounded: 5.66E+119
)

_OPENINGS_FROM_ZERO = ("23", "32", "45", "54")
"""The row and the column of d3, c4, f5 and e6, counted from 0."""
_MIN_WORDS = 4
"""The fewest words from which to tell a row of numbers from a title or a header."""


def words_of(text: str) -> list[str]:
    """A word for each move, if the text starts with a number, and otherwise no words.

    Move numbers and a result are left out. The pair (4, 5) becomes "4-5".
    """
    if not _STARTS_WITH_NUMBER.match(text):
        return []
    words = _WORD.findall(_BRACKETED_PAIR.sub(r" \1-\2 ", text.lower()))
    if is_joined(text):
        return _JOINED_MOVE.findall(words[0])
    if _FIRST_NUMBERED_MOVE.match(text):
        words = [word for word in words if not _MOVE_NUMBER.fullmatch(word)]
    if len(words) > 2 and is_result(words[-1]) and _NUMBER.fullmatch(words[0]):
        return words[:-1]
    return words


def is_joined(text: str) -> bool:
    """Whether the text is one word of two-digit moves, such as 566433, and at most a result."""
    if not _JOINED.match(text.lstrip("\"' ").lower()):
        return False
    first, *others = _WORD.findall(text.lower())
    return bool(_JOINED.fullmatch(first)) and all(map(is_result, others))


def as_numbers(words: Sequence[str]) -> list[float | None] | None:
    """The words as numbers, with None for each pass. None if any word is something else."""
    numbers: list[float | None] = []
    for word in words:
        if _NUMBER.fullmatch(word):
            number = float(word)
            numbers.append(int(number) if number.is_integer() else number)
        elif _NO_MOVE.fullmatch(word):
            numbers.append(None)
        else:
            return None
    return numbers


def count_pairs(words: Sequence[str]) -> int:
    """How many words are a row and a column, or 0 if any word is neither that nor a pass."""
    moves = [word for word in words if not _NO_MOVE.fullmatch(word)]
    return len(moves) if all(map(_PAIR.fullmatch, moves)) else 0


def pairs_as_numbers(words: Sequence[str]) -> list[float | None]:
    """Row-column pairs as two-digit numbers, with None for each pass: "5-6" gives 56."""
    return [int(word[::2]) if _PAIR.fullmatch(word) else None for word in words]


def parse_pairs(words: Sequence[str]) -> Game:
    """Parse row-column pairs such as "5-6". The first moves show if they count from 0 or 1."""
    origin = 0 if _counts_from_zero(words) else 1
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


def is_number_or_pair(word: str) -> bool:
    """Whether a word could be one move: 37, 37.0, 5-6 or (4, 5)."""
    word = word.lower()
    return any(pattern.fullmatch(word) for pattern in (_NUMBER, _PAIR, _BRACKETED_PAIR))


def looks_like_numbers(text: str) -> bool:
    """Whether the text was probably meant as a game in numbers, even if it is garbled."""
    if _HUGE_NUMBER.match(text.lstrip("\"' ")):
        return True
    words = _WORD.findall(text)
    numbers = list(filter(is_number_or_pair, words))
    is_mostly_numbers = len(words) >= _MIN_WORDS and 2 * len(numbers) > len(words)
    return is_mostly_numbers and not counts_upwards(numbers)


def counts_upwards(words: Sequence[str]) -> bool:
    """Whether the words are numbered as a header's are: 0, 1, 2, 3 or a1, b1, a2, b2."""
    numbers = [int(digits[0]) for digits in map(_DIGITS.search, words) if digits]
    if len(numbers) < _MIN_WORDS or numbers[0] == numbers[-1]:
        return False
    return all(0 <= after - before <= 2 for before, after in pairwise(numbers))


def require_numbers(words: Sequence[str]) -> None:
    """Raise `GarbledError` at the first word that is not a number, a pair or a pass."""
    n_moves = 0
    for word in words:
        if is_number_or_pair(word):
            n_moves += 1
        elif not _NO_MOVE.fullmatch(word):
            raise GarbledError(f"move {n_moves + 1}: {excerpt(word)} is not a move")


def _counts_from_zero(words: Sequence[str]) -> bool:
    if words[0][::2] in _OPENINGS_FROM_ZERO:
        return True
    # "3-5" opens a mirrored game in both ways of counting, but no reply fits both.
    pairs = [pair for pair in map(_PAIR.fullmatch, words[:2]) if pair and "8" not in pair[0]]
    return opens_mirrored([8 * int(pair[1]) + int(pair[2]) for pair in pairs])
