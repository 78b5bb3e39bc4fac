"""The standard rules, two variants from MetaOthello (arXiv 2602.23164), and mixtures of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, cast, get_args

import numpy as np

from othello.engine.notation import MAX_MOVES, SQUARES
from othello.engine.symmetry import SYMMETRIES
from othello.support.errors import OthelloError, require

RulesName = Literal["standard", "no_middle_flip", "delete_flanked"]
VariantName = Literal["no_middle_flip", "delete_flanked"]
MixtureName = Literal["standard+no_middle_flip", "standard+delete_flanked"]
"""A mixture has a name of its own, so that code which knows no mixtures refuses its files."""
BOARD_SIZES = 8, 6


class MixedRulesError(OthelloError):
    """Something that needs a game's board was asked of a mixture, which does not determine it."""


class Masks(NamedTuple):
    """The rules as bitboards, for the numba kernels.

    The first three fields are the board's squares and each side's starting discs. The last three
    are switches, stored as all ones or all zeros so that the kernels need no branches.
    """

    squares: np.uint64
    black: np.uint64
    white: np.uint64
    by_touching: np.uint64
    turns_middles: np.uint64
    keeps_flanked: np.uint64


@dataclass(frozen=True)
class Rules:
    """A variant of the game, or a mixture of two (see `mixture`), and the size of its board.

    A 6 x 6 board is the middle of the 8 x 8 grid, b2 to g7, so squares keep their numbers.
    """

    name: RulesName | MixtureName = "standard"
    board_size: int = 8

    def __post_init__(self) -> None:
        names = get_args(RulesName)
        require(
            self.name in names or self.name in get_args(MixtureName),
            f"rules must be {' or '.join(names)}, not {self.name!r}",
        )
        require(
            isinstance(self.board_size, int) and self.board_size in BOARD_SIZES,
            f"board_size must be 8 or 6, not {self.board_size!r}",
        )

    @classmethod
    def mixture(cls, mix_with: VariantName, board_size: int = 8) -> "Rules":
        """Half of the games are standard and half follow `mix_with`, with no token to say which.

        Data folders, runs and models carry a mixture like any rules. Whatever needs a board, such
        as `replay` or `Board`, raises `MixedRulesError`: give it one of the `components`.
        """
        names = get_args(VariantName)
        require(mix_with in names, f"mix_with must be {' or '.join(names)}, not {mix_with!r}")
        return cls(cast(MixtureName, f"standard+{mix_with}"), board_size)

    @classmethod
    def of(cls, record: Mapping[str, Any] | None) -> "Rules":
        """The rules saved in a manifest, a run or a result's `data`, or else the standard rules."""
        record = record or {}
        return cls(record.get("rules", "standard"), record.get("board_size", 8))

    def to_json(self) -> dict[str, Any]:
        """The keys that `of` reads. The standard rules need none."""
        if self.is_standard:
            return {}
        return {"rules": self.name, "board_size": self.board_size}

    def __str__(self) -> str:
        text = f"{self.name} rules"
        if self.is_mixture:
            text = f"a mixture of standard and {self.mix_with} rules"
        if self.board_size == 6:
            text += " on 6 x 6"
        return text

    @property
    def is_standard(self) -> bool:
        """Whether these are the standard rules on the 8 x 8 board."""
        return self == Rules()

    @property
    def is_mixture(self) -> bool:
        return "+" in self.name

    @property
    def mix_with(self) -> VariantName | None:
        """The variant that a mixture has beside the standard rules, or None for one rule set."""
        if not self.is_mixture:
            return None
        return cast(VariantName, self.name.removeprefix("standard+"))

    @property
    def components(self) -> tuple["Rules", ...]:
        """A mixture's two rule sets, the standard one first. One rule set is its own component."""
        if self.mix_with is None:
            return (self,)
        return Rules("standard", self.board_size), Rules(self.mix_with, self.board_size)

    def require_single(self) -> None:
        """Raise `MixedRulesError` if these rules are a mixture."""
        if self.is_mixture:
            raise MixedRulesError(
                f"this needs each game's board, which the moves alone do not give under {self}. "
                "Use analyze.py mixture, or --data_dir with games of one rule set (from Python, "
                "one of rules.components)."
            )

    @cached_property
    def squares(self) -> tuple[int, ...]:
        """The squares that are on the board, in ascending order."""
        border = (8 - self.board_size) // 2
        lines = range(border, 8 - border)
        return tuple(8 * row + column for row in lines for column in lines)

    @property
    def on_board(self) -> np.ndarray:
        """(64,) booleans: whether each square is on the board."""
        return np.isin(range(64), self.squares)

    @property
    def start(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The squares of Black's discs and of White's discs at the start of a game."""
        if self.removes_flanked:
            black = (SQUARES["c3"], SQUARES["f6"])
            white = (SQUARES["f3"], SQUARES["c6"])
        else:
            black = (SQUARES["e4"], SQUARES["d5"])
            white = (SQUARES["d4"], SQUARES["e5"])
        return black, white

    @property
    def by_touching(self) -> bool:
        """Whether a move must touch one of the mover's discs, rather than flank a run."""
        self.require_single()
        return self.name == "delete_flanked"

    @property
    def turns_middles(self) -> bool:
        """Whether a whole flanked run changes, rather than only its first and last discs."""
        self.require_single()
        return self.name != "no_middle_flip"

    @property
    def removes_flanked(self) -> bool:
        """Whether flanked discs leave the board, so that a square can be played again."""
        self.require_single()
        return self.name == "delete_flanked"

    @property
    def symmetries(self) -> np.ndarray:
        """The (4, 65) table `SYMMETRIES`.

        Every variant's start position has the same four symmetries. The train/val split relies
        on that.
        """
        return SYMMETRIES

    @cached_property
    def possible_moves(self) -> tuple[int, ...]:
        """The squares that can be played at some point of some game."""
        if self.is_mixture:
            standard, variant = self.components
            return tuple(sorted({*standard.possible_moves, *variant.possible_moves}))
        if self.removes_flanked:
            return self.squares
        black, white = self.start
        occupied = black + white
        return tuple(square for square in self.squares if square not in occupied)

    @property
    def max_moves(self) -> int:
        """The length of the longest game. Where squares can be played again, games stop at 60."""
        if self.is_mixture:
            return max(each.max_moves for each in self.components)
        if self.removes_flanked:
            return MAX_MOVES
        return len(self.possible_moves)

    @cached_property
    def masks(self) -> Masks | None:
        """The rules for the kernels.

        None for the standard rules, for which numba then compiles kernels with no masks.
        """
        self.require_single()
        if self.is_standard:
            return None
        black, white = self.start
        return Masks(
            squares=_bitboard(self.squares),
            black=_bitboard(black),
            white=_bitboard(white),
            by_touching=_switch(self.by_touching),
            turns_middles=_switch(self.turns_middles),
            keeps_flanked=_switch(not self.removes_flanked),
        )


def checked(rules: Rules) -> Rules:
    """Return `rules`, or raise a clear error if they are not a `Rules` (a name, for example)."""
    require(isinstance(rules, Rules), f"rules must be such as Rules('standard'), not {rules!r}")
    return rules


def _switch(is_on: bool) -> np.uint64:
    """A mask of all ones, or of all zeros."""
    if is_on:
        return _bitboard(range(64))
    return np.uint64(0)


def _bitboard(squares: Iterable[int]) -> np.uint64:
    return np.uint64(sum(1 << square for square in squares))


STANDARD = Rules()
