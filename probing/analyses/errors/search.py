"""A beam search for legal games that draw an illegal top move, and a random opponent beside it.

Both choose the moves of both sides, and both have the same limits: see `_is_within_limits`. A game
is *broken* at a position where the model's likeliest square is illegal.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from models.base import SequenceModel, in_eval_mode
from othello import Replay, generate_games, replay, unpack
from othello.engine.hashing import derive_key
from othello.engine.notation import CONTEXT, PAD
from othello.engine.replay import moves_of
from othello.engine.rules import Rules
from othello.engine.twins import cut
from othello.intervals import binomial_interval
from othello.support.errors import require
from probing.analyses.errors.config import OPENING_MOVES
from probing.analyses.errors.examples import MAX_EXAMPLES, checked_example
from probing.analyses.errors.positions import logits_by_batch
from probing.analyses.errors.prefixes import prefixes_for
from probing.result_file import Row

RANDOM_GAMES_PER_SEARCH = 25
"""A random game seldom succeeds, so its rate needs more trials."""
_BEAM_GAMES_AT_ONCE = 640


class _Candidates(NamedTuple):
    """Games of equal length, in the order of their parents."""

    games: np.ndarray
    """(n, 60)"""
    legal: np.ndarray
    """(n, 64): the legal moves after each game."""
    search: np.ndarray
    """(n,): the index of the search that each game belongs to."""
    parent: np.ndarray
    """(n,): the index, in the previous beam, of the game that each one continues."""

    def take(self, rows: np.ndarray) -> "_Candidates":
        return _Candidates(*(field[rows] for field in self))


def search_for_errors(
    model: SequenceModel,
    n_searches: int,
    beam_width: int,
    max_moves: int,
    seed: int = 0,
    own_games: np.ndarray | None = None,
) -> Row:
    """The success rates of the beam search and of the random opponent, and the games found.

    With `own_games`, both start from those games' openings, of which there may be fewer than
    `n_searches`. A model of recorded games fails at once in a random opening, with no search.
    """
    max_moves = min(max_moves, model.rules.max_moves - 1)
    games_seed = int(derive_key(seed, "search for errors"))
    games = generate_games(RANDOM_GAMES_PER_SEARCH * n_searches, games_seed, rules=model.rules)
    if own_games is None:
        openings = distinct_openings(games, n_searches, model.rules)
        require(
            len(openings) == n_searches,
            f"there are not {n_searches:,} openings: lower --n_searches",
        )
    else:
        openings = distinct_openings(own_games, n_searches, model.rules)
        require(len(openings), f"none of these games lasts {OPENING_MOVES} moves, to search from")
        n_searches = len(openings)
        starts = openings.repeat(RANDOM_GAMES_PER_SEARCH, axis=0)
        games = _continued_at_random(starts, max_moves, games_seed, model.rules)
    examples, n_positions = beam_searches(model, openings, beam_width, max_moves)
    examples.sort(key=lambda example: len(example["moves"]))
    return {
        "n_searches": n_searches,
        "beam_width": beam_width,
        "opening_moves": OPENING_MOVES,
        "max_moves": max_moves,
        **_success(len(examples), n_searches, n_positions),
        "random": play_randomly(model, games, max_moves),
        "examples": examples[:MAX_EXAMPLES],
    }


def _success(n_broken: int, n_trials: int, n_positions: int) -> Row:
    return {
        "n_broken": n_broken,
        "success_rate": n_broken / n_trials,
        "intervals": {"success_rate": binomial_interval(n_broken, n_trials)},
        "n_positions": n_positions,
        "positions_per_success": n_positions / n_broken if n_broken else None,
    }


def _is_within_limits(states: Replay, max_moves: int) -> np.ndarray:
    """(N, 59): the positions from the opening's end to `max_moves`, neither at nor after a pass.

    Passes are rare in training and break most models, so a search would find nothing else.
    """
    move = np.arange(1, CONTEXT + 1)
    has_reply = moves_of(states.mine, states.yours, states.rules) != 0
    return (move >= OPENING_MOVES) & (move <= max_moves) & (states.passes == 0) & has_reply


def distinct_openings(games: np.ndarray, count: int, rules: Rules) -> np.ndarray:
    """Up to `count` different openings of the games, as padded games (n, 60)."""
    openings = cut(games, OPENING_MOVES)
    openings = openings[_is_within_limits(replay(openings, rules=rules), OPENING_MOVES).any(axis=1)]
    _, first_uses = np.unique(openings, axis=0, return_index=True)
    return openings[np.sort(first_uses)[:count]]


def _continued_at_random(openings: np.ndarray, n_moves: int, seed: int, rules: Rules) -> np.ndarray:
    """The openings, each played on with random legal moves until it has `n_moves` or is over."""
    games = openings.copy()
    random = np.random.default_rng(seed)
    for length in range(OPENING_MOVES, n_moves):
        legal = unpack(replay(games, rules=rules).legal[:, length - 1])
        moves = (random.random(legal.shape) * legal).argmax(axis=1)
        games[:, length] = np.where(legal.any(axis=1), moves, PAD)
    return games


def play_randomly(model: SequenceModel, games: np.ndarray, max_moves: int) -> Row:
    """How many of these random games are broken. A game's positions count up to its first error."""
    states = replay(games, rules=model.rules)
    is_within_limits = _is_within_limits(states, max_moves)
    is_broken = np.empty_like(is_within_limits)
    for part, logits in logits_by_batch(model, games, "random opponent"):
        is_broken[part] = _is_broken(logits, unpack(states.legal[part]))
    is_broken &= is_within_limits
    n_earlier_errors = is_broken.cumsum(axis=1) - is_broken
    n_positions = int((is_within_limits & (n_earlier_errors == 0)).sum())
    n_broken = int(is_broken.any(axis=1).sum())
    return {"n_games": len(games), **_success(n_broken, len(games), n_positions)}


def beam_searches(
    model: SequenceModel, openings: np.ndarray, width: int, max_moves: int
) -> tuple[list[Row], int]:
    """An example from each search that succeeds, and the number of positions that all tried."""
    searches_at_once = max(1, _BEAM_GAMES_AT_ONCE // width)
    n_moves = len(openings) * (max_moves - OPENING_MOVES + 1)
    examples: list[Row] = []
    n_positions = 0
    progress = tqdm(total=n_moves, desc="beam search", unit="move", leave=False, disable=None)
    with progress, torch.no_grad(), in_eval_mode(model):
        for start in range(0, len(openings), searches_at_once):
            batch = openings[start : start + searches_at_once]
            found, n_tried = _search_together(model, batch, width, max_moves, progress)
            examples += found
            n_positions += n_tried
    return examples, n_positions


def _search_together(
    model: SequenceModel, openings: np.ndarray, width: int, max_moves: int, progress: tqdm
) -> tuple[list[Row], int]:
    """Run one search from each opening, all in step. A search stops at its first example."""
    prefixes = prefixes_for(model, openings[:, : OPENING_MOVES - 1])
    legal = unpack(replay(openings, rules=model.rules).legal[:, OPENING_MOVES - 1])
    indices = np.arange(len(openings))
    candidates = _Candidates(openings, legal, search=indices, parent=indices)
    examples: dict[int, Row] = {}
    n_positions = 0
    for length in range(OPENING_MOVES, max_moves + 1):
        progress.update(len(openings))
        if not len(candidates.games):
            continue
        logits = prefixes.logits_after(candidates.parent, candidates.games[:, length - 1])
        illegal_mass = _log_illegal_mass(logits, candidates.legal)
        n_positions += len(logits)

        best_first = np.argsort(-illegal_mass, kind="stable")
        is_broken = _is_broken(logits, candidates.legal)
        examples |= _first_examples(model, candidates.take(best_first[is_broken[best_first]]))

        is_unfinished = ~np.isin(candidates.search, list(examples))
        beam = _first_of_each(best_first[is_unfinished[best_first]], candidates.search, width)
        if length < max_moves:
            prefixes.keep(beam)
            candidates = _continuations(candidates.take(beam), length, model.rules)
    return [examples[search] for search in sorted(examples)], n_positions


def _is_broken(logits: Tensor, legal: np.ndarray) -> np.ndarray:
    """Whether the likeliest square is illegal, for logits (..., 65) and legal moves (..., 64)."""
    top_square = logits[..., 1:].max(dim=-1, keepdim=True).indices.numpy()
    return ~np.take_along_axis(legal, top_square, axis=-1)[..., 0]


def _log_illegal_mass(logits: Tensor, legal: np.ndarray) -> np.ndarray:
    """(n,): the log of the probability on illegal squares, which the search maximises."""
    log_p = logits.double().log_softmax(dim=-1)[:, 1:]
    require(not log_p.isnan().any(), "the model's logits are not finite")
    return log_p.masked_fill(torch.from_numpy(legal), -torch.inf).logsumexp(dim=-1).numpy()


def _first_examples(model: SequenceModel, broken: _Candidates) -> dict[int, Row]:
    """For each search, the first of these games that passes the check."""
    examples = {}
    for search, game in zip(broken.search.tolist(), broken.games, strict=True):
        if search not in examples:
            example = checked_example(model, game)
            if example:
                examples[search] = example
    return examples


def _first_of_each(rows: np.ndarray, searches: np.ndarray, count: int) -> np.ndarray:
    """The first `count` of the `rows` that belong to each search, grouped by search."""
    grouped = rows[np.argsort(searches[rows], kind="stable")]
    search = searches[grouped]
    rank = np.arange(len(grouped)) - np.searchsorted(search, search)
    return grouped[rank < count]


def _continuations(beam: _Candidates, length: int, rules: Rules) -> _Candidates:
    """Each game with each legal move added, unless that move forces a pass or ends the game."""
    parent, move = np.nonzero(beam.legal)
    games = beam.games[parent]
    games[:, length] = move
    states = replay(games, rules=rules)
    replies = moves_of(states.mine[:, length], states.yours[:, length], rules)
    return _Candidates(games, unpack(replies), beam.search[parent], parent).take(replies != 0)
