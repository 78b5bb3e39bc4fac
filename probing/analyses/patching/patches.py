"""Activation patching: run one game with a part of another game's activations."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from models.base import SequenceModel, in_eval_mode
from othello import EMPTY, Board, parse_square, square_name, to_transcript
from othello.engine.notation import Moves
from othello.engine.rules import Rules
from othello.support.errors import OthelloError, notice, require
from probing.games import position

Metric = Callable[[Tensor], Tensor]
"""Logits (B, T, 65) to a number for each game, (B,)."""
_AT_ONCE = 64
_LEAST_GAP, SMALL_GAP = 1e-3, 0.5  # in nats


@torch.no_grad()
def patch(
    model: SequenceModel,
    source: Tensor,
    target: Tensor,
    point: str,
    metric: Metric,
    axes: Sequence[int] | int = (1,),
) -> Tensor:
    """The metric of the game `target`, with each slice of a hook point in turn taken from `source`.

    Both are tokens (1, T). The result has one entry for each index of the activation's `axes`:
    (1,) goes by position, (2,) by head or neuron, (1, 2) by both, and () patches it whole.
    """
    require(all(map(torch.is_tensor, (source, target))), "give tokens, from model.to_tokens")
    axes = (axes,) if isinstance(axes, int) else axes
    require(
        source.shape == target.shape and source.shape[:-1] == (1,),
        f"expected two games' tokens (1, T), not {tuple(source.shape)} and {tuple(target.shape)}",
    )
    with in_eval_mode(model):
        given = model.run_with_cache(source, point)[1][point]
        require(
            list(axes) == sorted({*axes} & {*range(1, given.ndim)}),
            f"{point} is {tuple(given.shape)}: axes must be of 1 to {given.ndim - 1}, in order",
        )
        sizes = [size if axis in axes else 1 for axis, size in enumerate(given.shape)]
        slices = torch.arange(math.prod(sizes), device=given.device)

        def replace(x: Tensor, hook: object, chosen: Tensor) -> Tensor:
            return torch.where(slices.view(sizes) == chosen.view(-1, *[1] * (x.ndim - 1)), given, x)

        scores = [
            metric(
                model.run_with_hooks(
                    target.expand(len(chosen), -1), [(point, partial(replace, chosen=chosen))]
                )
            )
            for chosen in slices.split(_AT_ONCE)
        ]
    require(sum(x.numel() for x in scores) == len(slices), "the metric must give one number a game")
    return torch.cat(scores).view([sizes[axis] for axis in axes])


def patchable(model: SequenceModel) -> dict[str, dict[int, str]]:
    """The hook points of each kind of part that a model has, by layer."""
    found = {"layer": {layer: model.lasting_point(layer) for layer in model.layers}}
    heads = {}
    for point in model.hook_points:
        layer, hook = model.locate(point)
        if output := re.fullmatch(r"hook_(\w+)_out", hook or ""):
            found.setdefault(output[1], {})[layer] = point
        elif hook == "attn.hook_z":
            heads[layer] = point
    return found | ({"head": heads} if heads else {})


@torch.no_grad()
def patch_games(
    model: SequenceModel,
    moves: Moves,
    other_moves: Moves,
    move: str | int | None = None,
    parts: Sequence[str] = (),
) -> dict[str, Any]:
    """Patch each part from `moves` into `other_moves`, and score the log-probability of the next
    `move`: 0 is its value after `other_moves`, and 1 after `moves`. The result is a row of
    `patching.json`. A head is patched at all positions, and the rest at one at a time."""
    boards = (
        _position(moves, "moves", model.rules),
        _position(other_moves, "other_moves", model.rules),
    )
    source, target = model.to_tokens(moves), model.to_tokens(other_moves)
    require(
        source.shape == target.shape,
        f"the games must be of one length, not of {source.shape[1]} and {target.shape[1]} moves",
    )
    require(not torch.equal(source, target), "the two games are the same, so no patch changes one")
    known, parts = patchable(model), [parts] if isinstance(parts, str) else parts
    for part in parts:
        require(part in known, f"this model has no {part} to patch: it has {', '.join(known)}")
    with in_eval_mode(model):
        own, other = (model(x)[0, -1].log_softmax(dim=-1)[1:].cpu() for x in (source, target))
    square = _telling_move(*boards, own - other) if move is None else move
    square = parse_square(square) if isinstance(square, str) else int(square)
    require(
        square in model.trained_under.possible_moves,
        f"{square_name(square)} is never played under {model.trained_under}: name another move",
    )
    gap = float(own[square] - other[square])
    too_close = f"{square_name(square)} is about as likely after both games ({gap:+.2g} nats)"
    require(
        abs(gap) > _LEAST_GAP, f"{too_close}, so there is nothing to restore: name another move"
    )
    if abs(gap) < SMALL_GAP:
        notice(f"{too_close}, so the shares are of a small difference")

    def restored(logits: Tensor) -> Tensor:
        return (logits[:, -1].log_softmax(dim=-1)[:, 1 + square].cpu() - other[square]) / gap

    def grid(part: str) -> dict[str, Any]:
        axes = (2,) if part == "head" else (1,)
        scores = [patch(model, source, target, x, restored, axes) for x in known[part].values()]
        return {"layers": list(known[part]), "restored": torch.stack(scores).tolist()}

    return {
        "moves": to_transcript(moves),
        "other_moves": to_transcript(other_moves),
        "move": square_name(square),
        "log_probability": float(own[square]),
        "other_log_probability": float(other[square]),
        "is_legal": square in boards[0].legal_moves(),
        "other_is_legal": square in boards[1].legal_moves(),
        "parts": {part: grid(part) for part in parts or known},
    }


def _position(moves: Moves, name: str, rules: Rules) -> Board:
    try:
        return position(moves, rules)
    except OthelloError as error:
        raise OthelloError(f"{name}: {error}") from None


def _telling_move(board: Board, other: Board, gaps: Tensor) -> int:
    """Best is one that only one game allows, and not just since its square is taken."""
    legal, other_legal = set(board.legal_moves()), set(other.legal_moves())
    free = {i for i in range(64) if board.cells[i] == other.cells[i] == EMPTY}
    kinds = (legal - other_legal) & free, (other_legal - legal) & free, legal ^ other_legal, legal
    return max(sorted(next(filter(None, kinds))), key=lambda square: abs(float(gaps[square])))
