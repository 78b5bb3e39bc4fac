"""The neighbourhood control: a linear probe on the order of play around each square, with no model.

It knows which squares touch, which no model is told, but it simulates no flip.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from othello.engine.notation import CONTEXT, MAX_MOVES
from othello.engine.rules import STANDARD, Rules
from probing.positions import PositionSource, Reader
from probing.transcript import transcript_features

_DIRECTIONS = [(rows, columns) for rows in (-1, 0, 1) for columns in (-1, 0, 1) if rows or columns]
"""Reversing this list turns each direction into its opposite."""
N_FEATURES = 4 * len(_DIRECTIONS) + 1
_N_SQUARES = 64
_NEVER = -9
_BLACK_START = -2
_WHITE_START = -1
"""The discs of the start position count as moves before the first."""

# A batch holds two kinds of features, where a model's batch holds layers.
TRANSCRIPT = 0
NEIGHBOURHOOD = 1


def neighbourhood_features(games: np.ndarray, moves: np.ndarray, rules: Rules = STANDARD) -> Tensor:
    """Features (64, 33, n) of n games (n, 60), each taken after the move of index `moves`.

    A move's sign is +1 if it was played an even number of moves ago, and otherwise -1. A square's
    neighbour is *active* if it was played after both the square and the opposite neighbour, and so
    may have flipped the square. For each of the 8 directions, a square has four features:

    1. the neighbour's sign, if it was played later than the square;
    2. the same, if it is active;
    3. the same, if it is the latest active neighbour;
    4. the opposite neighbour's sign, if the neighbour is active.

    The last feature is the square's own sign, if no neighbour is active.
    """
    time = _times_played(games, moves, rules)
    now = torch.from_numpy(moves).to(torch.int8)
    sign = (1 - 2 * ((now - time) & 1)) * (time != _NEVER)

    square_time = time[:, None]
    neighbour_time = _of_neighbours(time, _NEVER)
    neighbour_sign = _of_neighbours(sign, 0)
    opposite_time = neighbour_time.flip(1)
    opposite_sign = neighbour_sign.flip(1)

    is_later = _after(neighbour_time, square_time) * sign[:, None].abs()
    is_active = is_later * _after(neighbour_time, opposite_time) * opposite_sign.abs()
    active_time = (neighbour_time - _NEVER) * is_active + _NEVER
    latest_time = active_time.amax(dim=1, keepdim=True)
    is_latest = is_active - is_active * _after(latest_time, neighbour_time)
    none_is_active = 1 - is_active.amax(dim=1, keepdim=True)
    features = [
        neighbour_sign * is_later,
        neighbour_sign * is_active,
        neighbour_sign * is_latest,
        opposite_sign * is_active,
        sign[:, None] * none_is_active,
    ]
    return torch.cat(features, dim=1).float()


def _after(first: Tensor, second: Tensor) -> Tensor:
    """`first > second` as int8, which is several times faster than a mask of booleans."""
    return (first - second).clamp_(0, 1)


def _times_played(games: np.ndarray, moves: np.ndarray, rules: Rules) -> Tensor:
    """(64, n): the index of the latest move on each square."""
    start = torch.full((1 + _N_SQUARES,), _NEVER, dtype=torch.int8)  # token 0 is padding
    black, white = rules.start
    start[1:][list(black)] = _BLACK_START
    start[1:][list(white)] = _WHITE_START

    move_index = torch.arange(MAX_MOVES, dtype=torch.int8)
    index_if_played = torch.where(
        move_index <= torch.from_numpy(moves)[:, None], move_index, _NEVER
    )
    tokens = torch.from_numpy(games).long() + 1
    times = start.repeat(len(games), 1).scatter_reduce_(1, tokens, index_if_played, "amax")
    return times[:, 1:].T.contiguous()


def _of_neighbours(values: Tensor, off_board: int) -> Tensor:
    """(64, 8, n): for each square, the `values` (64, n) of its neighbour in each direction."""
    grid = F.pad(values.view(8, 8, -1), (0, 0, 1, 1, 1, 1), value=off_board)
    shifted = [grid[1 + row : 9 + row, 1 + column : 9 + column] for row, column in _DIRECTIONS]
    return torch.stack(shifted, dim=2).flatten(0, 1)


class NeighbourhoodPositions(PositionSource):
    """Positions whose "activations" are the transcript's features and the neighbourhood's."""

    def _reader(self, indices: np.ndarray) -> Reader:
        game_numbers, moves = np.divmod(indices, CONTEXT)

        def read(part: slice) -> dict[int, Tensor]:
            games = self.games[game_numbers[part]]
            return {
                TRANSCRIPT: transcript_features(games, moves[part]),
                NEIGHBOURHOOD: neighbourhood_features(games, moves[part], self.rules),
            }

        return read
