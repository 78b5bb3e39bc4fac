"""Settings as typed dataclasses, built in layers: defaults < preset < file < flags."""

import difflib
import json
import math
import numbers
import os
import tomllib
import types
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, Union, get_args, get_origin, get_type_hints

from othello.support.errors import OthelloError, require

Values = Mapping[str, Any]
Pairs = tuple[tuple[str, str], ...]
_KINDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a finite number",
    str: "text",
    Path: "a path",
    types.NoneType: "null",
}


class _FillsDefaults(type):
    """Once a dataclass is made, a value that was given cannot be told from its field's default."""

    def __call__(cls: Any, *args: Any, **given: Any) -> Any:
        names = {field.name for field in fields(cls)}
        own = {name: value for name, value in cls.own_defaults(given).items() if name in names}
        return super().__call__(*args, **own | given)


@dataclass(frozen=True, kw_only=True)
class Settings(metaclass=_FillsDefaults):
    """A flat set of settings that checks its own types, however it was made."""

    PRESETS: ClassVar[Mapping[str, Values]] = {}
    ALTERNATIVES: ClassVar[Pairs] = ()
    """Pairs of which one may be set. A layer that sets one clears the other from those below."""
    DEPENDENTS: ClassVar[Pairs] = ()
    """A layer that changes the first of a pair clears the second from those below."""
    BARE_FLAGS: ClassVar[Mapping[str, str]] = {}
    """For flags whose value may be left out on the command line, the value that they then take."""

    def __post_init__(self) -> None:
        for name, value in self.checked(vars(self)).items():
            object.__setattr__(self, name, value)
        for first, second in self.ALTERNATIVES:
            both = _is_set(getattr(self, first)) and _is_set(getattr(self, second))
            require(not both, f"give --{first} or --{second}, not both")

    @classmethod
    def own_defaults(cls, given: Values) -> Values:
        """Defaults that follow from the `given` settings, in place of the fields' own."""
        return {}

    @classmethod
    def load(
        cls,
        preset: str | None = None,
        config: str | Path | None = None,
        *,
        base: Values | None = None,
        **flags: Any,
    ) -> Self:
        """Settings from the defaults, then `base`, a preset, a TOML or JSON file, and `flags`."""
        from_file = {} if config is None else read_settings(Path(config))
        file_preset = from_file.pop("preset", None)
        preset = file_preset if preset is None else preset
        if preset is not None:
            require(cls.PRESETS, f"{config}: this command has no presets")
            _convert("preset", preset, Literal[tuple(cls.PRESETS)])
        merged: dict[str, Any] = {}
        layers = (
            base or {},
            cls.PRESETS.get(preset or "", {}),
            cls.checked(from_file, config),
            flags,
        )
        for layer in layers:
            for pair in cls.ALTERNATIVES:
                if any(_is_set(layer.get(name)) for name in pair):
                    merged = {name: value for name, value in merged.items() if name not in pair}
            for name, dependent in cls.DEPENDENTS:
                if name in layer and layer[name] != merged.get(name, getattr(cls, name)):
                    merged.pop(dependent, None)
            merged |= cls.checked(layer)
        return cls(**merged)

    @classmethod
    def checked(cls, values: Values, source: str | Path | None = None) -> dict[str, Any]:
        """The values converted to their fields' types; an error names the key and `source`."""
        hints = _field_types(cls)
        try:
            for name in values:
                require(name in hints, f"unknown setting {name!r}.{suggestion(name, hints)}")
            return {name: _convert(name, value, hints[name]) for name, value in values.items()}
        except OthelloError as error:
            raise OthelloError(f"{source}: {error}" if source else str(error)) from None

    @classmethod
    def taken_from(cls, other: "Settings", **changes: Any) -> Self:
        """These settings, with the values that `other` has for the fields that they share."""
        names = {field.name for field in fields(cls)}
        shared = {name: value for name, value in vars(other).items() if name in names}
        return cls(**shared | changes)

    def to_json(self) -> dict[str, Any]:
        return json.loads(json.dumps(vars(self), default=lambda path: Path(path).as_posix()))

    def at_least(self, minimum: float, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            for item in value if isinstance(value, tuple) else [value]:
                if item is not None and item < minimum:
                    raise OthelloError(f"--{name} must be at least {minimum}, not {item}")

    def fractions(self, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            require(0 <= value < 1, f"--{name} must be at least 0 and below 1, not {value}")


def read_settings(path: Path) -> dict[str, Any]:
    """The keys of a TOML or JSON file, with `-` read as `_`."""
    require(path.is_file(), f"{path}: no such settings file")
    content = path.read_bytes()
    try:
        text = content.decode(json.detect_encoding(content), errors="replace")
        if path.suffix.lower() == ".json" or text.lstrip().startswith("{"):
            values = json.loads(text, object_pairs_hook=_unique_keys)
        else:
            values = _unique_keys(tomllib.loads("\n".join(text.splitlines())).items())
    except (ValueError, RecursionError) as error:
        raise OthelloError(f"{path} cannot be read as settings: {error}") from None
    require(isinstance(values, dict), f"{path} must hold an object of settings")
    return values


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known name, or nothing if none is near."""
    known = list(known)
    initials = "".join(word[:1] for word in name.split("_"))  # learning_rate -> lr
    nearest = [initials] if initials in known else difflib.get_close_matches(name, known, 1, 0.5)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def _unique_keys(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        name = key.replace("-", "_")
        require(name not in values, f"{name!r} is given twice")
        values[name] = value
    return values


def _is_set(value: Any) -> bool:
    return value is not None and value != ()


def _field_types(cls: Any) -> dict[str, Any]:
    hints = get_type_hints(cls)
    return {field.name: hints[field.name] for field in fields(cls)}


def _convert(name: str, value: Any, kind: Any) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is tuple:
        items = value if isinstance(value, list | tuple | range) else [value]
        return tuple(_convert(name, item, arguments[0]) for item in items)
    options = arguments if origin in (Union, types.UnionType) else (kind,)
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    for option in options:
        if option is int and is_number and isinstance(value, numbers.Integral):
            return int(value)
        if option is float and is_number and math.isfinite(value):
            return float(value)
        if option is Path and isinstance(value, str | os.PathLike) and str(value):
            return Path(value).expanduser()
        if option in (bool, str, types.NoneType) and isinstance(value, option):
            return value
        if isinstance(value, str) and value in get_args(option):
            return value
    choices = [choice for option in options for choice in get_args(option)]
    wanted = " or ".join([_KINDS[option] for option in options if option in _KINDS] + choices)
    raise OthelloError(f"{name} must be {wanted}, not {value!r}.{suggestion(str(value), choices)}")
