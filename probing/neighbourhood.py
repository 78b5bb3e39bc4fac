"""The neighbourhood control: a linear probe on the order of play around each square, with no model.

It knows which squares touch, which no model is told, but it simulates no flip.
"""

from collections.abc import Callable, Iterator
from itertools import chain, islice

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from othello.engine.notation import CONTEXT, MAX_MOVES
from othello.engine.rules import STANDARD, Rules
from probing.config import ProbeConfig
from probing.fit import Whitening, adam_steps
from probing.objective import Objective
from probing.positions import Positions, PositionSource, Reader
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
_TRANSCRIPT = 0
_NEIGHBOURHOOD = 1

_LEARNING_RATE = 0.02
_WHITENING_BATCHES = 16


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
                _TRANSCRIPT: transcript_features(games, moves[part]),
                _NEIGHBOURHOOD: neighbourhood_features(games, moves[part], self.rules),
            }

        return read


class NeighbourhoodProbe(nn.Module):
    """A linear probe of the transcript's features and the neighbourhood's.

    If the target has a label for each square, a square reads only its own neighbourhood. Any other
    target's labels read all 64 neighbourhoods.
    """

    def __init__(self, objective: Objective, whitening: Whitening) -> None:
        super().__init__()
        self.objective = objective
        self.whitening = whitening
        shape = len(objective.mean), objective.target.n_scores
        self.is_by_square = shape[0] == _N_SQUARES
        width = N_FEATURES if self.is_by_square else _N_SQUARES * N_FEATURES
        self.transcript_weight = nn.Parameter(torch.zeros(*shape, len(whitening.mean)))
        self.neighbourhood_weight = nn.Parameter(torch.zeros(*shape, width))
        self.bias = nn.Parameter(torch.zeros(*shape, 1))

    def forward(self, batch: Positions) -> Tensor:
        """The scores (outputs, classes, n). With n last, no large array is ever transposed."""
        device = self.bias.device
        mean, matrix = self.whitening
        transcript = (batch.activations[_TRANSCRIPT].to(device) - mean) @ matrix
        neighbourhood = batch.activations[_NEIGHBOURHOOD].to(device)
        if not self.is_by_square:
            neighbourhood = neighbourhood.flatten(0, 1)
        from_transcript = self.transcript_weight.flatten(0, 1) @ transcript.T
        scores = self.neighbourhood_weight @ neighbourhood
        return scores + from_transcript.view_as(scores) + self.bias

    @torch.no_grad()
    def predict(self, batch: Positions) -> Tensor:
        """The likeliest class of each output, or its predicted number, (n, outputs), on the CPU."""
        scores = self(batch)
        if self.objective.target.is_numeric:
            return (scores[:, 0].T * self.objective.scale + self.objective.mean).cpu()
        return scores.max(dim=1).indices.T.cpu()


def fit_neighbourhood(
    batches_of_size: Callable[[int], Iterator[Positions]],
    config: ProbeConfig,
    device: torch.device | str = "cpu",
) -> dict[str, NeighbourhoodProbe]:
    """Fit the control for each target, on batches such as `NeighbourhoodPositions.fitting` gives.

    The neighbourhood's features are sparse and all of one scale, so only the transcript's are
    whitened.
    """
    # The features are wide. Half of the batch takes half of the time, and scores the same.
    batches = batches_of_size(max(1, config.probe_batch_size // 2))
    first_batches = list(islice(batches, _WHITENING_BATCHES))
    transcript = torch.cat([batch.activations[_TRANSCRIPT] for batch in first_batches])
    whitening = Whitening.of(transcript.to(device))
    probes = {}
    for target in first_batches[0].labels:
        labels = torch.cat([batch.labels[target] for batch in first_batches])
        objective = Objective.of(target, labels.to(device))
        probes[target] = NeighbourhoodProbe(objective, whitening).to(device)

    parameters = [parameter for probe in probes.values() for parameter in probe.parameters()]
    groups = [{"params": parameters, "lr": _LEARNING_RATE}]
    all_batches = chain(first_batches, batches)
    for batch in adam_steps(groups, all_batches, config.probe_steps, "neighbourhood"):
        for target, probe in probes.items():
            expected = probe.objective.expected(batch.labels[target].to(device))
            probe.objective.backward(probe(batch), expected.permute(2, 1, 0))
    return probes
