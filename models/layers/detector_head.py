"""The output layer of the latch and of `stick_gpt`. The letters are those of `docs/models.md`."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.config import ModelConfig
from models.hooks import HookPoint, is_hooked
from models.kernels.pool import N_SQUARES, can_fuse_pool, fused_pool, plain_pool
from models.layers.layer import Group, Layer
from othello.data.vocabulary import IMPOSSIBLE

_INITIAL_GAIN = 3
"""The detectors' initial weights, as a multiple of `nn.Linear`'s default initialisation."""
SCORE_OFFSET = 2
"""Subtracted from every move's score before the cap."""
_TRAINING_QUANTUM = 0.01
"""The `quantum` of `fused_pool` in training. For scale: losses are sums, not means, so the sizes of
the head's gradients at one position add up to at most 2."""


class DetectorHead(Layer):
    """Maps the last layer (..., D) to logits (..., 65), with G linear detectors for each move.

    A move's score is a soft maximum over its detectors, so any one detector can make the move
    legal. `logsigmoid` then caps the logit at 0, so that all clearly legal moves are equally
    likely.
    """

    keeps_own_start = True

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.detectors = nn.Linear(config.d_model, config.n_head_detectors * N_SQUARES)  # U and a
        self.direct = nn.Linear(config.d_model, N_SQUARES, bias=False)  # S
        self.detectors.weight.detach().mul_(_INITIAL_GAIN)
        self.direct.weight.detach().zero_()
        self.hook_detectors = HookPoint()  # (..., G, 64)
        self.quantum = 0.0
        """The size to which `fused_pool` rounds small gradients, in training mode only."""

    def forward(self, h: Tensor) -> Tensor:
        with torch.autocast(h.device.type, enabled=False):
            if can_fuse_pool(h, self.detectors.weight, self.detectors.bias) and not is_hooked(self):
                scores = self._fused_scores(h)
            else:
                scores = self._plain_scores(h)
            return F.pad(F.logsigmoid(scores), (1, 0), value=IMPOSSIBLE)  # token 0 is padding

    def _plain_scores(self, h: Tensor) -> Tensor:
        """Each move's score before the cap, (..., 64)."""
        detectors = self.detectors(h).unflatten(-1, (-1, N_SQUARES))
        detectors = self.hook_detectors(detectors)
        return plain_pool(detectors) + self.direct(h) - SCORE_OFFSET

    def _fused_scores(self, h: Tensor) -> Tensor:
        """`_plain_scores`, computed by the CPU kernel.

        Adding a number to all of a move's detectors adds it to their soft maximum. So the direct
        term and the offset can be folded into the detectors' weights and biases.
        """
        U = self.detectors.weight
        a = self.detectors.bias
        S = self.direct.weight
        weights = (U.unflatten(0, (-1, N_SQUARES)) + S).flatten(0, 1)
        biases = a - SCORE_OFFSET
        quantum = self.quantum if self.training else 0.0
        return fused_pool(h, weights, biases, quantum)

    def prepare_to_train(self, compiled: bool) -> None:
        self.quantum = _TRAINING_QUANTUM

    def parameter_groups(self) -> list[Group]:
        U = self.get_parameter("detectors.weight")
        a = self.get_parameter("detectors.bias")
        S = self.get_parameter("direct.weight")
        return [
            Group([U], lr_scale=2, decay_scale=1.5, muon_lr_scale=6.7),
            Group([a, S], lr_scale=2.7),
        ]
