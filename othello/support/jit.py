"""numba's `njit`, with its compiled code kept on disk wherever that is possible."""

from collections.abc import Callable
from typing import Any

from numba import njit


def cached_njit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    def compile_lazily(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # neither the package's folder nor the home folder can be written to
            return njit(**options)(function)

    return compile_lazily
