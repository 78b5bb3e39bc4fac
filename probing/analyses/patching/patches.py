"""Activation patching: run one game with a part of another game's activations."""

import math
import re
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from models.base import SequenceModel, in_eval_mode
from othello import EMPTY, Board, parse_square, square_name, to_transcript
from othello.engine.notation import Moves
from othello.engine.rules import Rules
from othello.support.errors import OthelloError, notice, require
from probing.analyses.patching.passes import Passes
from probing.games import position

Metric = Callable[[Tensor], Tensor]
"""A function from logits, (B, T, 65), to one number for each game, (B,)."""

SMALL_GAP = 0.5
"""Warn if a move's log-probability differs between the two games by fewer nats than this."""
_LEAST_GAP = 1e-3
"""Refuse a move whose log-probability differs by no more nats than this."""

_PATCHES_SCORED_AT_ONCE = 64
_POSITION_AXIS = 1
_HEAD_AXIS = 2


@torch.no_grad()
def patch(
    model: SequenceModel,
    source: Tensor,
    target: Tensor,
    point: str,
    metric: Metric,
    axes: Sequence[int] | int = (1,),
) -> Tensor:
    """Run `target` with each slice of a hook point's activation in turn taken from `source`.

    `source` and `target` are the tokens of two games, each (1, T). `axes` says how the activation
    is sliced: (1,) by position, (2,) by head or neuron, (1, 2) by both, and () not at all.

    Returns the metric of each patched run. The result's shape is the activation's sizes on `axes`.
    """
    require(
        torch.is_tensor(source) and torch.is_tensor(target), "give tokens, from model.to_tokens"
    )
    if isinstance(axes, int):
        axes = (axes,)
    require(
        source.shape == target.shape and source.shape[:-1] == (1,),
        f"expected two games' tokens (1, T), not {tuple(source.shape)} and {tuple(target.shape)}",
    )
    with in_eval_mode(model):
        _, cache = model.run_with_cache(source, point)
        source_activation = cache[point]
        shape = tuple(source_activation.shape)
        valid_axes = [axis for axis in range(1, len(shape)) if axis in axes]
        require(
            list(axes) == valid_axes,
            f"{point} is {shape}: axes must be from 1 to {len(shape) - 1}, in order",
        )

        sizes = [size if axis in axes else 1 for axis, size in enumerate(shape)]
        passes = Passes(model, target, names=[])
        plain = passes.run(also=passes.inputs([point]))
        patched = passes.patch_each(plain, point, source_activation, sizes[1:])
        scores = []
        while batch := list(islice(patched, _PATCHES_SCORED_AT_ONCE)):
            scores.append(metric(torch.cat([outputs.logits for outputs in batch])))

    n_scores = sum(batch_scores.numel() for batch_scores in scores)
    require(n_scores == math.prod(sizes), "the metric must give one number a game")
    return torch.cat(scores).view([sizes[axis] for axis in axes])


def patchable(model: SequenceModel) -> dict[str, dict[int, str]]:
    """The hook points that can be patched, by kind of part ("layer", "attn", ...) and by layer."""
    points = {"layer": {layer: model.lasting_point(layer) for layer in model.layers}}
    head_points = {}
    for point in model.hook_points:
        layer, hook = model.locate(point)
        output_hook = re.fullmatch(r"hook_(\w+)_out", hook or "")
        if output_hook:
            part = output_hook[1]
            points.setdefault(part, {})[layer] = point
        elif hook == "attn.hook_z":
            head_points[layer] = point
    if head_points:  # added last, so that heads come last in results and figures
        points["head"] = head_points
    return points


@torch.no_grad()
def patch_games(
    model: SequenceModel,
    moves: Moves,
    other_moves: Moves,
    move: str | int | None = None,
    parts: Sequence[str] = (),
) -> dict[str, Any]:
    """Patch each part of the model from the game `moves` into the game `other_moves`.

    A patch's score is the log-probability of the next `move`, rescaled so that 0 is its value after
    `other_moves` and 1 is its value after `moves`. A head is patched at all positions at once, and
    every other part at one position at a time.

    Returns a row of `patching.json`. Under "parts", each kind of part has its "layers", and the
    scores as "restored", by layer and then by position or head.
    """
    board = _position(moves, "moves", model.rules)
    other_board = _position(other_moves, "other_moves", model.rules)
    source = model.to_tokens(moves)
    target = model.to_tokens(other_moves)
    require(
        source.shape == target.shape,
        f"the games must be of one length, not of {source.shape[1]} and {target.shape[1]} moves",
    )
    require(not torch.equal(source, target), "the two games are the same, so patching does nothing")
    points = patchable(model)
    if isinstance(parts, str):
        parts = [parts]
    for part in parts:
        require(part in points, f"this model has no {part} to patch: it has {', '.join(points)}")

    with in_eval_mode(model):
        log_probabilities = _next_move_log_probabilities(model, source)
        other_log_probabilities = _next_move_log_probabilities(model, target)
    gaps = log_probabilities - other_log_probabilities
    if move is None:
        square = _default_move(board, other_board, gaps)
    elif isinstance(move, str):
        square = parse_square(move)
    else:
        square = int(move)
    require(
        square in model.trained_under.possible_moves,
        f"{square_name(square)} is never played under {model.trained_under}: name another move",
    )
    gap = float(gaps[square])
    _check_gap(gap, square)

    def share_restored(logits: Tensor) -> Tensor:
        patched = logits[:, -1].log_softmax(dim=-1)[:, 1 + square].cpu()
        return (patched - other_log_probabilities[square]) / gap

    grids = {}
    for part in parts or points:
        axis = _HEAD_AXIS if part == "head" else _POSITION_AXIS
        scores = [
            patch(model, source, target, point, share_restored, axis)
            for point in points[part].values()
        ]
        grids[part] = {"layers": list(points[part]), "restored": torch.stack(scores).tolist()}

    return {
        "moves": to_transcript(moves),
        "other_moves": to_transcript(other_moves),
        "move": square_name(square),
        "log_probability": float(log_probabilities[square]),
        "other_log_probability": float(other_log_probabilities[square]),
        "is_legal": square in board.legal_moves(),
        "other_is_legal": square in other_board.legal_moves(),
        "parts": grids,
    }


def _position(moves: Moves, argument: str, rules: Rules) -> Board:
    """The board after these moves. An error names the argument that was at fault."""
    try:
        return position(moves, rules)
    except OthelloError as error:
        raise OthelloError(f"{argument}: {error}") from None


def _next_move_log_probabilities(model: SequenceModel, tokens: Tensor) -> Tensor:
    """(64,), by square, after the last move of one game. Token 0 is padding."""
    last_logits = model(tokens)[0, -1]
    return last_logits.log_softmax(dim=-1)[1:].cpu()


def _check_gap(gap: float, square: int) -> None:
    """Refuse, or warn of, a move whose log-probability is nearly the same after both games."""
    too_close = f"{square_name(square)} is about as likely after both games ({gap:+.2g} nats)"
    require(
        abs(gap) > _LEAST_GAP, f"{too_close}, so there is nothing to restore: name another move"
    )
    if abs(gap) < SMALL_GAP:
        notice(f"{too_close}, so the shares are of a small difference")


def _default_move(board: Board, other_board: Board, gaps: Tensor) -> int:
    """The candidate move whose log-probability differs most between the two games."""
    candidates = sorted(_candidate_moves(board, other_board))
    return max(candidates, key=lambda square: abs(float(gaps[square])))


def _candidate_moves(board: Board, other_board: Board) -> set[int]:
    """The moves that best tell two boards apart.

    The best are legal on only one board, and not merely because the square is taken on the other.
    """
    legal = set(board.legal_moves())
    other_legal = set(other_board.legal_moves())
    empty_on_both = {
        square for square in range(64) if board.cells[square] == other_board.cells[square] == EMPTY
    }
    best_first = (
        (legal - other_legal) & empty_on_both,
        (other_legal - legal) & empty_on_both,
        legal ^ other_legal,
    )
    for candidates in best_first:
        if candidates:
            return candidates
    return legal
