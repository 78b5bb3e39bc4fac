"""Continues games with moves that a model accepts, or with moves that the rules accept.

A model accepts a move whose probability is above the threshold `least`.
"""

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
"""A function from games (n, t) to sampling weights (n, 64) of the next move. 0 rejects a move."""
_TOKENS_AT_ONCE = 4096
_GAMES_AT_ONCE = 120


class Walks(NamedTuple):
    """The distinct suffixes that a judge accepts after a first game, but not after the second."""

    trials: np.ndarray
    """(n,): the index of the pair that each suffix continues."""
    pairs: Pairs
    """Both games with the suffix appended, up to and including the rejected move."""


def by_the_rules(rules: Rules) -> Judge:
    """A judge that gives each legal move a weight of 1."""

    def judge(games: np.ndarray) -> np.ndarray:
        last_move = games.shape[1] - 1
        legal = replay(games, rules=rules).legal[:, last_move]
        return unpack(legal).astype(float)

    return judge


def by_the_model(model: SequenceModel, least: float) -> Judge:
    """A judge that weights each move that the model accepts by the move's probability."""

    def judge(games: np.ndarray) -> np.ndarray:
        distinct, inverse = np.unique(games, axis=0, return_inverse=True)
        probabilities = _probabilities(model, distinct, last_only=True)[inverse.ravel(), 0]
        return np.where(probabilities > least, probabilities, 0)

    return judge


def walk(pairs: Pairs, judge: Judge, draws: np.ndarray, rules: Rules = STANDARD) -> Walks:
    """Sample suffixes of each pair's first game, and return those that fail after the second game.

    A suffix grows by moves that the judge accepts after the first game. It stops when that game
    ends, or when the judge rejects the same move after the second game. `draws` (pairs, suffixes,
    60) are uniform random numbers.
    """
    n_pairs, n_suffixes = draws.shape[:2]
    trials = np.repeat(np.arange(n_pairs), n_suffixes)
    first, second = pairs.take(trials)  # copies, with one pair for each suffix
    starts = pairs.lengths[trials]
    draws = draws.reshape(-1, MAX_MOVES)

    is_rejected = np.zeros(len(trials), bool)
    for t in range(1, rules.max_moves):
        active = np.flatnonzero((starts <= t) & ~is_rejected)
        active = active[_has_next_move(first[active], t, rules)]
        if not len(active):
            continue
        both_games = np.concatenate([first[active, :t], second[active, :t]])
        first_weights, second_weights = np.split(judge(both_games), 2)
        moves = _sample_moves(first_weights, draws[active, t])
        first[active, t] = moves
        second[active, t] = moves
        weights_after_second = second_weights[np.arange(len(active)), moves]
        is_rejected[active] = (moves != PAD) & (weights_after_second == 0)

    rejected = np.flatnonzero(is_rejected)
    trial_and_game = np.column_stack([trials, first])[rejected]
    _, first_occurrences = np.unique(trial_and_game, axis=0, return_index=True)
    distinct = rejected[first_occurrences]
    return Walks(trials[distinct], Pairs(first[distinct], second[distinct]))


@torch.no_grad()
def play_out(
    model: SequenceModel, least: float, games: np.ndarray, draws: np.ndarray
) -> np.ndarray:
    """A copy of the games (n, 60), continued to their ends by moves that the model accepts.

    `draws` (n, 60) are uniform random numbers.
    """
    played = games.copy()
    cuts = range(_GAMES_AT_ONCE, len(games), _GAMES_AT_ONCE)
    for batch, batch_draws in zip(np.split(played, cuts), np.split(draws, cuts), strict=True):
        _play_out_in_place(model, least, batch, batch_draws)
    return played


def _play_out_in_place(
    model: SequenceModel, least: float, games: np.ndarray, draws: np.ndarray
) -> None:
    starts = (games != PAD).sum(axis=1)
    earliest_start = int(starts.min())
    tokens = _tokens(model, games)
    logits_after = move_by_move(model, tokens, earliest_start - 1)
    for t in range(earliest_start, model.rules.max_moves):
        probabilities = _move_probabilities(logits_after(t - 1))
        weights = np.where(probabilities > least, probabilities, 0)
        moves = _sample_moves(weights, draws[:, t])
        is_active = (starts <= t) & _has_next_move(games, t, model.rules)
        games[is_active, t] = moves[is_active]
        tokens.copy_(_tokens(model, games))  # in place, since `logits_after` reads this tensor


def accepts(
    model: SequenceModel, least: float, games: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """(n,): whether the model accepts every move of a game, after its first `starts` moves."""
    lengths = (games != PAD).sum(axis=1)
    is_accepted = np.empty(len(games), bool)
    for length in np.unique(lengths).tolist():
        has_length = lengths == length
        inputs = cut(games[has_length], length - 1)[:, : length - 1]
        next_moves = games[has_length, 1:length, None]
        probabilities = _probabilities(model, inputs)
        next_move_probabilities = np.take_along_axis(probabilities, next_moves, axis=2)[..., 0]
        is_given = np.arange(1, length) < starts[has_length, None]
        is_accepted[has_length] = (is_given | (next_move_probabilities > least)).all(axis=1)
    return is_accepted


def _has_next_move(games: np.ndarray, t: int, rules: Rules) -> np.ndarray:
    """Whether each game has t moves and is not over. A game with an illegal move is never over."""
    faults, to_play = check_games(games, rules=rules)
    has_t_moves = games[:, t - 1] != PAD
    has_illegal_move = faults >= 0
    return has_t_moves & (has_illegal_move | (to_play[:, t] != 0))


def _sample_moves(weights: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """(n,): a move drawn in proportion to `weights` (n, 64), or padding if all weights are 0."""
    cumulative = weights.cumsum(axis=1)
    totals = cumulative[:, -1]
    moves = (cumulative[:, :-1] <= (draws * totals)[:, None]).sum(axis=1)
    return np.where(totals > 0, moves, PAD)


@torch.no_grad()
def _probabilities(model: SequenceModel, games: np.ndarray, last_only: bool = False) -> np.ndarray:
    """(n, t, 64): the next move's probabilities after each move, or (n, 1, 64) after the last."""
    tokens = _tokens(model, games)
    batch_size = _TOKENS_AT_ONCE // tokens.shape[1]
    probabilities = []
    for x in tokens.split(batch_size):
        logits = _last_logits(model, x) if last_only else model(x)
        probabilities.append(_move_probabilities(logits))
    return np.concatenate(probabilities)


def _last_logits(model: SequenceModel, tokens: torch.Tensor) -> torch.Tensor:
    """(n, 1, 65): the logits after the last move. Where it can, it runs the head only there."""
    if isinstance(model, LanguageModel) and not model.has_hooks:
        residual = model.blocks(model.embeddings(tokens), tokens)
        return model.unembed(residual[:, -1:])
    return model(tokens)[:, -1:]


def _tokens(model: SequenceModel, games: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(games[:, :CONTEXT]).long().to(model.device) + 1


def _move_probabilities(logits: torch.Tensor) -> np.ndarray:
    """Logits (..., 65) to the 64 squares' probabilities. The padding token's share is dropped."""
    probabilities = logits.float().softmax(dim=-1)[..., 1:].cpu().double().numpy()
    require(np.isfinite(probabilities).all(), "the model's logits are not finite")
    return probabilities
