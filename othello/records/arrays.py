"""Arrays of games: `.npy` files of squares or of Li's tokens, and bare `.bin` shards."""

import tokenize
import warnings
from collections.abc import Iterator

import numpy as np

from othello.data.shards import SHARD_GAMES
from othello.data.vocabulary import LI_TO_TOKEN, to_li_tokens
from othello.engine.notation import MAX_MOVES, PAD, to_array
from othello.engine.replay import check_games
from othello.errors import OthelloError, require
from othello.records.movetext import OPENINGS
from othello.records.record import GARBLED, Block, Item, NoGamesError, Skip, Source

NPY_MAGIC = b"\x93NUMPY"
_SQUARES = {square: square for square in range(64)} | {PAD: PAD, -100: PAD}
_LI_TOKENS = dict(enumerate((LI_TO_TOKEN - 1).tolist()))
_INVALID = 127


def read_npy(source: Source) -> Iterator[Item]:
    shape, fortran_order, dtype = _npy_header(source)
    require(not dtype.hasobject, "it holds pickled objects, and loading them could run code")
    if dtype.kind not in "iuf" or len(shape) not in (1, 2) or not 0 < shape[-1] <= MAX_MOVES:
        raise NoGamesError(f"it is an array of {dtype} {shape}, not of integers (N, 60)")
    expected = source.file.tell() + dtype.itemsize * shape[0] * (shape[1] if shape[1:] else 1)
    require(source.size == expected, f"it is cut short or damaged: {expected} bytes expected")
    values = np.frombuffer(source.file.read(), dtype)
    values = np.atleast_2d(values.reshape(shape, order="F" if fortran_order else "C"))
    if dtype.kind == "f" and not np.array_equal(values, values.round()):
        raise NoGamesError(f"it is an array of {dtype} {shape}, not of integers (N, 60)")
    # The four openings are 19, 26, 37 and 44 as squares, but 20, 27, 34 and 41 as Li's tokens.
    openings = np.array(list(OPENINGS))
    as_squares, as_tokens = (
        np.isin(values[:, 0], each).sum() for each in (openings, to_li_tokens(openings))
    )
    if not as_squares and not as_tokens:
        raise NoGamesError("no row starts with an opening move, as a square or as Li's token")
    if as_tokens > as_squares:
        yield from blocks(values, _LI_TOKENS, "one of Li's tokens (0 to 60)")
    else:
        yield from blocks(values, _SQUARES, "a square (0 to 63, or -1 for padding)")


def read_bin(source: Source) -> Iterator[Item]:
    if not OPENINGS.intersection(source.head(3 * MAX_MOVES)[::MAX_MOVES]):
        raise NoGamesError("it does not start with an opening move, as a shard does")
    require(
        source.size % MAX_MOVES == 0,
        f"it is cut short or not a shard: {source.size} bytes is not a multiple of 60",
    )
    values = np.frombuffer(source.file.read(), np.int8).reshape(-1, MAX_MOVES)
    yield from blocks(values, _SQUARES, "a square (0 to 63, or -1 for padding)")


def is_shard(head: bytes) -> bool:
    """Whether the file starts with a legal game of two moves or more, in a shard's layout."""
    game = np.frombuffer(head[:MAX_MOVES], np.int8)[None]
    in_range = game.size == MAX_MOVES and game.min() >= PAD and game.max() < 64
    return bool(in_range and game[0, 1] != PAD and check_games(game).faults[0] < 0)


def blocks(values: np.ndarray, codes: dict[int, int], meaning: str) -> Iterator[Block]:
    """Decode rows of move codes. `codes` gives each code's square, and `meaning` what a code is."""
    table = np.full(512, _INVALID, np.int8)  # by code + 256; both ends stay invalid
    table[np.array(list(codes)) + 256] = list(codes.values())
    for first in range(0, len(values), SHARD_GAMES):
        rows = values[first : first + SHARD_GAMES]
        games = table[(rows.astype(np.float32).clip(-256, 255) + 256).astype(np.intp)]
        after_padding = np.maximum.accumulate(games == PAD, axis=1) & (games != PAD)
        wrong = (games == _INVALID) | after_padding
        skips = {}
        for row in np.flatnonzero(wrong.any(axis=1)).tolist():
            move = int(wrong[row].argmax())
            fault = f"is not {meaning}" if games[row, move] == _INVALID else "follows the padding"
            skips[row] = Skip(GARBLED, f"move {move + 1}: the value {rows[row, move]} {fault}")
            games[row] = PAD
        yield Block(first + 1, to_array(games), skips)


def _npy_header(source: Source) -> tuple[tuple[int, ...], bool, np.dtype]:
    try:
        with warnings.catch_warnings(action="ignore"):
            if np.lib.format.read_magic(source.file) == (1, 0):
                return np.lib.format.read_array_header_1_0(source.file)
            return np.lib.format.read_array_header_2_0(source.file)
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError):
        raise OthelloError("it is not a .npy file, or its header is damaged") from None
