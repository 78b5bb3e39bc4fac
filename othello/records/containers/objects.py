"""Reads games from plain values, as in JSON and pickles, and chooses the field with the moves."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from types import NoneType
from typing import Any, NamedTuple

from othello.records.containers.field_names import (
    may_name_openings,
    names_moves,
    names_openings,
    series,
)
from othello.records.containers.split_games import SplitGames
from othello.records.limits import SAMPLE
from othello.records.notations.movetext import (
    OPENINGS,
    looks_like_a_game,
    opens_a_game,
    try_moves,
)
from othello.records.notations.opening import parse_after
from othello.records.notations.start import BOARD, from_board, starts_elsewhere
from othello.records.notations.value import (
    IN_NAMES_OR_SQUARES,
    NOT_A_GAME,
    likeness,
    n_moves,
    parse,
)
from othello.records.record import (
    Content,
    Game,
    GarbledError,
    NoGamesError,
    Record,
    Skip,
    attempt,
    excerpt,
)
from othello.records.resemblance import quotes_a_game
from othello.support.errors import OthelloError, require

_MIN_SERIES_LENGTH = 4
"""How many numbered fields, such as `move_1` to `move_4`, are read as a list of moves."""
_VALUES_CHECKED = 100
"""How many of a field's values decide whether the field holds games."""
_MAX_CANDIDATES_LISTED = 5
_MAX_FIELDS_LISTED = 20


class Undecoded(NamedTuple):
    """A line of a file that the reader could not turn into a value."""

    text: str
    reason: str


class _Fields(NamedTuple):
    """Where a file's objects hold their games."""

    moves: str | None = None
    opening: str | None = None
    """The field with the opening, if the first objects show that the moves leave it out."""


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


def read_beside(
    value: Any, others: Iterable[Any], openings: Iterable[Any] = (), is_separate: bool = False
) -> Content:
    """Parse the game in one cell or field. It is skipped if `others` hold another start board.

    `openings` and `is_separate` are as for `parse_after`.
    """
    content = parse_after(openings, value, is_separate=is_separate)
    if isinstance(content, Game):
        for other in others:
            if starts_elsewhere(content, other) and (board := BOARD.match(other)):
                cells, side = board.groups(default="")
                return from_board(cells, side, lambda: content)
    return content


def is_one_game(items: Sequence[Any]) -> bool:
    """Whether a list holds the moves of one game, rather than many games."""
    if all(isinstance(item, str) for item in items):
        most_moves = max(len(try_moves(item)) for item in items[:SAMPLE])
        if most_moves == 0:  # the moves may be in another notation, as in ["37", "43"]
            return likeness(items[:SAMPLE]) != NOT_A_GAME
        # A list of nothing but first moves, such as ["f5", "d3"], holds games of one move.
        return most_moves == 1 and len(items) > 1 and not _all_open_a_game(items)
    if all(type(item) in (NoneType, int, float) for item in items):
        return not any(map(likeness, items[:_VALUES_CHECKED]))  # a long number may be a game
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
    chosen = _choose_fields(objects, field) if objects else _Fields(field)
    has_moves_field = bool(objects and chosen.moves)
    if not has_moves_field and not any(map(_seems_a_game, first_values)):
        raise NoGamesError("it holds no list of games", first_values)
    for place, value in chain(first_items, items):
        yield attempt(place, _parse_value, value, chosen)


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


def _parse_value(value: Any, chosen: _Fields) -> Content:
    if isinstance(value, Skip):
        return value
    if isinstance(value, Undecoded):
        raise GarbledError(value.reason)
    if not isinstance(value, dict):
        return parse(value)
    is_flat = chosen.moves in value and (chosen.opening is None or chosen.opening in value)
    fields = value if is_flat else fields_of(value)
    if chosen.moves not in fields:
        name = chosen.moves or "moves"
        raise GarbledError(f"it has no {name!r} field")
    if chosen.opening is not None:
        openings = [fields.get(chosen.opening)]
        return read_beside(fields[chosen.moves], fields.values(), openings, is_separate=True)
    # An opening may still turn up after the first objects.
    openings = [fields[name] for name in fields if may_name_openings(str(name))]
    return read_beside(fields[chosen.moves], fields.values(), openings)


def _choose_fields(objects: list[dict[Any, Any]], moves_column: str | None) -> _Fields:
    """The fields that hold the objects' games. Its `moves` is None if no field does."""
    distinct_keys = dict.fromkeys(chain.from_iterable(objects))  # in order of appearance
    names = [key for key in distinct_keys if isinstance(key, str)]
    indices = {name: index for index, name in enumerate(names)}
    rows = [{indices[key]: fields[key] for key in fields if key in indices} for fields in objects]
    split_games = SplitGames(names, rows)

    if moves_column in indices:
        moves = indices[moves_column]
        opening = split_games.assume_opening_of(moves)
    else:
        examples = split_games.whole_games(_fields_with_games(objects, names))
        if not examples:
            return _Fields()
        if moves_column is not None:
            listed = ", ".join(map(excerpt, names[:_MAX_FIELDS_LISTED]))
            raise OthelloError(
                f"it has no field {moves_column!r} (--moves_column); its fields are {listed}"
            )
        moves = indices[_best_field([(names[index], game) for index, game in examples.items()])]
        split_games.require_whole(moves)
        opening = split_games.opening_of(moves)
    return _Fields(names[moves], None if opening is None else names[opening])


def _best_field(candidates: list[tuple[str, Any]]) -> str:
    """Like `choose_column`, but prefers the fields of the object itself to those of inner ones."""
    top_level = [
        (name, example)
        for name, example in candidates
        if "." not in name and not names_openings(name)
    ]
    if top_level:
        candidates = top_level
    name, _ = candidates[choose_column(candidates)]
    return name


def _fields_with_games(objects: list[dict[Any, Any]], names: list[str]) -> dict[int, Any]:
    """The most game-like value of each field that holds games, by the field's index in `names`."""
    examples = {}
    for index, name in enumerate(names):
        values = [fields[name] for fields in objects if fields.get(name)]
        scores = list(map(likeness, values[:_VALUES_CHECKED]))
        is_derived = "#" in name or "." in name  # see `fields_of`
        # A single move may be an opening, or a round called "F5". So it counts as a game only in
        # a field that is named for moves.
        if names_moves(name) and not is_derived:
            holds_games = any(scores) or any(isinstance(value, list | str) for value in values)
        else:
            n_games = sum(score != NOT_A_GAME for score in scores)
            holds_games = 2 * n_games > len(scores)
        if holds_games:
            examples[index] = values[scores.index(max(scores))]
    return examples


def _seems_a_game(value: Any) -> bool:
    """Whether a value was probably meant as a game, even if it is garbled."""
    if isinstance(value, Undecoded):
        return quotes_a_game(value.text)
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
