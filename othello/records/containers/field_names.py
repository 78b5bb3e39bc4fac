"""What the name of a column, a field or a tag says about its content."""

import re
from functools import lru_cache

# The usual names for a game's moves, as lower-case letters: moves, movelist or fulltranscript.
_MOVES_NAME = re.compile(
    r"(?:game|full|all)?(?:moves|move(?:list|sequence|string|text|history)|transcript|history|kifu)"
)
# Part of a name that only an opening has: the opening of xotopening, or startpos.
_OPENING_NAME = re.compile(r"opening|(?:start|starting|init|initial)(?:pos|move|seq|line)")
# A whole name that an opening often has, though a game may too: book, prefix or forcedmoves.
_LIKELY_OPENING_NAME = re.compile(
    r"(?:start|init|initial|setup|book|xot|prefix|prompt)(?:moves?|line|sequence|seq|pos)?"
    r"|(?:first|forced|random|pre|preset|seed)(?:moves?|plies)"
)
# A dotted prefix, or anything but a letter: the "game." and the "_" of "game.move_list".
_PREFIX_OR_NON_LETTER = re.compile(r"^.*\.|[^a-z]")
_NON_LETTER_OR_DOT = re.compile(r"[^a-z.]")
_DIGITS = re.compile(r"[0-9]+")


def names_moves(name: object) -> bool:
    """Whether a column or field has one of the usual names for a game's moves."""
    letters = _PREFIX_OR_NON_LETTER.sub("", str(name).lower())
    return bool(_MOVES_NAME.fullmatch(letters))


def names_openings(name: object) -> bool:
    """Whether a column or field is named for openings, which parse as games but are not games."""
    return bool(_OPENING_NAME.search(_NON_LETTER_OR_DOT.sub("", str(name).lower())))


@lru_cache(maxsize=1024)  # it is asked about each field of each record
def may_name_openings(name: str) -> bool:
    """Like `names_openings`, but also true of names such as `book` and `prefix`."""
    parts = _NON_LETTER_OR_DOT.sub("", name.lower()).split(".")
    return names_openings(name) or any(map(_LIKELY_OPENING_NAME.fullmatch, parts))


def series(name: object) -> str:
    """The name with # for each number, so that `move_1` and `move_2` both give `move_#`."""
    return _DIGITS.sub("#", str(name))
