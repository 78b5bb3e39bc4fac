"""Li et al.'s latent saliency: which discs, as the model holds them, make a move likely."""

from typing import Any

import numpy as np

from models.lm import LanguageModel
from othello import EMPTY, Board, parse_square, square_name, to_array, to_transcript
from othello.engine.notation import CONTEXT, Moves, to_squares
from othello.errors import OthelloError, notice, require
from probing import results
from probing.interventions.cases import Cases, arbitrary_cases
from probing.interventions.config import Method, Plan
from probing.interventions.study import Subject
from probing.interventions.trial import Probes, Trial

_ROW_KEY = ("step", "moves", "move", "method", "probe")


def latent_saliency(
    model: LanguageModel, probes: Probes, plan: Plan, moves: Moves, move: str | None = None
) -> dict[str, Any]:
    """For each disc, the fall in a move's probability when the disc is flipped in the model, less
    the mean fall over all discs. Empty squares get None. The move is by default the likeliest."""
    board = _position(moves)
    discs = np.flatnonzero(np.array(board.cells) != EMPTY)
    trial = Trial(model, probes, Cases(to_array([moves] * len(discs)), discs, "flip"))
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


def run_saliency(
    subject: Subject, moves: Moves, move: str | None = None, method: Method | None = None
) -> dict[str, Any]:
    """Calibrate a flip, make the map, add it to `saliency.json`, and return it."""
    try:
        board = _position(moves)
    except OthelloError as error:
        raise OthelloError(f"--moves: {error}") from None
    require(move is None or board.cells[parse_square(move)] == EMPTY, f"--move {move} is occupied")
    if method is None:  # an MLP probe is asked for only to descend through it
        own = subject.own_methods if subject.config.probe == "linear" else ()
        method = (*own, "gradient")[0]
    config, probes = subject.config, subject.probes(method)
    games, data = subject.games(config.n_calibration)
    plan = subject.calibrate(method, arbitrary_cases(games, "flip", config.seed + 1)).best
    row = latent_saliency(subject.model, probes, plan, moves, move) | subject.describe(plan)
    row["data"] = data
    if not row["is_legal"]:
        notice(f"{row['move']} is not a legal move here")
    with results.locked(subject.folder):
        results.merge_rows(subject.folder / results.SALIENCY, [row], *_ROW_KEY)
    return row


def _position(moves: Moves) -> Board:
    board, length = Board.from_moves(moves), len(to_squares(moves))
    require(
        not board.is_over(), f"the game is over after move {length}: no move is left to explain"
    )
    require(1 <= length <= CONTEXT, "a model needs at least one move to read")
    return board
