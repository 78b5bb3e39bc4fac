"""`Parts`, with which an architecture lists the modules that its models are made of."""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

from torch import nn

from models.architectures import ARCHITECTURES
from models.config import ModelConfig
from models.layers.block import Stack
from models.layers.norm import make_norm
from othello.data.vocabulary import VOCAB_SIZE
from othello.engine.notation import CONTEXT

Maker = Callable[[ModelConfig], nn.Module]
"""A function or class that builds one part of a model from the config."""


def _token_embedding(config: ModelConfig) -> nn.Module:
    return nn.Embedding(VOCAB_SIZE, config.d_model)


def _final_norm(config: ModelConfig) -> nn.Module:
    return make_norm(config, config.d_model)


def _linear_head(config: ModelConfig) -> nn.Module:
    return nn.Linear(config.d_model, VOCAB_SIZE, bias=config.head_bias)


def _position_embedding(config: ModelConfig) -> nn.Module:
    return nn.Embedding(CONTEXT, config.d_model)


class Parts(NamedTuple):
    """How to build each part of a model. Most architectures need to give only `blocks`.

    Every module that `models.architectures` names has a constant `PARTS` of this type.
    """

    blocks: Callable[[ModelConfig], Stack]
    embed: Maker = _token_embedding
    final_norm: Maker = _final_norm
    head: Maker = _linear_head
    pos_embed: Maker = _position_embedding
    """Built only if one of the blocks has a layer that `needs_positions`."""


def repeated(block: Maker, stack: type[Stack] = Stack) -> Callable[[ModelConfig], Stack]:
    """Return a function that builds a stack of `n_layers` blocks, each with its own weights."""

    def build_stack(config: ModelConfig) -> Stack:
        return stack(block(config) for _ in range(config.n_layers))

    return build_stack


def parts_of(config: ModelConfig) -> Parts:
    """Import the module of the config's architecture, and return its `PARTS`."""
    module_name = ARCHITECTURES[config.architecture].module
    return import_module(f"models.layers.{module_name}").PARTS
