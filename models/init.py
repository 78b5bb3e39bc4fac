"""Initial weights for embeddings and linear maps.

Bare parameters, such as Mamba's step sizes and A, keep the values that their own layer gave them,
and so does everything in a layer that `keeps_own_start`.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from models.layers.layer import layers_of
from othello.engine.notation import CONTEXT

if TYPE_CHECKING:
    from models.lm import LanguageModel


@torch.no_grad()
def initialise(model: LanguageModel) -> None:
    tuned = model.config.init == "tuned"
    kept = {part for each in layers_of(model) if each.keeps_own_start for part in each.modules()}
    for name, part in model.named_modules():
        if isinstance(part, nn.Linear) and part not in kept:
            # Each layer calls the projection that writes to the residual stream `out`.
            gain = 0.0 if part is model.head else 0.2 if name.endswith(".out") else 0.6
            part.weight.normal_(std=gain / math.sqrt(part.in_features) if tuned else 0.02)
            if part.bias is not None:
                part.bias.zero_()
    if isinstance(model.embed, nn.Embedding) and model.embed not in kept:
        model.embed.weight.normal_(std=0.5 if tuned else 0.02)
    if isinstance(model.pos_embed, nn.Embedding) and model.pos_embed not in kept:
        positions = model.pos_embed.weight
        positions.copy_(0.5 * _random_waves(model.config.d_model) if tuned else 0.0 * positions)


def _random_waves(width: int) -> Tensor:
    """(59, width) position embeddings of unit variance, made of a few waves and a little noise.

    Random vectors say nothing of which moves are near one another or an even number apart, and
    attention is slow to learn that.
    """
    angle = math.pi * torch.arange(CONTEXT)
    slow = [
        f(angle * k / CONTEXT) / math.sqrt(k) for k in (1, 2, 4, 8) for f in (torch.cos, torch.sin)
    ]
    waves = torch.stack([torch.cos(angle), *slow], dim=1)
    waves /= waves.square().sum(dim=1).mean().sqrt()
    return waves @ torch.randn(waves.shape[1], width) + 0.1 * torch.randn(CONTEXT, width)
