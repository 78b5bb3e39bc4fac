"""The table of architectures, one entry each. Reading it does not load torch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple


class Design(NamedTuple):
    """What the toolkit knows of an architecture without building it."""

    module: str
    """The file in `models/layers` whose `PARTS` builds the architecture."""
    settings: set[str]
    """The architecture-specific settings that it uses. A setting that no design lists is shared
    by all architectures."""
    defaults: Mapping[str, Any] = {}
    """Default sizes and optimizer settings, where they differ from the GPT's, which are the
    defaults of the config's fields."""
    width_step: int = 1
    """`d_model` must be a multiple of this."""
    caveat: str = ""
    """A warning that a report must show with any result on this architecture."""
    without_kernels: str = ""
    """What the architecture loses on any device but the CPU, where it has no fused kernels."""
    is_faster_on_cpu: bool = False
    """Whether that loss is so large that --device auto stays on the CPU."""


# Groups of settings that several architectures share.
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
    "A latch is not a GPT, and its results are not evidence about GPTs. It is told nothing of the "
    "board, but it is built for a game of turns: half of its state changes sign at each move, each "
    "move has weights of its own, and a cap on the logits makes equal probabilities easy."
)

_STICK = {
    "n_layers",
    "norm",
    "n_heads",
    "d_head",
    "mlp_ratio",
    "activation",
    "attention",
    "alternating_values",
    "n_head_detectors",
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
    "A stick_gpt is a transformer, but it does not have Li et al.'s GPT-2 form, so it does not "
    "show how fast their architecture learns. It is told nothing of the board, but its design "
    "suits a game of turns: by default a head takes its latest match, and half of its value "
    "changes sign at each move."
)

ARCHITECTURES = {
    "transformer": Design("transformer", _ATTENTION),
    "mamba": Design("mamba", {"inner_norms", *_MAMBA}),
    "mamba2": Design("mamba2", {"n_heads", *_MAMBA}),
    "jamba": Design("jamba", {"pattern", "inner_norms", *_ATTENTION, *_MAMBA}),
    "reformer": Design("reversible", {"n_heads", "ff_chunks", *_MLP, *_STACK}, width_step=2),
    "lstm": Design("lstm", {"dropout", *_STACK}),
    "latch": Design(
        "latch",
        _LATCH,
        defaults=_LATCH_DEFAULTS,
        width_step=32,
        caveat=_LATCH_CAVEAT,
        without_kernels="it runs move by move, in thousands of small operations a training step",
        is_faster_on_cpu=True,
    ),
    "stick_gpt": Design(
        "stick_gpt",
        _STICK,
        defaults=_STICK_DEFAULTS,
        width_step=16,
        caveat=_STICK_CAVEAT,
        without_kernels="it stores every head's attention pattern",
    ),
}
