"""The language model: embeddings, a stack of blocks of any architecture, and a head."""

import math
from typing import Any, Self

import torch
from torch import Tensor, nn

from models.base import SequenceModel
from models.config import ModelConfig
from models.hooks import HookPoint, residual_name
from models.layers.layer import layers_of
from models.layers.parts import parts_of
from othello.data.vocabulary import IMPOSSIBLE, VOCAB_SIZE
from othello.engine.notation import CONTEXT, PAD
from othello.engine.rules import STANDARD, Rules
from othello.support.errors import OthelloError

CENTRE_LOGIT = IMPOSSIBLE


class LanguageModel(SequenceModel):
    """Tokens (B, T) to next-move logits (B, T, 65), for any T up to 59.

    The weights follow from `config` and `seed` alone; torch's global generator is left as it was.
    """

    is_impossible: Tensor
    """(65,): the tokens that no game plays under its rules."""
    blocks: Any
    head: Any

    def __init__(self, config: ModelConfig, seed: int = 0, rules: Rules = STANDARD) -> None:
        super().__init__(rules)
        self.config, self.seed, parts = config, seed, parts_of(config)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed % 2**64)
            self.embed = parts.embed(config)
            self.hook_embed = HookPoint()
            blocks = parts.blocks(config)
            self.pos_embed = None
            if any(layer.needs_positions for layer in layers_of(blocks)):
                self.pos_embed = parts.pos_embed(config)
                self.hook_pos_embed = HookPoint()
            self.dropout = nn.Dropout(config.dropout if config.uses("dropout") else 0.0)
            self.blocks = blocks
            self.ln_final = parts.final_norm(config)
            self.head = parts.head(config)
            initialise(self)
        possible = torch.tensor([PAD, *rules.possible_moves]) + 1
        is_impossible = ~torch.isin(torch.arange(VOCAB_SIZE), possible)
        self.register_buffer("is_impossible", is_impossible, persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.unembed(self.blocks(self.dropout(self.embeddings(tokens)), tokens))

    def embeddings(self, tokens: Tensor) -> Tensor:
        """Layer 0, (B, T, D)."""
        if tokens.ndim != 2 or not 1 <= tokens.shape[1] <= CONTEXT:
            raise OthelloError(f"tokens must be (games, 1 to 59 moves), not {tuple(tokens.shape)}")
        x = self.hook_embed(self.embed(tokens))
        if self.pos_embed is not None:
            positions = torch.arange(tokens.shape[1], device=tokens.device).expand_as(tokens)
            x = x + self.hook_pos_embed(self.pos_embed(positions))
        return x

    def unembed(self, residual: Tensor) -> Tensor:
        """The residual stream (..., D), at any layer, to logits (..., 65)."""
        return self.head(self.ln_final(residual)).masked_fill(self.is_impossible, CENTRE_LOGIT)

    @property
    def is_centre(self) -> Tensor:
        """`is_impossible`, by its name under the standard rules."""
        return self.is_impossible

    @property
    def device(self) -> torch.device:
        return self.is_impossible.device

    @property
    def layers(self) -> range:
        return range(len(self.blocks) + 1)

    def layer_name(self, layer: int) -> str:
        return f"blocks.{layer - 1}"

    def layer_point(self, layer: int) -> str:
        return residual_name(layer)

    def untrained(self) -> Self:
        return (
            type(self)(self.config, self.seed, self.trained_under)
            .to(self.device)
            .eval()
            .under(self.rules)
        )

    def form(self) -> dict[str, Any]:
        return self.config.to_json()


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
