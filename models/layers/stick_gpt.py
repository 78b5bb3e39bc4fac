"""A decoder-only transformer that learns the board on a CPU. `docs/models.md` has its equations.

Learning rates here are multiples of --lr. Where a group has both, `lr_scale` applies with
`--optimizer adamw`, and `muon_lr_scale` with `--optimizer muon`.
"""

from dataclasses import replace

import torch
from torch import nn

from models.config import ModelConfig
from models.layers.block import Block, Stack
from models.layers.detector_head import DetectorHead
from models.layers.layer import Group, Layer
from models.layers.mlp import MLP
from models.layers.parts import Parts
from models.layers.stick_attention import StickAttention
from othello.data.vocabulary import VOCAB_SIZE
from othello.engine.notation import CONTEXT


class TokenEmbedding(nn.Embedding, Layer):
    """Token embeddings that keep torch's default initialisation, normal(0, 1)."""

    keeps_own_start = True

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(VOCAB_SIZE, config.d_model)

    def parameter_groups(self) -> list[Group]:
        return [Group(list(self.parameters()), lr_scale=3)]


class PositionEmbedding(nn.Embedding, Layer):
    """Learned position embeddings that start at 0."""

    keeps_own_start = True

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(CONTEXT, config.d_model)
        nn.init.zeros_(self.weight)

    def parameter_groups(self) -> list[Group]:
        return [Group(list(self.parameters()), lr_scale=0.7)]


class StickBlocks(Stack, Layer):
    """The stack of blocks, with the learning rates of all their parameters."""

    keeps_own_start = True

    def parameter_groups(self) -> list[Group]:
        def ending_in(*endings: str) -> list[nn.Parameter]:
            return [weight for name, weight in self.named_parameters() if name.endswith(endings)]

        matrices = ending_in("key.weight", "value.weight", "out.weight", "up.weight", "gate.weight")
        return [
            Group(matrices, lr_scale=0.2, decay_scale=1, muon_lr_scale=1),
            Group(ending_in("query.weight"), lr_scale=0.05, decay_scale=1, muon_lr_scale=0.27),
            Group(ending_in("query.bias"), lr_scale=0.7),
            Group(ending_in("key.bias", "up.bias"), lr_scale=3),
        ]


class StickHead(DetectorHead):
    """The detector head, with an initialisation and learning rates that suit a normalised input."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        nn.init.normal_(self.detectors.weight, std=config.d_model**-0.5)
        nn.init.zeros_(self.detectors.bias)

    def parameter_groups(self) -> list[Group]:
        U = self.get_parameter("detectors.weight")
        a = self.get_parameter("detectors.bias")
        S = self.get_parameter("direct.weight")
        return [
            Group([U], lr_scale=0.7, decay_scale=0.5, muon_lr_scale=3.2),
            Group([a], lr_scale=3),
            Group([S], lr_scale=0.7),
        ]


@torch.no_grad()
def _mlp(config: ModelConfig) -> MLP:
    """An MLP with a bias on its input projection only. Its output starts at 0."""
    mlp = MLP(replace(config, bias=False), config.d_model)
    mlp.up.bias = nn.Parameter(torch.zeros(config.d_mlp))
    mlp.up.weight.normal_(std=config.d_model**-0.5)
    mlp.out.weight.zero_()
    return mlp


def _blocks(config: ModelConfig) -> Stack:
    """The last block has no MLP: the head's detectors turn the board into moves."""
    config = replace(config, dropout=0.0)
    blocks = [
        Block(config, "attn", StickAttention(config), _mlp(config))
        for _ in range(config.n_layers - 1)
    ]
    blocks.append(Block(config, "attn", StickAttention(config)))
    return StickBlocks(blocks)


PARTS = Parts(_blocks, embed=TokenEmbedding, head=StickHead, pos_embed=PositionEmbedding)
