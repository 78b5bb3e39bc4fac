"""The errors and notices that users see."""

import sys

from tqdm import tqdm

_OUT_OF_MEMORY_PHRASES = (
    "out of memory",
    "can't allocate memory",
    "not enough memory",
    "size calculation overflowed",
)


class OthelloError(ValueError):
    """A mistake in input or settings. The scripts print its message alone, with no traceback."""


class Interrupted(KeyboardInterrupt):
    """A signal ended the work. The message says what was saved and how to go on."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.signal = signal


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an error means that memory ran out. torch says so only in a RuntimeError's text."""
    if isinstance(error, MemoryError):
        return True
    message = str(error)
    return any(phrase in message for phrase in _OUT_OF_MEMORY_PHRASES)


def notice(message: str) -> None:
    """Tell the user something on stderr, without breaking a progress bar."""
    tqdm.write(message, file=sys.stderr)


def require(condition: object, message: str) -> None:
    """Raise `OthelloError(message)` unless the condition holds."""
    if not condition:
        raise OthelloError(message)
