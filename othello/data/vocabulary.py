"""Moves as tokens. Our token is the square + 1, with 0 for padding.

The tokens of Li et al.'s Othello-GPT ("Li's tokens") leave out the four centre squares.
"""

import numpy as np

from othello.engine.notation import CENTRE

VOCAB_SIZE = 65
PAD_TOKEN = 0
CENTRE_TOKENS = tuple(square + 1 for square in CENTRE)
IMPOSSIBLE = -1e4
"""The logit for probability zero. It is finite, so that sums and gradients stay finite too."""

LI_TO_TOKEN = np.array([token for token in range(VOCAB_SIZE) if token not in CENTRE_TOKENS])
"""(61,): our token for each of Li's."""


def to_xy(games: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Squares (..., 60) to inputs x (..., 59) int32 and next-move targets y (..., 59) int64."""
    inputs = np.add(games[..., :-1], 1, dtype=np.int32)
    targets = np.add(games[..., 1:], 1, dtype=np.int64)
    return inputs, targets


def to_li_tokens(games: np.ndarray) -> np.ndarray:
    """Convert the squares of legal games to Li's tokens. Padding becomes 0."""
    return np.searchsorted(LI_TO_TOKEN, games + 1)
