"""Generating games: at random, by a policy, or under a mixture of rule sets."""

import numbers
from typing import NamedTuple, get_args

import numpy as np

from othello.engine.bitboard import ONE, ZERO, moves_under, play_under, popcount, start_under
from othello.engine.hashing import derive_key, draw
from othello.engine.notation import MAX_MOVES, PAD
from othello.engine.own_policy import PolicyFunction, play_by_weights
from othello.engine.policies import RANDOM_OPENING, PolicyName, Style, keep_best, style_of
from othello.engine.rules import STANDARD, Masks, Rules, checked
from othello.engine.threads import run_in_slices
from othello.support.capacity import require_memory
from othello.support.errors import require
from othello.support.jit import cached_njit

Policy = PolicyName | PolicyFunction

_LANES = 256  # games played side by side: enough for SIMD, few enough for the first-level cache

# A move is chosen with the top 56 bits of a draw. The other 8 leave room to multiply by the number
# of legal moves without overflow.
_RANDOM_BITS = np.uint64(56)
_SPARE_BITS = np.uint64(8)
_SEQUENCE_LENGTH = 2**63 - 1  # the kernels number the games with an int64
_PAIRS_AT_ONCE = 4096


class MixedGames(NamedTuple):
    """Games of a mixture, each with the rule set that it was played under."""

    games: np.ndarray
    """(N, 60) int8."""
    rule_indices: np.ndarray
    """(N,) int8: each game's index in `rules.components`, 0 for standard and 1 for the variant."""


def generate_games(
    n_games: int,
    seed: int = 0,
    *,
    start: int = 0,
    threads: int | None = None,
    rules: Rules = STANDARD,
    policy: Policy = "random",
) -> np.ndarray:
    """Games `start` to `start + n_games` of the seed's endless sequence, as (n_games, 60) int8.

    Game i depends on the seed and on i alone, so neither threads nor chunking change it.

    `policy` is how both sides play. "random" draws uniformly from the legal moves. After 8 random
    moves, "greedy" flips most discs, "corners" takes a corner when it can, and "mobility" leaves
    the other side fewest moves; ties are drawn uniformly. A function `policy(board, moves)` gets a
    `Board` and its legal squares, in ascending order, and gives a weight for each square.
    """
    require_playable(n_games, rules, policy, start)
    if rules.is_mixture:
        return generate_mixture(n_games, seed, start=start, threads=threads, rules=rules).games
    games = _allocate(n_games, start)
    if callable(policy):
        play_by_weights(games, derive_key(seed, "custom games"), start, rules, policy)
        return games

    # Each policy has its own stream, or its games would open as the same seed's random games do.
    key = derive_key(seed, "games" if policy == "random" else f"{policy} games")
    masks = rules.masks
    style = style_of(policy, rules)

    def play_slice(part: slice) -> None:
        _play(games[part], key, start + part.start, masks, rules.max_moves, style)

    run_in_slices(play_slice, n_games, threads)
    return games


def generate_mixture(
    n_games: int, seed: int = 0, *, start: int = 0, threads: int | None = None, rules: Rules
) -> MixedGames:
    """The games that `generate_games` gives for a mixture, each with its rule set.

    Games 2k and 2k + 1 are a pair: a random game of each rule set, in a random order.
    """
    require_playable(n_games, rules, "random", start)
    require(rules.is_mixture, f"rules must be such as Rules.mixture('no_middle_flip'), not {rules}")
    first_pair, offset = divmod(start, 2)
    n_pairs = (offset + n_games + 1) // 2
    pairs = _allocate(n_games, start, spare=2)[: 2 * n_pairs].reshape(n_pairs, 2, MAX_MOVES)
    rule_indices = _orders(derive_key(seed, "mixture"), first_pair, n_pairs)
    components = rules.components
    keys = [derive_key(seed, f"mixed {each.name} games") for each in components]

    def play_slice(part: slice) -> None:
        for first in range(part.start, part.stop, _PAIRS_AT_ONCE):
            rows = np.arange(first, min(first + _PAIRS_AT_ONCE, part.stop))
            games = np.empty((len(rows), MAX_MOVES), np.int8)
            for index, each in enumerate(components):
                _play(games, keys[index], first_pair + first, each.masks, each.max_moves, None)
                places = (rule_indices[rows] == index).argmax(axis=1)
                pairs[rows, places] = games

    run_in_slices(play_slice, n_pairs, threads)
    wanted = slice(offset, offset + n_games)
    return MixedGames(pairs.reshape(-1, MAX_MOVES)[wanted], rule_indices.ravel()[wanted])


def require_playable(n_games: int, rules: Rules, policy: Policy, start: int = 0) -> None:
    """Refuse arguments with which no games can be generated."""
    for name, value in (("n_games", n_games), ("start", start)):
        require(
            isinstance(value, numbers.Integral) and value >= 0,
            f"{name} must be a whole number, and cannot be negative: got {value!r}",
        )
    names = get_args(PolicyName)
    require(
        callable(policy) or (isinstance(policy, str) and policy in names),
        f"policy must be {', '.join(names)} or a function policy(board, moves), not {policy!r}",
    )
    require(
        not checked(rules).is_mixture or policy == "random",
        "a mixture's games are random, as its exact posterior assumes: leave out the policy",
    )


def _allocate(n_games: int, start: int, spare: int = 0) -> np.ndarray:
    """An array for the `n_games` games from `start` on, and for `spare` more."""
    require_memory(int(n_games) * MAX_MOVES, f"{n_games:,} games", "Ask for fewer.")
    require(int(start) + int(n_games) <= _SEQUENCE_LENGTH, "start + n_games must be below 2**63")
    return np.empty((n_games + spare, MAX_MOVES), np.int8)


@cached_njit()
def _orders(key: np.uint64, first_pair: int, n_pairs: int) -> np.ndarray:
    """(n_pairs, 2): the rule indices of each pair's games, which are 0, 1 or else 1, 0."""
    orders = np.empty((n_pairs, 2), np.int8)
    for i in range(n_pairs):
        orders[i, 0] = draw(key, first_pair + i) & ONE
        orders[i, 1] = 1 - orders[i, 0]
    return orders


@cached_njit(forceinline=True)
def _nth_square(bits: np.uint64, n: np.uint64) -> np.uint64:
    """The square of the n-th set bit, counted from 0, by a binary search with no branch."""
    square = ZERO
    for level in range(6):  # 2**6 = 64 squares
        width = np.uint64(32 >> level)
        n_in_lower_half = popcount((bits >> square) & ((ONE << width) - ONE))
        in_upper_half = ZERO - np.uint64(n >= n_in_lower_half)  # all ones, or all zeros
        n -= n_in_lower_half & in_upper_half
        square += width & in_upper_half
    return square


@cached_njit(nogil=True)
def _play(
    games: np.ndarray,
    key: np.uint64,
    start: int,
    rules: Masks | None,
    max_moves: int,
    style: Style | None,
) -> None:
    """Fill (N, 60) `games` with the games numbered from `start`, `_LANES` at a time.

    Each move is drawn uniformly: from the legal moves, or from the best of them for a `style`.
    """
    me = np.empty(_LANES, np.uint64)
    opponent = np.empty(_LANES, np.uint64)
    game_keys = np.empty(_LANES, np.uint64)
    legal = np.empty(_LANES, np.uint64)
    squares = np.empty(_LANES, np.uint64)
    scratch = np.empty((4, 0 if style is None else 64 * _LANES), np.uint64)
    for first in range(0, len(games), _LANES):
        lanes = min(_LANES, len(games) - first)
        for i in range(lanes):
            me[i], opponent[i] = start_under(rules)
            game_keys[i] = draw(key, start + first + i)
        games[first : first + lanes, max_moves:] = PAD
        # One short loop for each part of a move: the loops without a branch are vectorised.
        for t in range(max_moves):
            for i in range(lanes):
                legal[i] = moves_under(rules, me[i], opponent[i])
            for i in range(lanes):
                if legal[i] == 0:  # a forced pass, or the end of the game
                    me[i], opponent[i] = opponent[i], me[i]
                    legal[i] = moves_under(rules, me[i], opponent[i])
            if style is not None and t >= RANDOM_OPENING:
                keep_best(style, rules, me, opponent, legal[:lanes], scratch)
            for i in range(lanes):
                # Scaling 56 random bits by the number of moves is uniform to one part in 2**50.
                random_bits = draw(game_keys[i], t) >> _SPARE_BITS
                choice = (random_bits * popcount(legal[i])) >> _RANDOM_BITS
                squares[i] = _nth_square(legal[i], choice)
            for i in range(lanes):
                move = (ONE << squares[i]) & legal[i]  # no bit is set once the game is over
                # The turn changes sides: the mover's discs become the opponent's.
                opponent[i], me[i] = play_under(rules, me[i], opponent[i], move)
            for i in range(lanes):
                games[first + i, t] = np.int8(squares[i]) if legal[i] else PAD
