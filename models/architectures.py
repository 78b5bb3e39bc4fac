"""The architectures, a line each. Reading this table loads no torch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    pass


class Design(NamedTuple):
    module: str
    """The file in `models/layers` whose `PARTS` builds it."""
    settings: set[str]
    """Those that it uses, of the settings that not every architecture does."""
    defaults: Mapping[str, Any] = {}
    """Where its sizes and rates differ from the fields' own defaults, which are the GPT's."""
    width_step: int = 1
    """`d_model` must be a multiple of this."""
    caveat: str = ""
    """What a report must say of any result on it."""
    muon_follows_dtype: bool = False
    """Muon's matrix products are in --dtype too. Otherwise they are always in float32."""


_STACK = {"n_layers", "norm", "head_bias", "init", "embed_lr_scale", "head_lr_scale"}
_MLP = {"mlp_ratio", "activation", "bias"}
_ATTENTION = {"n_heads", "d_head", "dropout", *_MLP, *_STACK}
_MAMBA = {"d_state", "expand", "d_conv", "dropout", *_STACK}
_LATCH = {"n_detectors", "n_head_detectors", "l1_decay"}
_LATCH_DEFAULTS = {
    "d_model": 192,
    "lr": 0.015,
    "beta2": 0.99,
    "eps": 1e-10,
    "weight_decay": 0.01,
    "warmup_steps": 30,
    "dtype": "float32",
}
_LATCH_CAVEAT = (
    "A latch is not a GPT, and no evidence about GPTs. It is told nothing of the board, but it is "
    "built for a game of turns: half of its state changes sign at each move, each move has weights "
    "of its own, and a cap on the logits makes equal probabilities easy."
)
_STICK = {
    *("n_layers", "norm", "n_heads", "d_head", "mlp_ratio", "activation"),
    *("attention", "alternating_values", "n_head_detectors"),
}
_STICK_DEFAULTS = {
    "d_model": 192,
    "n_layers": 4,
    "n_heads": 64,
    "d_head": 2,
    "mlp_ratio": 4 / 3,
    "n_head_detectors": 8,
    "lr": 0.014,
    "momentum": 0.92,
    "beta2": 0.99,
    "eps": 1e-10,
    "weight_decay": 0.03,
    "warmup_steps": 30,
}
_STICK_CAVEAT = (
    "A stick_gpt is a transformer, but not of Li et al.'s GPT-2 form, and no evidence about how "
    "fast that form learns. It is told nothing of the board, but its design suits a game of turns: "
    "by default a head takes its latest match, and half of its value changes sign at each move."
)

ARCHITECTURES = {
    "transformer": Design("transformer", _ATTENTION),
    "mamba": Design("mamba", {"inner_norms", *_MAMBA}),
    "mamba2": Design("mamba2", {"n_heads", *_MAMBA}),
    "jamba": Design("jamba", {"pattern", "inner_norms", *_ATTENTION, *_MAMBA}),
    "reformer": Design("reversible", {"n_heads", "ff_chunks", *_MLP, *_STACK}, width_step=2),
    "lstm": Design("lstm", {"dropout", *_STACK}),
    "latch": Design("latch", _LATCH, _LATCH_DEFAULTS, 32, _LATCH_CAVEAT),
    "stick_gpt": Design(
        "stick_gpt", _STICK, _STICK_DEFAULTS, 16, _STICK_CAVEAT, muon_follows_dtype=True
    ),
}
