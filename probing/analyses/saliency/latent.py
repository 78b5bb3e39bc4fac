"""Li et al.'s latent saliency: which discs of the model's internal board make a move likely."""

from typing import Any

import numpy as np
from torch import Tensor

from models.base import SequenceModel
from othello import EMPTY, parse_square, square_name, to_array, to_transcript
from othello.engine.notation import Moves
from probing.analyses.interventions.cases import Cases
from probing.analyses.interventions.config import Plan
from probing.analyses.interventions.trial import Probes, Trial
from probing.games import position


def latent_saliency(
    model: SequenceModel, probes: Probes, plan: Plan, moves: Moves, move: str | None = None
) -> dict[str, Any]:
    """Measure how much each disc matters to `move`, in the position after `moves`.

    A disc's saliency is the fall in the move's probability when that disc is flipped inside the
    model, minus the mean fall over all discs. `move` is by default the model's likeliest move.

    Returns the position, the move, and under "saliency" 64 values, with None for empty squares.
    """
    board = position(moves, model.rules)
    discs = np.flatnonzero(np.array(board.cells) != EMPTY)
    games = to_array([moves] * len(discs))  # one copy of the game for each disc to flip
    trial = Trial(model, probes, Cases(games, discs, "flip", model.rules))
    before = _square_probabilities(trial.unedited())
    after = _square_probabilities(trial.edited(plan).logits)

    square = int(before[0].argmax()) if move is None else parse_square(move)
    fall = before[:, square] - after[:, square]
    centred_fall = fall - fall.mean()
    saliency: list[float | None] = [None] * 64
    for disc, value in zip(discs.tolist(), centred_fall.tolist(), strict=True):
        saliency[disc] = value
    return {
        "moves": to_transcript(moves),
        "move": square_name(square),
        "board": "".join(board.diagram().split()),
        "probability": float(before[0, square]),
        "is_legal": square in board.legal_moves(),
        "flips": board.flips(square),
        "saliency": saliency,
    }


def _square_probabilities(logits: Tensor) -> np.ndarray:
    """Logits (n, 65) to the probability of each square, (n, 64). Token 0 is padding."""
    return logits.softmax(dim=-1)[:, 1:].cpu().double().numpy()
