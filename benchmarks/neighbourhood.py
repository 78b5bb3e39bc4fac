"""The neighbourhood control: a linear probe on the order of play around each square, with no model.

It knows which squares touch, which no model is told, but it simulates no flip.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from othello import BLACK, EMPTY, Board, replay
from othello.engine.notation import CONTEXT, MAX_MOVES, PAD
from probing.config import DEFAULT_GAMES, ProbeConfig
from probing.transcript import transcript_features

_NEVER = -9
_DIRECTIONS = [(rows, columns) for rows in (-1, 0, 1) for columns in (-1, 0, 1) if rows or columns]
"""The opposite of each lies as far from the other end of this list."""
_N_FEATURES = 4 * len(_DIRECTIONS) + 1
_CONFIG = ProbeConfig()


def _times_played(games: np.ndarray, moves: np.ndarray) -> Tensor:
    """(n, 64): the index of the move on each square. The first discs count as moves -2 and -1."""
    start = [_NEVER if x == EMPTY else -2 if x == BLACK else -1 for x in Board().cells]
    index = torch.arange(MAX_MOVES, dtype=torch.int8)
    so_far = torch.where(index <= torch.from_numpy(moves)[:, None], index, _NEVER)
    times = torch.tensor([_NEVER, *start], dtype=torch.int8).repeat(len(games), 1)
    return times.scatter_reduce_(1, torch.from_numpy(games).long() + 1, so_far, "amax")[:, 1:]


def neighbourhood_features(games: np.ndarray, moves: np.ndarray) -> Tensor:
    """(64, 33, n), for n standard games (n, 60), each after its move of index `moves`.

    A neighbour is active if it was played after both the square and the opposite neighbour, and so
    may have flipped the square. A sign is +1 for a move that was an even number of moves ago.
    """
    own = _times_played(games, moves).T.contiguous()
    grid = F.pad(own.view(8, 8, -1), (0, 0, 1, 1, 1, 1), value=_NEVER)
    shifted = [grid[1 + row : 9 + row, 1 + column : 9 + column] for row, column in _DIRECTIONS]
    neighbour = torch.stack(shifted, dim=2).flatten(0, 1)
    opposite = neighbour.flip(1)
    square = own[:, None]
    now = torch.from_numpy(moves).to(torch.int8)

    def sign(time: Tensor) -> Tensor:
        return (1 - 2 * ((now - time) & 1)) * (time != _NEVER)

    is_later = (neighbour > square) & (square != _NEVER)
    is_active = is_later & (neighbour > opposite) & (opposite != _NEVER)
    latest = torch.where(is_active, neighbour, _NEVER).amax(dim=1, keepdim=True)
    features = [
        sign(neighbour) * is_later,
        sign(neighbour) * is_active,
        sign(neighbour) * (neighbour == latest) * is_active,
        sign(opposite) * is_active,
        sign(square) * (latest == _NEVER),
    ]
    return torch.cat(features, dim=1).float()


def neighbourhood_control(games: np.ndarray) -> float:
    """Its cell accuracy on `mine_yours`, with the same games to fit on and to score as a probe.
    It gets the transcript control's features too."""
    games = games[:DEFAULT_GAMES]
    boards = torch.from_numpy(replay(games).boards).flatten(0, 1).long()
    positions = np.flatnonzero(games[:, :CONTEXT] != PAD)
    is_fitted = positions < CONTEXT * _CONFIG.n_fitting(len(games))
    shared = torch.zeros(64, 3, 192, requires_grad=True)
    own = torch.zeros(64, 3, _N_FEATURES, requires_grad=True)
    bias = torch.zeros(64, 3, 1, requires_grad=True)

    def scores(rows: np.ndarray) -> Tensor:
        """(64, 3, n)"""
        game, move = np.divmod(rows, CONTEXT)
        from_transcript = shared @ transcript_features(games[game], move).T
        return from_transcript + own @ neighbourhood_features(games[game], move) + bias

    optimizer = torch.optim.Adam([shared, own, bias], lr=0.05, betas=(0.9, 0.95))
    decay = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, _CONFIG.probe_steps)
    shape = _CONFIG.probe_steps, _CONFIG.probe_batch_size
    for rows in np.random.default_rng(0).choice(positions[is_fitted], shape):
        optimizer.zero_grad()
        F.cross_entropy(scores(rows), boards[rows].T).backward()
        optimizer.step()
        decay.step()

    scored = positions[~is_fitted]
    predicted = [scores(rows).argmax(dim=1).T for rows in np.array_split(scored, 16)]
    return (torch.cat(predicted) == boards[scored]).float().mean().item()
