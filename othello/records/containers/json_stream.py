"""Decodes JSON a value at a time, so that a large file never has to fit in memory."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from othello.records.limits import MAX_LINE, MAX_NESTING
from othello.records.text import require_short
from othello.support.errors import OthelloError, require

# A bracket, or a whole string, so that the brackets in "a [b]" are not counted.
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"|[\[\]{}]')
# Everything that may stand between two values. It also matches the empty string.
_SPACE = re.compile(
    r"(?:[\s\ufeffï»¿]+"  # white space and byte order marks
    r"|//[^\n]*\n"  # a comment, from // to the end of the line
    r"|```[a-z]*)*+"  # a Markdown fence, such as ```json
)
_TOO_DEEP = f"nested deeper than the limit of {MAX_NESTING} levels"
_ERROR_MARGIN = 8
"""A token that the buffer cuts short is reported at its start, up to this far before the cut."""


def object_from_pairs(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A dict of the pairs. Raises `ValueError` on a repeated key, which would lose a value."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("an object has the same key twice")
    return fields


def require_shallow(text: str, place: str) -> None:
    """Raise `OthelloError` if JSON text is nested deeper than `MAX_NESTING`."""
    if text.count("[") + text.count("{") <= MAX_NESTING:
        return
    depth = 0
    for token in _STRING_OR_BRACKET.findall(text):
        if token in ("[", "{"):
            depth += 1
            require(depth <= MAX_NESTING, f"{place} is {_TOO_DEEP}")
        elif token in ("]", "}"):
            depth -= 1


class JsonStream:
    """A position in JSON text. It steps through lists and objects; `json` decodes their members."""

    def __init__(self, text: TextIO) -> None:
        self._text = text
        self._buffer = ""
        self._position = 0  # in the buffer
        self._lines_before_buffer = 0
        self._decoder = json.JSONDecoder(object_pairs_hook=object_from_pairs)

    def peek(self) -> str:
        """Skip any space, and return the next character, or "" at the end of the text.

        This also refills the buffer, until it holds more than the longest allowed value.
        """
        while True:
            space = _SPACE.match(self._buffer, self._position)
            if space:
                self._position = space.end()
            is_full = len(self._buffer) - self._position > MAX_LINE
            if is_full or not self._read_more():
                return self._buffer[self._position : self._position + 1]

    def expect(self, character: str) -> None:
        """Step past the next character. Raises `OthelloError` if it is not `character`."""
        next_character = self.peek()
        if not next_character:
            raise self.error("it is cut short")
        if next_character != character:
            raise self.error(f"expected {character!r}")
        self._position += 1

    def value(self) -> Any:
        """Decode the next value whole, and step past it."""
        self.peek()
        start = self._position
        try:
            value, end = self._decoder.raw_decode(self._buffer, start)
        except RecursionError:
            raise OthelloError(f"line {self._line_number(start)} is {_TOO_DEEP}") from None
        except ValueError as error:
            position = getattr(error, "pos", start)
            # A valid value that is too long for the buffer fails too. It is reported as too long.
            if "Unterminated" in str(error):  # a string, which is reported at its start
                require_short(len(self._buffer) - start, "a value")
            else:
                require_short(position + _ERROR_MARGIN - start, "a value")
            raise self.error(getattr(error, "msg", str(error)), position) from None
        require_short(end - start, "a value")
        require_shallow(self._buffer[start:end], "a value")
        self._position = end
        return value

    def members(self, closer: str) -> Iterator[None]:
        """Step through the list or object whose opening bracket `peek` has just returned.

        Yields once before each member, which the caller must then read. `closer` is "]" or "}".
        """
        self._position += 1
        while self.peek() != closer:
            yield
            if self.peek() != closer:
                self.expect(",")
        self._position += 1

    def error(self, cause: str, position: int | None = None) -> OthelloError:
        """The error for invalid JSON at a position in the buffer, by default the current one."""
        if position is None:
            position = self._position
        return OthelloError(f"line {self._line_number(position)} is not valid JSON: {cause}")

    def _read_more(self) -> bool:
        """Extend the buffer, and drop the part already read. Returns False if no text is left."""
        more = self._text.read(MAX_LINE)
        if not more:
            return False
        self._lines_before_buffer += self._buffer.count("\n", 0, self._position)
        self._buffer = self._buffer[self._position :] + more
        self._position = 0
        return True

    def _line_number(self, position: int) -> int:
        return self._lines_before_buffer + self._buffer.count("\n", 0, position) + 1
