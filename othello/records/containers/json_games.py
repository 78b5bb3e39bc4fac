"""Reads JSON and JSON Lines: lists of games, or objects with a moves field."""

import json
import re
from collections.abc import Iterator
from typing import Any

from othello.records.containers.objects import Undecoded, records_from
from othello.records.containers.wrappers import records_in
from othello.records.limits import MAX_NESTING, MAX_WHOLE_FILE, max_steps
from othello.records.record import Item, Source
from othello.records.text import open_text, read_lines, sample
from othello.support.errors import OthelloError, require

_JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_LINES_TRIED = 10
"""A file with such a suffix is JSON Lines if one of its first 10 lines is a whole value."""
# What may stand around a file's values: white space, comment lines and Markdown fences.
_AROUND_VALUES = re.compile(r"(?:[\s\ufeffï»¿]|//.*|```[a-z]*)*+")
# A bracket, or a whole string, so that the brackets in "a [b]" are not counted.
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"|([\[{])|([\]}])')


def read(source: Source) -> Iterator[Item]:
    """Yield a record for each game in a JSON or JSON Lines file."""
    if _is_json_lines(source):
        yield from records_from(_values_by_line(source), source.moves_column)
    else:
        yield from records_in(_values(source), source)


def _values(source: Source) -> Iterator[Any]:
    """The file's top-level values. It has several if files were joined."""
    require(
        source.size <= MAX_WHOLE_FILE,
        f"it has more than {MAX_WHOLE_FILE:,} bytes of JSON: save it as JSON Lines",
    )
    with open_text(source) as file:
        text = file.read()
    require(
        text.count("[") + text.count("{") <= max_steps(source.packed),
        "it holds more lists and objects than the limit for a file of its size",
    )
    _require_shallow(text, "a value")
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    end = 0
    while (around := _AROUND_VALUES.match(text, end)) and around.end() < len(text):
        try:
            value, end = decoder.raw_decode(text, around.end())
        except json.JSONDecodeError as error:
            raise OthelloError(f"line {error.lineno} is not valid JSON: {_cause(error)}") from None
        except ValueError as error:
            raise OthelloError(f"it is not valid JSON: {error}") from None
        yield value


def _cause(error: json.JSONDecodeError) -> str:
    found = error.doc[error.pos : error.pos + 1]
    if not found:
        return "it is cut short"
    if found in "]}" and error.doc[: error.pos].rstrip().endswith(","):
        return f"remove the comma before {found}"
    return error.msg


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
    _require_shallow(line, place)
    try:
        return json.loads(line, object_pairs_hook=_without_repeats)
    except ValueError as error:
        cause = getattr(error, "msg", error)
        return Undecoded(line, f"it is not valid JSON: {cause}")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A dict of the pairs. Raises `ValueError` on a repeated key, which would lose a value."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("an object has the same key twice")
    return fields


def _require_shallow(text: str, place: str) -> None:
    if text.count("[") + text.count("{") <= MAX_NESTING:
        return
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        opens, closes = token.groups()
        depth += bool(opens) - bool(closes)
        if depth > MAX_NESTING:
            raise OthelloError(f"{place} is nested deeper than the limit of {MAX_NESTING} levels")
