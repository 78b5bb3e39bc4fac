"""A neuron's weights against the probe's directions and the head's."""

from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.base import in_eval_mode
from models.lm import LanguageModel
from models.neurons import Neurons
from othello import replay
from othello.support.errors import require
from probing.activations import after_the_first, residuals
from probing.probes import Probe

_RIDGE = 0.05


class ProbeBasis(NamedTuple):
    directions: Tensor
    """(128, D): for each square, empty against a disc, and then mine against yours. Each is scaled
    so that its score has unit variance, or is 0 if the square never varies in that way."""
    covariance: Tensor
    """(D, D): of the layer."""

    @classmethod
    def of(cls, probe: Probe, neurons: Neurons, games: np.ndarray) -> "ProbeBasis":
        boards = replay(games, rules=neurons.model.rules).boards
        is_real = after_the_first(games)
        with in_eval_mode(neurons.model):
            x = residuals(neurons.model, games, [neurons.layer])[neurons.layer].cpu()
        x = x[torch.from_numpy(is_real)]
        require(probe.width == x.shape[1], f"the probe is not of layer {neurons.layer}'s width")
        empty, mine, yours = probe.weight.cpu().permute(2, 1, 0).double()
        directions, covariance = (
            torch.cat([empty - (mine + yours) / 2, mine - yours]),
            x.T.cov().double(),
        )
        spreads = ((directions @ covariance) * directions).sum(dim=1, keepdim=True).sqrt()
        varies = np.concatenate([(boards[is_real] == state).std(axis=0) > 0 for state in (0, 1)])
        return cls(
            (directions / spreads).nan_to_num() * torch.from_numpy(varies)[:, None], covariance
        )

    def coefficients(self, reads: Tensor) -> Tensor:
        """Of a ridge regression of what the weights read on the probe's scores, in standard units.
        Unlike a cosine, this ignores directions in which the layer hardly varies."""
        shared, reads = self.directions @ self.covariance, reads.cpu().double()
        spread = (reads @ self.covariance @ reads).sqrt().clamp(min=1e-12)
        gram = shared @ self.directions.T + _RIDGE * torch.eye(len(shared))
        return torch.linalg.solve(gram, shared @ reads / spread)


@torch.no_grad()
def weights_as_boards(neurons: Neurons, neuron: int, basis: ProbeBasis | None) -> dict[str, Any]:
    """`weights` has boards: the input weights' coefficients, what the output weights add to the
    probe's scores, and their cosines with each move's logit. `cosines` has both sides' with the
    probe's directions. `explained` has the share of a side's squared norm that these span."""
    reads, writes, model = neurons.reads(neuron), neurons.writes(neuron), neurons.model
    boards, cosines, explained = dict[str, Any](), dict[str, Any](), {}
    for side, weights in (("reads", reads), ("writes", writes)):
        if basis and weights is not None:
            own, names = weights.cpu().double(), (f"{side}_empty", f"{side}_mine")
            found = basis.coefficients(own) if side == "reads" else basis.directions @ own
            boards |= zip(names, _rounded(found.view(2, 64)), strict=True)
            cosines |= zip(
                names, _rounded(_cosines(basis.directions, own).view(2, 64)), strict=True
            )
    if basis and reads is not None:
        explained["reads"] = _spanned(basis.directions, reads)
    # Only a linear head gives a move one direction.
    if (
        writes is not None
        and isinstance(model, LanguageModel)
        and isinstance(model.head, nn.Linear)
    ):
        moves = (model.head.weight * ~model.is_impossible[:, None])[1:].cpu()
        boards["writes_move"] = _rounded(_cosines(moves, writes))
        explained["writes"] = _spanned(moves, writes)
    return {"weights": boards, "cosines": cosines, "explained": explained}


def _rounded(values: Tensor) -> list[Any]:
    return values.double().round(decimals=4).tolist()


def _cosines(directions: Tensor, weights: Tensor) -> Tensor:
    return F.cosine_similarity(directions, weights.cpu()[None])


def _spanned(directions: Tensor, weights: Tensor) -> dict[str, float]:
    _, sizes, basis = torch.linalg.svd(F.normalize(directions.double()), full_matrices=False)
    basis, unit = basis[sizes > 1e-6], F.normalize(weights.cpu().double(), dim=0)
    return {"share": float((basis @ unit).square().sum()), "by_chance": len(basis) / len(unit)}
