"""Li et al.'s latent saliency: which discs, as the model holds them, make a move likely."""

from typing import Any

import numpy as np

from models.base import SequenceModel
from othello import EMPTY, Board, parse_square, square_name, to_array, to_transcript
from othello.engine.notation import CONTEXT, Moves, to_squares
from othello.engine.rules import STANDARD, Rules
from othello.errors import require
from probing.interventions.cases import Cases
from probing.interventions.config import Plan
from probing.interventions.trial import Probes, Trial


def latent_saliency(
    model: SequenceModel, probes: Probes, plan: Plan, moves: Moves, move: str | None = None
) -> dict[str, Any]:
    """For each disc, the fall in a move's probability when the disc is flipped in the model, less
    the mean fall over all discs. Empty squares get None. The move is by default the likeliest."""
    board = position(moves, model.rules)
    discs = np.flatnonzero(np.array(board.cells) != EMPTY)
    trial = Trial(model, probes, Cases(to_array([moves] * len(discs)), discs, "flip", model.rules))
    before, after = (
        logits.softmax(dim=-1)[:, 1:].cpu().double().numpy()
        for logits in (trial.unedited(), trial.edited(plan).logits)
    )
    square = int(before[0].argmax()) if move is None else parse_square(move)
    fall = before[:, square] - after[:, square]
    by_square = dict(zip(discs.tolist(), (fall - fall.mean()).tolist(), strict=True))
    return {
        "moves": to_transcript(moves),
        "move": square_name(square),
        "board": "".join(board.diagram().split()),
        "probability": float(before[0, square]),
        "is_legal": square in board.legal_moves(),
        "flips": board.flips(square),
        "saliency": [by_square.get(each) for each in range(64)],
    }


def position(moves: Moves, rules: Rules = STANDARD) -> Board:
    """The board after these moves, if there is a move to explain on it."""
    board, length = Board.from_moves(moves, rules), len(to_squares(moves))
    require(
        not board.is_over(), f"the game is over after move {length}: no move is left to explain"
    )
    require(1 <= length <= CONTEXT, f"a model reads 1 to {CONTEXT} moves, not {length}")
    return board
