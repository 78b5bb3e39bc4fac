"""Muon (Jordan et al., 2024): momentum, with each matrix's update made nearly orthogonal.

This is the update of `torch.optim.Muon`. That class takes one matrix at a time and always works in
bfloat16, which most CPUs only emulate. Here all matrices of one shape are updated as one batch, by
default in float32.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from models.training import distributed

_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
"""a, b and c of the Newton-Schulz step."""
_ITERATIONS = 5
_TINY = 1e-12


def orthogonalise(X: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Push the singular values of a batch of wide matrices towards 1, by Newton-Schulz steps.

    A step is X <- (a + b G + c G^2) X with G = X X^T. X and the result are
    (matrices, height, width), with height <= width. `dtype` is the format of the matrix products.
    """
    a, b, c = _COEFFICIENTS
    X = X / X.norm(dim=(1, 2), keepdim=True).clamp(min=_TINY)
    X = F.hardshrink(X, _TINY)  # an idle unit's momentum decays to denormal numbers, which are slow
    with torch.autocast(X.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
        Y = X
        for _ in range(_ITERATIONS):
            G = Y @ Y.mT
            G = torch.baddbmm(G, G, G, beta=b, alpha=c)  # b G + c G^2
            Y = torch.baddbmm(Y, G, Y, beta=a)  # a Y + (b G + c G^2) Y
    return Y.to(X.dtype)


def _orthogonalise_across_ranks(X: Tensor, dtype: torch.dtype) -> Tensor:
    """`orthogonalise`, with the matrices divided between processes that all have the same X."""
    share = slice(distributed.rank(), None, distributed.world_size())
    result = torch.zeros_like(X)
    result[share] = orthogonalise(X[share], dtype)
    return distributed.sum_over_ranks(result)


class Muon(torch.optim.Optimizer):
    """The Muon optimizer, for parameters that are matrices.

    Set `replicated` if all processes step together on equal gradients: they then divide the work.
    `dtype` is the format of the Newton-Schulz steps' matrix products.
    """

    def __init__(
        self,
        matrices: Iterable[Tensor] | Iterable[dict[str, Any]],
        lr: float,
        momentum: float = 0.95,
        weight_decay: float = 0.0,
        replicated: bool = False,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__(matrices, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})
        self.defaults["replicated"] = replicated
        self.defaults["dtype"] = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for matrix in group["params"]:
                if matrix.grad is not None:
                    by_shape[matrix.shape].append(matrix)
            for matrices in by_shape.values():
                self._update(matrices, group["lr"], group["momentum"], group["weight_decay"])
        return loss

    def _update(self, matrices: list[Any], lr: float, momentum: float, weight_decay: float) -> None:
        """Take one step on matrices that all have the same shape."""
        for matrix in matrices:
            if "momentum" not in self.state[matrix]:
                self.state[matrix]["momentum"] = torch.zeros_like(matrix)
        mean_grads = [self.state[matrix]["momentum"] for matrix in matrices]
        grads = [matrix.grad for matrix in matrices]
        torch._foreach_lerp_(mean_grads, grads, 1 - momentum)
        # Nesterov momentum: mix the newest gradient in once more.
        directions = torch.stack(torch._foreach_lerp(grads, mean_grads, momentum))

        height, width = matrices[0].shape
        if height <= width:
            updates = self._orthogonalise(directions)
        else:  # transpose tall matrices, to make them wide
            updates = self._orthogonalise(directions.mT.contiguous()).mT

        torch._foreach_mul_(matrices, 1 - lr * weight_decay)
        step_size = lr * max(1, height / width) ** 0.5
        steps = updates.contiguous() * step_size
        torch._foreach_sub_(matrices, steps.unbind())

    def _orthogonalise(self, directions: Tensor) -> Tensor:
        dtype = self.defaults["dtype"]
        if self.defaults["replicated"] and distributed.world_size() > 1:
            return _orthogonalise_across_ranks(directions, dtype)
        return orthogonalise(directions, dtype)
