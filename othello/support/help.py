"""`--help`, with the flags in groups, and without those that do not apply to the command line."""

import inspect
from dataclasses import MISSING, field, fields, is_dataclass, make_dataclass
from typing import Annotated, Any, get_args, get_type_hints

import docstring_parser
import tyro

from othello.support.config import Settings, Values

_Field = tuple[str, Any, Any]
"""A field as `make_dataclass` takes it."""


def print_help(flags: type[Settings], typed: Values, program: str, description: str) -> None:
    """Print the help and exit. `typed` has the other flags' first values, as text.

    tyro gives a heading to each nested dataclass, so each group becomes one.
    """
    defaults = _defaults(flags, typed)
    hidden, note = flags.out_of_the_way(defaults)
    shown = {name: each for name, each in _described(flags, defaults).items() if name not in hidden}
    nested = []
    for number, (title, names) in enumerate(_groups(flags).items()):
        if members := [shown.pop(name) for name in names if name in shown]:
            group = _with_options(_as_dataclass(members), name=title)
            nested.append((f"group_{number}", group, field()))
    try:
        tyro.cli(
            _as_dataclass([*shown.values(), *nested]),
            args=["--help"],
            prog=program,
            description=inspect.cleandoc(description),
            use_underscores=True,
            config=(tyro.conf.OmitArgPrefixes, tyro.conf.DisallowNone),
        )
    finally:
        if note:
            print(note)


def _described(flags: type[Settings], defaults: Values) -> dict[str, _Field]:
    """Each flag with its default, and its docstring as one paragraph, for tyro to wrap."""
    texts = {
        each.arg_name: " ".join(str(each.description).split())
        for base in reversed(flags.__mro__[1:])
        if is_dataclass(base)
        for each in docstring_parser.parse_from_object(base).params
    }
    hints = get_type_hints(flags, include_extras=True)
    described = {}
    for each in fields(flags):
        own_default = each.default if each.default_factory is MISSING else each.default_factory()
        default = defaults.get(each.name, own_default)
        options = {"help": texts.get(each.name)}
        if default in (None, ()):  # the docstring says what happens then
            options["help_behavior_hint"] = ""
        kind = _with_options(hints[each.name], **options)
        described[each.name] = each.name, kind, field(default=default)
    return described


def _with_options(kind: Any, **options: Any) -> Any:
    return Annotated[kind, tyro.conf.arg(**options)]


def _as_dataclass(members: list[_Field]) -> Any:
    return make_dataclass("Flags", members, kw_only=True, namespace={"__doc__": " "})


def _defaults(flags: type[Settings], typed: Values) -> dict[str, Any]:
    """The values that a typed --preset, or a choice such as --architecture, brings with it."""
    hints = get_type_hints(flags)
    choices = {name: value for name, value in typed.items() if value in get_args(hints.get(name))}
    given = {**flags.PRESETS.get(typed.get("preset", ""), {}), **choices}
    return {**flags.own_defaults(given), **given}


def _groups(flags: type[Settings]) -> dict[str, list[str]]:
    """The `GROUPS` of the class and of all its bases, those of the bases first."""
    groups: dict[str, list[str]] = {}
    for base in reversed(flags.__mro__):
        for title, names in vars(base).get("GROUPS", {}).items():
            groups.setdefault(title, []).extend(names)
    return groups
