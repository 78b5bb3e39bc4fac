"""Optional dependencies."""

import importlib
from typing import Any

from othello.support.errors import OthelloError


def import_extra(module: str, package: str) -> Any:
    """Import a module that a plain install lacks, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise OthelloError(
            f"this needs {package}, which is optional: pip install {package}"
        ) from None
