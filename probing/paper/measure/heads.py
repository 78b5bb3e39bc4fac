"""The heads of a model's first attention block: what each reports, and where each attends."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from models.base import SequenceModel, in_eval_mode
from models.lm import LanguageModel
from othello import EMPTY, Board, to_array, to_xy
from othello.engine.hashing import derive_key
from othello.engine.notation import CONTEXT, to_squares
from othello.engine.rules import Rules
from othello.support.errors import notice
from probing.analysis import NothingToMeasure
from probing.paper.measure.probes import Probes, Wanted
from probing.paper.measure.setting import Setting
from probing.result_file import Row

_FURTHER_MOVES = 9
_GAMES_AT_ONCE = 32


class Pairs(NamedTuple):
    """Games in which a square was played, and twins that played elsewhere at that move."""

    games: np.ndarray
    """(n, 60)"""
    twins: np.ndarray
    moves_since: np.ndarray
    """(n, 59): how many moves ago the two parted, and -1 where they have not or have ended."""


def studied_square(rules: Rules) -> int:
    """Nanda et al.'s square 4, which is their A4 and our e1, or its like on a smaller board."""
    return rules.squares[4]


def attention_layer(model: SequenceModel) -> int:
    """The first layer whose block has attention."""
    if not isinstance(model, LanguageModel):
        raise NothingToMeasure("a wrapped model does not say where its heads are")
    for layer, block in enumerate(model.blocks, start=1):
        if hasattr(block, "attn"):
            return layer
    raise NothingToMeasure(f"the {model.config.architecture} has no attention")


def make_pairs(games: np.ndarray, square: int, seed: int, rules: Rules) -> Pairs:
    """Cut each game where it plays the square. Its twin plays another move, and both go on with up
    to nine random moves that are legal in both, until a side must pass."""
    random = np.random.default_rng(derive_key(seed, "pairs of games"))
    made: list[tuple[list[int], list[int], int]] = []
    for game in games:
        moves = to_squares(game)[:CONTEXT]
        if square not in moves:
            continue
        parted = moves.index(square)
        before = Board.from_moves(moves[:parted], rules)
        others = [move for move in before.legal_moves() if move != square]
        if not others:
            continue
        pair = [*moves[:parted], square], [*moves[:parted], int(random.choice(others))]
        boards = [before.play(each[-1]) for each in pair]
        mover = before.to_play
        while len(pair[0]) < min(parted + 1 + _FURTHER_MOVES, CONTEXT):
            shared = sorted(set(boards[0].legal_moves()) & set(boards[1].legal_moves()) - {square})
            if not shared or any(board.to_play == mover for board in boards):
                break
            move, mover = int(random.choice(shared)), boards[0].to_play
            boards = [board.play(move) for board in boards]
            for each in pair:
                each.append(move)
        made.append((*pair, parted))
    if not made:
        raise NothingToMeasure("none of the test games has a choice at that square")
    originals, twins, partings = zip(*made, strict=True)
    since = np.arange(CONTEXT) - np.array(partings)[:, None]
    is_played = np.arange(CONTEXT) < np.array([len(game) for game in originals])[:, None]
    return Pairs(
        to_array(originals), to_array(twins), np.where(is_played & (since >= 0), since, -1)
    )


def empty_by_head(probes: Probes, step: int) -> Row:
    """How much likelier each head alone makes "empty" where the square was not played.

    `sums` (pairs, 2, heads) and `counts` (pairs, 2) are over the positions at which the square was
    played by the side that has just moved, and then by the other side.
    """
    setting = probes.setting
    layer = attention_layer(setting.model)
    square = studied_square(setting.rules)
    (fit,) = probes.fit([Wanted(step, layer, 0, 0, "parity")])

    def measure() -> Row:
        notice(f"Reading each head's part in an empty square, at step {step}")
        model: Any = setting.model_at(step)
        block = model.blocks[layer - 1]
        reader = fit.weights.weight[block.additions()["hook_attn_out"], square].to(model.device)
        by_head = block.attn.by_head(reader.T @ block.attn.out.weight.detach())  # (3, H, P)
        pairs = make_pairs(setting.test_games, square, setting.config.seed, setting.rules)
        scores = torch.stack(  # (2, n, 59, H, 3)
            [
                torch.einsum("bthp,chp->bthc", _read(model, games, layer, "hook_z"), by_head.cpu())
                for games in (pairs.games, pairs.twins)
            ]
        )
        is_counted = pairs.moves_since >= 0
        scores -= scores[:, torch.from_numpy(is_counted)].mean(dim=(0, 1))
        played, unplayed = scores.softmax(dim=-1)[..., EMPTY].numpy()
        by_side = np.stack([is_counted & (pairs.moves_since % 2 == side) for side in (0, 1)], 1)
        sums = np.einsum("nst,nth->nsh", by_side, unplayed - played)
        return {"sums": sums, "counts": by_side.sum(axis=-1)}

    return setting.kept_at(step).given(**probes.fitting).get("empty_by_head", measure)


def attention_by_side(setting: Setting, step: int) -> Row:
    """`pattern` (heads, 59, 59) is the mean attention. `by_side` (games, 2, heads) sums it over the
    earlier moves at an even distance, and then at an odd one.

    The first move is left out of those sums, since a head with nothing to read often rests there.
    So is the previous move, since a head that reads only that one would pass for a yours head.
    """
    layer = attention_layer(setting.model)

    def measure() -> Row:
        model = setting.model_at(step)
        query, key = np.indices((CONTEXT, CONTEXT))
        is_earlier = (key > 0) & (key < query - 1)
        sides = np.stack([is_earlier & ((query - key) % 2 == side) for side in (0, 1)])
        total = 0.0
        by_side = []
        for start in range(0, len(setting.test_games), _GAMES_AT_ONCE):
            part = slice(start, start + _GAMES_AT_ONCE)
            patterns = _read(model, setting.test_games[part], layer, "hook_pattern")
            patterns *= torch.from_numpy(setting.is_scored[part])[:, None, :, None]
            total += patterns.sum(dim=0).numpy()
            by_side.append(torch.einsum("bhqk,sqk->bsh", patterns, torch.tensor(sides).float()))
        n_games = np.maximum(1, setting.is_scored.sum(axis=0))
        return {"pattern": total / n_games[:, None], "by_side": torch.cat(by_side).numpy()}

    return setting.kept_at(step).get("attention_by_side", measure)


class _Reached(Exception):
    """Ends a forward pass at a hook point, since the later blocks are most of the work."""


@torch.no_grad()
def _read(model: SequenceModel, games: np.ndarray, layer: int, hook: str) -> Tensor:
    """What passes a hook point of a layer's attention, on the CPU."""
    found = []

    def keep(activations: Tensor, hook: object) -> None:
        found.append(activations.float().cpu())
        raise _Reached

    for tokens in torch.from_numpy(to_xy(games)[0]).split(_GAMES_AT_ONCE):
        with suppress(_Reached), in_eval_mode(model):
            point = model.point(layer, f"attn.{hook}")
            model.run_with_hooks(tokens.to(model.device), [(point, keep)])
    return torch.cat(found)
