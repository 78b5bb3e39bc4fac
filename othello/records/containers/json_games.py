"""JSON and JSON Lines: a list of games, or objects with a moves field. Read as a stream."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any, TextIO

from othello.records.containers.objects import (
    is_one_game,
    records_from,
)
from othello.records.containers.wrappers import (
    choose_lists,
    likeness_of_list,
    lists_in,
    require_no_other_game,
)
from othello.records.limits import MAX_LINE, MAX_NESTING, SAMPLE
from othello.records.record import GARBLED, Item, Skip, Source
from othello.records.text import open_text, read_lines, require_short, sample
from othello.support.errors import OthelloError, require

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"|[\[\]{}]')
_SPACE = re.compile(
    r"(?:[\s\ufeffï»¿]+|//[^\n]*\n|```[a-z]*)*+"
)  # with comments and Markdown's fences
_TOO_DEEP = f"nested deeper than the limit of {MAX_NESTING} levels"


def read(source: Source) -> Iterator[Item]:
    if _is_json_lines(source):
        yield from records_from(_lines(source), source.moves_column)
        return
    found: dict[str, int] = {}

    def note(name: str, items: list[Any]) -> bool:
        found[name] = max(found.get(name, 0), likeness_of_list(name, items))
        return False

    if not sample(source).lstrip().startswith("["):  # a first pass sees an outer object's lists
        with open_text(source) as text:
            deque(_Stream(text, note).games(), maxlen=0)
    chosen = choose_lists(found, source)
    with open_text(source) as text:
        values = _Stream(text, lambda name, _: name in chosen).games()
        numbered = ((f"game {number}", value) for number, value in enumerate(values, start=1))
        yield from records_from(numbered, source.moves_column)


def _is_json_lines(source: Source) -> bool:
    """Whether the file has several lines, and the first is a whole value."""
    lines = [line for line in sample(source).split("\n") if not _is_comment(line)]
    if len(lines) < 2 or lines[0].strip() in ("[", "{") or lines[0].rstrip().endswith(","):
        return False
    # In a file that is named so, a broken first line is one bad record, not another format.
    tried = lines[:10] if source.name.lower().endswith((".jsonl", ".ndjson")) else lines[:1]
    return any(not isinstance(_decode_line(line, "a line"), Skip) for line in tried)


def _is_comment(line: str) -> bool:
    return not line.strip() or line.lstrip().startswith(("#", "//", "```"))


def _lines(source: Source) -> Iterator[tuple[str, Any]]:
    for number, line in read_lines(source, verbatim=True):
        if not _is_comment(line):
            yield f"line {number}", _decode_line(line, f"line {number}")


def _decode_line(line: str, place: str) -> Any:
    _require_shallow(line, place)
    try:
        return json.loads(line, object_pairs_hook=_object)
    except ValueError as error:
        return Skip(GARBLED, f"it is not valid JSON: {getattr(error, 'msg', error)}")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("an object has the same key twice")
    return fields


def _require_shallow(text: str, place: str) -> None:
    if text.count("[") + text.count("{") > MAX_NESTING:
        depth = 0
        for token in _STRING_OR_BRACKET.findall(text):
            depth += (token in "[{") - (token in "]}")
            require(depth <= MAX_NESTING, f"{place} is {_TOO_DEEP}")


class _Stream:
    """Steps through the outer list or object, and leaves each value inside to `json`."""

    def __init__(self, text: TextIO, is_wanted: Callable[[str, list[Any]], bool]) -> None:
        self._is_wanted = is_wanted
        self._text, self._buffer, self._at, self._lines_dropped = text, "", 0, 0
        self._decoder = json.JSONDecoder(object_pairs_hook=_object)

    def games(self) -> Iterator[Any]:
        while opener := self._peek():
            if opener == "[":
                first, rest = self._list()
                is_game = 0 < len(first) < SAMPLE and is_one_game(first)
                yield from [first] if is_game else chain(first, rest)
            elif opener == "{":
                yield from self._outer_object()
            else:
                yield self._value()

    def _list(self) -> tuple[list[Any], Iterator[Any]]:
        """The first items of the list that starts here, and the rest, still to be read."""
        items = (self._value() for _ in self._members("]"))
        return list(islice(items, SAMPLE)), items

    def _outer_object(self) -> Iterator[Any]:
        """Every list of games in the object, or else the object itself."""
        fields, is_wrapper = [], False
        for _ in self._members("}"):
            key = str(self._value())
            self._expect(":")
            if self._peek() != "[":
                fields.append((key, self._value()))
                continue
            first, rest = self._list()
            if self._is_wanted(key, first):
                is_wrapper = True
                yield from chain(first, rest)
            else:
                fields.append((key, first))
                deque(rest, maxlen=0)  # too long for a game, and not a list of them
        try:
            outer = _object(fields)
        except ValueError as error:
            raise self._error(str(error), self._at) from None
        for name, items in lists_in(outer):
            if items is not outer.get(name) and self._is_wanted(name, items):
                is_wrapper = True
                yield from items
        if is_wrapper:
            require_no_other_game(outer)
        else:
            yield outer

    def _members(self, closer: str) -> Iterator[None]:
        """Stop once before each member of the list or object that starts here."""
        self._at += 1
        while self._peek() != closer:
            yield
            if self._peek() != closer:
                self._expect(",")
        self._at += 1

    def _value(self) -> Any:
        self._peek()
        try:
            value, end = self._decoder.raw_decode(self._buffer, self._at)
        except RecursionError:
            raise OthelloError(f"line {self._line(self._at)} is {_TOO_DEEP}") from None
        except ValueError as error:
            position = getattr(error, "pos", self._at)
            reached = len(self._buffer) if "Unterminated" in str(error) else position + 8
            require_short(reached - self._at, "a value")
            raise self._error(getattr(error, "msg", str(error)), position) from None
        require_short(end - self._at, "a value")
        _require_shallow(self._buffer[self._at : end], "a value")
        self._at = end
        return value

    def _peek(self) -> str:
        """The next character, with more than the longest allowed value in the buffer after it."""
        while True:
            self._at = _SPACE.match(self._buffer, self._at).end()  # type: ignore[union-attr]
            if len(self._buffer) - self._at > MAX_LINE or not (more := self._text.read(MAX_LINE)):
                return self._buffer[self._at : self._at + 1]
            self._lines_dropped += self._buffer.count("\n", 0, self._at)
            self._buffer, self._at = self._buffer[self._at :] + more, 0

    def _expect(self, character: str) -> None:
        if (found := self._peek()) != character:
            raise self._error(f"expected {character!r}" if found else "it is cut short", self._at)
        self._at += 1

    def _line(self, position: int) -> int:
        return self._lines_dropped + self._buffer.count("\n", 0, position) + 1

    def _error(self, cause: str, position: int) -> OthelloError:
        return OthelloError(f"line {self._line(position)} is not valid JSON: {cause}")
