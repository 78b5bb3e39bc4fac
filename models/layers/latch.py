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
from models.kernels.pool import fused_pool, plain_pool
from models.layers.layer import Group, Layer
from models.layers.parts import Parts, repeated
from othello.data.vocabulary import IMPOSSIBLE, VOCAB_SIZE
from othello.errors import require

_TRAINING_QUANTUM = 0.01
"""Of the head's gradient at one position, which is at most 2 in all, since losses are sums."""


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


PARTS = Parts(repeated(LatchBlock), Values, lambda _: nn.Identity(), DetectorHead)
