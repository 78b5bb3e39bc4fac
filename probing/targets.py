"""What a probe reads off each position."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from othello import BLACK, WHITE, Replay, generate_games, replay, unpack
from othello.engine.notation import CONTEXT
from othello.engine.replay import MINE, YOURS
from othello.engine.rules import STANDARD, Rules
from othello.support.config import suggestion
from othello.support.errors import require
from othello.support.storage import checksum


@dataclass(frozen=True)
class Target:
    name: str
    classes: tuple[str, ...]
    function: Callable[[Replay], ArrayLike]

    def labels(self, states: Replay) -> np.ndarray:
        """(games, 59, outputs) class indices, and 0 at padding."""
        labels, shape = np.asarray(self.function(states)), states.mover.shape
        require(
            labels.shape[:2] == shape and labels.size and labels.dtype.kind in "biu",
            f"the target {self.name} must give whole numbers or booleans of shape {shape} or "
            f"({shape[0]}, {shape[1]}, outputs), not {labels.dtype} {labels.shape}",
        )
        labels = labels.reshape(*shape, -1) * (states.mover > 0)[..., None]
        low, high = int(labels.min()), int(labels.max())
        require(
            low >= 0 and high < len(self.classes),
            f"the target {self.name} gives labels from {low} to {high}, but its classes are "
            f"numbered 0 to {len(self.classes) - 1}",
        )
        return labels.astype(np.uint8 if len(self.classes) <= 256 else np.int32)

    @property
    def outputs(self) -> int:
        return self.outputs_under(STANDARD)

    @property
    def fingerprint(self) -> str:
        return self.fingerprint_under(STANDARD)

    def outputs_under(self, rules: Rules) -> int:
        """The labels of one position. 64 are taken to be the squares."""
        return self.labels(_fixed_games(rules, 2)).shape[-1]

    def fingerprint_under(self, rules: Rules) -> str:
        """Of its labels on fixed games, so that a changed definition is noticed."""
        labels = self.labels(_fixed_games(rules, 512))
        return checksum(repr(self.classes).encode() + labels.tobytes())[:16]


def _fixed_games(rules: Rules, count: int) -> Replay:
    return replay(generate_games(count, rules=rules), rules=rules)


TARGETS: dict[str, Target] = {}
BUILT_IN: frozenset[str] = frozenset()


def define_target(
    name: str, classes: Iterable[object], function: Callable[[Replay], ArrayLike]
) -> Target:
    """A new target, which any probe can then be asked for by its name.

    `function` takes the `Replay` of some games to (games, 59, outputs) class indices, or to
    (games, 59) for one label a position. What it gives at padding is ignored.
    """
    require(
        isinstance(name, str) and callable(function),
        "define_target takes a name, then the classes, then a function",
    )
    require(
        re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name),
        f"a target's name is a letter and then letters, digits, _ or -, not {name!r}",
    )
    require(name.lower() not in BUILT_IN, f"{name} is a built-in target: choose another name")
    names = () if isinstance(classes, str | int) else tuple(map(str, classes))
    require(
        len(set(names)) == len(names) > 1,
        f"classes must be two or more different names, or a range, not {classes!r}",
    )
    TARGETS[name] = Target(name, names, function)
    return TARGETS[name]


def target_named(name: str) -> Target:
    require(
        name in TARGETS,
        f"target must be {' or '.join(TARGETS)}, not {name!r}.{suggestion(name, TARGETS)}",
    )
    return TARGETS[name]


def _seen_by(states: Replay, yours: ArrayLike) -> np.ndarray:
    """The boards, with 2 for the discs of the colour `yours` and 1 for the others."""
    boards = states.boards
    swap = (states.mover != yours)[..., None] & (boards > 0)
    return np.where(swap, MINE + YOURS - boards, boards)


def _frontier(states: Replay) -> np.ndarray:
    discs = unpack(states.mine | states.yours).reshape(-1, CONTEXT, 8, 8)
    empty = np.pad(~discs & states.rules.on_board.reshape(8, 8), [(0, 0), (0, 0), (1, 1), (1, 1)])
    around = [empty[..., i : i + 8, j : j + 8] for i in range(3) for j in range(3)]
    return discs & np.logical_or.reduce(around)


_ALTERNATING = np.where(np.arange(CONTEXT) % 2, WHITE, BLACK)  # as if nobody ever passed

define_target("mine_yours", ("empty", "mine", "yours"), lambda states: states.boards)
define_target("black_white", ("empty", "black", "white"), lambda states: _seen_by(states, WHITE))
define_target("parity", ("empty", "mine", "yours"), lambda states: _seen_by(states, _ALTERNATING))
define_target("flipped", ("not flipped", "flipped"), lambda states: unpack(states.flipped))
define_target("legal", ("not legal", "legal"), lambda states: unpack(states.legal))
define_target("frontier", ("not frontier", "frontier"), _frontier)
define_target("to_play", ("nobody", "black", "white"), lambda states: states.to_play)
BUILT_IN = frozenset(TARGETS)
