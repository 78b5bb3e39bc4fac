"""Games held as plain values, as in JSON and pickles, and the choice of the field that has them."""

import re
import reprlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from othello.engine.notation import PAD
from othello.errors import OthelloError, require
from othello.records.movetext import (
    OPENINGS,
    PASS,
    looks_like_a_game,
    opens_a_game,
    parse_moves,
    try_moves,
)
from othello.records.record import Game, GarbledError, NoGamesError, Record, Skip, attempt, excerpt

SAMPLE = 1000
"""Rows or items looked at to find the moves."""
_MOVES_NAMES = re.compile(
    r"(?:game|full|all)?(?:moves|move(?:list|sequence|string|text|history)|transcript|history|kifu)"
)


def names_moves(name: object) -> bool:
    """Whether a column or field is plainly named for a game's moves."""
    return bool(_MOVES_NAMES.fullmatch(re.sub(r"[^a-z]", "", str(name).lower())))


def names_openings(name: object) -> bool:
    """Openings read as games, but beside other columns they are not the games."""
    return "opening" in str(name).lower()


def choose_column(candidates: Sequence[str]) -> int:
    """Which of the named columns that hold games is the one to read."""
    games = [i for i, name in enumerate(candidates) if not names_openings(name)]
    chosen = [i for i in games if names_moves(candidates[i])] or games
    listed = " and ".join(map(excerpt, candidates))
    require(
        chosen, f"only {listed} reads as moves. If that holds the games, pass it as --moves_column"
    )
    require(len(chosen) == 1, f"{listed} could each be the moves: choose one with --moves_column")
    return chosen[0]


def is_list_of_games(name: object, items: Sequence[Any]) -> bool:
    """Whether the field of an outer object holds its games, to judge by the first `items`."""
    if names_openings(name) or not items or is_one_game(items):
        return False
    members = (item.values() if isinstance(item, dict) else [item] for item in items[:SAMPLE])
    return any(_is_a_game(value) for values in members for value in values)


def require_no_other_game(fields: dict[Any, Any]) -> None:
    """Beside lists of games, an outer object must not be a game itself."""
    for name, value in fields.items():
        is_game = names_moves(name) and _is_a_game(value)
        require(not is_game, f"it holds both a game, in {name!r}, and lists of games")


def is_one_game(items: Sequence[Any]) -> bool:
    """Whether a list is of single moves, and not of games."""
    if all(isinstance(item, str) for item in items):
        lengths = [len(try_moves(item)) for item in items[:SAMPLE]]
        return len(items) > 1 and max(lengths) == 1 and not _all_open(items)
    return all(item is None or type(item) is int for item in items)


def records_from(items: Iterable[tuple[str, Any]], field: str | None) -> Iterator[Record]:
    """Records from (place, value) pairs, where a value is a game or an object that has one."""
    items = iter(items)
    first = list(islice(items, SAMPLE))
    values = [value for _, value in first]
    objects = [value for value in values if isinstance(value, dict)]
    if objects:
        field = _moves_field(objects, field)
    if not (field and objects) and not any(map(_seems_a_game, values)):
        raise NoGamesError("it holds no list of games")
    for place, value in chain(first, items):
        yield attempt(place, _parse, value, field)


def parse_value(value: Any) -> Game:
    """A transcript, a list of squares, or a list of move names."""
    if value is None or isinstance(value, str):
        return parse_moves(value or "")
    if not isinstance(value, list | tuple):
        raise GarbledError(f"{reprlib.repr(value)} is not a game")
    if all(item is None or isinstance(item, str) for item in value):
        if any(item and len(item) > 4 and len(try_moves(item)) > 2 for item in value):
            raise GarbledError(f"{reprlib.repr(value)} is a list of games, not of one game's moves")
        return parse_moves(" ".join("pass" if item in (None, "-") else item for item in value))
    end = len(value)
    while end and type(value[end - 1]) is int and value[end - 1] in (PAD, -100):
        end -= 1
    squares, passes = bytearray(), []
    for item in value[:end]:
        if type(item) in (int, float) and item in range(64):
            squares.append(int(item))
        elif (
            item is None
            or item == PAD
            or (isinstance(item, str) and re.fullmatch(PASS, item.lower()))
        ):
            passes.append(len(squares))
        else:
            shown = (
                "a huge number" if type(item) is int and abs(item) > 2**64 else reprlib.repr(item)
            )
            raise GarbledError(f"move {len(squares) + 1}: {shown} is not a square (0 to 63)")
    return Game(bytes(squares), tuple(passes))


def _parse(value: Any, field: str | None) -> Game | Skip:
    if isinstance(value, Skip):
        return value
    if isinstance(value, dict):
        if field not in value:
            raise GarbledError(f"it has no {field or 'moves'!r} field")
        value = value[field]
    return parse_value(value)


def _moves_field(objects: list[dict[Any, Any]], chosen: str | None) -> str | None:
    names = list(dict.fromkeys(name for item in objects for name in item if isinstance(name, str)))
    if chosen in names:
        return chosen
    candidates = []
    for name in names:
        values = [item[name] for item in objects if item.get(name)]
        # One move, such as an opening or a round called "F5", is a game only under a plain name.
        if names_moves(name):
            holds_games = any(isinstance(value, list | str) for value in values)
        else:
            holds_games = 2 * sum(map(_is_a_game, values)) > len(values)
        if holds_games:
            candidates.append(name)
    if candidates and chosen is not None:
        listed = ", ".join(map(excerpt, names[:20]))
        raise OthelloError(f"it has no field {chosen!r} (--moves_column); its fields are {listed}")
    return candidates[choose_column(candidates)] if candidates else None


def _is_a_game(value: Any) -> bool:
    try:
        squares = parse_value(value).squares
    except GarbledError:
        return False
    return len(squares) > 1 and opens_a_game(squares)


def _seems_a_game(value: Any) -> bool:
    first = value[0] if isinstance(value, list | tuple) and value else value
    if isinstance(first, str):
        return looks_like_a_game(first)
    is_squares = first is not value and type(first) in (int, float) and first in OPENINGS
    return is_squares or isinstance(value, Skip)


def _all_open(transcripts: Sequence[str]) -> bool:
    return all(opens_a_game(try_moves(text)) for text in transcripts)
