"""Checks what the readers found against the rules, many games at a time."""

from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from othello.engine.board import COLOUR_NAMES, other
from othello.engine.notation import MAX_MOVES, NAMES, PAD
from othello.engine.replay import check_games, explain_fault
from othello.records.record import EMPTY, GARBLED, ILLEGAL, Block, Content, Game, Record, Skip

_BATCH = 10_000


class Checked(NamedTuple):
    games: np.ndarray
    """(N, 60): the legal games."""
    skips: list[tuple[str, Skip]]
    """The place and the reason of each other record, in order."""


def validate(items: Iterable[Record | Block]) -> Iterator[Checked]:
    for _, run in groupby(items, type):
        while batch := list(islice(run, _BATCH)):
            if records := [item for item in batch if isinstance(item, Record)]:
                games = np.full((len(records), MAX_MOVES), PAD, np.int8)
                kept, skips = _check(games, dict(enumerate(each.content for each in records)))
                yield Checked(kept, [(records[row].place, skip) for row, skip in skips])
            for first, games, written in (item for item in batch if isinstance(item, Block)):
                kept, skips = _check(games, written)
                yield Checked(kept, [(f"game {first + row}", skip) for row, skip in skips])


def _check(
    games: np.ndarray, written: dict[int, Content]
) -> tuple[np.ndarray, list[tuple[int, Skip]]]:
    """The `written` games go into their rows first."""
    rows = (
        each.squares[:MAX_MOVES] if isinstance(each, Game) else b"" for each in written.values()
    )
    padded = b"".join(row.ljust(MAX_MOVES, b"\xff") for row in rows)
    games[list(written)] = np.frombuffer(padded, np.int8).reshape(-1, MAX_MOVES)
    faults, to_play = check_games(games)
    skips = dict.fromkeys(np.flatnonzero(games[:, 0] == PAD).tolist(), Skip(EMPTY))
    skips |= {
        row: Skip(ILLEGAL, explain_fault(games[row]))
        for row in np.flatnonzero(faults >= 0).tolist()
    }
    for row, content in written.items():
        if isinstance(content, Skip):
            skips[row] = content
        elif isinstance(content, Game) and (
            content.passes or content.colours or content.squares[MAX_MOVES:]
        ):
            sound = len(content.squares) if faults[row] < 0 else int(faults[row])
            if fault := _written_fault(content, to_play[row].tobytes(), min(sound, MAX_MOVES)):
                skips[row] = fault
    return np.delete(games, list(skips), axis=0), sorted(skips.items())


def _written_fault(game: Game, to_play: bytes, sound: int) -> Skip | None:
    """A pass or a colour that the record gives and the rules deny, in its first `sound` moves.

    Dropping a written pass unchecked would turn an illegal game into a different, legal one.
    """
    for i, moves in enumerate(game.passes):
        if not game.squares or moves > sound or not to_play[moves]:  # anyone may pass at the end
            continue
        forced = moves > 0 and to_play[moves] == to_play[moves - 1]
        if not forced or (i and game.passes[i - 1] == moves):
            side = COLOUR_NAMES[to_play[moves]]
            return Skip(ILLEGAL, f"move {moves + 1}: the pass is illegal: {side} has a move")
    for move, colour in enumerate(game.colours[:sound]):
        if colour != to_play[move]:
            given, due = COLOUR_NAMES[colour], COLOUR_NAMES[other(colour)]
            name = NAMES[game.squares[move]]
            return Skip(
                ILLEGAL, f"move {move + 1}: {name} is given to {given}, but {due} is to play"
            )
    if sound == MAX_MOVES < len(game.squares):
        return Skip(GARBLED, f"move 61: {NAMES[game.squares[60]]} comes after the board is full")
    return None
