"""Users' own controls: features of the moves, with no model, that get the same probe."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from othello.engine.notation import CONTEXT, PAD
from othello.support.errors import require
from othello.support.storage import checksum
from probing.user_functions import call, name_of, require_finite

_FINGERPRINT_GAMES = 100
_RESERVED_NAMES = ("trained", "untrained", "transcript", "neighbourhood", "most_common", "shuffled")


@dataclass(frozen=True)
class Control:
    """A named baseline for probes. Make one with `define_control`."""

    name: str
    function: Callable[[np.ndarray], ArrayLike]

    @property
    def role(self) -> str:
        """How a message refers to it."""
        return f"the control {self.name} (the function {name_of(self.function)})"

    def fingerprint_on(self, games: np.ndarray) -> str:
        """A checksum of the features of the first few games, to detect a redefinition."""
        return checksum(self.features(games[:_FINGERPRINT_GAMES]))

    def features(self, games: np.ndarray) -> np.ndarray:
        """The features (games, 59, F) of games (games, 60), in float32, with 0 at padding."""
        features = call(self.function, games, self.role)
        require(
            features.ndim == 3
            and features.shape[:2] == (len(games), CONTEXT)
            and features.size
            and features.dtype.kind in "biuf",
            f"{self.role} must give numbers of shape ({len(games)}, {CONTEXT}, features), "
            f"not {features.dtype} {features.shape}",
        )
        is_real = games[:, :CONTEXT] != PAD
        features = features.astype(np.float32)
        require_finite(features, is_real, self.role)
        features[~is_real] = 0
        return features


CONTROLS: dict[str, Control] = {}
"""Every control that has been defined, by name. Delete one to stop fitting it."""


def define_control(name: str, function: Callable[[np.ndarray], ArrayLike]) -> Control:
    """Register a control, which is then fitted beside every probe and counts in its verdict.

    `function` takes games (games, 60), as squares with -1 for padding, and returns features
    (games, 59, F). Column t is the position after move t, as in a `Replay`.
    """
    require(
        isinstance(name, str) and callable(function),
        "define_control takes a name, and then a function",
    )
    require(
        re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name),
        f"a control's name is a letter and then letters, digits, _ or -, not {name!r}",
    )
    require(name.lower() not in _RESERVED_NAMES, f"{name} is built in: choose another name")
    CONTROLS[name] = Control(name, function)
    return CONTROLS[name]
