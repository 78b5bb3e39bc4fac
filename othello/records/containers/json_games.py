"""Reads JSON and JSON Lines, as a stream: lists of games, or objects with a moves field."""

import json
from collections import deque
from collections.abc import Callable, Collection, Iterator
from itertools import chain, islice
from typing import Any

from othello.records.containers.json_stream import JsonStream, object_from_pairs, require_shallow
from othello.records.containers.objects import Undecoded, is_one_game, records_from
from othello.records.containers.wrappers import (
    choose_parts,
    likeness_of_list,
    lists_in,
    require_no_other_game,
    with_openings,
)
from othello.records.limits import SAMPLE
from othello.records.record import Item, Source
from othello.records.text import open_text, read_lines, sample

_ListFilter = Callable[[str, list[Any]], bool]
"""Says whether to read a list in an outer object, given the list's name and first items."""

_JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_LINES_TRIED = 10
"""A file with such a suffix is JSON Lines if one of its first 10 lines is a whole value."""


def read(source: Source) -> Iterator[Item]:
    """Yield a record for each game in a JSON or JSON Lines file."""
    if _is_json_lines(source):
        yield from records_from(_values_by_line(source), source.moves_column)
        return
    numbered = ((f"game {number}", game) for number, game in enumerate(_all_games(source), start=1))
    yield from records_from(numbered, source.moves_column)


def _all_games(source: Source) -> Iterator[Any]:
    """Yield the unparsed games of a JSON file. A list that follows openings takes two passes."""
    first_items, scores = _survey_lists(source)
    chosen = choose_parts(first_items, scores, source)
    whole = [name for name, opening in chosen.items() if opening is None]
    if whole or not chosen:
        yield from _read_lists(source, whole)
    for name, opening in chosen.items():
        if opening is not None:
            openings = list(_read_lists(source, [opening]))
            yield from with_openings(name, _read_lists(source, [name]), openings, source)


def _read_lists(source: Source, names: Collection[str]) -> Iterator[Any]:
    with open_text(source) as text:
        yield from _games(JsonStream(text), is_wanted=lambda name, _: name in names)


def _is_json_lines(source: Source) -> bool:
    """Whether the file has several lines, and the first is a whole value."""
    lines = [line for line in sample(source).split("\n") if not _is_blank_or_comment(line)]
    if len(lines) < 2:
        return False
    first_line = lines[0].strip()
    if first_line in ("[", "{") or first_line.endswith(","):
        return False
    # In a file that is named as JSON Lines, a broken first line is only one bad record.
    n_tried = _LINES_TRIED if source.name.lower().endswith(_JSON_LINES_SUFFIXES) else 1
    return any(not isinstance(_decode_line(line, "a line"), Undecoded) for line in lines[:n_tried])


def _is_blank_or_comment(line: str) -> bool:
    return not line.strip() or line.lstrip().startswith(("#", "//", "```"))


def _values_by_line(source: Source) -> Iterator[tuple[str, Any]]:
    """Yield (place, value) for each line of a JSON Lines file."""
    for number, line in read_lines(source, verbatim=True):
        if not _is_blank_or_comment(line):
            place = f"line {number}"
            yield place, _decode_line(line, place)


def _decode_line(line: str, place: str) -> Any:
    """The line's value, or `Undecoded` if the line is not valid JSON."""
    require_shallow(line, place)
    try:
        return json.loads(line, object_pairs_hook=object_from_pairs)
    except ValueError as error:
        cause = getattr(error, "msg", error)
        return Undecoded(line, f"it is not valid JSON: {cause}")


def _survey_lists(source: Source) -> tuple[dict[str, list[Any]], dict[str, int]]:
    """A first pass: the first items and `likeness_of_list` of an outer object's lists, by name."""
    first_items: dict[str, list[Any]] = {}
    scores: dict[str, int] = {}

    def record_score(name: str, items: list[Any]) -> bool:
        first_items.setdefault(name, items[:SAMPLE])
        scores[name] = max(scores.get(name, 0), likeness_of_list(name, items))
        return False  # this pass reads no list's games

    is_outer_list = sample(source).lstrip().startswith("[")
    if not is_outer_list:
        with open_text(source) as text:
            _discard(_games(JsonStream(text), is_wanted=record_score))
    return first_items, scores


def _games(stream: JsonStream, is_wanted: _ListFilter) -> Iterator[Any]:
    """Yield the unparsed games in each top-level value. A file may have several such values."""
    while next_character := stream.peek():
        if next_character == "[":
            first_items, later_items = _start_list(stream)
            if 0 < len(first_items) < SAMPLE and is_one_game(first_items):
                yield first_items
            else:
                yield from chain(first_items, later_items)
        elif next_character == "{":
            yield from _games_in_object(stream, is_wanted)
        else:
            yield stream.value()


def _start_list(stream: JsonStream) -> tuple[list[Any], Iterator[Any]]:
    """The first `SAMPLE` items of the list that comes next, and an iterator over the rest."""
    items = (stream.value() for _ in stream.members("]"))
    first_items = list(islice(items, SAMPLE))
    return first_items, items


def _games_in_object(stream: JsonStream, is_wanted: _ListFilter) -> Iterator[Any]:
    """Yield the items of the next object's wanted lists or, if it has none, the object itself."""
    other_fields: list[tuple[str, Any]] = []
    has_wanted_list = False
    # Lists directly inside the object are streamed.
    for _ in stream.members("}"):
        key = str(stream.value())
        stream.expect(":")
        if stream.peek() != "[":
            other_fields.append((key, stream.value()))
            continue
        first_items, later_items = _start_list(stream)
        if is_wanted(key, first_items):
            has_wanted_list = True
            yield from chain(first_items, later_items)
        else:
            other_fields.append((key, first_items))
            _discard(later_items)  # a list with more items is too long to be one game

    try:
        outer = object_from_pairs(other_fields)
    except ValueError as error:
        raise stream.error(str(error)) from None

    # Deeper lists have been decoded whole, with the fields that hold them.
    for name, items in lists_in(outer):
        was_streamed = items is outer.get(name)
        if not was_streamed and is_wanted(name, items):
            has_wanted_list = True
            yield from items
    if has_wanted_list:
        require_no_other_game(outer)
    else:
        yield outer


def _discard(values: Iterator[Any]) -> None:
    """Run an iterator to its end, keeping nothing."""
    deque(values, maxlen=0)
