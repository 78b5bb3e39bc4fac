"""Li et al.'s latent saliency: which discs, as the model holds them, make a move likely."""

from typing import Any

import numpy as np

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
