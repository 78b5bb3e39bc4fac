"""Optional dependencies."""

import importlib
from typing import Any

from othello.support.errors import OthelloError


def import_extra(module: str, package: str) -> Any:
    """Import an optional `module`. If it is missing, tell the user to install `package`."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise OthelloError(
            f"this needs {package}, which is optional: pip install {package}"
        ) from None
