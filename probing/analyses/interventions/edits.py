"""The three methods of changing one square's state in a model's activations.

Each takes activations `x`, (n, D), and returns the edited activations, (n, D). `squares` is (n,).
`present` and `wanted` are (n,): each square's `mine_yours` label before and after the edit.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from probing.analyses.interventions.regression import Regression
from probing.probes import Probe

DESCENT_STEPS = 20
OTHER_SQUARES = 0.2
"""Li et al.'s weight in the loss for the squares that should not change."""


def add_direction(
    x: Tensor, probe: Probe, squares: Tensor, present: Tensor, wanted: Tensor, scale: float
) -> Tensor:
    """Nanda et al.'s edit: add a linear probe's direction from the present to the wanted state."""
    direction = (probe.weight[:, squares, wanted] - probe.weight[:, squares, present]).T
    length = scale * x.norm(dim=-1, keepdim=True)
    return x + length * F.normalize(direction)


def add_difference(
    x: Tensor, fitted: Regression, squares: Tensor, present: Tensor, wanted: Tensor, scale: float
) -> Tensor:
    """Subtract the present state's fitted effect on the activations, and add the wanted state's."""
    difference = (fitted.weight[:, squares, wanted] - fitted.weight[:, squares, present]).T
    return x + scale * difference


def descend(x: Tensor, probe: Probe, squares: Tensor, wanted: Tensor, scale: float) -> Tensor:
    """Li et al.'s edit: optimise the activations with Adam, to change what the probe reads.

    The target is the board that the probe reads from `x`, with one square set to `wanted`.
    """
    cases = torch.arange(len(x), device=x.device)
    target_board = probe.predict(x)
    target_board[cases, squares] = wanted
    n_classes = probe.weight.shape[-1]
    targets = F.one_hot(target_board, n_classes).mT.to(x).contiguous()  # (n, classes, 64)

    square_weights = x.new_full((len(x), 1, 64), OTHER_SQUARES)
    square_weights[cases, 0, squares] = 1

    # The change is in units of the activations' root mean square.
    rms = x.square().mean(dim=-1, keepdim=True).sqrt()
    change = torch.zeros_like(x, requires_grad=True)
    optimizer = torch.optim.Adam([change], lr=scale / DESCENT_STEPS, fused=True)
    for _ in range(DESCENT_STEPS):
        with torch.enable_grad():
            scores = probe.by_class(x + rms * change)
        # The gradient of the weighted cross-entropy with respect to the scores.
        score_gradients = square_weights * (scores.detach().softmax(dim=1) - targets)
        (change.grad,) = torch.autograd.grad(scores, change, score_gradients)
        optimizer.step()
    return x + rms * change.detach()
