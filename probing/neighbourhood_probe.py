"""The neighbourhood control's probe, and its fit. `neighbourhood.py` defines its features."""

from copy import deepcopy
from typing import cast

import torch
from torch import Tensor, nn

from probing.config import ProbeConfig
from probing.convergence import EXACT, Fitted
from probing.least_squares import LeastSquares
from probing.neighbourhood import N_FEATURES, NEIGHBOURHOOD, TRANSCRIPT
from probing.objective import Objective
from probing.positions import Positions, PositionSource
from probing.rounds import Pace, Trainee, train_in_rounds
from probing.whitening import Whitening

_N_SQUARES = 64
_PACE_BY_SQUARE = Pace(learning_rate=0.05, decay=0.6)
_PACE = Pace(learning_rate=0.01, decay=0.6)
_RIDGE_STRENGTHS = (1e-4, 1e-3, 1e-2, 1e-1)
_SHARED_PENALTY = 0.1
"""In least squares, the penalty on the few shared features, as a share of that on the others."""


class NeighbourhoodProbe(Fitted):
    """A linear probe of the transcript's features and the neighbourhood's.

    If the target has a label for each square, a square reads only its own neighbourhood. Any other
    target's labels read all 64 neighbourhoods, and each feature's sum over the board. Those sums
    serve a count such as the lead in discs far better than 64 separate weights do.
    """

    def __init__(self, objective: Objective, sample: Positions) -> None:
        super().__init__()
        self.objective = objective
        shape = len(objective.mean), objective.target.n_scores
        self.is_by_square = shape[0] == _N_SQUARES
        self.whitening = Whitening.of(self._shared_features(sample).to(objective.mean.device))
        width = N_FEATURES if self.is_by_square else _N_SQUARES * N_FEATURES
        self.shared_weight = nn.Parameter(torch.zeros(*shape, len(self.whitening.mean)))
        self.neighbourhood_weight = nn.Parameter(torch.zeros(*shape, width))
        self.bias = nn.Parameter(torch.zeros(*shape, 1))

    def inputs(self, batch: Positions) -> tuple[Tensor, Tensor]:
        """What every label reads (n, F), and the neighbourhoods: (64, 33, n) or (2112, n).

        The neighbourhoods' features are sparse and all of one scale, so they are not whitened.
        """
        neighbourhood = batch.activations[NEIGHBOURHOOD].to(self.bias.device)
        if not self.is_by_square:
            neighbourhood = neighbourhood.flatten(0, 1)
        return self.whitening(self._shared_features(batch)), neighbourhood

    def forward(self, batch: Positions) -> Tensor:
        """The scores (outputs, classes, n). With n last, no large array is ever transposed."""
        shared, neighbourhood = self.inputs(batch)
        scores = self.neighbourhood_weight @ neighbourhood
        return scores + (self.shared_weight.flatten(0, 1) @ shared.T).view_as(scores) + self.bias

    def scores_and_expected(self, batch: Positions) -> tuple[Tensor, Tensor]:
        expected = self.objective.expected(batch.labels[self.objective.target.name])
        return self(batch), expected.permute(2, 1, 0)

    @torch.no_grad()
    def predict(self, batch: Positions) -> Tensor:
        """The likeliest class of each output, or its predicted number, (n, outputs), on the CPU."""
        scores = self(batch)
        if self.objective.target.is_numeric:
            return (scores[:, 0].T * self.objective.scale + self.objective.mean).cpu()
        return scores.max(dim=1).indices.T.cpu()

    def _shared_features(self, batch: Positions) -> Tensor:
        transcript = batch.activations[TRANSCRIPT]
        if self.is_by_square:
            return transcript
        return torch.cat([transcript, batch.activations[NEIGHBOURHOOD].sum(dim=0).T], dim=1)


def fit_neighbourhood(
    source: PositionSource, config: ProbeConfig, device: torch.device | str = "cpu"
) -> dict[str, NeighbourhoodProbe]:
    """Fit the control for each target, on batches such as those of `NeighbourhoodPositions`."""
    sample = source.sample()
    probes = {
        target: NeighbourhoodProbe(Objective.of(target, labels.to(device)), sample).to(device)
        for target, labels in sample.labels.items()
    }
    del sample

    # The features are wide. Half of the batch takes half of the time, and scores the same.
    batch_size = max(1, config.probe_batch_size // 2)
    candidates = {}
    for target, probe in probes.items():
        if probe.objective.target.is_numeric:
            _solve(probe, source)
        else:
            candidates[target] = _candidates(probe, batch_size)
    trainees = [trainee for each in candidates.values() for trainee in each]
    train_in_rounds(trainees, source, lambda batch: batch, batch_size, config.probe_steps)

    for target, each in candidates.items():
        best = min(each, key=lambda trainee: trainee.best_loss).probe
        probes[target] = cast(NeighbourhoodProbe, best)
    return probes


def _candidates(probe: NeighbourhoodProbe, batch_size: int) -> list[Trainee[Positions]]:
    """The fits to choose from. A label that reads 64 neighbourhoods overfits with no penalty."""
    if probe.is_by_square:
        return [Trainee(probe, probe.objective, _PACE_BY_SQUARE, probe.scores_and_expected)]

    def with_ridge(strength: float) -> Trainee[Positions]:
        copy = deepcopy(probe)
        weight = copy.neighbourhood_weight

        def add_penalty_gradient() -> None:
            assert weight.grad is not None
            # In this layout the loss is summed over the batch, and averaged over the outputs.
            weight.grad.add_(weight.detach(), alpha=strength * batch_size / len(weight))

        return Trainee(copy, copy.objective, _PACE, copy.scores_and_expected, add_penalty_gradient)

    return [with_ridge(strength) for strength in _RIDGE_STRENGTHS]


@torch.no_grad()
def _solve(probe: NeighbourhoodProbe, source: PositionSource) -> None:
    """Set the weights for a numeric target, by least squares on the whole train split."""
    problem = LeastSquares()
    for batch, is_for_choosing in source.in_two_parts():
        shared, neighbourhood = probe.inputs(batch)
        labels = probe.objective.expected(batch.labels[probe.objective.target.name])[:, 0]
        if probe.is_by_square:  # a problem for each square
            shared = shared.expand(_N_SQUARES, -1, -1)
            labels = labels.T[..., None]
        problem.add(torch.cat([shared, neighbourhood.mT], dim=-1), labels, is_for_choosing)

    of_shared = probe.whitening.quietness() * _SHARED_PENALTY
    of_neighbourhood = of_shared.new_ones(probe.neighbourhood_weight.shape[-1])
    weight, bias = problem.solve(torch.cat([of_shared, of_neighbourhood]))
    by_output = weight.mT.reshape(len(probe.bias), 1, -1)
    probe.shared_weight.copy_(by_output[..., : len(of_shared)])
    probe.neighbourhood_weight.copy_(by_output[..., len(of_shared) :])
    probe.bias.copy_(bias.reshape(-1, 1, 1))
    probe.convergence = EXACT
