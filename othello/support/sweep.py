"""`--sweep d_model=32,64 seed=0,1`: the combinations that it names, and running each in turn."""

import ast
import itertools
import re
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.parse import quote

from othello.support.config import Settings, Values, suggestion
from othello.support.errors import OthelloError, notice, require

S = TypeVar("S", bound=Settings)
R = TypeVar("R")

_FORM = "--sweep takes settings with their values, such as d_model=32,64 seed=0,1,2"
_WORDS = {"true": True, "false": False, "none": None}


class Combination(NamedTuple):
    """One value of each swept setting."""

    values: dict[str, Any]

    @property
    def name(self) -> str:
        """A folder's name, such as `d_model-32_seed-0`, in whichever order they were typed."""
        return "_".join(f"{name}-{_as_text(self.values[name])}" for name in sorted(self.values))


class Sweep(Generic[S]):
    """The settings of each combination, by name. One that fails does not stop the others.

    `load` makes a combination's settings from the flags with its values, and from its name.
    """

    def __init__(
        self, chosen: list[Combination], flags: Values, load: Callable[[Values, str], S]
    ) -> None:
        for name in chosen[0].values:
            require(name not in flags, f"{name} is in --sweep, so leave out --{name}")
        self._names = [combination.name for combination in chosen]
        self._failures: dict[str, str] = {}
        self.configs: dict[str, S] = {}
        for combination in chosen:
            try:
                self.configs[combination.name] = load(
                    {**flags, **combination.values}, combination.name
                )
            except OthelloError as error:
                self._failures[combination.name] = str(error)
        require(self.configs, self._failures.get(self._names[0], ""))

    def at(self, index: int) -> S:
        """The settings of `--sweep_index`."""
        count = len(self._names)
        require(
            0 <= index < count,
            f"--sweep_index must be 0 to {count - 1}, for this sweep's {count} runs",
        )
        name = self._names[index]
        require(name in self.configs, self._failures.get(name, ""))
        return self.configs[name]

    def run_each(self, work: Callable[[S], R]) -> list[tuple[S, R]]:
        """The settings and the result of each combination that did not fail."""
        for name, reason in self._failures.items():
            notice(f"==== Leaving out {name}: {reason}")
        finished = []
        for number, (name, config) in enumerate(self.configs.items(), start=1):
            notice(f"==== {name}, run {number} of {len(self.configs)}")
            try:
                finished.append((config, work(config)))
            except Exception as error:
                if not isinstance(error, OthelloError | OSError):
                    traceback.print_exc()
                self._failures[name] = str(error) or type(error).__name__
                notice(f"==== {name} failed: {self._failures[name]}")
        return finished

    def require_no_failure(self) -> None:
        listed = "".join(f"\n  {name}: {reason}" for name, reason in self._failures.items())
        counted = f"{len(self._failures)} of the {len(self._names)} runs failed"
        require(not self._failures, f"{counted}:{listed}")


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
