"""The latch: one gated recurrence, in which each move's detectors decide what it overwrites.

The gated form is that of HGRN (Qin et al., 2023) and minGRU (Feng et al., 2024). The letters are
those of `docs/latch.md`.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.config import ModelConfig
from models.hooks import HookPoint, is_hooked, run_recurrence
from models.kernels.latch import Weights, fused_latch, plain_latch
from models.kernels.launch import can_fuse
from models.layers.detector_head import DetectorHead
from models.layers.layer import Group, Layer
from models.layers.parts import Parts, repeated
from othello.data.vocabulary import VOCAB_SIZE
from othello.support.errors import require


class Values(Layer):
    """Layer 0: what each move writes, wherever it opens a gate."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.v = nn.Parameter(torch.randn(VOCAB_SIZE, config.d_model))
        self.v0 = nn.Parameter(torch.zeros(config.d_model))

    def forward(self, tokens: Tensor) -> Tensor:
        return F.embedding(tokens, (self.v + self.v0).tanh())

    def parameter_groups(self) -> list[Group]:
        return [Group([self.v], 4), Group([self.v0], 1.3)]


class Latch(Layer):
    """Values (B, T, D) and their tokens to states (B, T, D)."""

    compiles = False  # its time goes to kernels that are compiled already

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        K, D = config.n_detectors, config.d_model
        self.h0 = nn.Parameter(torch.zeros(D))
        self.W = nn.Parameter(torch.randn(VOCAB_SIZE, K, D) * 3 / D**0.5)
        self.b = nn.Parameter(torch.zeros(VOCAB_SIZE, K))
        self.O = nn.Parameter(torch.zeros(VOCAB_SIZE, K, D))
        # Nearly every gate starts shut, so that the state lasts for a game.
        self.e = nn.Parameter(torch.randn(VOCAB_SIZE, D) * 1.5 - 4.5)
        self.e0 = nn.Parameter(torch.zeros(D))
        self.hook_detectors = HookPoint()  # (B, T, K)
        self.hook_gate, self.hook_state = HookPoint(), HookPoint()  # (B, T, D)

    def forward(self, values: Tensor, tokens: Tensor) -> Tensor:
        weights = Weights(self.h0, self.W, self.b, self.O, self.e + self.e0)
        with torch.autocast(values.device.type, enabled=False):  # bfloat16 would blur the state
            if is_hooked(self):
                points = {name: getattr(self, f"hook_{name}") for name in _TAPS}
                return run_recurrence(lambda tap: plain_latch(tokens, values, weights, tap), points)
            return (fused_latch if can_fuse(values, self.W) else plain_latch)(
                tokens, values, weights
            )

    def parameter_groups(self) -> list[Group]:
        return [
            Group([self.W], 1, 1, is_sparse=True),
            Group([self.O], 0.8, 1, is_sparse=True),
            Group([self.b], 5.3),
            Group([self.e], 4),
            Group([self.e0, self.h0], 1.3),
        ]


_TAPS = ("detectors", "gate", "state")


class LatchBlock(Layer):
    """It has no residual stream: the state is the layer."""

    reads_tokens = True
    running_state = "latch.hook_state"
    edit_methods = ("regression",)  # a probe's direction is not the one that the model reads

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.hook_resid_pre = HookPoint()
        self.latch = Latch(config)
        self.hook_resid_post = HookPoint()

    def forward(self, x: Tensor, tokens: Tensor | None) -> Tensor:
        require(tokens is not None, "the latch needs the tokens too: call blocks(x, tokens)")
        return self.hook_resid_post(self.latch(self.hook_resid_pre(x), tokens))


PARTS = Parts(repeated(LatchBlock), Values, lambda _: nn.Identity(), DetectorHead)
