"""Finds the lists of games in an outer object, as in `{"train": [], "test": {"games": []}}`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest
from typing import Any

from othello.records.containers.field_names import names_moves, names_openings
from othello.records.containers.objects import fields_of, is_one_game, records_from
from othello.records.containers.split_games import SplitGames
from othello.records.limits import SAMPLE
from othello.records.notations.numbers import decoded, opens_legally
from othello.records.notations.value import IN_OTHER_NOTATION, NOT_A_GAME, likeness
from othello.records.record import Game, Item, Record, Source
from othello.support.errors import OthelloError, notice, require

_GAMES_CHECKED = 20
"""How many games decide what a list holds."""

# A list of training targets (games shifted by one move) is left out. It is recognised by most of
# its items opening illegally, so a few short or bad games must not be enough to decide.
_MIN_TARGET_LISTS = 5
"""The fewest lists of integers from which to conclude that a list holds targets."""
_MIN_TARGET_LENGTH = 4
"""The fewest integers in a list that counts towards that conclusion."""

# An object such as `{id: game}` is recognised by a sample of its values. Not all of them need be
# games, so a few bad games or other fields do not hide the layout.
_KEYS_CHECKED = 9
"""How many of an object's first values are sampled."""
_MIN_KEYED_GAMES = 4
"""How many of the sampled values must be games."""


def _likeness_of_list(name: object, items: Sequence[Any]) -> int:
    """The best `likeness` among a list's first games, or 0 if it is not a list of games."""
    if names_openings(name) or not items or is_one_game(items) or _holds_targets(items):
        return NOT_A_GAME
    scores = map(likeness, _candidate_games(items[:SAMPLE]))
    game_scores = (score for score in scores if score != NOT_A_GAME)
    return max(islice(game_scores, _GAMES_CHECKED), default=NOT_A_GAME)


def _lists_in(outer: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield (dotted name, list) for each list in an object, at any depth, that may hold games.

    An object with a game under each key counts as a list of its values.
    """
    values = list(outer.values())
    if _has_a_game_per_key(outer, values) and _likeness_of_list(prefix, values):
        yield prefix.rstrip("."), values
        return
    if prefix and values and _is_numbered(outer):  # a pandas column, perhaps of parts of games
        yield prefix.rstrip("."), values
    is_a_game = any(_is_moves_field(name, value) for name, value in outer.items())
    for name, value in outer.items():
        if isinstance(value, list):
            yield f"{prefix}{name}", value
        elif isinstance(value, dict) and not is_a_game:
            yield from _lists_in(value, f"{prefix}{name}.")


def _choose_lists(
    lists: Mapping[str, Sequence[Any]], found: Mapping[str, int], source: Source
) -> list[str]:
    """The names of the lists to read, given `_likeness_of_list` for each name in `found`.

    Every list of games is read, unless --moves_column names one. Of two lists that hold the same
    games in different notations, the one with whole games is read, and else the clearer.
    """
    if source.moves_column and source.moves_column in found:
        return [source.moves_column]
    game_lists = [name for name, score in found.items() if score > NOT_A_GAME]

    def repeats(name: str, other: str) -> bool:
        if found[name] == found[other] or not _is_within(lists[name], lists[other], source):
            return False
        return found[other] > found[name] or not _is_within(lists[other], lists[name], source)

    chosen = []
    for name in game_lists:
        if any(repeats(name, other) for other in game_lists):
            notice(f"{source.name}: leaving out {name!r}, which repeats another list's games")
        else:
            chosen.append(name)
    return chosen


def _is_within(items: Sequence[Any], others: Sequence[Any], source: Source) -> bool:
    """Whether a list holds another's games, or their first moves, judging by the first few."""
    if len(items) != len(others):
        return False
    pairs = zip(_first_games(items, source), _first_games(others, source), strict=True)
    agree = [other.startswith(one) for one, other in pairs if one and other]
    return 2 * sum(agree) > len(agree)


def _first_games(items: Sequence[Any], source: Source) -> list[bytes]:
    """The moves of a list's first games, with none for an item that cannot be read."""
    numbered = [("", item) for item in items[:_GAMES_CHECKED]]
    try:
        records = list(decoded(records_from(numbered, None), source.tokens, source.mirror))
    except OthelloError:
        return [b""] * len(numbered)
    contents = [record.content if isinstance(record, Record) else None for record in records]
    return [bytes(each.squares) if isinstance(each, Game) else b"" for each in contents]


def _choose_parts(
    lists: Mapping[str, Sequence[Any]], scores: Mapping[str, int], source: Source
) -> dict[str, str | None]:
    """Like `_choose_lists`, but gives for each list the name of the list of its openings, if any.

    `lists` has the first items of each list, as in `{"opening": [...], "moves": [...]}`.
    """
    names = [name for name, items in lists.items() if items and not is_one_game(items[:SAMPLE])]
    columns = [lists[name][:SAMPLE] for name in names]
    split_games = SplitGames(names, [dict(enumerate(row)) for row in zip_longest(*columns)])

    scores = dict(scores)
    openings: dict[str, str] = {}
    for index, name in enumerate(names):
        if name == source.moves_column:
            opening = split_games.assume_opening_of(index)
        else:
            opening = split_games.opening_of(index)
        if opening is not None:
            openings[name] = names[opening]
            scores[name] = max(_likeness_of_list("", columns[opening]), IN_OTHER_NOTATION)
    for name in openings.values():
        scores[name] = NOT_A_GAME
    return {name: openings.get(name) for name in _choose_lists(lists, scores, source)}


def _with_openings(
    name: str, games: Iterable[Any], openings: Sequence[Any], source: Source
) -> Iterator[Any]:
    """Yield an object for each item of the list `name`, with its opening from another list."""
    field = source.moves_column or "moves"
    n_games = 0
    for n_games, moves in enumerate(games, start=1):
        if n_games <= len(openings):
            yield {"opening": openings[n_games - 1], field: moves}
    require(n_games == len(openings), f"{name!r} has {n_games} games for {len(openings)} openings")


def _require_no_other_game(fields: Mapping[Any, Any]) -> None:
    """Raise `OthelloError` if an outer object that holds lists of games is also a game itself."""
    for name, value in fields.items():
        require(
            not _is_moves_field(name, value),
            f"it holds both a game, in {name!r}, and lists of games",
        )


def records_in(values: Iterable[Any], source: Source) -> Iterator[Item]:
    """A record for each game in loaded values. Each is a game, a list of games or an object."""
    games = chain.from_iterable(_games_in(value, source) for value in values)
    numbered = ((f"game {number}", game) for number, game in enumerate(games, start=1))
    return records_from(numbered, source.moves_column)


def _games_in(value: Any, source: Source) -> list[Any]:
    """The unparsed games in a loaded value: a list of games, one game, or an outer object."""
    if isinstance(value, dict):
        return _games_in_object(value, source)
    if not isinstance(value, list):
        return [value]
    if value and is_one_game(value):
        return [value]
    return value


def _games_in_object(outer: dict[Any, Any], source: Source) -> list[Any]:
    """The items of the object's lists of games. An object with none is taken to be one game."""
    lists = dict(_lists_in(outer))
    scores = {name: _likeness_of_list(name, items) for name, items in lists.items()}
    chosen = _choose_parts(lists, scores, source)
    if chosen:
        _require_no_other_game(outer)
    games: list[Any] = []
    for name, opening in chosen.items():
        if opening is None:
            games.extend(lists[name])
        else:
            games.extend(_with_openings(name, lists[name], lists[opening], source))
    return games or [outer]


def _holds_targets(items: Sequence[Any]) -> bool:
    """Whether a list holds training targets: games shifted by one move, which open illegally."""
    integer_lists = [item for item in items[:_GAMES_CHECKED] if _is_integer_list(item)]
    if len(integer_lists) < _MIN_TARGET_LISTS:
        return False
    n_legal = sum(map(opens_legally, integer_lists))
    return 2 * n_legal < len(integer_lists)


def _is_integer_list(item: Any) -> bool:
    if not isinstance(item, list) or len(item) < _MIN_TARGET_LENGTH:
        return False
    return set(map(type, item)) == {int}


def _candidate_games(items: Sequence[Any]) -> Iterator[Any]:
    """Yield each item of a list or, for an item that is an object, each of its fields."""
    for item in items:
        if isinstance(item, dict):
            yield from fields_of(item).values()
        else:
            yield item


def _has_a_game_per_key(outer: Mapping[Any, Any], values: list[Any]) -> bool:
    """Whether an object is laid out like a list, as in `{"0": ..., "1": ...}` or `{id: game}`."""
    if any(map(names_moves, outer)):
        return False
    if _is_numbered(outer):
        return True
    n_games = sum(likeness(value) != NOT_A_GAME for value in values[:_KEYS_CHECKED])
    return n_games >= _MIN_KEYED_GAMES


def _is_numbered(outer: Mapping[Any, Any]) -> bool:
    return all(str(key).isdigit() for key in outer)


def _is_moves_field(name: object, value: Any) -> bool:
    """Whether a field is named for moves and holds one game."""
    return names_moves(name) and likeness(value) != NOT_A_GAME
