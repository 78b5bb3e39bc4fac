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
    """One hidden layer of `d_mlp` neurons, from (..., width) to (..., width).

    With SwiGLU, the activation is applied to `gate(x)`, and the result multiplies `up(x)`.
    """

    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        self.up = nn.Linear(width, config.d_mlp, bias=config.bias)
        self.gate = None
        if config.activation == "swiglu":
            self.gate = nn.Linear(width, config.d_mlp, bias=config.bias)
        self.hook_pre = HookPoint()  # (..., d_mlp): the input of the activation
        self.activation = _ACTIVATIONS[config.activation]
        self.hook_post = HookPoint()  # (..., d_mlp): the neurons, as `out` reads them
        self.out = nn.Linear(config.d_mlp, width, bias=config.bias)

    def forward(self, x: Tensor) -> Tensor:
        if self.gate is None:
            neurons = self.activation(self.hook_pre(self.up(x)))
        else:
            gates = self.activation(self.hook_pre(self.gate(x)))
            neurons = gates * self.up(x)
        return self.out(self.hook_post(neurons))
