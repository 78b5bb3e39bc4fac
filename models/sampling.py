"""Lets a model play whole games by itself."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.base import SequenceModel, in_eval_mode
from models.hooks import is_hooked
from models.last_move import block_at_last_move
from models.lm import LanguageModel
from othello import Board
from othello.engine.hashing import derive_key
from othello.engine.notation import CONTEXT, MAX_MOVES, PAD
from othello.engine.replay import check_games
from othello.engine.rules import STANDARD, Rules
from othello.intervals import binomial_interval
from othello.support.errors import require


def sample_games(
    model: SequenceModel,
    n_games: int,
    seed: int = 0,
    *,
    openings: Sequence[int] | np.ndarray | None = None,
    batch_size: int = 128,
) -> np.ndarray:
    """Games (n_games, 60) whose every move is drawn from the model's probabilities, legal or not.

    A model must read at least one move, so the first move is drawn from `openings`, a list of
    single squares: by default, the legal first moves. A game that legally ends early is padded
    with -1.
    """
    require(n_games >= 1, f"n_games must be at least 1, not {n_games}")
    if openings is None:
        first_moves = np.asarray(Board(rules=model.rules).legal_moves())
    else:
        first_moves = np.asarray(openings)
    require(
        len(first_moves) and np.isin(first_moves, range(64)).all(),
        "openings must be squares, 0 to 63",
    )

    random = np.random.default_rng(derive_key(seed, "sampled games"))
    draws = random.random((n_games, MAX_MOVES))
    batches = np.split(draws, range(batch_size, n_games, batch_size))
    games = np.concatenate([_play(model, batch, first_moves) for batch in batches])
    _pad_finished_games(games, model.rules)
    return games


def _pad_finished_games(games: np.ndarray, rules: Rules) -> None:
    """Replace, in place, the moves that were sampled after a game had legally ended."""
    first_illegal, to_play = check_games(games, rules=rules)
    nobody_to_play = to_play[np.arange(len(games)), first_illegal] == 0
    ended_early = (first_illegal >= 0) & nobody_to_play
    from_first_illegal = np.arange(MAX_MOVES) >= first_illegal[:, None]
    games[ended_early[:, None] & from_first_illegal] = PAD


def score_whole_games(games: np.ndarray, rules: Rules = STANDARD) -> dict[str, Any]:
    """The share of sampled games with no illegal move, and when the other games first go wrong."""
    first_illegal = check_games(games, rules=rules).faults.astype(int)  # -1 in a legal game
    n_legal = int((first_illegal < 0).sum())
    move_numbers = 1 + first_illegal[first_illegal >= 0]
    median = None
    if len(move_numbers):
        median = int(np.quantile(move_numbers, 0.5, method="lower"))
    return {
        "n_sampled": len(games),
        "whole_games_legal": n_legal / len(games),
        "intervals": {"whole_games_legal": binomial_interval(n_legal, len(games))},
        "first_illegal_move": {
            "median": median,
            "counts": np.bincount(move_numbers, minlength=MAX_MOVES + 1)[1:].tolist(),
        },
    }


@torch.no_grad()
def _play(model: SequenceModel, draws: np.ndarray, first_moves: np.ndarray) -> np.ndarray:
    """Sample a batch of games, as (B, 60) squares.

    `draws` (B, 60) holds a uniform random number for each move, so that the batch size does not
    change the games.
    """
    tokens = torch.zeros(draws.shape, dtype=torch.long, device=model.device)
    first_move_index = (draws[:, 0] * len(first_moves)).astype(int)
    tokens[:, 0] = 1 + torch.as_tensor(first_moves[first_move_index])
    logits_after = move_by_move(model, tokens)
    for move in range(CONTEXT):
        logits = logits_after(move)[:, 1:].cpu().double()  # the padding token is never sampled
        require(logits.isfinite().all(), "the model's logits are not finite")
        # Take the first square at which the cumulative probability exceeds the draw.
        cumulative = logits.softmax(dim=-1).cumsum(dim=-1)
        draw = torch.from_numpy(draws[:, move + 1, None])
        squares = (cumulative[:, :-1] <= draw).sum(dim=-1)
        tokens[:, move + 1] = 1 + squares
    return (tokens.cpu().numpy() - 1).astype(np.int8)


def move_by_move(model: SequenceModel, tokens: Tensor, first: int = 0) -> Callable[[int], Tensor]:
    """A function from a move's index to the logits (B, 65) after that move.

    Call it for each index in turn from `first`, and fill in `tokens` in place between the calls.
    Where the model allows, each call computes only the new move.
    """
    with in_eval_mode(model):
        logits_after = _move_by_move(model, tokens, first)

    def evaluated(move: int) -> Tensor:
        with in_eval_mode(model):
            return logits_after(move)

    return evaluated


def _move_by_move(model: SequenceModel, tokens: Tensor, first: int) -> Callable[[int], Tensor]:
    # Computing only the new move skips the hook points, so a hooked model runs whole games.
    if not isinstance(model, LanguageModel) or is_hooked(model):
        return lambda move: model(tokens[:, : move + 1])[:, -1]

    game_index = torch.arange(len(tokens), device=model.device)
    current_move = torch.zeros_like(game_index)
    last = (game_index, current_move)

    # Many games share their moves up to index `first`, so each distinct prefix is run once.
    prefixes, prefix_of_game = tokens[:, : first + 1].unique(dim=0, return_inverse=True)
    input_points = [model.point(layer) for layer in model.layers[:-1]]
    _, cache = model.run_with_cache(prefixes, input_points)
    moves_to_come = (0, 0, 0, CONTEXT - first - 1)  # pads (B, T, D) to 59 moves
    blocks = [
        block_at_last_move(block, F.pad(cache[point][prefix_of_game], moves_to_come), last, tokens)
        for block, point in zip(model.blocks, input_points, strict=True)
    ]

    def logits_after(move: int) -> Tensor:
        current_move.fill_(move)  # in place, since the blocks hold this tensor
        residual = model.embeddings(tokens[:, : move + 1])[:, -1]
        for block in blocks:
            residual = block(residual)
        return model.unembed(residual)

    return logits_after
