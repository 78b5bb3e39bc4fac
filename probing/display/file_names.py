"""File names for pictures and tables, whose names an analysis is free to choose."""

import re

from othello.support.storage import checksum

REPEAT_PATTERN = r"( \(\d+\))?"
"""A regular expression for the ending that `FileNames` gives to a repeated name."""

_UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|]|^\.')
"""What some file system forbids, or reads as a folder or a hidden file."""
_MAX_BYTES = 180
"""File systems allow 255, and a file that is being written has a longer name."""
_ACRONYMS = {"sae", "mlp", "pca", "gpt"}


class FileNames:
    """Hands out the names of one folder's files, so that none overwrites another."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def claim(self, name: str) -> str:
        """`name`, made safe for any file system. A repeated name ends in " (2)", " (3)"..."""
        stem = _safe(name)
        claimed = stem
        n_uses = 1
        while claimed.casefold() in self._taken:  # a file system may ignore case
            n_uses += 1
            claimed = f"{stem} ({n_uses})"
        self._taken.add(claimed.casefold())
        return claimed


def title_of(name: str) -> str:
    """The title that matches a file's name: "Accuracy by layer" for `accuracy_by_layer`."""
    words = [word.upper() if word in _ACRONYMS else word for word in name.split("_")]
    title = " ".join(words).strip() or name
    return title[:1].upper() + title[1:]


def _safe(name: str) -> str:
    encoded = _UNSAFE.sub("_", name or "unnamed").encode(errors="backslashreplace")
    encoded = encoded.replace(b"\\", b"_")
    if len(encoded) <= _MAX_BYTES:
        return encoded.decode()
    return f"{encoded[:_MAX_BYTES].decode(errors='ignore')}_{checksum(encoded)[:8]}"
