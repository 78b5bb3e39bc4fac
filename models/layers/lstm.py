"""An LSTM as a block's mixer."""

import torch
from torch import Tensor, nn

from models.config import ModelConfig
from models.hooks import HookPoint
from models.layers.block import Block
from models.layers.layer import Layer
from models.layers.parts import Parts, repeated


class LSTM(Layer):
    """A one-layer LSTM and an output projection, from (B, T, D) to (B, T, D)."""

    compiles = False  # torch.compile cannot trace nn.LSTM

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.cell = nn.LSTM(config.d_model, config.d_model, batch_first=True)
        self.hook_hidden = HookPoint()  # (B, T, D)
        self.out = nn.Linear(config.d_model, config.d_model, bias=False)
        # A forget gate that starts mostly open lets gradients reach early moves.
        biases = self.cell.get_parameter("bias_hh_l0").detach()
        _, forget_bias, _, _ = biases.chunk(4)  # the input, forget, cell and output gates
        forget_bias.fill_(1.0)

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):  # not every CPU has a bfloat16 LSTM
            hidden, _ = self.cell(x)
        return self.out(self.hook_hidden(hidden))


def _block(config: ModelConfig) -> Block:
    return Block(config, "lstm", LSTM(config))


PARTS = Parts(repeated(_block))
