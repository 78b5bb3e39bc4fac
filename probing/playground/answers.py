"""What the playground's API answers: a position, a move's saliency, and the heads' attention."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from othello import EMPTY, Board, parse_square
from othello.support.errors import require
from probing.analyses.interventions.board_editor import Reading
from probing.analyses.interventions.trial import top_n_error
from probing.analyses.saliency.latent import latent_saliency
from probing.diagrams import as_diagram
from probing.playground.checkpoint import Checkpoint
from probing.playground.mixture import with_mixture
from probing.playground.position import Position
from probing.playground.question import Question

Answer = dict[str, Any]


def position_answer(checkpoint: Checkpoint, question: Question) -> Answer:
    """The keys at the top are of the edited board and the edited model. "before" has the same
    keys for the real board and the model as it is."""
    position = Position(question.moves, question.flips, checkpoint.model.rules)
    reading = _read(checkpoint, position) if position.is_readable else None
    before = _moves_on(position, position.board, reading.logits_before if reading else None)
    after = _moves_on(position, position.edited_board, reading.logits if reading else None)
    answer = {
        **position.describe(),
        **after,
        "before": before,
        "null_error": _error(reading.logits_before, after["legal"]) if reading else None,
        "made_legal": sorted(set(after["legal"]) - set(before["legal"])),
        "made_illegal": sorted(set(before["legal"]) - set(after["legal"])),
        **_probed_boards(checkpoint, position, reading),
        "has_prediction": reading is not None,
        "checkpoint": checkpoint.describe(),
    }
    if checkpoint.mixture is None:
        return answer
    return with_mixture(answer, position, checkpoint.mixture)


def saliency_answer(checkpoint: Checkpoint, question: Question) -> Answer:
    position = Position(question.moves, (), checkpoint.model.rules)
    position.require_readable()
    if question.move is not None:
        square = parse_square(question.move)
        is_free = square in position.rules.squares and position.board.cells[square] == EMPTY
        require(is_free, f"{question.move} is not an empty square, so it is no move to explain")
    flip = checkpoint.editor.chosen("flip")
    return latent_saliency(checkpoint.model, flip.probes, flip.plan, position.moves, question.move)


def attention_answer(checkpoint: Checkpoint, question: Question) -> Answer:
    """The weights (heads, moves) with which one layer's heads read each move, from the last."""
    points = checkpoint.attention_points
    require(points, "this model has no attention pattern to show")
    layer = min(points) if question.layer is None else question.layer
    require(layer in points, f"layer {layer} has no attention: layers {list(points)} have")
    position = Position(question.moves, question.flips, checkpoint.model.rules)
    position.require_readable()

    if position.flips:
        checkpoint.editor.chosen("flip")  # it is calibrated with no hook attached
    patterns = []

    def keep(pattern: Tensor, hook: object) -> None:
        patterns.append(pattern[0, :, -1].clone())

    with checkpoint.model.hooks([(points[layer], keep)]):
        _read(checkpoint, position)
    with_flips = patterns[-1]  # the first pass is of the model with no edit
    return {"layer": layer, "weights": with_flips.cpu().double().round(decimals=4).tolist()}


def _read(checkpoint: Checkpoint, position: Position) -> Reading:
    reading = checkpoint.editor.read(position.moves, position.flips, "flip")
    require(
        torch.isfinite(torch.cat([reading.logits_before, reading.logits]).softmax(dim=-1)).all(),
        f"step {checkpoint.step}'s output is not finite here",
    )
    return reading


def _moves_on(position: Position, board: Board, logits: Tensor | None) -> Answer:
    """A board with its legal moves, and the model's moves judged against them."""
    described = position.describe_board(board)
    if logits is None:
        no_prediction = {"top_move": None, "why_illegal": None, "top_n_error": None}
        return described | {"probabilities": [0.0] * 64, **no_prediction}
    probabilities = logits[0].cpu().double().softmax(dim=-1)[1:]  # token 0 is padding
    top_move = int(probabilities.argmax())
    return described | {
        "probabilities": probabilities.tolist(),
        "top_move": top_move,
        "why_illegal": position.why_illegal(top_move, board),
        "top_n_error": _error(logits, described["legal"]),
    }


def _error(logits: Tensor, legal: list[int]) -> int | None:
    """The top-N error. With no legal move it would be 0 for any model, so it is None."""
    if not legal:
        return None
    is_legal = np.isin(range(64), legal)
    return int(top_n_error(logits, is_legal[None])[0])


def _probed_boards(checkpoint: Checkpoint, position: Position, reading: Reading | None) -> Answer:
    """By layer: each square's `mine_yours` class, its probability, and the classes as a diagram."""
    boards: Answer = {"probed": {}, "confidence": {}, "probed_boards": {}}
    if reading is None:
        return boards
    for layer, probe in checkpoint.probes.items():
        scores = probe(reading.activations[layer].float())[0].cpu()  # (64, 3)
        classes = scores.argmax(dim=-1).numpy()
        confidence = scores.double().softmax(dim=-1).amax(dim=-1)
        boards["probed"][str(layer)] = classes.tolist()
        boards["confidence"][str(layer)] = confidence.round(decimals=4).tolist()
        boards["probed_boards"][str(layer)] = as_diagram(classes, position.mover, position.rules)
    return boards
