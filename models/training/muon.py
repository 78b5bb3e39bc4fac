"""Muon (Jordan et al., 2024): momentum, with each matrix's update made nearly orthogonal.

This is the update of `torch.optim.Muon`. That class takes one matrix at a time and always works in
bfloat16, which most CPUs only emulate. Here matrices of one shape go together, by default in
float32.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from models.training import distributed

_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5


def orthogonalise(X: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Push the singular values of a batch of wide matrices towards 1, by Newton-Schulz steps.

    A step is X <- (a + b G + c G^2) X with G = X X^T.
    """
    a, b, c = _COEFFICIENTS
    X = X / X.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    X = F.hardshrink(X, 1e-12)  # an idle unit's momentum decays to denormal numbers, which are slow
    with torch.autocast(X.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
        Y = X
        for _ in range(_ITERATIONS):
            G = Y @ Y.mT
            Y = torch.baddbmm(Y, torch.baddbmm(G, G, G, beta=b, alpha=c), Y, beta=a)
    return Y.to(X.dtype)


def _orthogonalise_together(X: Tensor, dtype: torch.dtype) -> Tensor:
    """Every process has the same X, and works on its own share of it."""
    share = slice(distributed.rank(), None, distributed.world_size())
    result = torch.zeros_like(X)
    result[share] = orthogonalise(X[share], dtype)
    return distributed.sum_over_ranks(result)


class Muon(torch.optim.Optimizer):
    """With `replicated`, all processes step together on equal gradients, and divide the work.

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
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for matrix in group["params"]:
                if matrix.grad is not None:
                    by_shape[matrix.shape].append(matrix)
            for matrices in by_shape.values():
                self._update(matrices, group["lr"], group["momentum"], group["weight_decay"])

    def _update(self, matrices: list[Any], lr: float, momentum: float, weight_decay: float) -> None:
        for matrix in matrices:
            if "momentum" not in self.state[matrix]:
                self.state[matrix]["momentum"] = torch.zeros_like(matrix)
        means, grads = [self.state[x]["momentum"] for x in matrices], [x.grad for x in matrices]
        torch._foreach_lerp_(means, grads, 1 - momentum)
        directions = torch.stack(torch._foreach_lerp(grads, means, momentum))  # Nesterov's
        is_shared = self.defaults["replicated"] and distributed.world_size() > 1
        method = _orthogonalise_together if is_shared else orthogonalise
        work = partial(method, dtype=self.defaults["dtype"])
        rows, columns = matrices[0].shape
        updates = work(directions) if rows <= columns else work(directions.mT.contiguous()).mT
        torch._foreach_mul_(matrices, 1 - lr * weight_decay)
        steps = updates.contiguous() * (lr * max(1, rows / columns) ** 0.5)
        torch._foreach_sub_(matrices, steps.unbind())
