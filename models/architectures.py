"""What each architecture's blocks are made of. Nothing else in the toolkit tells them apart."""

from itertools import cycle, islice

from models.config import ModelConfig
from models.layers.attention import Attention
from models.layers.block import Block, Stack
from models.layers.lstm import LSTM
from models.layers.mamba import Mamba
from models.layers.mamba2 import Mamba2
from models.layers.mlp import MLP
from models.layers.reversible import ReversibleBlock, ReversibleStack


def build_blocks(config: ModelConfig) -> Stack:
    layers = range(config.n_layers)
    match config.architecture:
        case "transformer":
            return Stack(_attention_block(config) for _ in layers)
        case "mamba":
            return Stack(Block(config, "mamba", Mamba(config)) for _ in layers)
        case "mamba2":
            return Stack(Block(config, "mamba", Mamba2(config)) for _ in layers)
        case "jamba":
            letters = islice(cycle(config.pattern.upper()), config.n_layers)
            return Stack(
                _attention_block(config)
                if letter == "A"
                else Block(config, "mamba", Mamba(config), MLP(config, config.d_model))
                for letter in letters
            )
        case "reformer":
            return ReversibleStack(ReversibleBlock(config) for _ in layers)
        case "lstm":
            return Stack(Block(config, "lstm", LSTM(config)) for _ in layers)


def _attention_block(config: ModelConfig) -> Block:
    return Block(config, "attn", Attention(config, config.d_model), MLP(config, config.d_model))
