"""The feed-forward part of a block."""

from collections.abc import Callable
from functools import partial

import torch.nn.functional as F
from torch import Tensor, nn

from models.config import ModelConfig
from models.hooks import HookPoint


def _squared_relu(x: Tensor) -> Tensor:
    return F.relu(x).square()


_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu2": _squared_relu,
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_new": partial(F.gelu, approximate="tanh"),
    "swiglu": F.silu,
}


class MLP(nn.Module):
    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        self.up = nn.Linear(width, config.d_mlp, bias=config.bias)
        self.gate = None
        if config.activation == "swiglu":
            self.gate = nn.Linear(width, config.d_mlp, bias=config.bias)
        self.hook_pre = HookPoint()
        self.activation = _ACTIVATIONS[config.activation]
        self.hook_post = HookPoint()
        self.out = nn.Linear(config.d_mlp, width, bias=config.bias)

    def forward(self, x: Tensor) -> Tensor:
        neurons = self.activation(self.hook_pre((self.gate or self.up)(x)))
        return self.out(self.hook_post(neurons if self.gate is None else neurons * self.up(x)))
