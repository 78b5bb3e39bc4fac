"""Jamba: Mamba and attention blocks in a repeating pattern, each with an MLP."""

from itertools import cycle, islice

from models.config import ModelConfig
from models.layers.block import Block, Stack
from models.layers.mamba import Mamba
from models.layers.mlp import MLP
from models.layers.parts import Parts
from models.layers.transformer import attention_block


def _blocks(config: ModelConfig) -> Stack:
    return Stack(
        attention_block(config)
        if letter == "A"
        else Block(config, "mamba", Mamba(config), MLP(config, config.d_model))
        for letter in islice(cycle(config.pattern.upper()), config.n_layers)
    )


PARTS = Parts(_blocks)
