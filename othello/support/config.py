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
from othello.support.text import decode

Values = Mapping[str, Any]
Groups = Mapping[str, tuple[str, ...]]
Pairs = tuple[tuple[str, str], ...]
_TYPE_DESCRIPTIONS = {
    bool: "true or false",
    int: "a whole number",
    float: "a finite number",
    str: "text",
    Path: "a path",
    types.NoneType: "null",
}


class _FillsDefaults(type):
    """Applies `own_defaults` before the dataclass is made.

    Afterwards, a value that was given could not be told apart from its field's default.
    """

    def __call__(cls: Any, *args: Any, **given: Any) -> Any:
        names = {field.name for field in fields(cls)}
        values = {name: value for name, value in cls.own_defaults(given).items() if name in names}
        values.update(given)
        return super().__call__(*args, **values)


@dataclass(frozen=True, kw_only=True)
class Settings(metaclass=_FillsDefaults):
    """A flat set of settings that checks its own types, however it was made."""

    PRESETS: ClassVar[Mapping[str, Values]] = {}
    """Named sets of values to start from, chosen with --preset."""
    ALTERNATIVES: ClassVar[Pairs] = ()
    """Pairs of mutually exclusive settings. A layer that sets one clears the other from earlier
    layers: a flag, for example, clears it from the preset or config file."""
    DEPENDENTS: ClassVar[Pairs] = ()
    """Pairs of (setting, dependent setting). A layer that changes the setting clears the dependent
    setting from earlier layers."""
    BARE_FLAGS: ClassVar[Mapping[str, str]] = {}
    """For flags whose value may be left out on the command line, the value that they then take."""
    GROUPS: ClassVar[Groups] = {}
    """The headings of --help, each with its flags. A class adds to its bases' groups. The flags
    that are in no group come first."""

    def __post_init__(self) -> None:
        for name, value in self.checked(vars(self)).items():
            object.__setattr__(self, name, value)
        for first, second in self.ALTERNATIVES:
            both_are_set = _is_set(getattr(self, first)) and _is_set(getattr(self, second))
            require(not both_are_set, f"give --{first} or --{second}, not both")

    @classmethod
    def own_defaults(cls, given: Values) -> Values:
        """Override this to supply defaults that depend on the `given` settings.

        They take the place of the fields' defaults.
        """
        return {}

    @classmethod
    def out_of_the_way(cls, given: Values) -> tuple[set[str], str]:
        """The flags that --help leaves out with these settings, and a note on how to see them."""
        return set(), ""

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
        from_file: dict[str, Any] = {}
        if config is not None:
            from_file = read_settings(Path(config))
        file_preset = from_file.pop("preset", None)
        if preset is None:
            preset = file_preset

        from_preset: Values = {}
        if preset is not None:
            require(cls.PRESETS, f"{config}: this command has no presets")
            _convert("preset", preset, Literal[tuple(cls.PRESETS)])  # refuses an unknown name
            from_preset = cls.PRESETS[preset]

        layers = (base or {}, from_preset, cls.checked(from_file, config), flags)
        merged: dict[str, Any] = {}
        for layer in layers:
            cls._apply_layer(merged, layer)
        return cls(**merged)

    @classmethod
    def _apply_layer(cls, merged: dict[str, Any], layer: Values) -> None:
        """Update `merged` in place with `layer`, first clearing the values that it rules out."""
        for first, second in cls.ALTERNATIVES:
            if _is_set(layer.get(first)) or _is_set(layer.get(second)):
                merged.pop(first, None)
                merged.pop(second, None)
        for name, dependent in cls.DEPENDENTS:
            if name in layer and layer[name] != merged.get(name, getattr(cls, name)):
                merged.pop(dependent, None)
        merged.update(cls.checked(layer))

    @classmethod
    def checked(cls, values: Values, source: str | Path | None = None) -> dict[str, Any]:
        """The values converted to their fields' types; an error names the key and `source`."""
        hints = _field_types(cls)
        try:
            for name in values:
                if name not in hints:
                    raise OthelloError(f"unknown setting {name!r}.{suggestion(name, hints)}")
            return {name: _convert(name, value, hints[name]) for name, value in values.items()}
        except OthelloError as error:
            message = f"{source}: {error}" if source else str(error)
            raise OthelloError(message) from None

    @classmethod
    def taken_from(cls, other: "Settings", **changes: Any) -> Self:
        """Make these settings from the fields that they share with `other`, and then `changes`."""
        names = {field.name for field in fields(cls)}
        values = {name: value for name, value in vars(other).items() if name in names}
        values.update(changes)
        return cls(**values)

    def to_json(self) -> dict[str, Any]:
        """The settings as JSON values: tuples become lists, and paths become POSIX strings."""
        text = json.dumps(vars(self), default=lambda path: Path(path).as_posix())
        return json.loads(text)

    def at_least(self, minimum: float, *names: str) -> None:
        """Require each named setting, or each item of a tuple, to be None or at least `minimum`."""
        for name in names:
            value = getattr(self, name)
            items = value if isinstance(value, tuple) else (value,)
            for item in items:
                if item is not None and item < minimum:
                    raise OthelloError(f"--{name} must be at least {minimum}, not {item}")

    def fractions(self, *names: str) -> None:
        """Require each named setting to be at least 0 and below 1."""
        for name in names:
            value = getattr(self, name)
            require(0 <= value < 1, f"--{name} must be at least 0 and below 1, not {value}")


def as_given(flags: Values) -> dict[str, Any]:
    """The flags, over the settings of any --config file that they name. It adds no defaults."""
    from_file = read_settings(Path(flags["config"])) if flags.get("config") else {}
    return {**from_file, **flags}


def read_settings(path: Path) -> dict[str, Any]:
    """The settings in a .json file, or else a TOML one, with each `-` in a key read as `_`."""
    require(path.is_file(), f"{path}: no such settings file")
    text = str(decode(path.read_bytes()))
    try:
        if path.suffix.lower() == ".json":
            values = json.loads(text, object_pairs_hook=_unique_keys)
        else:
            with_unix_newlines = "\n".join(text.splitlines())
            values = _unique_keys(tomllib.loads(with_unix_newlines).items())
    except (ValueError, RecursionError) as error:
        raise OthelloError(f"{path} cannot be read as settings: {error}") from None
    require(isinstance(values, dict), f"{path} must hold an object of settings")
    return values


def suggestion(name: str, known: Iterable[str]) -> str:
    """A "Did you mean ...?" to append to an error, or "" if no known name is close to `name`."""
    known = list(known)
    initials = "".join(word[:1] for word in name.split("_"))  # learning_rate -> lr
    if initials in known:
        return f" Did you mean {initials!r}?"
    close_matches = difflib.get_close_matches(name, known, n=1, cutoff=0.5)
    if close_matches:
        return f" Did you mean {close_matches[0]!r}?"
    return ""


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
    """Convert the value of setting `name` to the type `kind`, or raise an `OthelloError`."""
    origin = get_origin(kind)
    arguments = get_args(kind)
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
        if isinstance(value, str) and value in get_args(option):  # one of a Literal's choices
            return value
    raise OthelloError(_wrong_type_message(name, value, options))


def _wrong_type_message(name: str, value: Any, options: Iterable[Any]) -> str:
    """Say which types, and which choices of a Literal, the setting accepts."""
    descriptions: list[str] = []
    choices: list[str] = []
    for option in options:
        if option in _TYPE_DESCRIPTIONS:
            descriptions.append(_TYPE_DESCRIPTIONS[option])
        choices.extend(get_args(option))
    wanted = " or ".join(descriptions + choices)
    return f"{name} must be {wanted}, not {value!r}.{suggestion(str(value), choices)}"
