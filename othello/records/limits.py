"""Bounds on what a file may ask of the readers. Each is far above anything in real records."""

SAMPLE = 1000
"""Rows or items looked at to find the moves, and their numbering."""
MAX_LINE = 2**20
"""Characters in a line, and in one game of a format whose games span lines."""
MAX_NESTING = 32
"""Lists and objects inside one another, in JSON and pickles."""
MAX_ARCHIVE_DEPTH = 3
"""Archives inside one another."""
MAX_PICKLE = 2**30
"""Bytes in a pickle, which has to be read whole."""


def max_unpacked(packed: int) -> int:
    """Bytes that an archive of this size may unpack to. Real records shrink 3 to 20 times."""
    return min(max(32 * 2**20, 200 * packed), 32 * 2**30)


def max_steps(packed: int) -> int:
    """Instructions in the pickles of a file of this size, and a 16th of the items in them."""
    return 2**21 + 16 * packed


def max_skipped(packed: int) -> int:
    """Records that a file of this size may have left out, each with its line in `skipped.txt`."""
    return 100_000 + packed // 4
