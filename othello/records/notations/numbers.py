"""Moves as numbers. A file's numbering is the one in which its games replay legally."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, dropwhile, islice
from typing import Any, NamedTuple

import numpy as np

from othello.data.numberings import NUMBERINGS, Numbering
from othello.data.shards import SHARD_GAMES
from othello.engine.notation import MAX_MOVES, PAD, to_array
from othello.engine.replay import check_games
from othello.records.limits import SAMPLE
from othello.records.notations.movetext import OPENINGS
from othello.records.record import (
    Block,
    Game,
    GarbledError,
    Item,
    Numbers,
    Record,
    attempt,
)
from othello.support.errors import notice, require

_ODD = 127


class Code(NamedTuple):
    squares: dict[Any, int]
    """By their numbers."""
    blanks: tuple[int | None, ...]
    """Padding before or after the moves, and among them a pass, which must then be forced."""
    meaning: str

    @classmethod
    def of(cls, name: str, numbering: Numbering) -> "Code":
        kind = "a square" if name == "squares" else f"a token of the numbering {name}"
        return cls(
            dict(enumerate(numbering.squares.tolist(), start=numbering.first)),
            (None, *numbering.padding, *numbering.passes),
            f"{kind} ({numbering.first} to {numbering.end - 1})",
        )

    def game(self, numbers: Sequence[Any]) -> Game:
        squares, passes = bytearray(), []
        for number in numbers:
            if number in self.squares:
                squares.append(self.squares[number])
            elif number in self.blanks:
                passes.append(len(squares))
            else:
                raise GarbledError(f"move {len(squares) + 1}: {number} is not {self.meaning}")
        return Game(bytes(squares), tuple(each for each in passes if 0 < each < len(squares)))

    def blocks(self, rows: np.ndarray) -> Iterator[Block]:
        """All at once, but for the rows that have a pass or a fault."""
        table = np.full(512, _ODD, np.int8)  # by number + 256; both ends stay odd
        table[[number + 256 for number in self.squares]] = list(self.squares.values())
        table[[number + 256 for number in self.blanks if number is not None]] = PAD
        for first in range(0, len(rows), SHARD_GAMES):
            part = rows[first : first + SHARD_GAMES]
            games = table[(part.astype(np.float32).clip(-256, 255) + 256).astype(np.intp)]
            is_odd = (games == _ODD) | np.maximum.accumulate(games == PAD, axis=1) & (games != PAD)
            odd = np.flatnonzero(is_odd.any(axis=1) | (games[:, MAX_MOVES:] != PAD).any(axis=1))
            games[odd] = PAD
            written = {i: attempt("", self.game, part[i].tolist()).content for i in odd.tolist()}
            yield Block(first + 1, to_array(games[:, :MAX_MOVES]), written)

    def replay(self, rows: Iterable[Sequence[Any]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The games, their lengths, and how many moves of each are legal before any fault."""
        moves = [[x for x in row if x not in self.blanks][:MAX_MOVES] for row in rows]
        games = to_array([[self.squares.get(x, 27) for x in row] for row in moves])  # d4 is taken
        lengths, faults = (games != PAD).sum(axis=1), check_games(games).faults
        return games, lengths, np.where(faults < 0, lengths, faults)


CODES = {name: Code.of(name, numbering) for name, numbering in NUMBERINGS.items()}


def opens_legally(numbers: Sequence[Any]) -> bool:
    """Whether there are two moves or more, and the first four are legal in some numbering."""
    for code in CODES.values():
        moves = list(islice(dropwhile(code.blanks.__contains__, numbers), 4))
        if moves and code.squares.get(moves[0]) in OPENINGS:
            _, length, sound = code.replay([moves])
            if 1 < length[0] == sound[0]:
                return True
    return False


def choose(rows: Sequence[Sequence[Any]], tokens: str | None, usual: Sequence[str]) -> Code:
    """The numbering that fits best. A tie that matters goes only to one of the `usual`."""
    if tokens:
        return CODES[tokens]
    found = {name: code.replay(rows) for name, code in CODES.items()}
    scores = {
        name: (np.sum((sound == lengths) & (sound > 0)), sound.sum())
        for name, (_, lengths, sound) in found.items()
    }
    best, *tied = (name for name in scores if scores[name] == max(scores.values()))
    for other in tied:
        if scores[best][0] and not np.array_equal(found[best][0], found[other][0]):
            doubt = f"the numberings {best} and {other} fit equally well, and give different games"
            require(best in usual, f"{doubt}: choose one with --tokens")
            notice(f"Reading numbers as --tokens {best}, though {doubt}")
    return CODES[best]


def decoded(items: Iterator[Item], tokens: str | None) -> Iterator[Item]:
    """A file's items, with a game in place of each list of numbers."""

    def numbers(item: Item) -> Sequence[Any] | None:
        is_numbers = isinstance(item, Record) and isinstance(item.content, Numbers)
        return item.content.values if is_numbers else None  # type: ignore[union-attr]

    for item in items:
        if numbers(item) is not None:
            ahead = [item, *islice(items, SAMPLE)]
            code = choose([numbers(each) or () for each in ahead], tokens, ["squares"])
            for each in chain(ahead, items):
                values = numbers(each)
                yield each if values is None else attempt(each.place, code.game, values)  # type: ignore[union-attr]
        else:
            yield item
