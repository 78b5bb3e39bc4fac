"""Harmless stand-ins for the objects that trainers save beside the weights.

`torch.load` with `weights_only` refuses a file that names any class or function that it does not
know. Here each such name is bound to a stand-in that only keeps its data. Nothing that the file
names is imported or called.
"""

import re
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np
import torch

_NUMPY_SCALARS = ("numpy.core.multiarray.scalar", "numpy._core.multiarray.scalar")
_USUAL_NAMES = (
    *_NUMPY_SCALARS,
    *("numpy.core.multiarray._reconstruct", "numpy._core.multiarray._reconstruct"),
    *("numpy.dtype", "numpy.ndarray", "argparse.Namespace", "collections.defaultdict"),
    *("builtins.list", "builtins.dict", "builtins.int", "builtins.float"),
    *("pathlib.PosixPath", "pathlib.WindowsPath", "datetime.datetime"),
)
"""For a file in the format from before torch 1.6, whose names torch cannot list."""
_RUNS_CODE = re.compile(
    r"(os|posix|nt|sys|subprocess|commands|runpy|shutil|socket|importlib|_?pickle|marshal)\..*"
    r"|builtins\.(eval|exec|compile|open|__import__)|_?io\.open"
)
"""Names that get no stand-in. A file that would run them elsewhere is better refused.
Pickles of protocol 2, as torch writes them, call `subprocess` by its old name `commands`."""
_MAPPING = re.compile(r".*([dD]ict|Output\w*|Encoding)")
_SEQUENCE = re.compile(r"collections\.deque|builtins\.list")


class StandIn:
    """An object of a class that was not loaded."""

    arguments: tuple[Any, ...] = ()
    state: Any = None
    """What the object saved of itself: for most classes, a dict of its attributes."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __repr__(self) -> str:
        return "an object that was not loaded"


class _Mapping:
    """Gives a plain mapping, since torch adds items to no other kind."""

    def __new__(cls, *arguments: Any) -> Any:
        return OrderedDict()


class _Sequence:
    """Gives a plain list, since torch appends to no other kind."""

    def __new__(cls, *arguments: Any) -> Any:
        return []


def _numpy_scalar(dtype: Any, data: Any = b"") -> Any:
    """A NumPy number or string as Python's own, since it may be a setting such as `n_head`."""
    if not isinstance(dtype, StandIn) or not isinstance(data, bytes):
        return StandIn()
    code = dtype.arguments[0]
    byte_order = dtype.state[1]
    if not re.fullmatch(r"[biufU][1-9][0-9]*", code):
        return StandIn()
    return np.frombuffer(data, byte_order + code).item()


def stand_ins_for(path: Path) -> list[tuple[Any, str]]:
    """A stand-in for each unknown name in a file, for `torch.serialization.safe_globals`."""
    names = list(_USUAL_NAMES)
    if zipfile.is_zipfile(path):
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    return [(_stand_in(name), name) for name in names if not _RUNS_CODE.fullmatch(name)]


def _stand_in(name: str) -> Any:
    if name in _NUMPY_SCALARS:
        return _numpy_scalar
    if _SEQUENCE.fullmatch(name):
        return _Sequence
    if _MAPPING.fullmatch(name):
        return _Mapping
    return StandIn


def attributes(value: Any) -> Any:
    """The saved attributes of a stand-in, such as a config object. Any other value is returned."""
    return value.state if isinstance(value, StandIn) else value
