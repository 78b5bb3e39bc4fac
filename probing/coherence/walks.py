"""Continues the first game of a pair until a move is not accepted after the second."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from models.base import SequenceModel
from models.lm import LanguageModel
from othello import replay, unpack
from othello.engine.notation import CONTEXT, MAX_MOVES, PAD
from othello.engine.replay import check_games
from othello.engine.rules import STANDARD, Rules
from othello.engine.twins import cut
from othello.errors import require
from probing.coherence.pairs import Pairs

Judge = Callable[[np.ndarray], np.ndarray]
"""Games (n, t) to the weights (n, 64) of their next moves. A move that it rejects has 0."""
_TOKENS_AT_ONCE = 4096


class Walks(NamedTuple):
    """The distinct suffixes that the judge rejected after a second game."""

    trials: np.ndarray
    pairs: Pairs
    """Both games, with the suffix up to that move."""
    n_played: np.ndarray
    """By trial, the moves that were drawn in all."""


def by_the_rules(rules: Rules) -> Judge:
    return lambda games: 1.0 * unpack(replay(games, rules=rules).legal[:, games.shape[1] - 1])


def by_the_model(model: SequenceModel, least: float) -> Judge:
    def judge(games: np.ndarray) -> np.ndarray:
        distinct, places = np.unique(games, axis=0, return_inverse=True)
        found = _probabilities(model, distinct, last_only=True)[places.ravel(), 0]
        return np.where(found > least, found, 0)

    return judge


def walk(
    pairs: Pairs,
    judge: Judge,
    draws: np.ndarray,
    rules: Rules = STANDARD,
    one_is_enough: bool = False,
) -> Walks:
    """`draws` (pairs, suffixes, 60) are uniform numbers. A suffix ends with the game."""
    trials = np.repeat(np.arange(len(draws)), draws.shape[1])
    (first, second), starts = pairs.take(trials), pairs.lengths[trials]
    draws, going, rejected = (
        draws.reshape(-1, MAX_MOVES),
        np.ones(len(trials), bool),
        np.zeros(len(trials), bool),
    )
    for t in range(1, rules.max_moves):
        rows = np.flatnonzero(going & (starts <= t))
        faults, to_play = check_games(first[rows], rules=rules)
        going[rows] = (faults >= 0) | (to_play[:, t] != 0)
        if not len(rows := rows[going[rows]]):
            continue
        own, other = np.split(judge(np.concatenate([first[rows, :t], second[rows, :t]])), 2)
        ends = own.cumsum(axis=1)
        moves = (ends[:, :-1] <= draws[rows, t, None] * ends[:, -1:]).sum(axis=1)
        can_move = ends[:, -1] > 0
        first[rows, t] = second[rows, t] = np.where(can_move, moves, PAD)
        rejected[rows] = can_move & (other[np.arange(len(rows)), moves] == 0)
        going[rows] = can_move & ~rejected[rows]
        if one_is_enough:
            going &= ~np.isin(trials, trials[rejected])
    rows = np.flatnonzero(rejected)
    rows = rows[np.unique(np.column_stack([trials, first])[rows], axis=0, return_index=True)[1]]
    played = np.bincount(trials, Pairs(first, second).lengths - starts)
    return Walks(trials[rows], Pairs(first[rows], second[rows]), played)


def accepts(
    model: SequenceModel, least: float, games: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """Whether each move of a game, after its first `starts`, has a probability above `least`."""
    lengths, found = (games != PAD).sum(axis=1), np.empty(len(games), bool)
    for length in np.unique(lengths).tolist():
        here = lengths == length
        shares = _probabilities(model, cut(games[here], length - 1)[:, : length - 1])
        played = np.take_along_axis(shares, games[here, 1:length, None], axis=2)[..., 0]
        is_given = np.arange(1, length) < starts[here, None]
        found[here] = (is_given | (played > least)).all(axis=1)
    return found


@torch.no_grad()
def _probabilities(model: SequenceModel, games: np.ndarray, last_only: bool = False) -> np.ndarray:
    """(n, moves or 1, 64)"""
    found, tokens = [], torch.from_numpy(games[:, :CONTEXT]).long().to(model.device) + 1
    skips_head = last_only and not model.has_hooks
    for x in tokens.split(_TOKENS_AT_ONCE // tokens.shape[1]):
        if skips_head and isinstance(model, LanguageModel):  # at all but the last move
            logits = model.unembed(model.blocks(model.embeddings(x), x)[:, -1:])
        else:
            logits = model(x)[:, -1:] if last_only else model(x)
        found.append(logits.float().softmax(dim=-1)[..., 1:].cpu())
    shares = torch.cat(found).double().numpy()
    require(np.isfinite(shares).all(), "the model's logits are not finite")
    return shares
