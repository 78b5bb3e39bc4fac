"""An LSTM as a block's mixer."""

import torch
from torch import Tensor, nn

from models.config import ModelConfig
from models.hooks import HookPoint
from models.layers.block import Block
from models.layers.layer import Layer
from models.layers.parts import Parts, repeated


class LSTM(Layer):
    compiles = False  # torch.compile cannot trace nn.LSTM

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.cell = nn.LSTM(config.d_model, config.d_model, batch_first=True)
        self.hook_hidden = HookPoint()
        self.out = nn.Linear(config.d_model, config.d_model, bias=False)
        # A forget gate that starts mostly open lets gradients reach early moves.
        forget_bias = self.cell.get_parameter("bias_hh_l0").detach().chunk(4)[1]
        forget_bias.fill_(1.0)

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):  # not every CPU has a bfloat16 LSTM
            hidden, _ = self.cell(x)
        return self.out(self.hook_hidden(hidden))


PARTS = Parts(repeated(lambda config: Block(config, "lstm", LSTM(config))))
