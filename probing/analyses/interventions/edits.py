"""The ways to change one square inside a model. Activations x are (n, D)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from probing.analyses.interventions.regression import Regression
from probing.probes import Probe

DESCENT_STEPS = 20
OTHER_SQUARES = 0.2
"""Li's weight on the squares that are to stay as they are."""


def add_direction(
    x: Tensor, probe: Probe, squares: Tensor, present: Tensor, wanted: Tensor, scale: float
) -> Tensor:
    """After Nanda et al.: add a linear probe's direction from the present state to the wanted."""
    direction = (probe.weight[:, squares, wanted] - probe.weight[:, squares, present]).T
    return x + scale * x.norm(dim=-1, keepdim=True) * F.normalize(direction)


def add_difference(
    x: Tensor, fitted: Regression, squares: Tensor, present: Tensor, wanted: Tensor, scale: float
) -> Tensor:
    """Take away what the present state adds to the activations, and add what the wanted does."""
    return x + scale * (fitted.weight[:, squares, wanted] - fitted.weight[:, squares, present]).T


def descend(x: Tensor, probe: Probe, squares: Tensor, wanted: Tensor, scale: float) -> Tensor:
    """After Li et al.: Adam on x, towards the probe's present reading with one square changed."""
    cases = torch.arange(len(x), device=x.device)
    board, weights = probe.predict(x), x.new_full((len(x), 1, 64), OTHER_SQUARES)
    board[cases, squares], weights[cases, 0, squares] = wanted, 1
    answers = F.one_hot(board, probe.weight.shape[-1]).mT.to(x).contiguous()
    size = x.square().mean(dim=-1, keepdim=True).sqrt()
    change = torch.zeros_like(x, requires_grad=True)
    optimizer = torch.optim.Adam([change], lr=scale / DESCENT_STEPS, fused=True)
    for _ in range(DESCENT_STEPS):
        with torch.enable_grad():
            scores = probe.by_class(x + size * change)
        dscores = weights * (scores.detach().softmax(dim=1) - answers)  # of the cross-entropy
        (change.grad,) = torch.autograd.grad(scores, change, dscores)
        optimizer.step()
    return x + size * change.detach()
