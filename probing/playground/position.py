"""A position of a game, and the board that flipping some of its discs makes. It needs no model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from othello import BLACK, EMPTY, WHITE, Board, parse_square, square_name, to_array, to_transcript
from othello.engine.board import COLOUR_NAMES, other
from othello.engine.notation import CONTEXT, MAX_MOVES
from othello.engine.rules import Rules
from othello.records.notations.movetext import parse_moves
from othello.records.record import GarbledError
from othello.support.errors import OthelloError, require
from probing.analyses.interventions.cases import Cases, require_discs


def read_moves(transcript: str) -> list[int]:
    """The squares of a game, in any form that the importer reads. Its legality is not checked."""
    try:
        moves = list(parse_moves(transcript).squares) if transcript.strip() else []
    except GarbledError as error:
        raise OthelloError(str(error)) from None
    require(len(moves) <= MAX_MOVES, f"a game has at most {MAX_MOVES} moves, not {len(moves)}")
    return moves


class Position:
    """The position after the transcript `moves`. An illegal game or flip raises `OthelloError`."""

    def __init__(self, moves: str, flips: Sequence[str], rules: Rules) -> None:
        self.rules = rules
        self.moves = read_moves(moves)
        self.board = Board(rules=rules)
        self.mover = WHITE
        """The side that made the last move. White at the start, so that Black is next."""
        self.n_passes = 0
        """The passes so far, including one that the last move has just forced."""
        for number, square in enumerate(self.moves, start=1):
            self._play(number, square)

        self.flips = [parse_square(name) for name in flips]
        require_discs(self.board, self.flips, "flip")
        require(
            self.is_readable or not self.flips,
            f"no disc can be flipped after {len(self.moves)} moves: a model reads 1 to {CONTEXT}",
        )
        self.edited_board = self._flipped_board()

    @property
    def is_readable(self) -> bool:
        """Whether the model can read this position: it has no start token, and no 60th input."""
        return 1 <= len(self.moves) <= CONTEXT

    def require_readable(self) -> None:
        require(self.is_readable, f"a model reads 1 to {CONTEXT} moves, not {len(self.moves)}")

    def legal_on(self, board: Board) -> list[int]:
        """The legal moves on the real or the edited board. Every game stops at 60 moves, even one
        whose rules free squares again."""
        if len(self.moves) == MAX_MOVES:
            return []
        return board.legal_moves()

    def telling_discs(self) -> list[int]:
        """The discs whose flip changes the legal moves, as `analyze.py intervene` draws them."""
        if not self.is_readable:
            return []
        discs = np.flatnonzero(np.array(self.board.cells) != EMPTY)
        games = np.repeat(to_array([self.moves]), len(discs), axis=0)
        return discs[Cases(games, discs, "flip", self.rules).is_telling()].tolist()

    def why_illegal(self, square: int, board: Board) -> str | None:
        """The engine's reason for refusing a move on the board, or None if the move is legal."""
        try:
            board.play(square)
        except OthelloError as error:
            return str(error)
        return None

    def describe(self) -> dict[str, Any]:
        return {
            "moves": to_transcript(self.moves),
            "flips": [square_name(square) for square in self.flips],
            "mover": COLOUR_NAMES[self.mover].lower() if self.moves else None,
            "passes": self.n_passes,
            "telling_discs": self.telling_discs(),
        }

    def describe_board(self, board: Board) -> dict[str, Any]:
        legal = self.legal_on(board)
        return {
            "board": "".join(board.diagram().split()),
            "legal": legal,
            "to_play": COLOUR_NAMES[board.to_play].lower() if legal else None,
        }

    def _play(self, number: int, square: int) -> None:
        self.mover = self.board.to_play
        try:
            self.board = self.board.play(square)
        except OthelloError as error:
            raise OthelloError(f"move {number}: {error}") from None
        if self.board.to_play == self.mover and number < MAX_MOVES:
            self.n_passes += 1

    def _flipped_board(self) -> Board:
        """As in `Cases.edited_legal`, the turn is decided afresh: a flip can force a pass, or undo
        one."""
        cells = list(self.board.cells)
        for square in self.flips:
            cells[square] = BLACK if cells[square] == WHITE else WHITE
        return Board(tuple(cells), other(self.mover), self.rules)
