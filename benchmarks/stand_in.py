"""A stand-in for Li et al.'s published weights: their size and layout, and it plays legal moves.

It is the bundled GPT, laid into a wider and deeper model. What that GPT leaves unused gets
random weights. So its times and its memory are those of the real model, but not its scores.
"""

from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from models import LanguageModel, ModelConfig, load_pretrained
from models.config import LI_FORM
from models.exchange import common, transformer_lens
from othello import generate_games, to_xy
from othello.support.errors import require

LI_SHAPE: dict[str, Any] = {"d_model": 512, "n_layers": 8, "n_heads": 8}
_KNOTS = torch.tensor([0, 0.1, 0.22, 0.38, 0.56, 0.76])
"""A squared ReLU becomes a sum of GELUs, which begin at these shares of its largest input."""
_SHARPNESS = 30
_FILLING = 3.0
"""Scales what random weights write to the unused directions, which a real model does not have."""


@torch.no_grad()
def stand_in(**shape: Any) -> LanguageModel:
    small = load_pretrained()
    require(
        (small.config.activation, small.config.norm) == ("relu2", "rms"),
        "the stand-in is made from a GPT with squared ReLUs and RMSNorm",
    )
    form: dict[str, Any] = LI_FORM | {"norm": "layer_folded", "head_bias": True} | LI_SHAPE | shape
    large = LanguageModel(ModelConfig(**form)).eval()
    _, cache = small.run_with_cache(torch.from_numpy(to_xy(generate_games(24, seed=9))[0]))

    # Orthonormal directions with a mean of 0, so that LayerNorm acts as RMSNorm did.
    width, large_width = small.config.d_model, large.config.d_model
    directions = torch.randn(large_width, width, generator=torch.Generator().manual_seed(0))
    write, _ = torch.linalg.qr(directions - directions.mean(dim=0))
    read = write.T * (width / large_width) ** 0.5

    for name in ("embed", "pos_embed"):
        getattr(large, name).weight.add_(getattr(small, name).weight @ write.T)
    large.head.weight.copy_(small.head.weight @ read)
    unused = torch.eye(large_width) - write @ write.T
    for index, block in enumerate(large.blocks):
        residual = cache[small.point(1 + index * len(small.blocks) // len(large.blocks))]
        size = _FILLING * residual[:, 1:].norm(dim=-1).median() / large_width**0.5
        for linear in (block.attn.out, block.mlp.out):
            linear.weight.copy_(size * unused @ linear.weight)
    for index, block in enumerate(small.blocks):
        place = large.blocks[index * len(large.blocks) // len(small.blocks)]
        _copy_attention(block.attn, place.attn, read, write)
        inputs = cache[f"blocks.{index}.mlp.hook_pre"].flatten(0, 1)
        _copy_mlp(block.mlp, place.mlp, read, write, inputs)
    return large


def save_as_published(model: LanguageModel, path: Path, transpose: bool = False) -> None:
    """In TransformerLens's layout and Li's tokens. The championship model's are transposed."""
    state = model.state_dict()
    if transpose:
        tokens = F.pad(1 + torch.arange(64).view(8, 8).T.flatten(), (1, 0))
        state |= {key: state[key][tokens] for key in ("embed.weight", "head.weight", "head.bias")}
    torch.save(transformer_lens.to_foreign(common.to_li_vocabulary(state), model.config), path)


def _copy_attention(small: Any, large: Any, read: Tensor, write: Tensor) -> None:
    heads = small.n_heads
    size, large_size = (each.query.out_features // each.n_heads for each in (small, large))
    for name, factor in (("query", (large_size / size) ** 0.5), ("key", 1), ("value", 1)):
        weight = getattr(large, name).weight.view(large.n_heads, large_size, -1)
        weight[:heads] = 0
        weight[:heads, :size] = factor * (getattr(small, name).weight @ read).view(heads, size, -1)
    large.by_head(large.out.weight)[:, :heads, :size] = small.by_head(write @ small.out.weight)


def _copy_mlp(small: Any, large: Any, read: Tensor, write: Tensor, inputs: Tensor) -> None:
    """`inputs` (n, neurons) are a sample of what the small MLP's neurons receive."""
    grid = torch.linspace(-0.3, 1, 400)[:, None]
    gelus = F.gelu(_SHARPNESS * (grid - _KNOTS))
    mix = torch.linalg.lstsq(gelus.double(), grid.relu().square().double()).solution[:, 0].float()
    largest = inputs.amax(dim=0).clamp(min=0.1)

    count = len(_KNOTS) * len(largest)
    up = _SHARPNESS * small.up.weight @ read / largest[:, None]
    large.up.weight[:count] = up.repeat(len(_KNOTS), 1)
    large.up.bias[:count] = -_SHARPNESS * _KNOTS.repeat_interleave(len(largest))
    out = write @ small.out.weight * largest.square()
    large.out.weight[:, :count] = torch.cat([share * out for share in mix], dim=1)
