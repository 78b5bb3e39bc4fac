"""Reads cases in the form of Li et al.'s `intervention_benchmark.pkl`, as a pickle or as JSON."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from othello import BLACK, EMPTY, Board, parse_square, square_name, to_array
from othello.engine.notation import CONTEXT, to_squares
from othello.engine.rules import STANDARD, Rules
from othello.records.containers.pickles import load_plain
from othello.records.limits import MAX_WHOLE_FILE
from othello.support.errors import OthelloError, require
from othello.support.text import decode
from probing.analyses.interventions.cases import Cases

_FORM = "a list of cases, each with history (the moves) and pos_int (the square of the disc)"
_PICKLE_STARTS = (b"\x80", b"(")

# The values of `ori_color` in Li et al.'s file.
_BLACK_CODE = 2
_WHITE_CODE = 0


def read_cases(path: Path, rules: Rules = STANDARD) -> Cases:
    """Read a file of discs to flip. Each entry is a dict with these keys:

    - `history`: the moves so far, as a list of squares or as a transcript;
    - `pos_int`: the disc's square, as a number or a name;
    - `ori_color`, which is optional: 2 for a black disc and 0 for a white disc. It is checked
      against the board.

    A number may also be written as text.
    """
    require(path.is_file(), f"{path}: no such file of cases")
    require(
        path.stat().st_size <= MAX_WHOLE_FILE, f"{path} is larger than {MAX_WHOLE_FILE:,} bytes"
    )
    try:
        entries = _load_entries(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise OthelloError(f"{path} cannot be read as {_FORM}: {error}") from None
    require(entries, f"{path} holds no cases")

    games = []
    squares = []
    for number, entry in enumerate(entries, start=1):
        try:
            moves, square = _parse_entry(entry, rules)
        except OthelloError as error:
            raise OthelloError(f"{path}, case {number}: {error}") from None
        games.append(moves)
        squares.append(square)
    return Cases(to_array(games), np.array(squares), "flip", rules)


def _load_entries(content: bytes) -> list[Any]:
    """The file's entries. Each top-level value is either an entry or a list of entries."""
    is_pickle = content.startswith(_PICKLE_STARTS)
    values = list(load_plain(content)) if is_pickle else _json_values(content)
    entries = []
    for value in values:
        if isinstance(value, list):
            entries.extend(value)
        else:
            entries.append(value)
    return entries


def _json_values(content: bytes) -> list[Any]:
    """The top-level values of a JSON file, which has one, or of JSON Lines, which has many."""
    text = str(decode(content)).strip()
    decoder = json.JSONDecoder()
    values = []
    while text:
        value, end = decoder.raw_decode(text)
        values.append(value)
        text = text[end:].lstrip()
    return values


def _parse_entry(entry: Any, rules: Rules) -> tuple[list[int], int]:
    """Check one entry, and return its moves and the square of its disc."""
    require(isinstance(entry, dict) and {"history", "pos_int"} <= entry.keys(), f"expected {_FORM}")
    moves = _parse_history(entry["history"])
    square = _as_square(entry["pos_int"])
    disc = Board.from_moves(moves, rules).cells[square]
    require(disc != EMPTY, f"there is no disc on {square_name(square)} (square {square})")

    given_code = _as_colour_code(entry.get("ori_color"))
    code = _BLACK_CODE if disc == BLACK else _WHITE_CODE
    colour = "black" if disc == BLACK else "white"
    require(
        given_code in (None, code),
        f"ori_color is {given_code}, but the disc on {square_name(square)} is {colour} ({code})",
    )
    return moves, square


def _parse_history(history: Any) -> list[int]:
    require(isinstance(history, str | list), "history must be a list of squares or a transcript")
    if isinstance(history, str):
        moves = to_squares(history)
    else:
        moves = [_as_square(move) for move in history]
    require(1 <= len(moves) <= CONTEXT, f"history has {len(moves)} moves, not 1 to {CONTEXT}")
    return moves


def _as_colour_code(value: Any) -> int | None:
    if value is None:
        return None
    code = _as_number(value)
    require(
        code in (_BLACK_CODE, _WHITE_CODE),
        f"ori_color must be {_BLACK_CODE} for black or {_WHITE_CODE} for white, not "
        f"{str(value)[:40]}",
    )
    return code


def _as_square(value: Any) -> int:
    square = _as_number(value)
    if square is None and isinstance(value, str):
        return parse_square(value.strip())
    if square is None or square not in range(64):
        raise OthelloError(f"{str(value)[:40]} is not a square: squares run from 0 to 63")
    return square


def _as_number(value: Any) -> int | None:
    """The whole number in 2, 2.0, "2" or "2.0". None for anything else, even True."""
    if isinstance(value, str):
        digits = re.fullmatch(r"\s*([0-9]{1,9})(\.0*)?\s*", value)
        return int(digits[1]) if digits else None
    if type(value) is int or (type(value) is float and value.is_integer()):
        return int(value)
    return None
