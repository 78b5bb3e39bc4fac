"""The game of Othello and its data. Knows no model, and loads torch only for `OthelloDataset`."""

from typing import TYPE_CHECKING

from othello.data.generated import generate_data_folder
from othello.data.vocabulary import to_xy
from othello.engine.bitboard import unpack
from othello.engine.board import BLACK, EMPTY, WHITE, Board, IllegalMoveError
from othello.engine.generate import generate_games, generate_mixture
from othello.engine.mixture import mixture_truth
from othello.engine.notation import parse_square, square_name, to_array, to_transcript
from othello.engine.pairs import game_pairs
from othello.engine.replay import Replay, replay
from othello.engine.rules import MixedRulesError, Rules
from othello.records.importer import read_games
from othello.support.errors import OthelloError
from othello.support.lazy import lazy_exports

if TYPE_CHECKING:
    from othello.data.dataset import OthelloDataset

__getattr__ = lazy_exports(__name__, OthelloDataset="data.dataset")
__all__ = [
    "BLACK",
    "EMPTY",
    "WHITE",
    "Board",
    "IllegalMoveError",
    "MixedRulesError",
    "OthelloDataset",
    "OthelloError",
    "Replay",
    "Rules",
    "game_pairs",
    "generate_data_folder",
    "generate_games",
    "generate_mixture",
    "mixture_truth",
    "parse_square",
    "read_games",
    "replay",
    "square_name",
    "to_array",
    "to_transcript",
    "to_xy",
    "unpack",
]
