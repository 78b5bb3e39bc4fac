"""Reads the JSON body of a request, and checks its keys and their types."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from othello.support.config import Settings
from othello.support.errors import OthelloError, require

_EXAMPLE = '{"moves": "f5d6c3", "flips": ["d5"]}'


@dataclass(frozen=True, kw_only=True)
class Question(Settings):
    """What a request asks about."""

    moves: str
    """The game so far, as a transcript."""
    flips: tuple[str, ...] = ()
    """The squares of the discs to flip inside the model."""
    step: int | None = None
    """The checkpoint. By default, the one that the playground was started with."""
    rules: str | None = None
    """For a mixture: the rule set to answer under, if the moves are legal under both. By default,
    the standard rules."""
    move: str | None = None
    """For saliency: the move to explain. By default, the model's top move."""
    layer: int | None = None
    """For attention: the layer whose heads to read. By default, the first that has any."""


def read_question(body: bytes, keys: Sequence[str]) -> Question:
    """A key outside `keys` is refused, so that a misspelt "flips" is not taken for no flips."""
    try:
        values = json.loads(body)
    except (ValueError, RecursionError):
        raise OthelloError(f"the request is not JSON. Send an object such as {_EXAMPLE}") from None
    require(isinstance(values, dict), f"the request must be an object such as {_EXAMPLE}")
    for key in values:
        require(key in keys, f"unknown key {key!r}: the keys are {', '.join(keys)}")
    require("moves" in values, f'the request needs "moves", as in {_EXAMPLE}')
    require(isinstance(values.get("flips", []), list), '"flips" must be a list, such as ["d5"]')
    return Question(**values)
