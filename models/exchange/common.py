"""What the converters share.

Throughout this package, "ours" is a name or tensor in this toolkit's layout, and "theirs" is one in
the other toolkit's. In error messages, "it" is the file: the caller puts the file's path in front.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from models.config import ModelConfig
from models.layers.norm import EPSILON
from models.lm import LanguageModel
from models.tensor_files import require_fit
from othello.data.vocabulary import PAD_TOKEN
from othello.engine.notation import CONTEXT
from othello.engine.rules import STANDARD, Rules
from othello.support.errors import OthelloError, require

State = dict[str, Tensor]
"""A state dict."""
BY_TOKEN = ("embed.weight", "head.weight", "head.bias")
"""Our tensors whose first axis is the vocabulary."""
BUFFERS = (".attn.mask", ".attn.IGNORE")
"""The endings of other toolkits' keys that hold constants, not weights."""
MAX_POSITIONS = CONTEXT + 1
"""The most position embeddings that are of use: one for a start token, and one for each move."""
_LI_N_HEADS = 8
_SPELLINGS = {
    "n_heads": ("n_head", "num_attention_heads"),
    "n_layers": ("n_layer",),
    "d_model": ("n_embd",),
    "act_fn": ("activation", "activation_function"),
    "normalization_type": ("norm",),
    "eps": ("layer_norm_epsilon", "rms_norm_eps", "norm_eps"),
}
"""Other projects' names for a setting, by TransformerLens's name for it."""
CONFIG_KEYS = set(_SPELLINGS).union(*_SPELLINGS.values())
"""A config file with none of these keys belongs to some other program."""


class Found(NamedTuple):
    """The model that a converter read from a file."""

    config: ModelConfig
    state: State
    """The weights under our names, but still with the file's own tokens and positions."""
    states_heads: bool
    """Whether the file or its config gives the number of heads."""
    states_activation: bool = True
    """Whether the MLP's activation is known, and not only assumed."""
    assumes_heads: bool = False
    """Whether no flag gives the number of heads either."""


class Taker:
    """Hands out a file's tensors, with an error for any that is missing, misshapen or left over."""

    def __init__(self, state: State) -> None:
        self.left = dict(state)
        """The tensors that have not been taken yet."""

    def take(self, key: str, *shape: int, default: Tensor | None = None) -> Tensor:
        """Remove and return the tensor at `key`, or else `default`. It must have this shape."""
        value = self.left.pop(key, default)
        if value is None:
            raise OthelloError(f"it does not fit the model: it has no {key!r}")
        require(
            value.shape == shape,
            f"it does not fit the model: {key!r} has shape {tuple(value.shape)}, not {shape}",
        )
        return value

    def affine(self, theirs: str, ours: str, *shape: int) -> State:
        """Take a module's weight and bias, under our name for it. A missing bias becomes zeros."""
        n_outputs = shape[0]
        weight = self.take(f"{theirs}.weight", *shape)
        bias = self.take(f"{theirs}.bias", n_outputs, default=torch.zeros(n_outputs))
        return {f"{ours}.weight": weight, f"{ours}.bias": bias}

    def positions(self, key: str, width: int) -> Tensor:
        """Take the position embeddings, (at most 60, width). The file may have more."""
        n_positions, _ = shape_of(self.left, key, 2)
        return self.take(key, n_positions, width)[:MAX_POSITIONS]

    def finish(self) -> None:
        """Raise an error if any tensor has not been taken."""
        if self.left:
            key = next(iter(self.left))
            raise OthelloError(f"it does not fit the model: unexpected key {key!r}")


def to_li_vocabulary(state: State, rules: Rules = STANDARD) -> State:
    """Drop the tokens that no game plays and no model predicts: on 8 x 8, the centre squares."""
    kept = [PAD_TOKEN, *(1 + square for square in rules.possible_moves)]
    return {key: value[kept] if key in BY_TOKEN else value for key, value in state.items()}


def require_layout(
    state: State,
    config: ModelConfig,
    tokens: int,
    to_foreign: Callable[[State], State],
    positions: int = CONTEXT,
) -> None:
    """Check that a file's `state` has exactly the keys and shapes that an export would have.

    The export is that of a model with this config and so many `tokens` and `positions`, made by
    `to_foreign`.
    """
    template = LanguageModel(config).state_dict()
    for key in BY_TOKEN:
        if key in template:
            template[key] = torch.zeros(tokens, *template[key].shape[1:])
    template["pos_embed.weight"] = torch.zeros(positions, config.d_model)
    exported = to_foreign(template)
    wanted = {key: value for key, value in exported.items() if not key.endswith(BUFFERS)}
    require_fit(state, wanted, "it")


def with_zero_biases(state: State) -> State:
    """A copy of `state` with a zero bias for each linear map in the blocks that has no bias.

    Both export formats expect these biases.
    """
    zero_biases = {}
    for key, weight in state.items():
        if re.fullmatch(r"blocks\.\d+\.(attn|mlp)\.\w+\.weight", key):
            zero_biases[key.replace(".weight", ".bias")] = torch.zeros(len(weight))
    return zero_biases | state


def rename(key: str, names: Mapping[str, str]) -> str:
    """Rename the end of a key, by the first entry of `names` that matches whole dotted parts."""
    for old, new in names.items():
        if key == old or key.endswith(f".{old}"):
            return key.removesuffix(old) + new
    return key


def inverse(names: Mapping[str, str]) -> dict[str, str]:
    """The same renaming in the other direction."""
    return {new: old for old, new in names.items()}


def shape_of(state: State, key: str, dimensions: int) -> torch.Size:
    """The shape of the tensor at `key`, which must exist and have this many axes, none empty."""
    require(key in state, f"it has no {key!r}")
    shape = state[key].shape
    require(len(shape) == dimensions and all(shape), f"{key!r} has the wrong shape, {tuple(shape)}")
    return shape


def count_blocks(state: State, prefix: str = "blocks.") -> int:
    """The number of distinct block indices that follow `prefix` in the keys."""
    indices = {key.removeprefix(prefix).split(".")[0] for key in state if key.startswith(prefix)}
    return len(indices)


def stated(settings: Mapping[str, Any], name: str) -> Any:
    """A setting's value, under TransformerLens's `name` or another project's. None if absent."""
    for spelling in _spellings(name):
        if settings.get(spelling) is not None:
            return settings[spelling]
    return None


def _spellings(name: str) -> tuple[str, ...]:
    return (name, *_SPELLINGS.get(name, ()))


def require_settings(
    settings: Mapping[str, Any], allowed: Mapping[str, tuple[Any, ...]], **sizes: Any
) -> None:
    """Check that a file's config describes a model that this toolkit computes exactly.

    `allowed` gives the values that each setting may have, and `sizes` the values that the weights
    imply. The config may leave any of them out, but another value would be a different function.
    """
    accepted: dict[str, tuple[Any, ...]] = {"eps": (EPSILON,), **allowed}
    for name, size in sizes.items():
        accepted[name] = (size,)
    for name, values in accepted.items():
        for spelling in _spellings(name):
            value = settings.get(spelling)
            require(
                value is None or value in values,
                f"its config has {spelling} = {value!r}, where the weights or this "
                f"toolkit's model need {values[0]!r}",
            )


def choose_heads(stated: int | None, flag: int | None) -> int:
    """The number of heads: as the file states, else as --n_heads gives, else as in Li's model."""
    if stated is None:
        return _LI_N_HEADS if flag is None else flag
    require(type(stated) is int, f"its config has {stated!r} heads")
    require(flag is None or flag == stated, f"it has {stated} heads, not --n_heads {flag}")
    return stated
