"""The ways in which projects number the moves."""

from typing import Literal, NamedTuple

import numpy as np

from othello.engine.notation import CENTRE
from othello.support.config import suggestion
from othello.support.errors import require

NumberingName = Literal["squares", "li", "from_zero", "ours"]


class Numbering(NamedTuple):
    first: int
    """The number of a1."""
    skips_centre: bool
    padding: tuple[int, ...]
    passes: tuple[int, ...]

    @property
    def squares(self) -> np.ndarray:
        """Those that have a number, in its order."""
        return np.setdiff1d(range(64), CENTRE if self.skips_centre else ()).astype(int)

    @property
    def end(self) -> int:
        """One more than the number of h8."""
        return self.first + len(self.squares)


NUMBERINGS: dict[str, Numbering] = {
    "squares": Numbering(0, False, (-1, -100), (64,)),
    "li": Numbering(1, True, (0, -1, -100), (61,)),
    "from_zero": Numbering(0, True, (60, -1, -100), (60,)),
    "ours": Numbering(1, False, (0, -1, -100), (65,)),
}


def numbering(name: str) -> Numbering:
    known = ", ".join(NUMBERINGS)
    require(
        name in NUMBERINGS,
        f"there is no numbering {name!r}, only {known}.{suggestion(str(name), NUMBERINGS)}",
    )
    return NUMBERINGS[name]
