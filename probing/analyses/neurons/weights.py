"""Shows a neuron's weights as boards, by comparing them with the probe's and the head's weights."""

from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.base import SequenceModel, in_eval_mode
from models.lm import LanguageModel
from models.neurons import Neurons
from othello import replay
from othello.support.errors import require
from probing.activations import after_the_first, residuals
from probing.analyses.neurons.rules import EMPTY, MINE
from probing.probes import Probe

_RIDGE_PENALTY = 0.05
_MIN_SINGULAR_VALUE = 1e-6
"""A direction with a smaller singular value does not count towards a span."""


class ProbeBasis(NamedTuple):
    """A linear `mine_yours` probe's directions, with the covariance of the layer that it reads."""

    directions: Tensor
    """(128, D): empty against occupied for each square, and then mine against yours. A direction is
    scaled so that its score has unit variance, or is 0 if the square never varies in that way."""
    covariance: Tensor
    """(D, D): the covariance of the layer's activations."""

    @classmethod
    def of(cls, probe: Probe, neurons: Neurons, games: np.ndarray) -> "ProbeBasis":
        """The basis at the neurons' layer, with the covariance estimated on `games`."""
        boards = replay(games, rules=neurons.model.rules).boards
        is_used = after_the_first(games)
        with in_eval_mode(neurons.model):
            x = residuals(neurons.model, games, [neurons.layer])[neurons.layer].cpu()
        x = x[torch.from_numpy(is_used)]
        require(probe.width == x.shape[1], f"the probe is not of layer {neurons.layer}'s width")
        covariance = x.T.cov().double()

        empty, mine, yours = probe.weight.cpu().permute(2, 1, 0).double()  # each is (64, D)
        directions = torch.cat([empty - (mine + yours) / 2, mine - yours])
        score_stds = ((directions @ covariance) * directions).sum(dim=1, keepdim=True).sqrt()
        standardised = (directions / score_stds).nan_to_num()

        empty_varies = (boards[is_used] == EMPTY).std(axis=0) > 0
        mine_varies = (boards[is_used] == MINE).std(axis=0) > 0
        varies = torch.from_numpy(np.concatenate([empty_varies, mine_varies]))
        return cls(standardised * varies[:, None], covariance)

    def coefficients(self, reads: Tensor) -> Tensor:
        """Ridge-regress what the input weights `reads` (D,) compute on the probe's 128 scores.

        Returns the (128,) coefficients, in standard units. Unlike a cosine, a coefficient ignores
        the directions in which the layer hardly varies.
        """
        reads = reads.cpu().double()
        input_std = (reads @ self.covariance @ reads).sqrt().clamp(min=1e-12)
        cross_covariance = self.directions @ self.covariance  # of the scores with the layer
        penalty = _RIDGE_PENALTY * torch.eye(len(cross_covariance))
        gram = cross_covariance @ self.directions.T + penalty
        return torch.linalg.solve(gram, cross_covariance @ reads / input_std)


@torch.no_grad()
def weights_as_boards(neurons: Neurons, neuron: int, basis: ProbeBasis | None) -> dict[str, Any]:
    """One neuron's input weights ("reads") and output weights ("writes"), as lists of 64 numbers.

    The result has three parts, and each leaves out what the model or a missing probe cannot give:

    - `weights`: the input weights' ridge coefficients, what the output weights add to the probe's
      scores, and the output weights' cosines with each move's logit direction.
    - `cosines`: the cosines of the input and the output weights with the probe's directions.
    - `explained`: the share of the input weights' squared norm that the probe's directions span,
      and the share of the output weights' squared norm that the moves' directions span.
    """
    reads = neurons.reads(neuron)
    writes = neurons.writes(neuron)
    boards: dict[str, list[Any]] = {}
    cosines: dict[str, list[Any]] = {}
    explained: dict[str, dict[str, float]] = {}

    if basis is not None and reads is not None:
        input_weights = reads.cpu().double()
        boards |= _two_boards("reads", basis.coefficients(input_weights))
        cosines |= _two_boards("reads", _cosines(basis.directions, input_weights))
        explained["reads"] = _spanned(basis.directions, reads)

    if basis is not None and writes is not None:
        output_weights = writes.cpu().double()
        boards |= _two_boards("writes", basis.directions @ output_weights)
        cosines |= _two_boards("writes", _cosines(basis.directions, output_weights))

    if writes is not None:
        moves = _move_directions(neurons.model)
        if moves is not None:
            boards["writes_move"] = _rounded(_cosines(moves, writes))
            explained["writes"] = _spanned(moves, writes)

    return {"weights": boards, "cosines": cosines, "explained": explained}


def _move_directions(model: SequenceModel) -> Tensor | None:
    """(64, D): the direction of each move's logit. Only a linear head has such directions."""
    if not isinstance(model, LanguageModel) or not isinstance(model.head, nn.Linear):
        return None
    by_token = model.head.weight * ~model.is_impossible[:, None]
    return by_token[1:].cpu()  # token 0 is padding


def _two_boards(side: str, values: Tensor) -> dict[str, list[Any]]:
    """Split one value for each of the probe's 128 directions into two named boards."""
    empty, mine = _rounded(values.view(2, 64))
    return {f"{side}_empty": empty, f"{side}_mine": mine}


def _rounded(values: Tensor) -> list[Any]:
    return values.double().round(decimals=4).tolist()


def _cosines(directions: Tensor, weights: Tensor) -> Tensor:
    return F.cosine_similarity(directions, weights.cpu()[None])


def _spanned(directions: Tensor, weights: Tensor) -> dict[str, float]:
    """The share of the weights' squared norm that lies in the span of the directions.

    `by_chance` is the expected share for random weights.
    """
    unit_directions = F.normalize(directions.double())
    _, singular_values, right_vectors = torch.linalg.svd(unit_directions, full_matrices=False)
    span = right_vectors[singular_values > _MIN_SINGULAR_VALUE]
    unit_weights = F.normalize(weights.cpu().double(), dim=0)
    share = (span @ unit_weights).square().sum()
    return {"share": float(share), "by_chance": len(span) / len(unit_weights)}
