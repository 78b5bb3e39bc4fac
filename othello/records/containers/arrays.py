"""Reads arrays with one game in each row: `.npy` files, and `.bin` shards with no manifest."""

import tokenize
import warnings
from collections.abc import Iterator

import numpy as np

from othello.engine.notation import MAX_MOVES, PAD
from othello.records.containers.wrappers import records_in
from othello.records.limits import SAMPLE
from othello.records.notations.movetext import OPENINGS
from othello.records.notations.numbers import CODES, MIRRORED_CODES, Code, choose
from othello.records.notations.orientation import N_TELLING_MOVES, is_legal_either_way
from othello.records.record import Item, NoGamesError, Source
from othello.support.errors import OthelloError, require

NPY_MAGIC = b"\x93NUMPY"

_MAX_WIDTH = 128
"""The most numbers in a row: a game with its passes, padded."""
_USUAL_NUMBERINGS = ("squares", "li")
_MIN_OPENING_SHARE = 0.45
"""An array holds games if more than this share of its non-empty rows start legally."""
_SHARD_GAMES_CHECKED = 3
_MAX_EXAMPLE_GAMES = 100
"""How many rows of an unreadable flat array are passed on to `resembles_games`."""


def read_npy(source: Source) -> Iterator[Item]:
    """Yield the games in a `.npy` file of numbers or of text."""
    shape, fortran_order, dtype = _npy_header(source)
    require(not dtype.hasobject, "it holds pickled objects, and loading them could run code")
    is_text = dtype.kind == "U"
    is_numeric = dtype.kind in "iuf"
    is_too_wide = len(shape) > 1 and _width(shape) > _MAX_WIDTH
    if not is_text and (not is_numeric or is_too_wide):
        raise NoGamesError(f"it is an array of {dtype} {shape}, not of integers (N, 60)")

    n_values = np.prod(shape, dtype=object)  # Python's integers, which cannot overflow
    expected = source.file.tell() + dtype.itemsize * n_values
    require(source.size == expected, f"it is cut short or damaged: {expected} bytes expected")
    values = np.frombuffer(source.file.read(), dtype)
    values = values.reshape(shape, order="F" if fortran_order else "C")
    if is_text:
        yield from records_in([values.tolist()], source)
    else:
        yield from games_of(values, source)


def read_bin(source: Source) -> Iterator[Item]:
    """Yield the games in a shard, which is 60 int8 squares a game, with no header."""
    first_moves = source.head(_SHARD_GAMES_CHECKED * MAX_MOVES)[::MAX_MOVES]
    if not OPENINGS.intersection(first_moves) and not is_shard(source.head(MAX_MOVES)):
        head = np.frombuffer(source.head(_MAX_EXAMPLE_GAMES * MAX_MOVES), np.int8)
        raise NoGamesError(
            "it does not start with an opening move, as a shard does", _example_games(head)
        )
    require(
        source.size % MAX_MOVES == 0,
        f"it is cut short or not a shard: {source.size} bytes is not a multiple of 60",
    )
    games = np.frombuffer(source.file.read(), np.int8).reshape(-1, MAX_MOVES)
    yield from CODES["squares"].blocks(games)


def is_shard(head: bytes) -> bool:
    """Whether a file starts with a legal game of two moves or more, in a shard's layout."""
    if len(head) < MAX_MOVES:
        return False
    game = np.frombuffer(head[:MAX_MOVES], np.int8)
    if game.min() < PAD or game.max() >= 64 or game[1] == PAD:
        return False
    return is_legal_either_way(game.tolist())


def games_of(array: np.ndarray, source: Source) -> Iterator[Item]:
    """Decode an array of whole numbers, shaped (..., moves) or (..., moves, 1), into blocks.

    NaN counts as padding. Raises `NoGamesError` if the rows are not games in any numbering.
    """
    if array.dtype.kind == "f":
        values = np.nan_to_num(array, nan=PAD)
        is_whole = np.array_equal(values, values.round())
    else:
        values = array
        is_whole = array.dtype.kind in "iu"

    width = _width(array.shape)
    if not is_whole or array.size == 0 or width > _MAX_WIDTH:
        reason = f"it is an array of {array.dtype} {array.shape}, not of integers (N, 60)"
        if is_whole and array.ndim == 1:  # perhaps many games, end to end
            raise NoGamesError(reason, _example_games(values))
        raise NoGamesError(reason)

    games = values.reshape(-1, width)
    first_games = games[:SAMPLE].tolist()
    if not _holds_games(first_games):
        raise NoGamesError("its rows open no games, in any numbering", first_games)
    return choose(first_games, source.tokens, _USUAL_NUMBERINGS, source.mirror).blocks(games)


def _holds_games(rows: list[list[float]]) -> bool:
    """Whether the rows start legally in some numbering. A rarer reading needs more evidence."""
    for name, code in CODES.items():
        if _start_legally(rows, code, min_legal=1 if name in _USUAL_NUMBERINGS else 3):
            return True
    return any(_start_legally(rows, code, N_TELLING_MOVES) for code in MIRRORED_CODES.values())


def _start_legally(games: list[list[float]], code: Code, min_legal: int) -> bool:
    """Whether enough of the games start with `min_legal` legal moves, or are legal throughout."""
    _, lengths, n_legal = code.replay(games)
    is_legal_throughout = (n_legal == lengths) & (lengths > 1)
    starts_legally = (n_legal >= min_legal) | is_legal_throughout
    return bool(np.sum(starts_legally) > _MIN_OPENING_SHARE * np.sum(lengths > 0))


def _example_games(flat: np.ndarray) -> list[list[int]]:
    """The start of a flat array, cut into lists of 60 numbers."""
    n_games = min(_MAX_EXAMPLE_GAMES, len(flat) // MAX_MOVES)
    return flat[: n_games * MAX_MOVES].reshape(-1, MAX_MOVES).tolist()


def _width(shape: tuple[int, ...]) -> int:
    """The length of the axis along which the moves lie."""
    if not shape:
        return 1
    if len(shape) > 2 and shape[-1] == 1:
        return shape[-2]
    return shape[-1]


def _npy_header(source: Source) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Read (shape, whether in Fortran order, dtype). Leaves the file at the start of the data."""
    try:
        with warnings.catch_warnings(action="ignore"):
            version = np.lib.format.read_magic(source.file)
            if version == (1, 0):
                return np.lib.format.read_array_header_1_0(source.file)
            return np.lib.format.read_array_header_2_0(source.file)
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError):
        raise OthelloError("it is not a .npy file, or its header is damaged") from None
