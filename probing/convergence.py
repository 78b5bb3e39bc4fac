"""How a fit ended."""

from typing import NamedTuple

from torch import nn


class Convergence(NamedTuple):
    """A result's row has these as keys."""

    n_steps: int
    converged: bool


EXACT = Convergence(n_steps=0, converged=True)


class Fitted(nn.Module):
    """A probe of any kind. One that is loaded from a file has its `convergence` in its row."""

    convergence = Convergence(n_steps=0, converged=False)
