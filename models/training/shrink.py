"""Decoupled L1 decay."""

from collections.abc import Iterable
from typing import Any

import torch
import torch.nn.functional as F


class Shrink(torch.optim.Optimizer):
    """Moves each weight towards 0 by its group's `lr`, but never past 0.

    Run after Adam's step, this sets to 0 the weights that only gradient noise kept away from 0.
    """

    def __init__(self, groups: Iterable[dict[str, Any]]) -> None:
        super().__init__(groups, {})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            for weights in group["params"]:
                F.softshrink(weights, group["lr"], out=weights)  # type: ignore[call-arg]
        return loss
