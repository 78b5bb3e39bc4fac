"""Reads cases in the form of Li et al.'s `intervention_benchmark.pkl`, as a pickle or as JSON."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from othello import BLACK, EMPTY, Board, parse_square, square_name, to_array
from othello.engine.notation import CONTEXT, to_squares
from othello.engine.rules import STANDARD, Rules
from othello.records.containers.pickles import load_plain
from othello.records.limits import MAX_PICKLE
from othello.support.errors import OthelloError, require
from probing.analyses.interventions.cases import Cases

_FORM = "a list of cases, each with history (the moves) and pos_int (the square of the disc)"


def read_cases(path: Path, rules: Rules = STANDARD) -> Cases:
    """Flips. `history` is squares or a transcript, and `pos_int` a square or its name. `ori_color`,
    2 for a black disc and 0 for a white one, is checked where it is given."""
    require(path.is_file(), f"{path}: no such file of cases")
    require(path.stat().st_size <= MAX_PICKLE, f"{path} is larger than {MAX_PICKLE:,} bytes")
    try:
        entries = _load(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise OthelloError(f"{path} cannot be read as {_FORM}: {error}") from None
    require(entries, f"{path} holds no cases")
    found = []
    for number, entry in enumerate(entries, start=1):
        try:
            found.append(_case(entry, rules))
        except OthelloError as error:
            raise OthelloError(f"{path}, case {number}: {error}") from None
    games, squares = zip(*found, strict=True)
    return Cases(to_array(games), np.array(squares), "flip", rules)


def _load(content: bytes) -> list[Any]:
    if content.startswith((b"\x80", b"(")):
        values = list(load_plain(content))
    else:
        text = content.decode(json.detect_encoding(content)).strip()
        values, decoder = [], json.JSONDecoder()
        while text:  # one value, or one a line
            value, end = decoder.raw_decode(text)
            values.append(value)
            text = text[end:].lstrip()
    return [entry for value in values for entry in (value if isinstance(value, list) else [value])]


def _case(entry: Any, rules: Rules) -> tuple[list[int], int]:
    require(isinstance(entry, dict) and {"history", "pos_int"} <= entry.keys(), f"expected {_FORM}")
    history, colour = entry["history"], entry.get("ori_color")
    require(isinstance(history, str | list), "history must be a list of squares or a transcript")
    moves = to_squares(history) if isinstance(history, str) else list(map(_square, history))
    require(1 <= len(moves) <= CONTEXT, f"history has {len(moves)} moves, not 1 to {CONTEXT}")
    square = _square(entry["pos_int"])
    disc = Board.from_moves(moves, rules).cells[square]
    require(disc != EMPTY, f"there is no disc on {square_name(square)} (square {square})")
    expected, name = (2, "black") if disc == BLACK else (0, "white")
    require(
        colour in (None, expected),
        f"ori_color is {colour!r}, but the disc on {square_name(square)} is {name} ({expected})",
    )
    return moves, square


def _square(value: Any) -> int:
    if isinstance(value, str):
        return parse_square(value.strip())
    is_square = type(value) in (int, float) and value in range(64)
    require(is_square, f"{str(value)[:40]} is not a square: squares run from 0 to 63")
    return int(value)
