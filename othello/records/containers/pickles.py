"""Pickles of plain containers and numbers, such as Li's synthetic games.

The `pickle` module is not used. Even with imports forbidden, a few bytes can make it exhaust memory
or overflow the C stack. This reader knows only the opcodes that build data, so it cannot run code.
"""

import io
import pickletools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from othello.records.containers.objects import records_from
from othello.records.containers.wrappers import games_in
from othello.records.limits import MAX_NESTING, MAX_PICKLE, max_steps
from othello.records.record import Item, Source
from othello.support.errors import OthelloError, require

_OPCODES = {opcode.code.encode("latin-1"): opcode for opcode in pickletools.opcodes}
_SMALL_NUMBERS = re.compile(rb"(?:K.)+", re.DOTALL)  # BININT1, nearly all of a file of games
_SCALAR = re.compile(r"(BIN)?(INT[12]?|FLOAT)|LONG[14]?|(SHORT_)?(BIN)?(STRING|UNICODE8?)")
_SCALARS = {opcode.name for opcode in pickletools.opcodes if _SCALAR.fullmatch(opcode.name)}
_TOO_MUCH = "it holds more than the limit for a file of its size, and far more than games would"
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_SHORT_TUPLES = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}


def read(source: Source) -> Iterator[Item]:
    require(source.size <= MAX_PICKLE, f"it is larger than the limit of {MAX_PICKLE:,} bytes")
    yield from records_in(load_plain(source.file.read(), source.packed), source)


def records_in(values: Iterable[Any], source: Source) -> Iterator[Item]:
    games = (game for value in values for game in games_in(value, source))
    numbered = ((f"game {number}", game) for number, game in enumerate(games, start=1))
    return records_from(numbered, source.moves_column)


def load_plain(data: bytes, packed: int | None = None) -> Iterator[Any]:
    """Each value pickled in `data`, made of lists, dicts, text and numbers. Tuples become lists."""
    file, packed = io.BytesIO(data), packed or len(data)
    steps = iter(range(max_steps(packed)))
    while file.tell() < len(data):
        try:
            value = _load(data, file, steps)
        except OthelloError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
            raise OthelloError(
                f"the pickle is cut short or damaged at byte {file.tell()}"
            ) from None
        require_small(value, packed)
        yield value


def _load(data: bytes, file: io.BytesIO, steps: Iterator[int]) -> Any:
    stack: list[Any] = []
    below_marks: list[list[Any]] = []
    memo: dict[int, Any] = {}
    for _ in steps:
        if numbers := _SMALL_NUMBERS.match(data, file.tell()):
            stack.extend(numbers[0][1::2])
            file.seek(numbers.end())
        opcode = _OPCODES[file.read(1)]
        name = opcode.name
        argument: Any = opcode.arg.reader(file) if opcode.arg else None
        if name in ("MEMOIZE", "BINPUT", "LONG_BINPUT", "PUT"):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif name in ("BINGET", "LONG_BINGET", "GET"):
            stack.append(memo[argument])
        elif name in ("EMPTY_LIST", "EMPTY_DICT"):
            stack.append([] if name == "EMPTY_LIST" else {})
        elif name == "MARK":
            below_marks.append(stack)
            stack = []
        elif name in ("APPENDS", "SETITEMS", "LIST", "TUPLE", "DICT"):
            items, stack = stack, below_marks.pop()
            if name in ("LIST", "TUPLE", "DICT"):
                stack.append({} if name == "DICT" else [])
            _fill(stack[-1], items)
        elif name in ("APPEND", "SETITEM"):
            items = _pop(stack, 1 if name == "APPEND" else 2)
            _fill(stack[-1], items)
        elif name in _SHORT_TUPLES:
            stack.append(_pop(stack, _SHORT_TUPLES[name]))
        elif name in _SCALARS or name in _CONSTANTS:
            stack.append(_CONSTANTS.get(name, argument))
        elif name == "STOP":
            (value,) = stack + below_marks
            return value
        elif name not in ("PROTO", "FRAME"):
            raise OthelloError(
                f"the pickle holds more than plain containers and numbers ({name} near byte "
                f"{file.tell()}), and loading it could run code. Save the games as plain lists."
            )
    raise OthelloError(_TOO_MUCH)


def _pop(stack: list[Any], count: int) -> list[Any]:
    return [stack.pop() for _ in range(count)][::-1]


def _fill(container: Any, items: list[Any]) -> None:
    if isinstance(container, dict):
        container.update(zip(items[::2], items[1::2], strict=True))
    else:
        container.extend(items)


def require_small(value: Any, packed: int, size_of: Callable[[Any], int] = lambda _: 0) -> None:
    """A few bytes can name one list again and again. It counts each time, but is visited once."""
    level: dict[int, Any] = {0: [value]}
    times, size = Counter([0]), 0
    for _ in range(MAX_NESTING + 1):
        inner, inner_times = {}, Counter[int]()
        for key, each in level.items():
            items = [*each, *each.values()] if isinstance(each, dict) else each
            size += times[key] * len(items)
            for item in items if {*map(type, items)} != {int} else ():
                if isinstance(item, list | tuple | dict):
                    inner[id(item)] = item
                    inner_times[id(item)] += times[key]
                else:
                    size += times[key] * (len(item) if isinstance(item, str) else size_of(item))
        require(size <= 16 * max_steps(packed), _TOO_MUCH)
        level, times = inner, inner_times
    require(not level, f"the pickle is nested deeper than the limit of {MAX_NESTING} levels")
