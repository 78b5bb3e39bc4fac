"""Swaps left and right, for games whose first player starts on d4 and e5."""

import numpy as np

from othello.engine.notation import PAD
from othello.records.record import Block, Content, Game, Record

_MIRROR = np.array([*np.arange(64).reshape(8, 8)[:, ::-1].flat, PAD], np.int8)
"""(65,): each square's mirror image. The last entry, which index -1 reaches, keeps padding."""


def mirrored_record(item: Record | Block) -> Record | Block:
    """The record or block with left and right swapped."""
    if isinstance(item, Record):
        return Record(item.place, _mirrored(item.content))
    written = {index: _mirrored(content) for index, content in item.written.items()}
    return Block(item.first, _MIRROR[item.games], written)


def _mirrored(content: Content) -> Content:
    if not isinstance(content, Game):
        return content
    return content._replace(squares=_MIRROR[list(content.squares)].tobytes())
