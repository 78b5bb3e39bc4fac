"""The settings that decide a model's form."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from models.architectures import ARCHITECTURES
from othello.support.config import Settings, Values
from othello.support.errors import require

if TYPE_CHECKING:
    Architecture = str
else:
    Architecture = Literal[tuple(ARCHITECTURES)]

LI_FORM: dict[str, Any] = {
    "architecture": "transformer",
    "mlp_ratio": 4.0,
    "activation": "gelu",
    "norm": "layer",
    "bias": True,
    "init": "gpt2",
}
"""The form of Li et al.'s Othello-GPT, at any size."""


@dataclass(frozen=True, kw_only=True)
class ModelConfig(Settings):
    """A sequence model's architecture and size."""

    architecture: Architecture = "transformer"
    """How the blocks mix information across moves. The latch and stick_gpt have defaults of their
    own for their sizes and the optimizer."""
    d_model: int = 96
    """The width of the residual stream."""
    n_layers: int = 5
    """The number of blocks."""
    n_heads: int = 0
    """Attention heads, or Mamba-2's heads. 0 picks as many as leave each at least 16 wide."""
    d_head: int = 0
    """The width of an attention head. 0 for d_model / n_heads."""
    mlp_ratio: float = 1.5
    """The MLP's width, as a multiple of d_model."""
    activation: Literal["relu2", "relu", "gelu", "gelu_new", "swiglu"] = "relu2"
    """The MLP's activation: squared ReLU, ReLU, exact GELU, GELU's tanh form, or gated SiLU."""
    norm: Literal["rms", "layer", "layer_folded"] = "rms"
    """RMSNorm without weights, LayerNorm, or LayerNorm without weights."""
    bias: bool = False
    """Biases in the attention and MLP projections."""
    head_bias: bool = False
    """A bias on the logits, which a model has once its LayerNorm is folded in."""
    dropout: float = 0.0
    """Dropout on the embeddings, the attention pattern and each block's outputs."""
    init: Literal["tuned", "gpt2"] = "tuned"
    """The initial weights: this toolkit's, or GPT-2's normal(0, 0.02) as in Li's model."""
    d_state: int = 16
    """Mamba: the size of each channel's state."""
    expand: int = 2
    """Mamba: its inner channels, as a multiple of d_model."""
    d_conv: int = 4
    """Mamba: the moves that its convolution spans."""
    inner_norms: bool = False
    """Mamba: RMSNorm on the step size's input, B and C, as in the Jamba paper."""
    pattern: str = "MA"
    """Jamba: M for a Mamba block and A for attention, repeated to fill n_layers."""
    ff_chunks: int = 4
    """Reformer: the pieces in which the MLP goes through the moves."""
    attention: Literal["stick_breaking", "softmax"] = "stick_breaking"
    """stick_gpt: how a head's scores become weights. Stick-breaking takes the latest match."""
    alternating_values: bool = True
    """stick_gpt: a head's first value channel changes sign with each move of distance."""
    n_detectors: int = 32
    """Latch: the detectors with which each move played reads the state."""
    n_head_detectors: int = 12
    """Latch and stick_gpt: the detectors with which the head judges each move."""

    @classmethod
    def own_defaults(cls, given: Values) -> Values:
        design = ARCHITECTURES.get(str(given.get("architecture")))
        return design.defaults if design else {}

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.uses("n_layers"):
            object.__setattr__(self, "n_layers", 1)
        if self.n_heads == 0:
            counts = [n for n in range(1, self.d_model // 16 + 1) if self.d_model % n == 0]
            object.__setattr__(self, "n_heads", max(counts, default=1))
        self.at_least(
            1, "d_model", "n_layers", "n_heads", "d_state", "expand", "d_conv", "ff_chunks"
        )
        self.at_least(1, "n_detectors", "n_head_detectors")
        self.fractions("dropout")
        require(self.d_mlp >= 1, f"--mlp_ratio {self.mlp_ratio} leaves the MLP with no units")
        self.at_least(0, "d_head")
        if self.uses("n_heads") and not (self.d_head and self.uses("d_head")):
            require(
                self.d_model % self.n_heads == 0,
                f"--d_model {self.d_model} must be a multiple of --n_heads {self.n_heads}",
            )
        if self.uses("pattern"):
            require(
                re.fullmatch(r"[MAma]+", self.pattern),
                f"--pattern {self.pattern!r} must be made of M (Mamba) and A (attention)",
            )
        step = ARCHITECTURES[self.architecture].width_step
        require(
            self.d_model % step == 0,
            f"the {self.architecture} needs a --d_model that is a multiple of {step}",
        )

    @property
    def d_mlp(self) -> int:
        return round(self.mlp_ratio * self.d_model)

    @property
    def d_attention(self) -> int:
        """The width of all the heads together."""
        return self.n_heads * self.d_head * self.uses("d_head") or self.d_model

    def uses(self, name: str) -> bool:
        """False for a setting that this architecture has no use for."""
        users = [each for each, design in ARCHITECTURES.items() if name in design.settings]
        return not users or self.architecture in users
