"""The public interface as text, in the form of `released_interface.json`."""

import importlib
import inspect
from dataclasses import fields

from othello.support.config import Settings


def resolve(name):
    module, attribute = name.split(":")
    found = importlib.import_module(module)
    for part in attribute.split("."):
        found = getattr(found, part)
    return found


def parameters(found):
    """A word for each: `*` marks one that must be named, and `=` one that has a default.

    The fields of settings are their flags too. Their order and their defaults are free.
    """
    if isinstance(found, type) and issubclass(found, Settings):
        return sorted(f"*{field.name}=" for field in fields(found))
    if not callable(found) or (isinstance(found, type) and issubclass(found, Exception)):
        return []
    return [_word(each) for each in inspect.signature(found).parameters.values()]


def _word(parameter):
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        return f"*{parameter.name}..."
    default = parameter.default
    is_plain = isinstance(default, int | float | str | None)
    shown = "" if default is parameter.empty else "=" + repr(default).replace(" ", "_") * is_plain
    return "*" * (parameter.kind is parameter.KEYWORD_ONLY) + parameter.name + shown


def breaks(released, now):
    """The parameters that would make a call that was valid fail, or mean something else."""
    in_order = [word for word in released if word[0] != "*"]
    moved = [word for i, word in enumerate(in_order) if not _is_among(word, now[i : i + 1])]
    gone = [word for word in released if word[0] == "*" and not _is_among(word, now)]
    required = [word for word in now if word not in released and not ("=" in word or "..." in word)]
    return moved + gone + required


def _is_among(released, now):
    """A parameter may gain a default. A default that was no plain value may become any other."""
    if released in now:
        return True
    name, _, default = released.partition("=")
    return not default and any(word.startswith(f"{name}=") for word in now)
