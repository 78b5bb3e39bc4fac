"""Reads `--sweep d_model=32,64 seed=0,1` as the combinations that it names."""

import ast
import itertools
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote

from othello.support.config import Settings, suggestion
from othello.support.errors import OthelloError, require

_FORM = "--sweep takes settings with their values, such as d_model=32,64 seed=0,1,2"
_WORDS = {"true": True, "false": False, "none": None}


class Combination(NamedTuple):
    """One value of each swept setting."""

    values: dict[str, Any]

    @property
    def name(self) -> str:
        """A folder's name, such as `d_model-32_seed-0`, in whichever order they were typed."""
        return "_".join(f"{name}-{_as_text(self.values[name])}" for name in sorted(self.values))


def combinations(words: Sequence[str], settings: type[Settings]) -> list[Combination]:
    """Every combination, with the last setting changing fastest. Each value has its right type."""
    before, *names_and_values = re.split(r"(?:^|\s)(?:--)?([\w-]+)\s*=", " ".join(words))
    require(names_and_values and not before.strip(), _FORM)
    axes: dict[str, list[Any]] = {}
    for typed_name, text in zip(names_and_values[::2], names_and_values[1::2], strict=True):
        name = typed_name.replace("-", "_")
        values = [_value(name, each.strip(), settings) for each in text.split(",") if each.strip()]
        require(values, f"{name} has no values: {_FORM}")
        require(name not in axes, f"--sweep names {name} twice")
        distinct = {_as_text(value).lower() for value in values}
        require(len(distinct) == len(values), f"--sweep repeats a value of {name}")
        axes[name] = values
    return [
        Combination(dict(zip(axes, each, strict=True)))
        for each in itertools.product(*axes.values())
    ]


def _value(name: str, text: str, settings: type[Settings]) -> Any:
    """The text as a number, a truth value or None if the setting takes that, and else as text."""
    if name == "preset":
        known = settings.PRESETS
        require(text in known, f"--sweep: there is no preset {text!r}.{suggestion(text, known)}")
        return text
    readings: list[Any] = [text]
    if text.lower() in _WORDS:
        readings.insert(0, _WORDS[text.lower()])
    with suppress(ValueError, SyntaxError):
        readings.insert(0, ast.literal_eval(text))
    for reading in readings[:-1]:
        with suppress(OthelloError):
            return settings.checked({name: reading})[name]
    return settings.checked({name: text}, "--sweep")[name]


def _as_text(value: Any) -> str:
    if isinstance(value, tuple):
        return "+".join(map(_as_text, value))
    return quote(str(value), safe="")
