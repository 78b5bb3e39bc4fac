"""A readable board, for notebooks and as the oracle of the bitboard kernels."""

from __future__ import annotations

from dataclasses import dataclass

from othello.engine.drawing import board_svg
from othello.engine.notation import Moves, parse_square, square_name, to_squares
from othello.errors import OthelloError

EMPTY, BLACK, WHITE = 0, 1, 2
COLOUR_NAMES = {BLACK: "Black", WHITE: "White"}

_SYMBOLS = ".XO"
_DIRECTIONS = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right]
_START = tuple({28: BLACK, 35: BLACK, 27: WHITE, 36: WHITE}.get(i, EMPTY) for i in range(64))


class IllegalMoveError(OthelloError):
    """A move that the rules do not allow."""


def other(colour: int) -> int:
    return BLACK + WHITE - colour


@dataclass(frozen=True, repr=False)
class Board:
    """An immutable position; `Board()` is the start.

    Forced passes are played at once, so `to_play` has a move unless the game is over.
    """

    cells: tuple[int, ...] = _START
    """EMPTY, BLACK or WHITE for each square."""
    to_play: int = BLACK

    def __post_init__(self) -> None:
        if not self._can_move(self.to_play) and self._can_move(other(self.to_play)):
            object.__setattr__(self, "to_play", other(self.to_play))

    @classmethod
    def from_moves(cls, moves: Moves) -> Board:
        """The position after a game's moves, as in `Board.from_moves("f5d6c3")`."""
        board = cls()
        for number, square in enumerate(to_squares(moves), start=1):
            try:
                board = board.play(square)
            except OthelloError as error:
                raise IllegalMoveError(f"move {number}: {error}") from None
        return board

    @classmethod
    def from_diagram(cls, diagram: str, to_play: int = BLACK) -> Board:
        """Read 64 symbols, row 1 first: X is black, O is white and . is empty."""
        symbols = "".join(diagram.split()).upper()
        if len(symbols) != 64 or set(symbols) - set(_SYMBOLS):
            raise OthelloError("a diagram is 64 symbols: X for black, O for white and . for empty")
        return cls(tuple(_SYMBOLS.index(symbol) for symbol in symbols), to_play)

    def flips(self, square: int, colour: int | None = None) -> list[int]:
        """The discs that would turn if `colour` (by default, the side to play) took the square."""
        colour = colour or self.to_play
        if self.cells[square] != EMPTY:
            return []
        turned = []
        for down, right in _DIRECTIONS:
            run: list[int] = []
            row, column = square // 8 + down, square % 8 + right
            while 0 <= row < 8 and 0 <= column < 8 and self.cells[8 * row + column] != EMPTY:
                if self.cells[8 * row + column] == colour:
                    turned += run
                    break
                run.append(8 * row + column)
                row, column = row + down, column + right
        return sorted(turned)

    def legal_moves(self) -> list[int]:
        return [square for square in range(64) if self.flips(square)]

    def is_over(self) -> bool:
        return not self._can_move(self.to_play)

    def count(self, colour: int) -> int:
        return self.cells.count(colour)

    def play(self, move: int | str) -> Board:
        """The position after a move, and after the opponent's pass if that is forced."""
        square = parse_square(move) if isinstance(move, str) else int(move)
        name = square_name(square)
        turned = self.flips(square)
        if not turned:
            raise IllegalMoveError(f"{name} is illegal: {self._why_not(square)}")
        changed = {square, *turned}
        cells = tuple(self.to_play if i in changed else cell for i, cell in enumerate(self.cells))
        return Board(cells, other(self.to_play))

    def diagram(self) -> str:
        """The text that `from_diagram` reads."""
        rows = (self.cells[first : first + 8] for first in range(0, 64, 8))
        return "\n".join(" ".join(_SYMBOLS[cell] for cell in row) for row in rows)

    def __repr__(self) -> str:
        rows = [f"{number} {row}" for number, row in enumerate(self.diagram().split("\n"), 1)]
        return "\n".join(["  a b c d e f g h", *rows, self._state()])

    def _repr_svg_(self) -> str:
        return board_svg("".join(self.diagram().split()), self.legal_moves(), self._state())

    def _state(self) -> str:
        return "game over" if self.is_over() else f"{COLOUR_NAMES[self.to_play]} to play"

    def _can_move(self, colour: int) -> bool:
        return any(self.flips(square, colour) for square in range(64))

    def _why_not(self, square: int) -> str:
        if self.cells[square] != EMPTY:
            return "the square is occupied"
        if self.is_over():
            return "the game is over"
        side = COLOUR_NAMES[self.to_play]
        if self.flips(square, other(self.to_play)):
            return f"it flips no disc for {side}, who has a move and so may not pass"
        return f"it flips no disc for {side}"
