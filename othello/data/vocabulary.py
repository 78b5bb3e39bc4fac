"""Tokens. Ours are square + 1, with 0 for padding. Li's leave out the four centre squares."""

import numpy as np

from othello.engine.notation import CENTRE

VOCAB_SIZE = 65
PAD_TOKEN = 0
CENTRE_TOKENS = tuple(square + 1 for square in CENTRE)
IMPOSSIBLE = -1e4
"""A logit of probability zero, yet finite, so that sums and gradients over all logits stay so."""

LI_TO_TOKEN = np.array([token for token in range(VOCAB_SIZE) if token not in CENTRE_TOKENS])
"""(61,): our token for each of Li's."""


def to_xy(games: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Squares (..., 60) to inputs x (..., 59) int32 and next-move targets y (..., 59) int64."""
    return np.add(games[..., :-1], 1, dtype=np.int32), np.add(games[..., 1:], 1, dtype=np.int64)


def to_li_tokens(games: np.ndarray) -> np.ndarray:
    """The squares of legal games, padding too, as Li's tokens."""
    return np.searchsorted(LI_TO_TOKEN, games + 1)
