"""The transcript control: what a probe can read from the list of moves alone, with no model."""

import numpy as np
import torch
from torch import Tensor

from othello.engine.notation import CONTEXT, MAX_MOVES
from probing.positions import PositionSource, Reader

FADING = 6
"""The number of moves over which the third feature falls by a factor of e."""

_N_TOKENS = 65
_NEVER_PLAYED = -1


def transcript_features(games: np.ndarray, moves: np.ndarray) -> Tensor:
    """Features (n, 192) of n games (n, 60), each taken after the move whose index is in `moves`.

    Each square has three features:

    1. whether it has been played;
    2. +1 if it was last played an even number of moves ago, and -1 if an odd number;
    3. that sign, fading with the age of the move.

    The features use no rule of the game, so they say nothing of which discs have been flipped or
    removed.
    """
    move_index = torch.arange(MAX_MOVES)
    current_move = torch.from_numpy(moves)[:, None]
    tokens = torch.from_numpy(games).long() + 1  # token 0 is padding
    index_if_played = torch.where(move_index <= current_move, move_index, _NEVER_PLAYED)

    latest_by_token = torch.full((len(games), _N_TOKENS), _NEVER_PLAYED)
    latest_by_token.scatter_reduce_(1, tokens, index_if_played, "amax")
    latest_by_square = latest_by_token[:, 1:]

    played = (latest_by_square >= 0).float()
    age = current_move - latest_by_square
    sign = played * (1 - 2 * (age & 1))
    return torch.cat([played, sign, sign * torch.exp(-age / FADING)], dim=-1)


class TranscriptPositions(PositionSource):
    """Positions whose "activations" are the transcript features, given as layer 0."""

    def _reader(self, indices: np.ndarray) -> Reader:
        game_numbers, moves = np.divmod(indices, CONTEXT)

        def read(part: slice) -> dict[int, Tensor]:
            return {0: transcript_features(self.games[game_numbers[part]], moves[part])}

        return read
