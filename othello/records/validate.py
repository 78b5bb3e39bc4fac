"""Checks the readers' games against the rules, many games at a time."""

from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from othello.engine.board import COLOUR_NAMES, other
from othello.engine.notation import MAX_MOVES, NAMES, PAD
from othello.engine.replay import check_games, explain_fault
from othello.records.notations.orientation import opens_mirrored
from othello.records.record import (
    EMPTY,
    GARBLED,
    ILLEGAL,
    OTHER_START,
    Block,
    Content,
    Game,
    Record,
    Skip,
)

_BATCH_SIZE = 10_000
_PAD_BYTE = b"\xff"  # PAD as an int8


class Checked(NamedTuple):
    """The result of checking one batch of records."""

    games: np.ndarray
    """(N, 60): the legal games."""
    skips: list[tuple[str, Skip]]
    """For each other record, in file order: its place in the file and the reason to skip it."""


def validate(items: Iterable[Record | Block]) -> Iterator[Checked]:
    """Check records and blocks against the rules, and yield the results in file order."""
    for _, same_type in groupby(items, type):
        # A batch holds only records or only blocks, so the games stay in order.
        while batch := list(islice(same_type, _BATCH_SIZE)):
            records = [item for item in batch if isinstance(item, Record)]
            if records:
                yield _check_records(records)
            for item in batch:
                if isinstance(item, Block):
                    yield _check_block(item)


def _check_records(records: list[Record]) -> Checked:
    games = np.full((len(records), MAX_MOVES), PAD, np.int8)
    written = {index: record.content for index, record in enumerate(records)}
    legal_games, skips = _check(games, written)
    return Checked(legal_games, [(records[index].place, skip) for index, skip in skips])


def _check_block(block: Block) -> Checked:
    legal_games, skips = _check(block.games, block.written)
    return Checked(legal_games, [(f"game {block.first + index}", skip) for index, skip in skips])


def _check(
    games: np.ndarray, written: dict[int, Content]
) -> tuple[np.ndarray, list[tuple[int, Skip]]]:
    """The legal games, and (index, skip) for each of the others, sorted by index.

    `games` is (N, 60). The `written` games are first copied into it, in place, at their indices.
    """
    padded = b"".join(map(_padded_squares, written.values()))
    games[list(written)] = np.frombuffer(padded, np.int8).reshape(-1, MAX_MOVES)
    faults, to_play = check_games(games)

    # Where a game has several reasons to be skipped, the last one found is kept.
    empty = np.flatnonzero(games[:, 0] == PAD).tolist()
    skips = dict.fromkeys(empty, Skip(EMPTY))
    for index in np.flatnonzero(faults >= 0).tolist():
        skips[index] = Skip(ILLEGAL, _explain(games[index]))
    for index, content in written.items():
        if isinstance(content, Skip):
            skips[index] = content
        elif isinstance(content, Game) and content.has_mirrored_board:
            skips[index] = Skip(OTHER_START)
        elif isinstance(content, Game) and _has_more_to_check(content):
            if faults[index] < 0:
                n_legal = min(len(content.squares), MAX_MOVES)
            else:
                n_legal = int(faults[index])
            if skip := _written_fault(content, to_play[index].tobytes(), n_legal):
                skips[index] = skip
    return np.delete(games, list(skips), axis=0), sorted(skips.items())


def _explain(game: np.ndarray) -> str:
    """Why a game is illegal, with a hint if it is a mirrored game among others."""
    fault = explain_fault(game)
    if opens_mirrored(game[game != PAD].tolist()):
        return f"{fault} (this game fits the other setting of --mirror)"
    return fault


def _padded_squares(content: Content) -> bytes:
    """A game's squares, cut or padded to 60 bytes. Anything else gives only padding."""
    squares = content.squares if isinstance(content, Game) else b""
    return squares[:MAX_MOVES].ljust(MAX_MOVES, _PAD_BYTE)


def _has_more_to_check(game: Game) -> bool:
    """Whether the record says more than its first 60 squares, which are all that is replayed."""
    return bool(game.passes or game.colours) or len(game.squares) > MAX_MOVES


def _written_fault(game: Game, to_play: bytes, n_legal: int) -> Skip | None:
    """A written pass, colour or 61st move that breaks the rules, if there is one.

    Only the first `n_legal` moves, which replay legally, are checked. `to_play[t]` is the side to
    play after t moves, or 0 once the game is over.
    """
    if skip := _illegal_pass(game, to_play, n_legal):
        return skip
    if skip := _wrong_colour(game, to_play, n_legal):
        return skip
    if n_legal == MAX_MOVES and len(game.squares) > MAX_MOVES:
        name = NAMES[game.squares[MAX_MOVES]]
        return Skip(GARBLED, f"move {MAX_MOVES + 1}: {name} comes after the board is full")
    return None


def _illegal_pass(game: Game, to_play: bytes, n_legal: int) -> Skip | None:
    """The first written pass that was not forced.

    Dropping a written pass unchecked would turn an illegal game into a different, legal game.
    """
    if not game.squares:
        return None
    for index, n_moves in enumerate(game.passes):
        if n_moves > n_legal:
            continue
        if not to_play[n_moves]:  # either side may pass once the game is over
            continue
        is_forced = n_moves > 0 and to_play[n_moves] == to_play[n_moves - 1]
        is_repeated = index > 0 and game.passes[index - 1] == n_moves
        if not is_forced or is_repeated:
            side = COLOUR_NAMES[to_play[n_moves]]
            return Skip(ILLEGAL, f"move {n_moves + 1}: the pass is illegal: {side} has a move")
    return None


def _wrong_colour(game: Game, to_play: bytes, n_legal: int) -> Skip | None:
    """The first move that the record gives to the side that is not to play."""
    for move, colour in enumerate(game.colours[:n_legal]):
        if colour != to_play[move]:
            name = NAMES[game.squares[move]]
            given = COLOUR_NAMES[colour]
            due = COLOUR_NAMES[other(colour)]
            return Skip(
                ILLEGAL, f"move {move + 1}: {name} is given to {given}, but {due} is to play"
            )
    return None
