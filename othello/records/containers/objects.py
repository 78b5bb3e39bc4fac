"""Games held as plain values, as in JSON and pickles, and the choice of the field that has them."""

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
from othello.records.notations.value import likeness, n_moves, parse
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

_MOVES_NAMES = re.compile(
    r"(?:game|full|all)?(?:moves|move(?:list|sequence|string|text|history)|transcript|history|kifu)"
)


def names_moves(name: object) -> bool:
    """Whether a column or field is plainly named for a game's moves."""
    return bool(_MOVES_NAMES.fullmatch(re.sub(r"^.*\.|[^a-z]", "", str(name).lower())))


def names_openings(name: object) -> bool:
    """Openings read as games, but beside other columns they are not the games."""
    return "opening" in str(name).lower()


def choose_column(candidates: Sequence[tuple[str, Any]]) -> int:
    """Which to read, of the columns that hold games. Each comes with its name and one value."""
    names = [name for name, _ in candidates]
    games = [i for i, name in enumerate(names) if not names_openings(name)]
    chosen = [i for i in games if names_moves(names[i])] or games
    plain = [i for i in chosen if likeness(candidates[i][1]) == 2]
    lengths = [n_moves(value) for _, value in candidates]
    if len(plain) == 1 and 2 * lengths[plain[0]] >= max(lengths[i] for i in chosen):
        chosen = plain  # the others are the same games as tokens
    listed = " and ".join(map(excerpt, names[:5]))
    require(
        chosen, f"only {listed} reads as moves. If that holds the games, pass it as --moves_column"
    )
    require(len(chosen) == 1, f"{listed} could each be the moves: choose one with --moves_column")
    return chosen[0]


def read_beside(value: Any, others: Iterable[Any]) -> Content:
    """The game in one cell or field. Another may hold the board that it starts from."""
    game = parse(value)
    is_other = isinstance(game, Game) and any(starts_elsewhere(game, each) for each in others)
    return Skip(OTHER_START) if is_other else game


def series(name: object) -> str:
    """What `move_1`, `move_2` and so on have in common."""
    return re.sub(r"[0-9]+", "#", str(name))


def is_one_game(items: Sequence[Any]) -> bool:
    """Whether a list is of single moves, and not of games."""
    if all(isinstance(item, str) for item in items):
        lengths = [len(try_moves(item)) for item in items[:SAMPLE]]
        is_moves = len(items) > 1 and max(lengths) == 1 and not _all_open(items)
        return is_moves or (not max(lengths) and likeness(items[:SAMPLE]) > 0)
    return all(type(x) in (NoneType, int, float) for x in items) or likeness(items[:SAMPLE]) > 0


def records_from(items: Iterable[tuple[str, Any]], field: str | None) -> Iterator[Record]:
    """Records from (place, value) pairs, where a value is a game or an object that has one."""
    items = iter(items)
    first = list(islice(items, SAMPLE))
    values = [value for _, value in first]
    objects = [fields_of(value) for value in values if isinstance(value, dict)]
    if objects:
        field = _moves_field(objects, field)
    if not (field and objects) and not any(map(_seems_a_game, values)):
        raise NoGamesError("it holds no list of games", values)
    for place, value in chain(first, items):
        yield attempt(place, _parse, value, field)


def _parse(value: Any, field: str | None) -> Content:
    if isinstance(value, Skip):
        return value
    if not isinstance(value, dict):
        return parse(value)
    fields = value if field in value else fields_of(value)
    if field not in fields:
        raise GarbledError(f"it has no {field or 'moves'!r} field")
    return read_beside(fields[field], fields.values())


def fields_of(item: dict[Any, Any]) -> dict[Any, Any]:
    """With those of inner objects, as `game.moves`, and a field for each move as one, `move_#`."""
    inner: dict[Any, Any] = {}
    moves: dict[str, list[Any]] = {}
    for name, value in item.items():
        if isinstance(value, dict):
            inner |= {f"{name}.{key}": each for key, each in fields_of(value).items()}
        else:
            moves.setdefault(series(name), []).append(value)
    return inner | {name: each for name, each in moves.items() if len(each) > 3} | item


def _moves_field(objects: list[dict[Any, Any]], chosen: str | None) -> str | None:
    names = list(dict.fromkeys(name for item in objects for name in item if isinstance(name, str)))
    if chosen in names:
        return chosen
    candidates = []
    for name in names:
        values = [item[name] for item in objects if item.get(name)]
        found = list(map(likeness, values[:100]))
        # One move, such as an opening or a round called "F5", is a game only under a plain name.
        if names_moves(name) and not {"#", "."} & {*name}:
            holds_games = any(isinstance(value, list | str) for value in values)
        else:
            holds_games = 2 * sum(map(bool, found)) > len(found)
        if holds_games:
            candidates.append((name, values[found.index(max(found))]))
    if candidates and chosen is not None:
        listed = ", ".join(map(excerpt, names[:20]))
        raise OthelloError(f"it has no field {chosen!r} (--moves_column); its fields are {listed}")
    outer = [each for each in candidates if "." not in each[0] and not names_openings(each[0])]
    candidates = outer or candidates
    return candidates[choose_column(candidates)][0] if candidates else None


def _seems_a_game(value: Any) -> bool:
    first = value[0] if isinstance(value, list | tuple) and value else value
    if likeness(value):
        return True
    if isinstance(first, str):
        return looks_like_a_game(first)
    is_squares = first is not value and type(first) in (int, float) and first in OPENINGS
    return is_squares or isinstance(value, Skip)


def _all_open(transcripts: Sequence[str]) -> bool:
    return all(opens_a_game(try_moves(text)) for text in transcripts)
