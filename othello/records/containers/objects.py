"""Reads games from plain values, as in JSON and pickles, and chooses the field with the moves."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from types import NoneType
from typing import Any

from othello.records.limits import SAMPLE
from othello.records.notations.movetext import (
    OPENINGS,
    looks_like_a_game,
    opens_a_game,
    try_moves,
)
from othello.records.notations.start import starts_elsewhere
from othello.records.notations.value import (
    IN_NAMES_OR_SQUARES,
    NOT_A_GAME,
    likeness,
    n_moves,
    parse,
)
from othello.records.record import (
    OTHER_START,
    Content,
    Game,
    GarbledError,
    NoGamesError,
    Record,
    Skip,
    attempt,
    excerpt,
)
from othello.support.errors import OthelloError, require

# The usual names for a game's moves, as lower-case letters: moves, movelist or fulltranscript.
_MOVES_NAME = re.compile(
    r"(?:game|full|all)?(?:moves|move(?:list|sequence|string|text|history)|transcript|history|kifu)"
)
# A dotted prefix, or anything but a letter: the "game." and the "_" of "game.move_list".
_PREFIX_OR_NON_LETTER = re.compile(r"^.*\.|[^a-z]")
_DIGITS = re.compile(r"[0-9]+")

_MIN_SERIES_LENGTH = 4
"""How many numbered fields, such as `move_1` to `move_4`, are read as a list of moves."""
_VALUES_CHECKED = 100
"""How many of a field's values decide whether the field holds games."""
_MAX_CANDIDATES_LISTED = 5
_MAX_FIELDS_LISTED = 20


def names_moves(name: object) -> bool:
    """Whether a column or field has one of the usual names for a game's moves."""
    letters = _PREFIX_OR_NON_LETTER.sub("", str(name).lower())
    return bool(_MOVES_NAME.fullmatch(letters))


def names_openings(name: object) -> bool:
    """Whether a column or field is named for openings, which parse as games but are not games."""
    return "opening" in str(name).lower()


def choose_column(candidates: Sequence[tuple[str, Any]]) -> int:
    """The index of the candidate to read. Raises `OthelloError` if there is no clear choice.

    Each candidate is (name, example value) for a column or field whose values parse as games.
    """
    names = [name for name, _ in candidates]
    examples = [example for _, example in candidates]

    remaining = [index for index, name in enumerate(names) if not names_openings(name)]
    named_for_moves = [index for index in remaining if names_moves(names[index])]
    if named_for_moves:
        remaining = named_for_moves

    # Prefer a single column of names or squares, if its games are at least half as long as the
    # others. The others are then the same games as tokens.
    preferred = [index for index in remaining if likeness(examples[index]) == IN_NAMES_OR_SQUARES]
    lengths = [n_moves(example) for example in examples]
    if len(preferred) == 1:
        longest = max(lengths[index] for index in remaining)
        if 2 * lengths[preferred[0]] >= longest:
            remaining = preferred

    listed = " and ".join(map(excerpt, names[:_MAX_CANDIDATES_LISTED]))
    require(
        remaining,
        f"only {listed} reads as moves. If that holds the games, pass it as --moves_column",
    )
    require(
        len(remaining) == 1, f"{listed} could each be the moves: choose one with --moves_column"
    )
    return remaining[0]


def read_beside(value: Any, others: Iterable[Any]) -> Content:
    """Parse the game in one cell or field. It is skipped if `others` hold another start board."""
    content = parse(value)
    if isinstance(content, Game) and any(starts_elsewhere(content, other) for other in others):
        return Skip(OTHER_START)
    return content


def series(name: object) -> str:
    """The name with # for each number, so that `move_1` and `move_2` both give `move_#`."""
    return _DIGITS.sub("#", str(name))


def is_one_game(items: Sequence[Any]) -> bool:
    """Whether a list holds the moves of one game, rather than many games."""
    if all(isinstance(item, str) for item in items):
        most_moves = max(len(try_moves(item)) for item in items[:SAMPLE])
        if most_moves == 0:  # the moves may be in another notation, as in ["37", "43"]
            return likeness(items[:SAMPLE]) != NOT_A_GAME
        # A list of nothing but first moves, such as ["f5", "d3"], holds games of one move.
        return most_moves == 1 and len(items) > 1 and not _all_open_a_game(items)
    if all(type(item) in (NoneType, int, float) for item in items):
        return True
    return likeness(items[:SAMPLE]) != NOT_A_GAME


def records_from(items: Iterable[tuple[str, Any]], field: str | None) -> Iterator[Record]:
    """Yield a record for each (place, value), where a value is a game or an object with a game.

    `field` is the user's --moves_column. Without it, the first values decide which field is read.
    Raises `NoGamesError` if none of the first values seems to be a game.
    """
    items = iter(items)
    first_items = list(islice(items, SAMPLE))
    first_values = [value for _, value in first_items]
    objects = [fields_of(value) for value in first_values if isinstance(value, dict)]
    if objects:
        field = _moves_field(objects, field)
    has_moves_field = bool(objects and field)
    if not has_moves_field and not any(map(_seems_a_game, first_values)):
        raise NoGamesError("it holds no list of games", first_values)
    for place, value in chain(first_items, items):
        yield attempt(place, _parse_value, value, field)


def fields_of(item: dict[Any, Any]) -> dict[Any, Any]:
    """An object's fields, with two kinds of derived field added.

    - The fields of inner objects get dotted names, such as `game.moves`.
    - Numbered fields such as `move_1`, `move_2`, ... are gathered in one list, `move_#`.
    """
    fields: dict[Any, Any] = {}
    values_by_series: dict[str, list[Any]] = {}
    for name, value in item.items():
        if isinstance(value, dict):
            for inner_name, inner_value in fields_of(value).items():
                fields[f"{name}.{inner_name}"] = inner_value
        else:
            values_by_series.setdefault(series(name), []).append(value)
    for series_name, values in values_by_series.items():
        if len(values) >= _MIN_SERIES_LENGTH:
            fields[series_name] = values
    fields.update(item)
    return fields


def _parse_value(value: Any, field: str | None) -> Content:
    if isinstance(value, Skip):  # the reader could not decode the value
        return value
    if not isinstance(value, dict):
        return parse(value)
    fields = value if field in value else fields_of(value)
    if field not in fields:
        name = field or "moves"
        raise GarbledError(f"it has no {name!r} field")
    return read_beside(fields[field], fields.values())


def _moves_field(objects: list[dict[Any, Any]], moves_column: str | None) -> str | None:
    """The name of the field that holds the objects' games, or None if no field does."""
    distinct_keys = dict.fromkeys(chain.from_iterable(objects))  # in order of appearance
    names = [key for key in distinct_keys if isinstance(key, str)]
    if moves_column in names:
        return moves_column
    candidates = _fields_with_games(objects, names)
    if not candidates:
        return None
    if moves_column is not None:
        listed = ", ".join(map(excerpt, names[:_MAX_FIELDS_LISTED]))
        raise OthelloError(
            f"it has no field {moves_column!r} (--moves_column); its fields are {listed}"
        )

    top_level = [
        (name, example)
        for name, example in candidates
        if "." not in name and not names_openings(name)
    ]
    if top_level:
        candidates = top_level
    name, _ = candidates[choose_column(candidates)]
    return name


def _fields_with_games(objects: list[dict[Any, Any]], names: list[str]) -> list[tuple[str, Any]]:
    """(name, most game-like value) for each of the named fields that holds games."""
    candidates = []
    for name in names:
        values = [fields[name] for fields in objects if fields.get(name)]
        scores = list(map(likeness, values[:_VALUES_CHECKED]))
        is_derived = "#" in name or "." in name  # see `fields_of`
        # A single move may be an opening, or a round called "F5". So it counts as a game only in
        # a field that is named for moves.
        if names_moves(name) and not is_derived:
            holds_games = any(isinstance(value, list | str) for value in values)
        else:
            n_games = sum(score != NOT_A_GAME for score in scores)
            holds_games = 2 * n_games > len(scores)
        if holds_games:
            best = scores.index(max(scores))
            candidates.append((name, values[best]))
    return candidates


def _seems_a_game(value: Any) -> bool:
    """Whether a value was probably meant as a game, even if it is garbled."""
    if likeness(value):
        return True
    if isinstance(value, str):
        return looks_like_a_game(value)
    if not isinstance(value, list | tuple) or not value:
        return False
    first_move = value[0]
    if isinstance(first_move, str):
        return looks_like_a_game(first_move)
    return type(first_move) in (int, float) and first_move in OPENINGS


def _all_open_a_game(transcripts: Sequence[str]) -> bool:
    return all(opens_a_game(try_moves(text)) for text in transcripts)
