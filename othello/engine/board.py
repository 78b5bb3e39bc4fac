"""A readable board, for notebooks and as the reference for testing the bitboard kernels."""

from __future__ import annotations

from dataclasses import dataclass

from othello.engine.drawing import board_svg
from othello.engine.notation import Moves, parse_square, square_name, to_squares
from othello.engine.rules import STANDARD, Rules, checked
from othello.support.errors import OthelloError

EMPTY = 0
BLACK = 1
WHITE = 2
COLOUR_NAMES = {BLACK: "Black", WHITE: "White"}

OFF_BOARD = "#"
"""The symbol, in a diagram, of a square outside a 6 x 6 board."""

_SYMBOLS = ".XO"
"""The symbols of EMPTY, BLACK and WHITE in a diagram."""
_DIRECTIONS = [(-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1)]
"""The steps to a square's eight neighbours, as (rows down, columns right)."""


class IllegalMoveError(OthelloError):
    """A move that the rules do not allow."""


def other(colour: int) -> int:
    """The opposite colour: WHITE for BLACK, and BLACK for WHITE."""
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
            object.__setattr__(self, "cells", _start_cells(checked(self.rules)))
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
        """Read a board from 64 symbols, row 1 first: X is black, O is white and . is empty.

        A 6 x 6 board has # all round it. Without `rules`, that border decides the board's size.
        """
        symbols = "".join(diagram.split()).upper()
        if not rules:
            rules = Rules(board_size=6 if OFF_BOARD in symbols else 8)
        if not _is_diagram(symbols, rules):
            message = "a diagram is 64 symbols: X for black, O for white and . for empty"
            if rules.board_size == 6:
                message += ", with # all round a 6 x 6 board"
            raise OthelloError(message)
        cells = tuple(_SYMBOLS.index(symbol) for symbol in symbols.replace(OFF_BOARD, "."))
        return cls(cells, to_play, rules)

    def flips(self, square: int, colour: int | None = None) -> list[int]:
        """The squares of the discs that would flip, or be removed, if `colour` played `square`.

        `colour` is the side to play by default.
        """
        colour = colour or self.to_play
        if not self._is_free(square):
            return []
        flipped: set[int] = set()
        for down, right in _DIRECTIONS:
            run: list[int] = []  # the opponent's discs passed so far in this direction
            row, column = square // 8 + down, square % 8 + right
            while 0 <= row < 8 and 0 <= column < 8:
                reached = 8 * row + column
                if self.cells[reached] == EMPTY:
                    break
                if self.cells[reached] == colour:
                    if self.rules.turns_middles:
                        flipped.update(run)
                    else:
                        flipped.update(run[:1] + run[-1:])
                    break
                run.append(reached)
                row, column = row + down, column + right
        return sorted(flipped)

    def legal_moves(self) -> list[int]:
        """The squares where the side to play may move, in ascending order."""
        return [square for square in range(64) if self._allows(square, self.to_play)]

    def is_over(self) -> bool:
        """Whether neither side can move. A board counts no moves, so it has no 60-move limit."""
        return not self._can_move(self.to_play)

    def count(self, colour: int) -> int:
        """The number of squares that hold `colour`: BLACK, WHITE or EMPTY."""
        return self.cells.count(colour)

    def play(self, move: int | str) -> Board:
        """The position after a move, and after the opponent's pass if that is forced."""
        square = parse_square(move) if isinstance(move, str) else int(move)
        name = square_name(square)
        if not self._allows(square, self.to_play):
            raise IllegalMoveError(f"{name} is illegal: {self._why_not(square)}")
        flanked_become = EMPTY if self.rules.removes_flanked else self.to_play
        cells = list(self.cells)
        for flanked in self.flips(square):
            cells[flanked] = flanked_become
        cells[square] = self.to_play
        return Board(tuple(cells), other(self.to_play), self.rules)

    def diagram(self) -> str:
        """The board as eight lines of symbols, which `from_diagram` reads."""
        symbols = self._symbols()
        lines = [" ".join(symbols[first : first + 8]) for first in range(0, 64, 8)]
        return "\n".join(lines)

    def __repr__(self) -> str:
        lines = ["  a b c d e f g h"]
        for number, line in enumerate(self.diagram().split("\n"), start=1):
            lines.append(f"{number} {line}")
        lines.append(self._status())
        return "\n".join(lines)

    def _repr_svg_(self) -> str:
        return board_svg(self._symbols(), self.legal_moves(), self._status())

    def _symbols(self) -> str:
        """The 64 symbols of the diagram, with no spaces."""
        on_board = self.rules.squares
        return "".join(
            _SYMBOLS[cell] if square in on_board else OFF_BOARD
            for square, cell in enumerate(self.cells)
        )

    def _status(self) -> str:
        if self.is_over():
            return "game over"
        return f"{COLOUR_NAMES[self.to_play]} to play"

    def _is_free(self, square: int) -> bool:
        return self.cells[square] == EMPTY and square in self.rules.squares

    def _allows(self, square: int, colour: int) -> bool:
        """Whether `colour` could legally play `square`, were it that side's turn."""
        if self.rules.by_touching:
            return self._is_free(square) and self._touches(square, colour)
        return bool(self.flips(square, colour))

    def _touches(self, square: int, colour: int) -> bool:
        """Whether a disc of `colour` is next to `square`."""
        for down, right in _DIRECTIONS:
            row, column = square // 8 + down, square % 8 + right
            if 0 <= row < 8 and 0 <= column < 8 and self.cells[8 * row + column] == colour:
                return True
        return False

    def _can_move(self, colour: int) -> bool:
        return any(self._allows(square, colour) for square in range(64))

    def _why_not(self, square: int) -> str:
        """The reason, in words, why the side to play may not play `square`."""
        if square not in self.rules.squares:
            return "the square is off the 6 x 6 board"
        if self.cells[square] != EMPTY:
            return "the square is occupied"
        if self.is_over():
            return "the game is over"
        side = COLOUR_NAMES[self.to_play]
        if self.rules.by_touching:
            reason = f"it touches no disc of {side}"
        else:
            reason = f"it flips no disc for {side}"
        if self._allows(square, other(self.to_play)):
            return f"{reason}, who has a move and so may not pass"
        return reason


def _start_cells(rules: Rules) -> tuple[int, ...]:
    black_squares, white_squares = rules.start
    cells = [EMPTY] * 64
    for square in black_squares:
        cells[square] = BLACK
    for square in white_squares:
        cells[square] = WHITE
    return tuple(cells)


def _is_diagram(symbols: str, rules: Rules) -> bool:
    """Whether there are 64 known symbols, with # on exactly the squares off the board."""
    if len(symbols) != 64:
        return False
    for square, symbol in enumerate(symbols):
        allowed = _SYMBOLS if square in rules.squares else OFF_BOARD
        if symbol not in allowed:
            return False
    return True
