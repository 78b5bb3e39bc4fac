"""The language model: embeddings, a stack of blocks of any architecture, and a head."""

import math
from typing import Any, Self

import torch
from torch import Tensor, nn

from models.base import SequenceModel, in_eval_mode
from models.config import ModelConfig
from models.hooks import HookPoint, is_hooked, residual_name
from models.layers.layer import layers_of
from models.layers.parts import parts_of
from othello.data.vocabulary import IMPOSSIBLE, VOCAB_SIZE
from othello.engine.notation import CONTEXT, PAD
from othello.engine.rules import STANDARD, Rules
from othello.support.errors import OthelloError, require

CENTRE_LOGIT = IMPOSSIBLE
"""The logit of a token that no game plays, such as a centre square under the standard rules."""

_GPT2_STD = 0.02

# The tuned initialisation. A linear map's standard deviation is its gain / sqrt(inputs).
_HEAD_GAIN = 0.0
_RESIDUAL_OUTPUT_GAIN = 0.2
_DEFAULT_GAIN = 0.6
_EMBEDDING_STD = 0.5
_SLOW_FREQUENCIES = (1, 2, 4, 8)
"""Of the waves in the position embeddings, in half periods over a game."""
_POSITION_NOISE_STD = 0.1


class LanguageModel(SequenceModel):
    """Tokens (B, T) to next-move logits (B, T, 65), for any T up to 59.

    The weights follow from `config` and `seed` alone; torch's global generator is left as it was.
    """

    is_impossible: Tensor
    """(65,): whether a token is never played under the training rules."""
    start: Tensor | None
    """(D,): layer 0 at the start token, or None if the model has none. See `begin_with`."""
    blocks: Any
    head: Any

    def __init__(self, config: ModelConfig, seed: int = 0, rules: Rules = STANDARD) -> None:
        super().__init__(rules)
        self.config = config
        self.seed = seed
        parts = parts_of(config)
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
        possible_tokens = torch.tensor([PAD, *rules.possible_moves]) + 1
        is_impossible = ~torch.isin(torch.arange(VOCAB_SIZE), possible_tokens)
        self.register_buffer("is_impossible", is_impossible, persistent=False)
        self.register_buffer("start", None)

    @torch.no_grad()
    def begin_with(self, start: Tensor) -> None:
        """Give the model a start token, whose activations at layer 0 are `start`, (D,).

        The model goes on taking and giving one position for each move. What the start token passes
        to the moves is the same in every game, so it is computed here, once, and kept in buffers.
        """
        require(self.start is None, "the model has a start token already")
        self.start = start.clone()
        residual = start[None, None]
        with in_eval_mode(self):
            for block in self.blocks:
                output = block(residual)
                block.remember_start(residual)
                residual = output

    def forward(self, tokens: Tensor) -> Tensor:
        residual = self.dropout(self.embeddings(tokens))
        residual = self.blocks(residual, tokens)
        return self.unembed(residual)

    def embeddings(self, tokens: Tensor) -> Tensor:
        """Layer 0 of the residual stream, (B, T, D): token embeddings, plus any of position."""
        if tokens.ndim != 2 or not 1 <= tokens.shape[1] <= CONTEXT:
            raise OthelloError(f"tokens must be (games, 1 to 59 moves), not {tuple(tokens.shape)}")
        residual = self.hook_embed(self.embed(tokens))
        if self.pos_embed is not None:
            positions = torch.arange(tokens.shape[1], device=tokens.device).expand_as(tokens)
            residual = residual + self.hook_pos_embed(self.pos_embed(positions))
        return residual

    def unembed(self, residual: Tensor) -> Tensor:
        """Turn the residual stream (..., D), at any layer, into logits (..., 65)."""
        normalised = self.blocks.call(self.ln_final, residual)  # compiled if the blocks are
        logits = self.head(normalised)
        return logits.masked_fill(self.is_impossible, CENTRE_LOGIT)

    @property
    def has_hooks(self) -> bool:
        """Whether any hook is attached, at a hook point or to any other module."""
        return is_hooked(self)

    @property
    def n_positions(self) -> int:
        """An import fills the position embeddings that its file lacks with zeros."""
        if not isinstance(self.pos_embed, nn.Embedding) or not self.pos_embed.weight.any():
            return CONTEXT
        return 1 + int(self.pos_embed.weight.any(dim=1).nonzero().max())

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
        """This model with its initial weights, and with no start token."""
        model = type(self)(self.config, self.seed, self.trained_under)
        return model.to(self.device).eval().under(self.rules)

    def form(self) -> dict[str, Any]:
        """The model's `ModelConfig` as a dict."""
        return self.config.to_json()


@torch.no_grad()
def initialise(model: LanguageModel) -> None:
    """Draw the initial weights of the embeddings and linear maps, as `config.init` says.

    Bare parameters, such as Mamba's step sizes and A, keep the values that their own layer gave
    them, and so does everything in a layer that `keeps_own_start`.
    """
    is_tuned = model.config.init == "tuned"
    left_alone: set[nn.Module] = set()
    for layer in layers_of(model):
        if layer.keeps_own_start:
            left_alone.update(layer.modules())

    for name, module in model.named_modules():
        if isinstance(module, nn.Linear) and module not in left_alone:
            std = _tuned_std(model, name, module) if is_tuned else _GPT2_STD
            module.weight.normal_(std=std)
            if module.bias is not None:
                module.bias.zero_()

    if isinstance(model.embed, nn.Embedding) and model.embed not in left_alone:
        model.embed.weight.normal_(std=_EMBEDDING_STD if is_tuned else _GPT2_STD)

    if isinstance(model.pos_embed, nn.Embedding) and model.pos_embed not in left_alone:
        positions = model.pos_embed.weight
        if is_tuned:
            positions.copy_(_EMBEDDING_STD * _random_waves(model.config.d_model))
        else:
            # Unlike `zero_()`, this leaves some -0.0, on which a checkpoint's checksum depends.
            positions.copy_(0.0 * positions)


def _tuned_std(model: LanguageModel, name: str, linear: nn.Linear) -> float:
    """The standard deviation of a linear map's weights under the tuned initialisation."""
    if linear is model.head:
        gain = _HEAD_GAIN
    elif name.endswith(".out"):  # every layer's name for its projection to the residual stream
        gain = _RESIDUAL_OUTPUT_GAIN
    else:
        gain = _DEFAULT_GAIN
    return gain / math.sqrt(linear.in_features)


def _random_waves(width: int) -> Tensor:
    """(59, width) position embeddings of unit variance, made of a few waves and a little noise.

    Random vectors say nothing of which moves are near one another or an even number apart, and
    attention is slow to learn that.
    """
    angle = math.pi * torch.arange(CONTEXT)
    columns = [torch.cos(angle)]  # +1 and -1 at alternate moves
    for frequency in _SLOW_FREQUENCIES:
        phase = angle * frequency / CONTEXT
        columns.append(torch.cos(phase) / math.sqrt(frequency))
        columns.append(torch.sin(phase) / math.sqrt(frequency))
    waves = torch.stack(columns, dim=1)
    waves /= waves.square().sum(dim=1).mean().sqrt()

    directions = torch.randn(waves.shape[1], width)
    noise = torch.randn(CONTEXT, width)
    return waves @ directions + _POSITION_NOISE_STD * noise
