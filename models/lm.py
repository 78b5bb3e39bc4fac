"""The language model: embeddings, a stack of blocks of any architecture, and a head."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from models.architectures import parts_of
from models.base import SequenceModel
from models.config import ModelConfig
from models.hooks import HookPoint, residual_name
from models.init import initialise
from models.layers.layer import layers_of
from othello.data.vocabulary import IMPOSSIBLE, VOCAB_SIZE
from othello.engine.notation import CONTEXT, PAD
from othello.engine.rules import STANDARD, Rules
from othello.errors import OthelloError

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
