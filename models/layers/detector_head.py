"""The output layer of the latch and of `stick_gpt`: several detectors for each move, and a cap."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.config import ModelConfig
from models.hooks import HookPoint, is_hooked
from models.kernels.launch import can_fuse
from models.kernels.pool import fused_pool, plain_pool
from models.layers.layer import Group, Layer
from othello.data.vocabulary import IMPOSSIBLE

_TRAINING_QUANTUM = 0.01
"""Of the head's gradient at one position, which is at most 2 in all, since losses are sums."""


class DetectorHead(Layer):
    """Any one of a move's detectors can make it legal, and no move can be more than legal."""

    keeps_own_start = True

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.detectors = nn.Linear(config.d_model, config.n_head_detectors * 64)  # U and a
        self.direct = nn.Linear(config.d_model, 64, bias=False)  # S
        self.detectors.weight.detach().mul_(3)
        self.direct.weight.detach().zero_()
        self.hook_detectors = HookPoint()  # (..., G, 64)
        self.quantum = 0.0
        """See `fused_pool`. It applies only in training mode."""

    def forward(self, h: Tensor) -> Tensor:
        U, a, S = self.detectors.weight, self.detectors.bias, self.direct.weight
        with torch.autocast(h.device.type, enabled=False):
            if can_fuse(h, U) and not is_hooked(self):
                # What is added to all of a move's detectors is added to their soft maximum.
                joined = (U.unflatten(0, (-1, 64)) + S).flatten(0, 1)
                scores = fused_pool(h, joined, a - 2, self.quantum if self.training else 0.0)
            else:
                detectors = self.hook_detectors(self.detectors(h).unflatten(-1, (-1, 64)))
                scores = plain_pool(detectors) + self.direct(h) - 2
            return F.pad(F.logsigmoid(scores), (1, 0), value=IMPOSSIBLE)

    def prepare_to_train(self, compiled: bool) -> None:
        self.quantum = _TRAINING_QUANTUM

    def parameter_groups(self) -> list[Group]:
        return [
            Group([self.get_parameter("detectors.weight")], 2, 1.5, muon_lr_scale=6.7),
            Group([self.get_parameter("detectors.bias"), self.get_parameter("direct.weight")], 2.7),
        ]
