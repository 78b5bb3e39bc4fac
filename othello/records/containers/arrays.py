"""Arrays of games, a row each: `.npy` files and bare `.bin` shards."""

import tokenize
import warnings
from collections.abc import Iterator

import numpy as np

from othello.engine.notation import MAX_MOVES, PAD
from othello.engine.replay import check_games
from othello.records.containers.pickles import records_in
from othello.records.limits import SAMPLE
from othello.records.notations.movetext import OPENINGS
from othello.records.notations.numbers import CODES, choose
from othello.records.record import Item, NoGamesError, Source
from othello.support.errors import OthelloError, require

NPY_MAGIC = b"\x93NUMPY"
_WIDEST = 128  # a game with its passes, padded


def read_npy(source: Source) -> Iterator[Item]:
    shape, fortran_order, dtype = _npy_header(source)
    require(not dtype.hasobject, "it holds pickled objects, and loading them could run code")
    if dtype.kind not in "iufU" or (
        _width(shape) > _WIDEST and len(shape) > 1 and dtype.kind != "U"
    ):
        raise NoGamesError(f"it is an array of {dtype} {shape}, not of integers (N, 60)")
    expected = source.file.tell() + dtype.itemsize * np.prod(shape, dtype=object)
    require(source.size == expected, f"it is cut short or damaged: {expected} bytes expected")
    values = np.frombuffer(source.file.read(), dtype)
    values = values.reshape(shape, order="F" if fortran_order else "C")
    if dtype.kind == "U":
        yield from records_in([values.tolist()], source)
    else:
        yield from games_of(values, source)


def read_bin(source: Source) -> Iterator[Item]:
    if not OPENINGS.intersection(source.head(3 * MAX_MOVES)[::MAX_MOVES]):
        raise NoGamesError(
            "it does not start with an opening move, as a shard does",
            _as_rows(np.frombuffer(source.head(6000), np.int8)),
        )
    require(
        source.size % MAX_MOVES == 0,
        f"it is cut short or not a shard: {source.size} bytes is not a multiple of 60",
    )
    values = np.frombuffer(source.file.read(), np.int8).reshape(-1, MAX_MOVES)
    yield from CODES["squares"].blocks(values)


def is_shard(head: bytes) -> bool:
    """Whether the file starts with a legal game of two moves or more, in a shard's layout."""
    game = np.frombuffer(head[:MAX_MOVES], np.int8)[None]
    in_range = game.size == MAX_MOVES and game.min() >= PAD and game.max() < 64
    return bool(in_range and game[0, 1] != PAD and check_games(game).faults[0] < 0)


def _as_rows(flat: np.ndarray) -> list[list[int]]:
    return flat[: min(100, len(flat) // MAX_MOVES) * MAX_MOVES].reshape(-1, MAX_MOVES).tolist()


def _width(shape: tuple[int, ...]) -> int:
    return (1, *shape)[-2 if len(shape) > 2 and shape[-1] == 1 else -1]


def games_of(array: np.ndarray, source: Source) -> Iterator[Item]:
    width, kind = _width(array.shape), array.dtype.kind
    values = np.nan_to_num(array, nan=PAD) if kind == "f" else array
    is_whole = kind in "iu" or (kind == "f" and np.array_equal(values, values.round()))
    if not (is_whole and array.size and width <= _WIDEST):
        raise NoGamesError(
            f"it is an array of {array.dtype} {array.shape}, not of integers (N, 60)",
            _as_rows(values) if is_whole and array.ndim == 1 else (),
        )
    rows = values.reshape(-1, width)
    first = rows[:SAMPLE].tolist()
    for name, code in CODES.items():
        _, lengths, sound = code.replay(first)
        opens = sound >= (1 if name in ("squares", "li") else 3)
        if np.sum(opens | (sound == lengths) & (lengths > 1)) > 0.45 * np.sum(lengths > 0):
            return choose(first, source.tokens, ["squares", "li"]).blocks(rows)
    raise NoGamesError("its rows open no games, in any numbering", first)


def _npy_header(source: Source) -> tuple[tuple[int, ...], bool, np.dtype]:
    try:
        with warnings.catch_warnings(action="ignore"):
            if np.lib.format.read_magic(source.file) == (1, 0):
                return np.lib.format.read_array_header_1_0(source.file)
            return np.lib.format.read_array_header_2_0(source.file)
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError):
        raise OthelloError("it is not a .npy file, or its header is damaged") from None
