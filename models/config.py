"""The settings that decide a model's architecture and size."""

import re
import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from models.architectures import ARCHITECTURES
from othello.support.config import Groups, Settings, Values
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
"""The settings that give Li et al.'s Othello-GPT, at any size."""

Activation = Literal["gelu", "gelu_new", "relu", "relu2"]
"""Those that need no gate, so that one MLP's weights could go with any of them."""

_MIN_DEFAULT_HEAD_WIDTH = 16


@dataclass(frozen=True, kw_only=True)
class ModelConfig(Settings):
    """A sequence model's architecture and size."""

    GROUPS: ClassVar[Groups] = {
        "model": (
            *("architecture", "d_model", "n_layers", "n_heads", "d_head", "mlp_ratio"),
            *("activation", "norm", "bias", "head_bias", "dropout", "init"),
            *("d_state", "expand", "d_conv", "inner_norms", "pattern", "ff_chunks"),
            *("attention", "alternating_values", "n_detectors", "n_head_detectors"),
        )
    }

    architecture: Architecture = "transformer"
    """How the blocks mix information across moves. The latch and stick_gpt have their own
    defaults for the model's size and the optimizer."""
    d_model: int = 96
    """The width of the residual stream."""
    n_layers: int = 5
    """The number of blocks."""
    n_heads: int = 0
    """The number of attention heads, or of Mamba-2's heads. 0 picks the most heads that divide
    d_model and are each at least 16 wide."""
    d_head: int = 0
    """The width of an attention head. 0 means d_model / n_heads."""
    mlp_ratio: float = 1.5
    """The MLP's width, as a multiple of d_model."""
    activation: Literal["relu2", "relu", "gelu", "gelu_new", "swiglu"] = "relu2"
    """The MLP's activation: squared ReLU, ReLU, exact GELU, GELU's tanh form, or gated SiLU."""
    norm: Literal["rms", "layer", "layer_folded"] = "rms"
    """The normalisation: RMSNorm without weights, LayerNorm, or LayerNorm without weights."""
    bias: bool = False
    """Use biases in the attention and MLP projections."""
    head_bias: bool = False
    """Add a bias to the logits. A model has one once its LayerNorm is folded into its weights."""
    dropout: float = 0.0
    """The dropout rate on the embeddings, the attention pattern and each block's outputs."""
    init: Literal["tuned", "gpt2"] = "tuned"
    """The initialisation: this toolkit's tuned one, or GPT-2's normal(0, 0.02) as in Li's model."""
    d_state: int = 16
    """Mamba: the size of each channel's state."""
    expand: int = 2
    """Mamba: the number of inner channels, as a multiple of d_model."""
    d_conv: int = 4
    """Mamba: the number of moves that the convolution spans."""
    inner_norms: bool = False
    """Mamba: apply RMSNorm to the step size's input, B and C, as in the Jamba paper."""
    pattern: str = "MA"
    """Jamba: M for a Mamba block and A for attention, repeated to fill n_layers."""
    ff_chunks: int = 4
    """Reformer: the number of chunks into which the moves are split for the MLP."""
    attention: Literal["stick_breaking", "softmax"] = "stick_breaking"
    """stick_gpt: how a head's scores become weights. Stick-breaking takes the latest match."""
    alternating_values: bool = True
    """stick_gpt: a head's first value channel changes sign with each move of distance."""
    n_detectors: int = 32
    """Latch: the number of detectors with which each move played reads the state."""
    n_head_detectors: int = 12
    """Latch and stick_gpt: the number of detectors with which the output head scores each move."""

    @classmethod
    def own_defaults(cls, given: Values) -> Values:
        design = ARCHITECTURES.get(str(given.get("architecture")))
        return design.defaults if design else {}

    @classmethod
    def out_of_the_way(cls, given: Values) -> tuple[set[str], str]:
        """The flags that only other architectures use."""
        own = ARCHITECTURES[given.get("architecture", cls.architecture)].settings
        hidden = {name for design in ARCHITECTURES.values() for name in design.settings} - own
        flags = " ".join(f"--{name}" for name in sorted(hidden))
        note = f"For other architectures' flags, give --architecture before --help: {flags}"
        return hidden, textwrap.fill(note, 80)

    @classmethod
    def _apply_layer(cls, merged: dict[str, Any], layer: Values) -> None:
        """An architecture with heads of its own design does not inherit another's from a preset."""
        is_other = layer.get("architecture") != merged.get("architecture")
        if is_other and "n_heads" in cls.own_defaults(layer):
            merged.pop("n_heads", None)
            merged.pop("d_head", None)
        super()._apply_layer(merged, layer)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.uses("n_layers"):
            object.__setattr__(self, "n_layers", 1)
        if self.n_heads == 0:
            object.__setattr__(self, "n_heads", _default_n_heads(self.d_model))
        self.at_least(
            1, "d_model", "n_layers", "n_heads", "d_state", "expand", "d_conv", "ff_chunks"
        )
        self.at_least(1, "n_detectors", "n_head_detectors")
        self.fractions("dropout")
        require(self.d_mlp >= 1, f"--mlp_ratio {self.mlp_ratio} leaves the MLP with no units")
        self.at_least(0, "d_head")
        if self.uses("n_heads") and not self._sets_head_width:
            require(
                self.d_model % self.n_heads == 0,
                f"--d_model {self.d_model} must be a multiple of --n_heads {self.n_heads}",
            )
        if self.uses("pattern"):
            require(
                re.fullmatch(r"[MAma]+", self.pattern),
                f"--pattern {self.pattern!r} must be made of M (Mamba) and A (attention)",
            )
        width_step = ARCHITECTURES[self.architecture].width_step
        require(
            self.d_model % width_step == 0,
            f"the {self.architecture} needs a --d_model that is a multiple of {width_step}",
        )

    @property
    def d_mlp(self) -> int:
        """The number of neurons in each MLP."""
        return round(self.mlp_ratio * self.d_model)

    @property
    def d_attention(self) -> int:
        """The width of all the attention heads together."""
        if self._sets_head_width:
            return self.n_heads * self.d_head
        return self.d_model

    @property
    def _sets_head_width(self) -> bool:
        """Whether `d_head` decides a head's width. Otherwise the heads divide `d_model`."""
        return self.d_head != 0 and self.uses("d_head")

    def uses(self, name: str) -> bool:
        """Whether the setting `name` has any effect on this architecture."""
        used_by = [key for key, design in ARCHITECTURES.items() if name in design.settings]
        is_shared_by_all = not used_by
        return is_shared_by_all or self.architecture in used_by


def _default_n_heads(d_model: int) -> int:
    """The most heads that divide `d_model` and leave each head wide enough, and at least one."""
    most = d_model // _MIN_DEFAULT_HEAD_WIDTH
    divisors = [count for count in range(1, most + 1) if d_model % count == 0]
    return max(divisors, default=1)
