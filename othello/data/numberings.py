"""The ways in which projects number the moves."""

from typing import Literal, NamedTuple

import numpy as np

from othello.engine.notation import CENTRE
from othello.support.config import suggestion
from othello.support.errors import require

NumberingName = Literal["squares", "li", "from_zero", "ours"]


class Numbering(NamedTuple):
    """One way of writing moves as integers. Squares are numbered in order, from a1 to h8."""

    first: int
    """The number of a1."""
    skips_centre: bool
    """Whether the four centre squares have no number."""
    padding: tuple[int, ...]
    """The numbers that may fill the places after a game's last move."""
    passes: tuple[int, ...]
    """The numbers that stand for a pass."""

    @property
    def squares(self) -> np.ndarray:
        """The squares that have a number, in order: number `first + i` is `squares[i]`."""
        skipped = CENTRE if self.skips_centre else ()
        return np.setdiff1d(range(64), skipped).astype(int)

    @property
    def end(self) -> int:
        """One more than the number of h8."""
        return self.first + len(self.squares)


NUMBERINGS: dict[str, Numbering] = {
    "squares": Numbering(first=0, skips_centre=False, padding=(-1, -100), passes=(64,)),
    "li": Numbering(first=1, skips_centre=True, padding=(0, -1, -100), passes=(61,)),
    "from_zero": Numbering(first=0, skips_centre=True, padding=(60, -1, -100), passes=(60,)),
    "ours": Numbering(first=1, skips_centre=False, padding=(0, -1, -100), passes=(65,)),
}


def numbering(name: str) -> Numbering:
    """Look up a numbering by name, with a helpful error if there is none."""
    known = ", ".join(NUMBERINGS)
    require(
        name in NUMBERINGS,
        f"there is no numbering {name!r}, only {known}.{suggestion(str(name), NUMBERINGS)}",
    )
    return NUMBERINGS[name]
