"""Continues games by the moves that a model, or the rules, accept."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from models.base import SequenceModel
from models.lm import LanguageModel
from models.sampling import move_by_move
from othello import replay, unpack
from othello.engine.notation import CONTEXT, MAX_MOVES, PAD
from othello.engine.replay import check_games
from othello.engine.rules import STANDARD, Rules
from othello.engine.twins import cut
from othello.support.errors import require
from probing.analyses.coherence.pairs import Pairs

Judge = Callable[[np.ndarray], np.ndarray]
"""Games (n, t) to the weights (n, 64) of their next moves. A move that it rejects has 0."""
_TOKENS_AT_ONCE, _GAMES_AT_ONCE = 4096, 120


class Walks(NamedTuple):
    """The distinct suffixes that the judge rejected after a second game."""

    trials: np.ndarray
    pairs: Pairs
    """Both games, with the suffix up to that move."""


def by_the_rules(rules: Rules) -> Judge:
    return lambda games: 1.0 * unpack(replay(games, rules=rules).legal[:, games.shape[1] - 1])


def by_the_model(model: SequenceModel, least: float) -> Judge:
    def judge(games: np.ndarray) -> np.ndarray:
        distinct, places = np.unique(games, axis=0, return_inverse=True)
        found = _probabilities(model, distinct, last_only=True)[places.ravel(), 0]
        return np.where(found > least, found, 0)

    return judge


def walk(pairs: Pairs, judge: Judge, draws: np.ndarray, rules: Rules = STANDARD) -> Walks:
    """Continues each first game until it ends, or a move is rejected after the second.

    `draws` (pairs, suffixes, 60) are uniform numbers.
    """
    trials = np.repeat(np.arange(len(draws)), draws.shape[1])
    (first, second), starts = pairs.take(trials), pairs.lengths[trials]
    draws, rejected = draws.reshape(-1, MAX_MOVES), np.zeros(len(trials), bool)
    for t in range(1, rules.max_moves):
        rows = np.flatnonzero((starts <= t) & ~rejected)
        if not len(rows := rows[_goes_on(first[rows], t, rules)]):
            continue
        own, other = np.split(judge(np.concatenate([first[rows, :t], second[rows, :t]])), 2)
        first[rows, t] = second[rows, t] = moves = _drawn(own, draws[rows, t])
        rejected[rows] = (moves != PAD) & (other[np.arange(len(rows)), moves] == 0)
    rows = np.flatnonzero(rejected)
    rows = rows[np.unique(np.column_stack([trials, first])[rows], axis=0, return_index=True)[1]]
    return Walks(trials[rows], Pairs(first[rows], second[rows]))


@torch.no_grad()
def play_out(
    model: SequenceModel, least: float, games: np.ndarray, draws: np.ndarray
) -> np.ndarray:
    """The games, continued to their ends by accepted moves. `draws` (n, 60) are uniform numbers."""
    played, cuts = games.copy(), range(_GAMES_AT_ONCE, len(games), _GAMES_AT_ONCE)
    for part, own in zip(np.split(played, cuts), np.split(draws, cuts), strict=True):
        starts, tokens = (part != PAD).sum(axis=1), _tokens(model, part)
        logits_after = move_by_move(model, tokens, int(starts.min()) - 1)
        for t in range(starts.min(), model.rules.max_moves):
            shares = _shares(logits_after(t - 1))
            rows = (starts <= t) & _goes_on(part, t, model.rules)
            part[rows, t] = _drawn(np.where(shares > least, shares, 0), own[:, t])[rows]
            tokens.copy_(_tokens(model, part))
    return played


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


def _goes_on(games: np.ndarray, t: int, rules: Rules) -> np.ndarray:
    """Whether a game has t moves and is not over. One with an illegal move is never over."""
    faults, to_play = check_games(games, rules=rules)
    return (games[:, t - 1] != PAD) & ((faults >= 0) | (to_play[:, t] != 0))


def _drawn(weights: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """A move for each row of weights, or padding where none is accepted."""
    ends = weights.cumsum(axis=1)
    moves = (ends[:, :-1] <= draws[:, None] * ends[:, -1:]).sum(axis=1)
    return np.where(ends[:, -1] > 0, moves, PAD)


@torch.no_grad()
def _probabilities(model: SequenceModel, games: np.ndarray, last_only: bool = False) -> np.ndarray:
    """(n, moves or 1, 64)"""
    found, tokens = [], _tokens(model, games)
    skips_head = last_only and not model.has_hooks
    for x in tokens.split(_TOKENS_AT_ONCE // tokens.shape[1]):
        if skips_head and isinstance(model, LanguageModel):  # at all but the last move
            logits = model.unembed(model.blocks(model.embeddings(x), x)[:, -1:])
        else:
            logits = model(x)[:, -1:] if last_only else model(x)
        found.append(_shares(logits))
    return np.concatenate(found)


def _tokens(model: SequenceModel, games: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(games[:, :CONTEXT]).long().to(model.device) + 1


def _shares(logits: torch.Tensor) -> np.ndarray:
    shares = logits.float().softmax(dim=-1)[..., 1:].cpu().double().numpy()
    require(np.isfinite(shares).all(), "the model's logits are not finite")
    return shares
