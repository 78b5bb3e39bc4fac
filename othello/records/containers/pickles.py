"""Reads pickles of plain containers and numbers, such as Li's synthetic games.

The `pickle` module is not used. Even with imports forbidden, a few bytes can make it exhaust memory
or overflow the C stack. This reader knows only the opcodes that build data, so it cannot run code.
"""

import io
import pickletools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from othello.records.containers.wrappers import records_in
from othello.records.limits import MAX_NESTING, MAX_WHOLE_FILE, max_steps
from othello.records.record import Item, Source
from othello.support.errors import OthelloError, require

_OPCODES = {opcode.code.encode("latin-1"): opcode for opcode in pickletools.opcodes}
# Successive BININT1 instructions, each "K" and one byte: b"K%K+" pushes 37 and 43. They make up
# nearly all of a file of games, so they are read in bulk.
_SMALL_INTEGERS = re.compile(rb"(?:K.)+", re.DOTALL)
# The names of the opcodes that push their argument, which is a number or a string.
_SCALAR_NAME = re.compile(
    r"(BIN)?(INT[12]?|FLOAT)"  # INT, BININT2, BINFLOAT
    r"|LONG[14]?"  # LONG, LONG1
    r"|(SHORT_)?(BIN)?(STRING|UNICODE8?)"  # STRING, SHORT_BINUNICODE
)
_SCALARS = {opcode.name for opcode in pickletools.opcodes if _SCALAR_NAME.fullmatch(opcode.name)}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_TUPLE_LENGTHS = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}

_ITEMS_PER_STEP = 16
"""A value may hold this many items for each instruction that `max_steps` allows."""
_TOO_MUCH = "it holds more than the limit for a file of its size, and far more than games would"


def read(source: Source) -> Iterator[Item]:
    """Yield a record for each game in a file of one or more pickles."""
    require(
        source.size <= MAX_WHOLE_FILE, f"it is larger than the limit of {MAX_WHOLE_FILE:,} bytes"
    )
    values = load_plain(source.file.read(), source.packed)
    yield from records_in(values, source)


def load_plain(data: bytes, packed: int | None = None) -> Iterator[Any]:
    """Yield each value pickled in `data`: lists, dicts, text and numbers. Tuples become lists.

    `packed` is the size of the file on disk, which sets the limits. It defaults to `len(data)`.
    """
    if not packed:
        packed = len(data)
    file = io.BytesIO(data)
    steps = iter(range(max_steps(packed)))  # one budget for all the pickles
    while file.tell() < len(data):
        try:
            value = _load_one(data, file, steps)
        except OthelloError:  # a ValueError too, but its message is already fit for the user
            raise
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
            raise OthelloError(
                f"the pickle is cut short or damaged at byte {file.tell()}"
            ) from None
        require_small(value, packed)
        yield value


def _load_one(data: bytes, file: io.BytesIO, steps: Iterator[int]) -> Any:
    """Run the pickle that starts at the file's position, and return its value.

    A pickle is a program for a stack machine, whose opcodes `pickletools` documents. `file` reads
    from `data`, and each instruction uses up one of `steps`.
    """
    stack: list[Any] = []  # the values since the last MARK
    stacks_below_marks: list[list[Any]] = []
    memo: dict[int, Any] = {}  # values that later instructions can refer to
    for _ in steps:
        if integers := _SMALL_INTEGERS.match(data, file.tell()):
            stack.extend(integers[0][1::2])  # the byte after each "K"
            file.seek(integers.end())
        opcode = _OPCODES[file.read(1)]
        name = opcode.name
        argument: Any = opcode.arg.reader(file) if opcode.arg else None

        if name == "MEMOIZE":
            memo[len(memo)] = stack[-1]
        elif name in ("BINPUT", "LONG_BINPUT", "PUT"):
            memo[argument] = stack[-1]
        elif name in ("BINGET", "LONG_BINGET", "GET"):
            stack.append(memo[argument])
        elif name == "EMPTY_LIST":
            stack.append([])
        elif name == "EMPTY_DICT":
            stack.append({})
        elif name == "MARK":
            stacks_below_marks.append(stack)
            stack = []
        elif name in ("APPENDS", "SETITEMS", "LIST", "TUPLE", "DICT"):
            # These put the values since the last MARK into a container, which some also create.
            items = stack
            stack = stacks_below_marks.pop()
            if name in ("LIST", "TUPLE"):
                stack.append([])
            elif name == "DICT":
                stack.append({})
            _fill(stack[-1], items)
        elif name in ("APPEND", "SETITEM"):
            n_items = 1 if name == "APPEND" else 2  # a value, or a key and a value
            items = _pop(stack, n_items)
            _fill(stack[-1], items)
        elif name in _TUPLE_LENGTHS:
            stack.append(_pop(stack, _TUPLE_LENGTHS[name]))
        elif name in _SCALARS:
            stack.append(argument)
        elif name in _CONSTANTS:
            stack.append(_CONSTANTS[name])
        elif name == "STOP":
            (value,) = stack + stacks_below_marks  # a ValueError unless exactly one is left
            return value
        elif name not in ("PROTO", "FRAME"):
            raise OthelloError(
                f"the pickle holds more than plain containers and numbers ({name} near byte "
                f"{file.tell()}), and loading it could run code. Save the games as plain lists."
            )
    raise OthelloError(_TOO_MUCH)


def _pop(stack: list[Any], count: int) -> list[Any]:
    """Remove the top `count` values, and return them in the order in which they were pushed."""
    values = [stack.pop() for _ in range(count)]
    values.reverse()
    return values


def _fill(container: Any, items: list[Any]) -> None:
    """Add items to a list, or alternating keys and values to a dict."""
    if isinstance(container, dict):
        keys = items[::2]
        values = items[1::2]
        container.update(zip(keys, values, strict=True))
    else:
        container.extend(items)


def require_small(value: Any, packed: int, size_of: Callable[[Any], int] = lambda _: 0) -> None:
    """Raise `OthelloError` if a loaded value is nested too deeply, or is too large for its file.

    A few bytes of pickle can refer to one list again and again. Such a list counts towards the size
    each time, but is visited only once at each depth. A string adds its length to the size, and any
    other item that is not a container adds `size_of(item)`.
    """
    max_size = _ITEMS_PER_STEP * max_steps(packed)
    size = 0
    # The containers at the current depth, and how often each is referred to, both by `id`.
    root = [value]
    containers: dict[int, Any] = {id(root): root}
    n_references = Counter([id(root)])
    for _ in range(MAX_NESTING + 1):
        inner_containers: dict[int, Any] = {}
        inner_references: Counter[int] = Counter()
        for container_id, container in containers.items():
            repeats = n_references[container_id]
            items = container
            if isinstance(container, dict):
                items = [*container.keys(), *container.values()]
            size += repeats * len(items)
            if set(map(type, items)) == {int}:  # the fast path, for a game as numbers
                continue
            for item in items:
                if isinstance(item, list | tuple | dict):
                    inner_containers[id(item)] = item
                    inner_references[id(item)] += repeats
                elif isinstance(item, str):
                    size += repeats * len(item)
                else:
                    size += repeats * size_of(item)
        require(size <= max_size, _TOO_MUCH)
        containers = inner_containers
        n_references = inner_references
    require(not containers, f"the pickle is nested deeper than the limit of {MAX_NESTING} levels")
