"""How an architecture says what its models are made of."""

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


class Parts(NamedTuple):
    """The `PARTS` of a module that `models.architectures` names. Most need only `blocks`."""

    blocks: Callable[[ModelConfig], Stack]
    embed: Maker = lambda config: nn.Embedding(VOCAB_SIZE, config.d_model)
    final_norm: Maker = lambda config: make_norm(config, config.d_model)
    head: Maker = lambda config: nn.Linear(config.d_model, VOCAB_SIZE, bias=config.head_bias)
    pos_embed: Maker = lambda config: nn.Embedding(CONTEXT, config.d_model)
    """Only a model with a layer that `needs_positions` has these."""


def repeated(block: Maker, stack: type[Stack] = Stack) -> Callable[[ModelConfig], Stack]:
    return lambda config: stack(block(config) for _ in range(config.n_layers))


def parts_of(config: ModelConfig) -> Parts:
    return import_module(f"models.layers.{ARCHITECTURES[config.architecture].module}").PARTS


def build_blocks(config: ModelConfig) -> Stack:
    return parts_of(config).blocks(config)
