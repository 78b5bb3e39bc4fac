"""The three methods of changing one square's state in a model's activations.

Each takes activations `x`, (n, D), and returns the edited activations, (n, D). `squares` is (n,).
`present` and `wanted` are (n,): each square's `mine_yours` label before and after the edit.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from othello.support.errors import require
from probing.analyses.interventions.config import BETA, VARIANTS, Plan
from probing.analyses.interventions.regression import Regression
from probing.probes import Probe

DESCENT_STEPS = 20


def apply_plan(
    x: Tensor,
    probe: Probe | Regression,
    squares: Tensor,
    present: Tensor,
    wanted: Tensor,
    plan: Plan,
) -> Tensor:
    """Edit one layer's activations by the plan's method, in the plan's variant and at its scale."""
    require(
        isinstance(probe, Regression) == (plan.method == "regression"),
        "the regression method takes the result of fit_regression, and the other methods take "
        "probes",
    )
    require(
        plan.variant in (None, VARIANTS.get(plan.method)),
        f"the method {plan.method} has no variant {plan.variant!r}",
    )
    if isinstance(probe, Regression):
        return add_difference(x, probe, squares, present, wanted, plan.scale)
    if plan.variant == "new_state_only":
        return add_new_state(x, probe, squares, wanted, plan.scale)
    if plan.method == "add":
        return add_direction(x, probe, squares, present, wanted, plan.scale)
    if plan.variant == "plain_descent":
        return descend_plainly(x, probe, squares, wanted, plan.scale, plan.beta)
    return descend(x, probe, squares, wanted, plan.scale, plan.beta)


def add_direction(
    x: Tensor, probe: Probe, squares: Tensor, present: Tensor, wanted: Tensor, scale: float
) -> Tensor:
    """After Nanda et al.: add a linear probe's direction from the present to the wanted state."""
    direction = (probe.weight[:, squares, wanted] - probe.weight[:, squares, present]).T
    return x + scale * _norm(x) * F.normalize(direction)


def add_new_state(x: Tensor, probe: Probe, squares: Tensor, wanted: Tensor, scale: float) -> Tensor:
    """Nanda et al.'s own form of the edit: add the probe's direction for the wanted state alone."""
    # A vector that is added to all of a square's classes changes no prediction, so it is removed.
    shared = probe.weight[:, squares].mean(dim=-1)
    direction = (probe.weight[:, squares, wanted] - shared).T
    return x + scale * _norm(x) * F.normalize(direction)


def add_difference(
    x: Tensor, fitted: Regression, squares: Tensor, present: Tensor, wanted: Tensor, scale: float
) -> Tensor:
    """Subtract the present state's fitted effect on the activations, and add the wanted state's."""
    difference = (fitted.weight[:, squares, wanted] - fitted.weight[:, squares, present]).T
    return x + scale * difference


def descend(
    x: Tensor, probe: Probe, squares: Tensor, wanted: Tensor, scale: float, beta: float = BETA
) -> Tensor:
    """Li et al.'s edit: optimise the activations with Adam, to change what the probe reads."""
    gradient_at = _loss_gradient(x, probe, squares, wanted, beta)
    # The change is in units of the activations' root mean square.
    rms = x.square().mean(dim=-1, keepdim=True).sqrt()
    change = torch.zeros_like(x, requires_grad=True)
    optimizer = torch.optim.Adam([change], lr=scale / DESCENT_STEPS, fused=True)
    for _ in range(DESCENT_STEPS):
        change.grad = rms * gradient_at(x + rms * change.detach())
        optimizer.step()
    return x + rms * change.detach()


def descend_plainly(
    x: Tensor, probe: Probe, squares: Tensor, wanted: Tensor, scale: float, beta: float = BETA
) -> Tensor:
    """Descend Li et al.'s loss in steps of equal length along its gradient.

    Adam moves every channel about equally far. Where a model keeps a square in a few channels, that
    disturbs the rest of the board before it changes the square.
    """
    gradient_at = _loss_gradient(x, probe, squares, wanted, beta)
    step_length = scale * _norm(x) / DESCENT_STEPS
    for _ in range(DESCENT_STEPS):
        x = x - step_length * F.normalize(gradient_at(x))
    return x


def _loss_gradient(
    x: Tensor, probe: Probe, squares: Tensor, wanted: Tensor, beta: float
) -> Callable[[Tensor], Tensor]:
    """A function from activations to the gradient of Li et al.'s loss, a weighted cross-entropy.

    The target is the board that the probe reads from `x`, with one square set to `wanted`.
    """
    cases = torch.arange(len(x), device=x.device)
    target_board = probe.predict(x)
    target_board[cases, squares] = wanted
    n_classes = probe.weight.shape[-1]
    targets = F.one_hot(target_board, n_classes).mT.to(x).contiguous()  # (n, classes, 64)

    square_weights = x.new_full((len(x), 1, 64), beta)
    square_weights[cases, 0, squares] = 1

    def gradient_at(activations: Tensor) -> Tensor:
        activations = activations.detach().requires_grad_()
        with torch.enable_grad():
            scores = probe.against_first_class(activations)
        score_gradients = square_weights * (scores.detach().softmax(dim=1) - targets)
        (gradient,) = torch.autograd.grad(scores, activations, score_gradients)
        return gradient

    return gradient_at


def _norm(x: Tensor) -> Tensor:
    return x.norm(dim=-1, keepdim=True)
