"""Lets a model play whole games by itself."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.base import SequenceModel
from models.hooks import is_hooked
from models.last_move import block_at_last_move
from models.lm import LanguageModel
from othello import Board
from othello.engine.hashing import derive_key
from othello.engine.notation import CONTEXT, MAX_MOVES, PAD
from othello.engine.replay import check_games
from othello.engine.rules import STANDARD, Rules
from othello.intervals import wilson
from othello.support.errors import require


def sample_games(
    model: SequenceModel,
    n_games: int,
    seed: int = 0,
    *,
    openings: Sequence[int] | np.ndarray | None = None,
    batch_size: int = 128,
) -> np.ndarray:
    """(n_games, 60) squares, each drawn from the model's probabilities, legal or not.

    A model reads at least one move, so the first is drawn from `openings`: by default, the
    legal ones. A game that legally ends early is padded with -1. The model must be in eval mode.
    """
    require(n_games >= 1, f"n_games must be at least 1, not {n_games}")
    first = np.asarray(Board(rules=model.rules).legal_moves() if openings is None else openings)
    require(len(first) and np.isin(first, range(64)).all(), "openings must be squares, 0 to 63")
    draws = np.random.default_rng(derive_key(seed, "sampled games")).random((n_games, MAX_MOVES))
    batches = np.split(draws, range(batch_size, n_games, batch_size))
    games = np.concatenate([_play(model, each, first) for each in batches])
    faults, to_play = check_games(games, rules=model.rules)
    is_over = (faults >= 0) & (to_play[np.arange(n_games), faults] == 0)
    games[is_over[:, None] & (np.arange(MAX_MOVES) >= faults[:, None])] = PAD
    return games


def score_whole_games(games: np.ndarray, rules: Rules = STANDARD) -> dict[str, Any]:
    """The share of sampled games with no illegal move, and where the others' first one falls."""
    faults = check_games(games, rules=rules).faults.astype(int)
    moves, n_legal = 1 + faults[faults >= 0], int((faults < 0).sum())
    return {
        "n_sampled": len(games),
        "whole_games_legal": n_legal / len(games),
        "intervals": {"whole_games_legal": wilson(n_legal, len(games))},
        "first_illegal_move": {
            "median": int(np.quantile(moves, 0.5, method="lower")) if len(moves) else None,
            "counts": np.bincount(moves, minlength=MAX_MOVES + 1)[1:].tolist(),
        },
    }


@torch.no_grad()
def _play(model: SequenceModel, draws: np.ndarray, openings: np.ndarray) -> np.ndarray:
    """`draws` are uniform numbers, one for each move, so batching does not change the games."""
    tokens = torch.zeros(draws.shape, dtype=torch.long, device=model.device)
    tokens[:, 0] = 1 + torch.as_tensor(openings[(draws[:, 0] * len(openings)).astype(int)])
    logits_after = move_by_move(model, tokens)
    for t in range(CONTEXT):
        logits = logits_after(t)[:, 1:].cpu().double()  # padding is no move
        require(logits.isfinite().all(), "the model's logits are not finite")
        ends = logits.softmax(dim=-1).cumsum(dim=-1)
        tokens[:, t + 1] = 1 + (ends[:, :-1] <= torch.from_numpy(draws[:, t + 1, None])).sum(dim=-1)
    return (tokens.cpu().numpy() - 1).astype(np.int8)


def move_by_move(model: SequenceModel, tokens: Tensor, first: int = 0) -> Callable[[int], Tensor]:
    """The logits after each move from index `first` on, while the caller fills in `tokens`."""
    if not isinstance(model, LanguageModel) or is_hooked(model):  # the shortcut skips hook points
        return lambda t: model(tokens[:, : t + 1])[:, -1]
    games = torch.arange(len(tokens), device=model.device)
    last, points = (games, torch.zeros_like(games)), list(map(model.point, model.layers[:-1]))
    openings, places = tokens[:, : first + 1].unique(dim=0, return_inverse=True)
    cache, to_come = model.run_with_cache(openings, points)[1], (0, 0, 0, CONTEXT - first - 1)
    blocks = [
        block_at_last_move(block, F.pad(cache[point][places], to_come), last, tokens)
        for block, point in zip(model.blocks, points, strict=True)
    ]

    def read(t: int) -> Tensor:
        last[1].fill_(t)
        x = model.embeddings(tokens[:, : t + 1])[:, -1]
        for block in blocks:
            x = block(x)
        return model.unembed(x)

    return read
