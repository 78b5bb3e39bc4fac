"""The transformer's block: attention, then an MLP."""

from models.config import ModelConfig
from models.layers.attention import Attention
from models.layers.block import Block
from models.layers.mlp import MLP
from models.layers.parts import Parts, repeated


def attention_block(config: ModelConfig) -> Block:
    attention = Attention(config, config.d_model)
    mlp = MLP(config, config.d_model)
    return Block(config, "attn", attention, mlp)


PARTS = Parts(repeated(attention_block))
