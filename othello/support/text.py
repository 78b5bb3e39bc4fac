"""Turns the bytes of users' files into text."""

import charset_normalizer

_ENCODINGS = [
    "utf_16",
    "utf_16_le",
    "utf_16_be",
    "utf_32",
    "utf_32_le",
    "utf_32_be",
    "ascii",
    "utf_8",
    "cp1252",
    "latin_1",
]


def decode(content: bytes) -> charset_normalizer.CharsetMatch:
    """The content in its likeliest encoding. `str` of the result is the text."""
    # Moves and settings are not prose, so the threshold rejects no text as too messy.
    return charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=99)[0]
