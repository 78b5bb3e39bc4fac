"""Package exports that are imported on first use, so that `--help` need not wait for torch."""

import importlib
from collections.abc import Callable
from typing import Any

from othello.support.moved import MOVED_MODULES


def lazy_exports(package: str, **modules: str) -> Callable[[str], Any]:
    """A module-level `__getattr__` that finds each name in the given submodule."""

    def find(name: str) -> Any:
        if f"{package}.{name}" in MOVED_MODULES:
            return importlib.import_module(f"{package}.{name}")
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{modules[name]}"), name)

    return find


def deferred(module: str, name: str) -> Callable[..., Any]:
    """A function whose module is imported only when it is first called.

    It is for users' own `Analysis(...)` calls. The built-in analyses import inside their methods.
    """
    return lambda *arguments: getattr(importlib.import_module(module), name)(*arguments)
