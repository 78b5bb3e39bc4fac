"""What the converters share."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from models.config import ModelConfig
from models.layers.norm import EPSILON
from models.lm import LanguageModel
from models.tensor_files import require_fit
from othello.data.vocabulary import LI_TO_TOKEN
from othello.engine.notation import CONTEXT
from othello.support.errors import OthelloError, require

State = dict[str, Tensor]
BY_TOKEN = ("embed.weight", "head.weight", "head.bias")
BUFFERS = (".attn.mask", ".attn.IGNORE")
_SPELLINGS = {
    "n_heads": ("n_head", "num_attention_heads"),
    "n_layers": ("n_layer",),
    "d_model": ("n_embd",),
    "act_fn": ("activation", "activation_function"),
    "normalization_type": ("norm",),
    "eps": ("layer_norm_epsilon", "rms_norm_eps", "norm_eps"),
}
CONFIG_KEYS = {*_SPELLINGS, *(name for names in _SPELLINGS.values() for name in names)}
"""A config with none of these is some other program's."""


class Found(NamedTuple):
    config: ModelConfig
    state: State
    """With our names, and the file's own tokens."""
    states_heads: bool
    """The file or its config gives the number of heads."""


class Taker:
    """Hands out a file's tensors, and names any that is missing, misshapen or left over."""

    def __init__(self, state: State) -> None:
        self.left = dict(state)

    def take(self, key: str, *shape: int, default: Tensor | None = None) -> Tensor:
        value = self.left.pop(key, default)
        if value is None:
            raise OthelloError(f"it does not fit the model: it has no {key!r}")
        require(
            value.shape == shape,
            f"it does not fit the model: {key!r} has shape {tuple(value.shape)}, not {shape}",
        )
        return value

    def affine(self, theirs: str, ours: str, *shape: int) -> State:
        """A weight and its bias, which is zero if the file has none."""
        return {
            f"{ours}.weight": self.take(f"{theirs}.weight", *shape),
            f"{ours}.bias": self.take(f"{theirs}.bias", shape[0], default=torch.zeros(shape[0])),
        }

    def positions(self, key: str, width: int) -> Tensor:
        return self.take(key, max(CONTEXT, shape_of(self.left, key, 2)[0]), width)[:CONTEXT]

    def finish(self) -> None:
        for key in self.left:
            raise OthelloError(f"it does not fit the model: unexpected key {key!r}")


def to_li_vocabulary(state: State) -> State:
    """Drop the rows of the four centre squares, which no game plays and no model predicts."""
    return {key: value[LI_TO_TOKEN] if key in BY_TOKEN else value for key, value in state.items()}


def require_layout(
    state: State, config: ModelConfig, tokens: int, to_foreign: Callable[[State], State]
) -> None:
    """The file must be what a model of this form and vocabulary would be exported as."""
    own = LanguageModel(config).state_dict()
    own |= {key: torch.zeros(tokens, *own[key].shape[1:]) for key in own.keys() & BY_TOKEN}
    wanted = {key: x for key, x in to_foreign(own).items() if not key.endswith(BUFFERS)}
    require_fit(state, wanted, "it")


def with_zero_biases(state: State) -> State:
    """Give each of the blocks' linear maps a bias, as both formats expect."""
    linear = [key for key in state if re.fullmatch(r"blocks\.\d+\.(attn|mlp)\.\w+\.weight", key)]
    return {key.replace(".weight", ".bias"): torch.zeros(len(state[key])) for key in linear} | state


def rename(key: str, names: Mapping[str, str]) -> str:
    """Replace the end of a key by the first entry that matches it in whole dotted parts."""
    for old, new in names.items():
        if key == old or key.endswith(f".{old}"):
            return key.removesuffix(old) + new
    return key


def inverse(names: Mapping[str, str]) -> dict[str, str]:
    return {new: old for old, new in names.items()}


def shape_of(state: State, key: str, dimensions: int) -> torch.Size:
    require(key in state, f"it has no {key!r}")
    shape = state[key].shape
    require(len(shape) == dimensions and all(shape), f"{key!r} has the wrong shape, {tuple(shape)}")
    return shape


def count_blocks(state: State, prefix: str = "blocks.") -> int:
    return len({key.removeprefix(prefix).split(".")[0] for key in state if key.startswith(prefix)})


def stated(settings: Mapping[str, Any], name: str) -> Any:
    """A setting, by TransformerLens's name for it or any other project's."""
    values = (settings.get(each) for each in (name, *_SPELLINGS.get(name, ())))
    return next((value for value in values if value is not None), None)


def require_settings(
    settings: Mapping[str, Any], allowed: Mapping[str, tuple[Any, ...]], **sizes: Any
) -> None:
    """A config may leave these out, but any other value would be a different function."""
    for name, values in {
        "eps": (EPSILON,),
        **allowed,
        **{k: (x,) for k, x in sizes.items()},
    }.items():
        for each in (name, *_SPELLINGS.get(name, ())):
            require(
                settings.get(each) is None or settings[each] in values,
                f"its config has {each} = {settings.get(each)!r}, where the weights or this "
                f"toolkit's model need {values[0]!r}",
            )


def choose_heads(stated: int | None, flag: int | None) -> int:
    require(stated is None or type(stated) is int, f"its config has {stated!r} heads")
    require(
        None in (stated, flag) or stated == flag, f"it has {stated} heads, not --n_heads {flag}"
    )
    return next(count for count in (stated, flag, 8) if count is not None)
