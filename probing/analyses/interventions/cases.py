"""The cases of an intervention, and how they are drawn from games.

A case is a position, and the disc to flip or erase in that position.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from othello import EMPTY, Board, Replay, replay, square_name, unpack
from othello.engine.hashing import derive_key
from othello.engine.notation import CONTEXT, MAX_MOVES, PAD
from othello.engine.replay import MINE, YOURS, moves_of
from othello.engine.rules import STANDARD, Rules
from othello.engine.symmetry import game_hashes
from othello.engine.twins import cut, swapped_twins
from othello.support.errors import require
from probing.analyses.interventions.config import Edit


@dataclass(frozen=True)
class Cases:
    """A batch of n cases, which all have the same kind of edit."""

    games: np.ndarray
    """(n, 60): the 1 to 59 moves that lead to each position."""
    squares: np.ndarray
    """(n,): the square of the disc to edit."""
    edit: Edit
    rules: Rules = STANDARD

    def __len__(self) -> int:
        return len(self.squares)

    def take(self, index: np.ndarray) -> "Cases":
        """The cases at these indices."""
        return Cases(self.games[index], self.squares[index], self.edit, self.rules)

    def apart_from(self, *others: "Cases") -> "Cases":
        """Without the cases whose moves are, up to symmetry, those of one of the others. Different
        games can share their first moves, and no position may be both calibrated on and scored."""
        other_hashes = np.concatenate([game_hashes(other.games) for other in others])
        return self.take(np.flatnonzero(~np.isin(game_hashes(self.games), other_hashes)))

    @property
    def lengths(self) -> np.ndarray:
        """(n,): the number of moves that lead to each position."""
        return (self.games != PAD).sum(axis=1)

    @cached_property
    def positions(self) -> Replay:
        """The position after each case's last move, before the edit."""
        all_positions = replay(self.games, rules=self.rules)
        game_starts = CONTEXT * np.arange(len(self))  # `take` indexes the flattened (n, 59) axes
        return all_positions.take(game_starts + self.lengths - 1)

    @property
    def present(self) -> np.ndarray:
        """(n,): the label that is present before the edit, as the square's `mine_yours` class."""
        return self.positions.boards[np.arange(len(self)), self.squares].astype(np.int64)

    @property
    def wanted(self) -> np.ndarray:
        """(n,): the label that is wanted after the edit, as the square's `mine_yours` class."""
        if self.edit == "flip":
            return MINE + YOURS - self.present
        return np.zeros_like(self.present)  # the label of an empty square

    @property
    def edited_legal(self) -> np.ndarray:
        """(n,): the legal moves on the edited board, as bitboards.

        A bitboard is a uint64 with one bit for each square, which `unpack` turns into 64 booleans.
        If the side to play must pass on the edited board, these are the opponent's moves.
        """
        disc = np.uint64(1) << self.squares.astype(np.uint64)
        if self.edit == "flip":
            mine = self.positions.mine ^ disc
            yours = self.positions.yours ^ disc
        else:
            mine = self.positions.mine & ~disc
            yours = self.positions.yours & ~disc
        my_moves = moves_of(mine, yours, self.rules)
        your_moves = moves_of(yours, mine, self.rules)
        return np.where(my_moves, my_moves, your_moves)

    def is_telling(self) -> np.ndarray:
        """(n,) booleans: whether each case is worth scoring, by Li et al.'s rule.

        A case is "telling" if the model's moves can tell whether the edit worked: the edit must
        change the set of legal moves, and must leave at least one legal move. The disc must also be
        on a square that can be played, which in standard Othello excludes the four centre squares.
        """
        legal_after = self.edited_legal
        is_playable_square = np.isin(self.squares, self.rules.possible_moves)
        changes_legal_moves = legal_after != self.positions.legal
        leaves_a_move = legal_after != 0
        return is_playable_square & changes_legal_moves & leaves_a_move


class Reachable(NamedTuple):
    """Cases whose edited boards can arise in play, with the games that prove it."""

    cases: Cases
    witnesses: np.ndarray
    """(n, 60): for each case, a legal game that ends on the edited board."""


def require_discs(board: Board, squares: list[int], edit: Edit) -> None:
    """Refuse a user's squares unless each holds a disc, and is named once."""
    for square in squares:
        name = square_name(square)
        require(square in board.rules.squares, f"{name} is off the board")
        require(board.cells[square] != EMPTY, f"{name} is empty, so it has no disc to {edit}")
        require(squares.count(square) == 1, f"{name} is named twice")


def arbitrary_cases(
    games: np.ndarray,
    edit: Edit,
    seed: int = 0,
    lengths: np.ndarray | None = None,
    rules: Rules = STANDARD,
    just_flipped: bool = False,
) -> Cases:
    """Draw at most one case from each of the (N, 60) games: a random disc in a random position.

    The number of moves before the position is drawn from `lengths`, or by default from all
    possible lengths. Most of the edited boards cannot arise in play. With `just_flipped`, the disc
    is one that the last move turned over.
    """
    random = np.random.default_rng(derive_key(seed, f"cases to {edit}"))
    if lengths is None:
        lengths = np.arange(1, rules.max_moves)
    chosen = []
    for game in games:
        game_length = (game != PAD).sum()
        length = min(random.choice(lengths), game_length)
        if rules.removes_flanked:  # a square that was played may be empty again
            board = replay(game[None], rules=rules).boards[0, length - 1]
            discs = np.flatnonzero(board > 0)
        else:
            discs = game[:length]
        if just_flipped:
            flipped = unpack(replay(game[None], rules=rules).flipped[0, length - 1 : length])[0]
            discs = discs[flipped[discs]]
        prefixes = cut(np.tile(game, (len(discs), 1)), length)
        candidates = Cases(prefixes, random.permutation(discs), edit, rules)
        first_telling = np.flatnonzero(candidates.is_telling())[:1]
        chosen.append(candidates.take(first_telling))
    return _concatenate(chosen, edit, rules)


def reachable_cases(
    games: np.ndarray, seed: int = 0, rules: Rules = STANDARD, lengths: np.ndarray | None = None
) -> Reachable:
    """Draw at most one flip from each of the (N, 60) games, whose edited board can arise in play.

    Another legal game, the witness, reaches the edited board with the same side to play. The
    witness is found by swapping two moves. Of a game's possible flips, the one that is nearest to a
    random move number is taken, so that the cases are spread over `lengths`, or by default over
    the whole game.
    """
    if lengths is None:
        lengths = np.arange(1, rules.max_moves)
    random = np.random.default_rng(derive_key(seed, "reachable cases"))
    chosen = []
    witnesses = [games[:0]]  # so that no games give an empty array of the right shape
    for game in games:
        flips = _reachable_flips(game, rules)
        target_move = lengths[random.integers(len(lengths))] - 1
        tie_breaks = random.random(len(flips.cases))
        nearest_first = np.argsort(np.abs(flips.last_moves - target_move) + tie_breaks)
        is_telling = flips.cases.is_telling() & np.isin(flips.cases.lengths, lengths)
        nearest_telling = nearest_first[is_telling[nearest_first]][:1]
        chosen.append(flips.cases.take(nearest_telling))
        witnesses.append(flips.witnesses[nearest_telling])
    return Reachable(_concatenate(chosen, "flip", rules), np.concatenate(witnesses))


class _Flips(NamedTuple):
    cases: Cases
    witnesses: np.ndarray
    last_moves: np.ndarray
    """(n,): the index of the move after which each flip is made."""


def _reachable_flips(game: np.ndarray, rules: Rules) -> _Flips:
    """Every position of one game in which swapping two earlier moves flips exactly one disc."""
    swapped_games = swapped_twins(game, rules)
    original = replay(game[None], rules=rules)
    swapped = replay(swapped_games, rules=rules)

    # These have an entry for each swapped game and each move.
    differing_discs = original.yours ^ swapped.yours
    same_mover = original.mover == swapped.mover
    same_squares = (original.mine | original.yours) == (swapped.mine | swapped.yours)
    one_disc_differs = np.bitwise_count(differing_discs) == 1

    swap, move = np.nonzero(same_mover & same_squares & one_disc_differs)
    squares = unpack(differing_discs[swap, move]).argmax(axis=1)
    prefixes = cut(np.tile(game, (len(swap), 1)), move + 1)
    witnesses = cut(swapped_games[swap], move + 1)
    return _Flips(Cases(prefixes, squares, "flip", rules), witnesses, move)


def _concatenate(batches: list[Cases], edit: Edit, rules: Rules) -> Cases:
    # Start from empty arrays, so that an empty list gives the right shapes and dtypes.
    games: list[np.ndarray] = [np.empty((0, MAX_MOVES), np.int8)]
    squares: list[np.ndarray] = [np.empty(0, np.int64)]
    for batch in batches:
        games.append(batch.games)
        squares.append(batch.squares)
    return Cases(np.concatenate(games), np.concatenate(squares), edit, rules)
