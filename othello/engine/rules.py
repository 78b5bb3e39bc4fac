"""The rules as a value. Both variants are MetaOthello's (arXiv 2602.23164)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from othello.engine.notation import MAX_MOVES, SQUARES
from othello.engine.symmetry import SYMMETRIES
from othello.support.errors import require

RulesName = Literal["standard", "no_middle_flip", "delete_flanked"]
BOARD_SIZES = 8, 6


class Masks(NamedTuple):
    """The rules for the kernels. The last three are all ones or all zeros, so no loop branches."""

    squares: np.uint64
    black: np.uint64
    white: np.uint64
    by_touching: np.uint64
    turns_middles: np.uint64
    keeps_flanked: np.uint64


@dataclass(frozen=True)
class Rules:
    """A 6 x 6 board is the middle of the 8 x 8 grid, b2 to g7, so squares keep their numbers."""

    name: RulesName = "standard"
    board_size: int = 8

    def __post_init__(self) -> None:
        names = get_args(RulesName)
        require(self.name in names, f"rules must be {' or '.join(names)}, not {self.name!r}")
        require(
            isinstance(self.board_size, int) and self.board_size in BOARD_SIZES,
            f"board_size must be 8 or 6, not {self.board_size!r}",
        )

    @classmethod
    def of(cls, record: Mapping[str, Any] | None) -> "Rules":
        """Those that a manifest, a run or a result's `data` records, by default the standard."""
        return cls((record or {}).get("rules", "standard"), (record or {}).get("board_size", 8))

    def to_json(self) -> dict[str, Any]:
        return {} if self.is_standard else {"rules": self.name, "board_size": self.board_size}

    def __str__(self) -> str:
        return f"{self.name} rules" + " on 6 x 6" * (self.board_size == 6)

    @property
    def is_standard(self) -> bool:
        return self == Rules()

    @cached_property
    def squares(self) -> tuple[int, ...]:
        """Those of the board."""
        lines = range(4 - self.board_size // 2, 4 + self.board_size // 2)
        return tuple(8 * row + column for row in lines for column in lines)

    @property
    def on_board(self) -> np.ndarray:
        """(64,) booleans."""
        return np.isin(range(64), self.squares)

    @property
    def start(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Black's discs, and White's."""
        black, white = ("c3 f6", "f3 c6") if self.removes_flanked else ("e4 d5", "d4 e5")
        return tuple(map(SQUARES.__getitem__, black.split())), tuple(
            map(SQUARES.__getitem__, white.split())
        )

    @property
    def by_touching(self) -> bool:
        """A move is legal next to a disc of its own side. Otherwise it must flank a run."""
        return self.name == "delete_flanked"

    @property
    def turns_middles(self) -> bool:
        """All of a flanked run changes, and not only its first and last disc."""
        return self.name != "no_middle_flip"

    @property
    def removes_flanked(self) -> bool:
        """Flanked discs leave the board, so a square can be played again."""
        return self.name == "delete_flanked"

    @property
    def symmetries(self) -> np.ndarray:
        """(4, 65), as `SYMMETRIES`. Every start here has the same four, on which splits rely."""
        return SYMMETRIES

    @cached_property
    def possible_moves(self) -> tuple[int, ...]:
        """The squares that some game plays."""
        taken = () if self.removes_flanked else sum(self.start, ())
        return tuple(square for square in self.squares if square not in taken)

    @property
    def max_moves(self) -> int:
        return MAX_MOVES if self.removes_flanked else len(self.possible_moves)

    @cached_property
    def masks(self) -> Masks | None:
        """None for the standard rules, for which numba then compiles kernels with no masks."""
        if self.is_standard:
            return None
        switches = self.by_touching, self.turns_middles, not self.removes_flanked
        return Masks(*map(_bits, (self.squares, *self.start, *(range(64 * x) for x in switches))))


def checked(rules: Rules) -> Rules:
    require(isinstance(rules, Rules), f"rules must be such as Rules('standard'), not {rules!r}")
    return rules


def _bits(squares: Iterable[int]) -> np.uint64:
    return np.uint64(sum(1 << square for square in squares))


STANDARD = Rules()
