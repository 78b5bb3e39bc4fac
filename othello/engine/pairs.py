"""Pairs of games whose last boards differ in one disc, for patching."""

import itertools

import numpy as np

from othello.engine.generate import generate_games
from othello.engine.hashing import derive_key
from othello.engine.notation import CONTEXT, PAD, parse_square, square_name
from othello.engine.replay import replay
from othello.engine.rules import STANDARD, Rules, checked
from othello.engine.twins import cut, with_swaps
from othello.support.errors import require

_START = 2**61
"""Far along the seed's sequence of games, where no data folder reaches."""
_WIDEST_GAP = 8
_GAMES_AT_ONCE = 500
_FRUITLESS_GAMES = 20_000
"""The search ends when this many games in a row give no new pair."""


def game_pairs(
    square: str | int,
    n_pairs: int = 100,
    n_moves: int = 20,
    seed: int = 0,
    *,
    rules: Rules = STANDARD,
) -> tuple[np.ndarray, np.ndarray]:
    """Two arrays (n_pairs, 60) of legal games of `n_moves` moves, whose boards differ at `square`.

    Its disc is *mine* after the first game of a pair, and *yours* after the second. All other
    squares, the last move and its player are the same. One game is a random one, and the other has
    two of its moves swapped. No game is in two pairs.
    """
    if isinstance(square, str):
        square = parse_square(square)
    name = square_name(square)
    checked(rules).require_single()
    longest = min(rules.max_moves, CONTEXT)
    require(square in rules.squares, f"{name} is off the board")
    require(n_pairs >= 1, f"n_pairs must be at least 1, not {n_pairs}")
    require(3 <= n_moves <= longest, f"n_moves must be 3 to {longest}, not {n_moves}")

    random = np.random.default_rng(derive_key(seed, "game pairs"))
    pairs: list[np.ndarray] = []
    used: set[bytes] = set()
    last_fruitful = 0
    for start in itertools.count(0, _GAMES_AT_ONCE):
        games = cut(
            generate_games(_GAMES_AT_ONCE, seed, start=_START + start, rules=rules), n_moves
        )
        for pair in random.permutation(_pairs_among(games, square, n_moves, rules)):
            both = {game.tobytes() for game in pair}
            if both.isdisjoint(used):
                used |= both
                pairs.append(pair)
                last_fruitful = start
        if len(pairs) >= n_pairs or start - last_fruitful >= _FRUITLESS_GAMES:
            break
    require(
        len(pairs) >= n_pairs,
        f"only {len(pairs)} pairs of {n_moves} moves were found to differ at {name} alone. Ask for "
        "fewer, or for longer games. A corner, which is never flipped, has the fewest.",
    )
    mine, yours = np.stack(pairs[:n_pairs], axis=1)
    return mine, yours


def _pairs_among(games: np.ndarray, square: int, n_moves: int, rules: Rules) -> np.ndarray:
    """(n, 2, 60): every pair that one swap in one of these games makes, with *mine* first."""
    disc = np.uint64(1) << np.uint64(square)
    last = n_moves - 1
    states = replay(games, rules=rules)
    games = games[(states.mine | states.yours)[:, last] & disc > 0]

    earlier_moves = itertools.combinations(range(last), 2)
    swaps = np.array([(one, other) for one, other in earlier_moves if other - one <= _WIDEST_GAP])
    twins = with_swaps(games, swaps, rules)
    is_whole = twins[:, last] != PAD
    pairs = np.stack([np.repeat(games, len(swaps), axis=0), twins], axis=1)[is_whole]

    one, other = (
        replay(pairs[:, side], rules=rules).take(CONTEXT * np.arange(len(pairs)) + last)
        for side in (0, 1)
    )
    differs_there = (one.mine ^ other.mine == disc) & (one.yours ^ other.yours == disc)
    is_yours_first = one.yours & disc > 0
    pairs[is_yours_first] = pairs[is_yours_first, ::-1]
    return pairs[differs_there & (one.mover == other.mover)]
