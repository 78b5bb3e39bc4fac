"""Calls the functions that users supply, and names them in messages."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from othello import Replay
from othello.support.errors import OthelloError, require


def name_of(function: Callable[..., Any]) -> str:
    """A function's name. A lambda has none, so the place where it was written is added."""
    name = getattr(function, "__name__", type(function).__name__)
    if name != "<lambda>":
        return name
    code = function.__code__
    return f"{name} ({Path(code.co_filename).name}, line {code.co_firstlineno})"


def call(function: Callable[[Any], Any], argument: Replay | np.ndarray, role: str) -> np.ndarray:
    """The function's result as an array. It gets a copy of the argument, which it may write to.

    `role` names the function in a message, as in "the target lead".
    """
    result = function(argument.copy())
    require(result is not None, f"{role} returned None")
    try:
        return np.asarray(result)
    except (ValueError, TypeError, RuntimeError) as error:
        raise OthelloError(f"{role} must give an array: {error}") from None


def require_finite(values: np.ndarray, is_real: np.ndarray, role: str) -> None:
    """Refuse NaN and infinity in values (games, 59, width), except at padding."""
    is_bad = ~np.isfinite(values).all(axis=-1) & is_real
    if is_bad.any():
        first_move = 1 + int(is_bad.any(axis=0).argmax())
        raise OthelloError(f"{role} gives NaN or infinity, first after move {first_move}")
