"""Keeps released import paths working after code has moved. `moved.toml` is the table.

An old module that moved whole is the same object as the new one. One that was split, or that has
lost some names, looks those up where they are now.
"""

import pkgutil
import sys
import tomllib
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

_TABLE = tomllib.loads(Path(__file__).with_name("moved.toml").read_text(encoding="utf-8"))
MOVED_MODULES: dict[str, str] = _TABLE["modules"]
MOVED_NAMES: dict[str, dict[str, str]] = _TABLE["names"]


class MovedFinder(MetaPathFinder):
    """Answers for the modules in the table, and for no others."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in MOVED_MODULES:
            is_package = any(old.startswith(f"{name}.") for old in MOVED_MODULES)
            return ModuleSpec(name, _OldModuleLoader(), is_package=is_package)
        if name not in MOVED_NAMES:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin:
            spec.loader = _LoaderWithOldNames(name, spec.origin)
        return spec


class _OldModuleLoader(Loader):
    """For a module whose file is gone."""

    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__
        new = import_module(MOVED_MODULES[old])
        is_package = hasattr(module, "__path__")
        if old not in MOVED_NAMES and not is_package:
            sys.modules[old] = new
            return
        for name, value in vars(new).items():
            if not name.startswith("_") and not isinstance(value, ModuleType):
                setattr(module, name, value)
        for name, place in MOVED_NAMES.get(old, {}).items():
            setattr(module, name, pkgutil.resolve_name(place))


class _LoaderWithOldNames(SourceFileLoader):
    """For a module that is still there. Its old names are imported only when they are asked for,
    since their new modules may import this one."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        places = MOVED_NAMES[module.__name__]

        def find(name: str) -> Any:
            if name == "__all__":  # for `from module import *`
                return [each for each in (*vars(module), *places) if not each.startswith("_")]
            if name not in places:
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            return pkgutil.resolve_name(places[name])

        vars(module)["__getattr__"] = find


def keep_old_paths_working() -> None:
    sys.meta_path.insert(0, MovedFinder())
