"""A readable board, for notebooks and as the oracle of the bitboard kernels."""

from __future__ import annotations

from dataclasses import dataclass

from othello.engine.drawing import board_svg
from othello.engine.notation import Moves, parse_square, square_name, to_squares
from othello.engine.rules import STANDARD, Rules, checked
from othello.support.errors import OthelloError

EMPTY, BLACK, WHITE = 0, 1, 2
COLOUR_NAMES = {BLACK: "Black", WHITE: "White"}

OFF_BOARD = "#"

_SYMBOLS = ".XO"
_DIRECTIONS = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right]


class IllegalMoveError(OthelloError):
    """A move that the rules do not allow."""


def other(colour: int) -> int:
    return BLACK + WHITE - colour


@dataclass(frozen=True, repr=False)
class Board:
    """An immutable position; `Board()` is the start.

    Forced passes are played at once, so `to_play` has a move unless the game is over.
    """

    cells: tuple[int, ...] = ()
    """EMPTY, BLACK or WHITE for each of the 64 squares."""
    to_play: int = BLACK
    rules: Rules = STANDARD

    def __post_init__(self) -> None:
        if not len(self.cells):
            black, white = checked(self.rules).start
            start = tuple(BLACK * (i in black) + WHITE * (i in white) for i in range(64))
            object.__setattr__(self, "cells", start)
        if not self._can_move(self.to_play) and self._can_move(other(self.to_play)):
            object.__setattr__(self, "to_play", other(self.to_play))

    @classmethod
    def from_moves(cls, moves: Moves, rules: Rules = STANDARD) -> Board:
        """The position after a game's moves, as in `Board.from_moves("f5d6c3")`."""
        board = cls(rules=rules)
        for number, square in enumerate(to_squares(moves), start=1):
            try:
                board = board.play(square)
            except OthelloError as error:
                raise IllegalMoveError(f"move {number}: {error}") from None
        return board

    @classmethod
    def from_diagram(cls, diagram: str, to_play: int = BLACK, rules: Rules | None = None) -> Board:
        """Read 64 symbols, row 1 first: X is black, O is white and . is empty. A 6 x 6 board has #
        all round it."""
        symbols = "".join(diagram.split()).upper()
        rules = rules or Rules(board_size=6 if OFF_BOARD in symbols else 8)
        if len(symbols) != 64 or any(
            symbol not in (_SYMBOLS if square in rules.squares else OFF_BOARD)
            for square, symbol in enumerate(symbols)
        ):
            raise OthelloError(
                "a diagram is 64 symbols: X for black, O for white and . for empty"
                + ", with # all round a 6 x 6 board" * (rules.board_size == 6)
            )
        return cls(tuple(max(EMPTY, _SYMBOLS.find(symbol)) for symbol in symbols), to_play, rules)

    def flips(self, square: int, colour: int | None = None) -> list[int]:
        """The discs that would turn, or be removed, if `colour` (by default, the side to play) took
        the square."""
        colour = colour or self.to_play
        if not self._is_free(square):
            return []
        turned: set[int] = set()
        for down, right in _DIRECTIONS:
            run: list[int] = []
            row, column = square // 8 + down, square % 8 + right
            while 0 <= row < 8 and 0 <= column < 8 and self.cells[8 * row + column] != EMPTY:
                if self.cells[8 * row + column] == colour:
                    turned.update(run if self.rules.turns_middles else run[:1] + run[-1:])
                    break
                run.append(8 * row + column)
                row, column = row + down, column + right
        return sorted(turned)

    def legal_moves(self) -> list[int]:
        return [square for square in range(64) if self._allows(square, self.to_play)]

    def is_over(self) -> bool:
        """Neither side can move. A board does not count moves, so it knows no limit of 60."""
        return not self._can_move(self.to_play)

    def count(self, colour: int) -> int:
        return self.cells.count(colour)

    def play(self, move: int | str) -> Board:
        """The position after a move, and after the opponent's pass if that is forced."""
        square = parse_square(move) if isinstance(move, str) else int(move)
        name = square_name(square)
        if not self._allows(square, self.to_play):
            raise IllegalMoveError(f"{name} is illegal: {self._why_not(square)}")
        flanked = EMPTY if self.rules.removes_flanked else self.to_play
        changes = dict.fromkeys(self.flips(square), flanked) | {square: self.to_play}
        cells = tuple(changes.get(i, cell) for i, cell in enumerate(self.cells))
        return Board(cells, other(self.to_play), self.rules)

    def diagram(self) -> str:
        """The text that `from_diagram` reads."""
        on_board = self.rules.squares
        symbols = [_SYMBOLS[x] if i in on_board else OFF_BOARD for i, x in enumerate(self.cells)]
        return "\n".join(" ".join(symbols[first : first + 8]) for first in range(0, 64, 8))

    def __repr__(self) -> str:
        rows = [f"{number} {row}" for number, row in enumerate(self.diagram().split("\n"), 1)]
        return "\n".join(["  a b c d e f g h", *rows, self._state()])

    def _repr_svg_(self) -> str:
        return board_svg("".join(self.diagram().split()), self.legal_moves(), self._state())

    def _state(self) -> str:
        return "game over" if self.is_over() else f"{COLOUR_NAMES[self.to_play]} to play"

    def _is_free(self, square: int) -> bool:
        return self.cells[square] == EMPTY and square in self.rules.squares

    def _allows(self, square: int, colour: int) -> bool:
        if not self.rules.by_touching:
            return bool(self.flips(square, colour))
        around = [(square // 8 + down, square % 8 + right) for down, right in _DIRECTIONS]
        return self._is_free(square) and any(
            0 <= row < 8 and 0 <= column < 8 and self.cells[8 * row + column] == colour
            for row, column in around
        )

    def _can_move(self, colour: int) -> bool:
        return any(self._allows(square, colour) for square in range(64))

    def _why_not(self, square: int) -> str:
        if square not in self.rules.squares:
            return "the square is off the 6 x 6 board"
        if self.cells[square] != EMPTY:
            return "the square is occupied"
        if self.is_over():
            return "the game is over"
        side = COLOUR_NAMES[self.to_play]
        fault = (
            f"it touches no disc of {side}"
            if self.rules.by_touching
            else f"it flips no disc for {side}"
        )
        if self._allows(square, other(self.to_play)):
            return f"{fault}, who has a move and so may not pass"
        return fault
