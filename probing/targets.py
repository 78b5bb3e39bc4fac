"""Probe targets: the labels that a probe learns to predict at each position."""

import hashlib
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
from probing.user_functions import call, name_of, require_finite

_FINGERPRINT_GAMES = 512
_FINGERPRINT_LENGTH = 16
_MAX_UINT8_CLASSES = 256


@dataclass(frozen=True)
class Target:
    """A named way to label positions. Make one with `define_target`."""

    name: str
    classes: tuple[str, ...]
    """The names of the classes. A label is an index into them. A numeric target has none."""
    function: Callable[[Replay], ArrayLike]
    """Computes the labels of replayed games."""

    @property
    def is_numeric(self) -> bool:
        """Whether the labels are numbers, fitted by regression and scored by R squared."""
        return not self.classes

    @property
    def n_scores(self) -> int:
        """How many scores a probe gives for each output: one for each class, or the one number."""
        return 1 if self.is_numeric else len(self.classes)

    @property
    def role(self) -> str:
        """How a message refers to it."""
        return f"the target {self.name} (the function {name_of(self.function)})"

    def labels(self, states: Replay) -> np.ndarray:
        """The class indices or numbers (games, 59, outputs) of replayed games. Padding is 0."""
        labels = call(self.function, states, self.role)
        shape = states.mover.shape
        wanted = "numbers" if self.is_numeric else "whole numbers or booleans"
        dtype_kinds = "biuf" if self.is_numeric else "biu"
        require(
            labels.shape[:2] == shape and labels.size and labels.dtype.kind in dtype_kinds,
            f"{self.role} must give {wanted} of shape {shape} or "
            f"({shape[0]}, {shape[1]}, outputs), not {labels.dtype} {labels.shape}",
        )
        labels = labels.reshape(*shape, -1)
        is_real = states.mover > 0
        if self.is_numeric:
            numbers = labels.astype(np.float32)
            require_finite(numbers, is_real, self.role)
            numbers[~is_real] = 0
            return numbers
        return self._class_indices(labels * is_real[..., None])

    def _class_indices(self, labels: np.ndarray) -> np.ndarray:
        low, high = int(labels.min()), int(labels.max())
        require(
            low >= 0 and high < len(self.classes),
            f"{self.role} gives labels from {low} to {high}, but its classes are "
            f"numbered 0 to {len(self.classes) - 1}",
        )
        if len(self.classes) <= _MAX_UINT8_CLASSES:
            return labels.astype(np.uint8)
        return labels.astype(np.int32)

    @property
    def outputs(self) -> int:
        """The number of labels of one position, under the standard rules."""
        return self.outputs_under(STANDARD)

    @property
    def fingerprint(self) -> str:
        """The target's fingerprint under the standard rules."""
        return self.fingerprint_under(STANDARD)

    def outputs_under(self, rules: Rules) -> int:
        """The number of labels of one position. If it is 64, they are taken to be the squares."""
        return self.labels(_fixed_games(rules, 2)).shape[-1]

    def fingerprint_under(self, rules: Rules) -> str:
        """A checksum of the classes and of the labels of fixed games, to detect a redefinition."""
        return self.fingerprint_on(generate_games(_FINGERPRINT_GAMES, rules=rules), rules)

    def fingerprint_on(self, games: np.ndarray, rules: Rules) -> str:
        """A checksum of the classes and of the labels of these games."""
        parts = np.split(games, range(_FINGERPRINT_GAMES, len(games), _FINGERPRINT_GAMES))
        digest = hashlib.sha256(repr(self.classes).encode())
        for part in parts:
            digest.update(self.labels(replay(part, rules=rules)).tobytes())
        return digest.hexdigest()[:_FINGERPRINT_LENGTH]


def _fixed_games(rules: Rules, count: int) -> Replay:
    """Random games, replayed. The seed is fixed, so every call gives the same games."""
    return replay(generate_games(count, rules=rules), rules=rules)


TARGETS: dict[str, Target] = {}
"""Every target that has been defined, by name."""
BUILT_IN: frozenset[str] = frozenset()
"""The names that users cannot redefine. It is filled at the end of this file."""


def define_target(
    name: str, classes: Iterable[object] | None, function: Callable[[Replay], ArrayLike]
) -> Target:
    """Register a new target, so that probes can be fitted on it by name, and return it.

    `function` takes the `Replay` of some games and returns class indices: (games, 59, outputs), or
    (games, 59) for one label at each position. Its values at padding are ignored.
    With `classes=None` it returns numbers, and the probe is a regression that is scored by R².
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
    TARGETS[name] = Target(name, _class_names(classes), function)
    return TARGETS[name]


def _class_names(classes: Iterable[object] | None) -> tuple[str, ...]:
    if classes is None:
        return ()
    names: tuple[str, ...] = ()
    if not isinstance(classes, str | int):  # a lone string or number is refused below
        names = tuple(map(str, classes))
    require(
        len(names) > 1 and len(set(names)) == len(names),
        "classes must be two or more different names, or a range, or None for a target of "
        f"numbers, not {classes!r}",
    )
    return names


def target_named(name: str) -> Target:
    """Look a target up. An unknown name is an error that lists the known names."""
    require(
        name in TARGETS,
        f"target must be {' or '.join(TARGETS)}, not {name!r}.{suggestion(name, TARGETS)}",
    )
    return TARGETS[name]


def _boards_by_colour(states: Replay, yours: ArrayLike) -> np.ndarray:
    """Boards (games, 59, 64) with 2 for the discs of the colour `yours`, and 1 for other discs."""
    boards = states.boards
    swap = (states.mover != yours)[..., None] & (boards > 0)
    return np.where(swap, MINE + YOURS - boards, boards)


def _frontier(states: Replay) -> np.ndarray:
    """A mask (games, 59, 8, 8) of the discs that are next to an empty square."""
    discs = unpack(states.mine | states.yours).reshape(-1, CONTEXT, 8, 8)
    on_board = states.rules.on_board.reshape(8, 8)
    # With a border of one square, each 8 x 8 window is the board shifted towards one neighbour.
    empty = np.pad(~discs & on_board, [(0, 0), (0, 0), (1, 1), (1, 1)])
    neighbour_is_empty = []
    for top in range(3):
        for left in range(3):
            neighbour_is_empty.append(empty[..., top : top + 8, left : left + 8])
    return discs & np.logical_or.reduce(neighbour_is_empty)


def _black_white(states: Replay) -> np.ndarray:
    return _boards_by_colour(states, yours=WHITE)


def _parity(states: Replay) -> np.ndarray:
    """Mine and yours by move number, as if nobody ever passed."""
    alternating_mover = np.where(np.arange(CONTEXT) % 2, WHITE, BLACK)
    return _boards_by_colour(states, yours=alternating_mover)


define_target("mine_yours", ("empty", "mine", "yours"), lambda states: states.boards)
define_target("black_white", ("empty", "black", "white"), _black_white)
define_target("parity", ("empty", "mine", "yours"), _parity)
define_target("flipped", ("not flipped", "flipped"), lambda states: unpack(states.flipped))
define_target("legal", ("not legal", "legal"), lambda states: unpack(states.legal))
define_target("frontier", ("not frontier", "frontier"), _frontier)
define_target("to_play", ("nobody", "black", "white"), lambda states: states.to_play)
BUILT_IN = frozenset(TARGETS)
