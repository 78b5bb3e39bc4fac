"""The latch: one gated recurrence, in which each move's detectors decide what the move overwrites.

The gated form is that of HGRN (Qin et al., 2023) and minGRU (Feng et al., 2024). The letters are
those of the equations in `docs/models.md`.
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

_DETECTOR_GAIN = 3
"""The standard deviation of the initial `W`, times sqrt(D)."""

# The initial `e`. Nearly every gate starts shut, so that the state lasts for a whole game.
_GATE_BIAS_MEAN = -4.5
_GATE_BIAS_STD = 1.5


class Values(Layer):
    """The latch's layer 0: tokens (B, T) to the values (B, T, D) that they write to the state."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.v = nn.Parameter(torch.randn(VOCAB_SIZE, config.d_model))
        self.v0 = nn.Parameter(torch.zeros(config.d_model))

    def forward(self, tokens: Tensor) -> Tensor:
        return F.embedding(tokens, (self.v + self.v0).tanh())

    def parameter_groups(self) -> list[Group]:
        return [
            Group([self.v], lr_scale=4),
            Group([self.v0], lr_scale=1.3),
        ]


class Latch(Layer):
    """The recurrence: values (B, T, D) and their tokens (B, T) to states (B, T, D).

    `models.kernels.latch.Weights` says what each parameter is. `e0` is a gate bias that all the
    tokens share.
    """

    compiles = False  # it spends its time in kernels that are compiled already

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        K = config.n_detectors
        D = config.d_model
        self.h0 = nn.Parameter(torch.zeros(D))
        self.W = nn.Parameter(torch.randn(VOCAB_SIZE, K, D) * _DETECTOR_GAIN / D**0.5)
        self.b = nn.Parameter(torch.zeros(VOCAB_SIZE, K))
        self.O = nn.Parameter(torch.zeros(VOCAB_SIZE, K, D))
        self.e = nn.Parameter(torch.randn(VOCAB_SIZE, D) * _GATE_BIAS_STD + _GATE_BIAS_MEAN)
        self.e0 = nn.Parameter(torch.zeros(D))
        self.hook_detectors = HookPoint()  # (B, T, K)
        self.hook_gate = HookPoint()  # (B, T, D)
        self.hook_state = HookPoint()  # (B, T, D)

    def forward(self, values: Tensor, tokens: Tensor) -> Tensor:
        weights = Weights(self.h0, self.W, self.b, self.O, self.e + self.e0)
        with torch.autocast(values.device.type, enabled=False):  # bfloat16 would blur the state
            if is_hooked(self):
                points = {
                    "detectors": self.hook_detectors,
                    "gate": self.hook_gate,
                    "state": self.hook_state,
                }
                return run_recurrence(lambda tap: plain_latch(tokens, values, weights, tap), points)
            if can_fuse(values, self.W):
                return fused_latch(tokens, values, weights)
            return plain_latch(tokens, values, weights)

    def other_products(self) -> int:
        """A move uses only its own square's detectors."""
        return self.W[0].numel() + self.O[0].numel()

    def parameter_groups(self) -> list[Group]:
        return [
            Group([self.W], lr_scale=1, decay_scale=1, is_sparse=True),
            Group([self.O], lr_scale=0.8, decay_scale=1, is_sparse=True),
            Group([self.b], lr_scale=5.3),
            Group([self.e], lr_scale=4),
            Group([self.e0, self.h0], lr_scale=1.3),
        ]


class LatchBlock(Layer):
    """The latch as a block. There is no residual connection: the block's output is the state."""

    reads_tokens = True
    running_state = "latch.hook_state"
    edit_methods = ("regression",)

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.hook_resid_pre = HookPoint()
        self.latch = Latch(config)
        self.hook_resid_post = HookPoint()

    def forward(self, x: Tensor, tokens: Tensor | None) -> Tensor:
        require(tokens is not None, "the latch needs the tokens too: call blocks(x, tokens)")
        values = self.hook_resid_pre(x)
        states = self.latch(values, tokens)
        return self.hook_resid_post(states)


def _no_norm(config: ModelConfig) -> nn.Module:
    return nn.Identity()


PARTS = Parts(repeated(LatchBlock), embed=Values, final_norm=_no_norm, head=DetectorHead)
