"""What the converters share."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from othello.data.vocabulary import LI_TO_TOKEN, VOCAB_SIZE
from othello.errors import require

State = dict[str, Tensor]
_BY_TOKEN = ("embed.weight", "head.weight", "head.bias")


def to_li_vocabulary(state: State) -> State:
    """Drop the rows of the four centre squares, which no game plays and no model predicts."""
    return {key: value[LI_TO_TOKEN] if key in _BY_TOKEN else value for key, value in state.items()}


def from_li_vocabulary(state: State) -> State:
    def widen(rows: Tensor) -> Tensor:
        wide = rows.new_zeros(VOCAB_SIZE, *rows.shape[1:])
        return wide.index_copy(0, torch.from_numpy(LI_TO_TOKEN), rows)

    return {key: widen(value) if key in _BY_TOKEN else value for key, value in state.items()}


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


def count_blocks(state: State) -> int:
    return len({key.split(".")[1] for key in state if key.startswith("blocks.")})


def require_settings(settings: Mapping[str, Any], allowed: Mapping[str, tuple[Any, ...]]) -> None:
    """A config may leave these out, but any other value would be a different function."""
    for name, values in allowed.items():
        require(
            settings.get(name) is None or settings[name] in values,
            f"its config has {name} = {settings.get(name)!r}, where the weights or this toolkit's "
            f"transformer need {values[0]!r}",
        )


def choose_heads(stated: int | None, flag: int | None) -> int:
    require(
        None in (stated, flag) or stated == flag, f"it has {stated} heads, not --n_heads {flag}"
    )
    return next(count for count in (stated, flag, 8) if count is not None)
