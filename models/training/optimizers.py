"""Which optimizer, rate and decay each of a language model's parameters gets."""

from typing import Any

import torch
from torch import nn
from torch.optim import AdamW, Optimizer

from models.architectures import ARCHITECTURES
from models.device import choose_dtype
from models.layers.layer import layers_of
from models.lm import LanguageModel
from models.recipe import Recipe
from models.training.config import OptimizerConfig
from models.training.muon import Muon
from models.training.shrink import Shrink


def muon_dtype(recipe: Recipe, device: torch.device) -> torch.dtype:
    if ARCHITECTURES[recipe.architecture].muon_follows_dtype:
        return choose_dtype(recipe.dtype, device)
    return torch.float32


def make_optimizers(
    model: LanguageModel, config: OptimizerConfig, dtype: torch.dtype = torch.float32
) -> list[Optimizer]:
    """Layers place what they wish to. Of the rest, only linear maps decay: not embeddings, norms,
    biases, or Mamba's step sizes and A. `dtype` is the format of Muon's matrix products."""
    own = [group for layer in layers_of(model) for group in layer.parameter_groups()]
    placed = {parameter for group in own for parameter in group.parameters}

    def take(root: nn.Module, *kinds: type[nn.Module]) -> list[nn.Parameter]:
        parts = (part for part in root.modules() if isinstance(part, kinds))
        found = [p for part in parts for p in part.parameters() if p.ndim == 2 and p not in placed]
        placed.update(found)
        return found

    matrices = take(model.blocks, nn.Linear, nn.LSTM)
    embeddings, head = take(model, nn.Embedding), take(model.head, nn.Linear)
    rest = [parameter for parameter in model.parameters() if parameter not in placed]

    def group(
        parameters: list[nn.Parameter], lr_scale: float, decay_scale: float
    ) -> dict[str, Any]:
        assert config.lr is not None
        lr, decay = config.lr * lr_scale, config.weight_decay * decay_scale
        return {"params": parameters, "lr": lr, "weight_decay": decay}

    uses_muon = config.optimizer == "muon"
    embed_scale, head_scale = (config.embed_lr_scale, config.head_lr_scale) if uses_muon else (1, 1)
    for_muon = [group(matrices, 1, 1)]
    for_adamw = [
        group([] if uses_muon else matrices, 1, 1),
        group(embeddings, embed_scale, 0),
        group(head, head_scale, 1),
        group(rest, head_scale, 0),
    ]
    for parameters, lr_scale, decay_scale, muon_lr_scale, _ in own:
        if uses_muon and muon_lr_scale is not None:
            for_muon.append(group(parameters, muon_lr_scale, decay_scale))
        else:
            for_adamw.append(group(parameters, lr_scale, decay_scale))
    optimizers: list[Optimizer] = [
        AdamW(for_adamw, betas=(config.beta1, config.beta2), eps=config.eps, fused=True)
    ]
    if uses_muon:
        muon = Muon(for_muon, for_muon[0]["lr"], config.momentum, replicated=True, dtype=dtype)
        optimizers.insert(0, muon)
    if sparse := [each for each in own if each.is_sparse and config.l1_decay]:
        groups = (group(each.parameters, each.lr_scale * config.l1_decay, 0) for each in sparse)
        optimizers.append(Shrink(groups))
    return optimizers
