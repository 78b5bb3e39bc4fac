"""Jamba: Mamba and attention blocks in a repeating pattern, each with an MLP."""

from itertools import cycle, islice

from models.config import ModelConfig
from models.layers.block import Block, Stack
from models.layers.mamba import Mamba
from models.layers.mlp import MLP
from models.layers.parts import Parts
from models.layers.transformer import attention_block


def _block(config: ModelConfig, letter: str) -> Block:
    """The block for one letter of `--pattern`: A for attention, and M for Mamba."""
    if letter == "A":
        return attention_block(config)
    return Block(config, "mamba", Mamba(config), MLP(config, config.d_model))


def _blocks(config: ModelConfig) -> Stack:
    letters = islice(cycle(config.pattern.upper()), config.n_layers)
    return Stack(_block(config, letter) for letter in letters)


PARTS = Parts(_blocks)
