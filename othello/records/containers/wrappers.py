"""An outer object, and the lists of games in it: `{"train": [...], "test": {"games": [...]}}`."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from othello.records.containers.objects import fields_of, is_one_game, names_moves, names_openings
from othello.records.limits import SAMPLE
from othello.records.notations.numbers import opens_legally
from othello.records.notations.value import likeness
from othello.records.record import Source
from othello.support.errors import notice, require


def likeness_of_list(name: object, items: Sequence[Any]) -> int:
    """The best `likeness` of its first items, or 0 if it is no list of games."""
    if names_openings(name) or not items or is_one_game(items):
        return 0
    numbers = [
        x for x in items[:20] if isinstance(x, list) and len(x) > 3 and {*map(type, x)} == {int}
    ]
    if 2 * sum(map(opens_legally, numbers)) < len(numbers) > 4:  # targets, a move behind the games
        return 0
    members = (fields_of(x).values() if isinstance(x, dict) else [x] for x in items[:SAMPLE])
    found = (how for values in members for value in values if (how := likeness(value)))
    return max(islice(found, 20), default=0)


def lists_in(outer: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Those that may hold games, at any depth. An object with a game under each key is one."""
    values = list(outer.values())
    is_indexed = all(str(key).isdigit() for key in outer)
    is_list = is_indexed or sum(map(bool, map(likeness, values[:9]))) > 3
    if is_list and not any(map(names_moves, outer)) and likeness_of_list(prefix, values):
        yield prefix.rstrip("."), values
        return
    is_a_game = any(names_moves(name) and likeness(value) for name, value in outer.items())
    for name, value in outer.items():
        if isinstance(value, list):
            yield f"{prefix}{name}", value
        elif isinstance(value, dict) and not is_a_game:
            yield from lists_in(value, f"{prefix}{name}.")


def choose_lists(found: Mapping[str, int], source: Source) -> list[str]:
    """Lists in names or squares are all read. Beside them, those of tokens are mostly copies."""
    if source.moves_column and source.moves_column in found:
        return [source.moves_column]
    chosen = [name for name, how in found.items() if how == max(found.values()) > 0]
    for name in found:
        if found[name] and name not in chosen:
            notice(
                f"{source.name}: reading {chosen}, and not {name!r}, which --moves_column can name"
            )
    return chosen


def require_no_other_game(fields: Mapping[Any, Any]) -> None:
    """Beside lists of games, an outer object must not be a game itself."""
    for name, value in fields.items():
        is_game = names_moves(name) and likeness(value)
        require(not is_game, f"it holds both a game, in {name!r}, and lists of games")


def games_in(value: Any, source: Source) -> list[Any]:
    """Those of a whole value: a list of them, one game, or an outer object."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) and not (value and is_one_game(value)) else [value]
    lists = dict(lists_in(value))
    chosen = choose_lists({name: likeness_of_list(name, x) for name, x in lists.items()}, source)
    if chosen:
        require_no_other_game(value)
    return [game for name in chosen for game in lists[name]] or [value]
