"""Limits on the time and memory that a file can cost. Each is far above what real records need.

Throughout, `packed` is the size in bytes of the file on disk, before any archive is unpacked.
"""

_MIB = 2**20
_GIB = 2**30

SAMPLE = 1000
"""How many of a file's first rows or items are used to find the moves and their numbering."""
MAX_LINE = 2**20
"""The most characters in a line, or in one game of a format whose games span lines."""
MAX_NESTING = 32
"""The deepest nesting of lists and objects in JSON and pickles."""
MAX_ARCHIVE_DEPTH = 3
"""The deepest nesting of archives."""
MAX_WHOLE_FILE = _GIB
"""The most bytes in a pickle or a JSON file, which has to be read into memory whole."""


def max_unpacked(packed: int) -> int:
    """The most bytes that an archive may unpack to. Real records compress 3 to 20 times."""
    limit = max(200 * packed, 32 * _MIB)
    return min(limit, 32 * _GIB)


def max_steps(packed: int) -> int:
    """The most lists and objects in a JSON file, and the most instructions in a file's pickles.

    The pickles may hold 16 times as many items.
    """
    return 2**21 + 16 * packed


def max_skipped(packed: int) -> int:
    """The most records that may be skipped in one file. Each takes a line of `skipped.txt`."""
    return 100_000 + packed // 4
