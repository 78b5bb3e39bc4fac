"""Which optimizer, rate and decay each of a language model's parameters gets."""

from torch import nn
from torch.optim import AdamW, Optimizer

from models.lm import LanguageModel
from models.training.config import OptimizerConfig
from models.training.muon import Muon


def make_optimizers(model: LanguageModel, config: OptimizerConfig) -> list[Optimizer]:
    """Only linear maps decay: not embeddings, norms, biases, or Mamba's step sizes and A."""
    matrices = [
        parameter
        for part in model.blocks.modules()
        if isinstance(part, nn.Linear | nn.LSTM)
        for parameter in part.parameters()
        if parameter.ndim == 2
    ]
    embeddings = [part.weight for part in model.modules() if isinstance(part, nn.Embedding)]
    placed = {*matrices, *embeddings, model.head.weight}
    rest = [parameter for parameter in model.parameters() if parameter not in placed]

    assert config.lr is not None
    lr, decay, uses_muon = config.lr, config.weight_decay, config.optimizer == "muon"
    embed_lr, head_lr = (
        (lr * config.embed_lr_scale, lr * config.head_lr_scale) if uses_muon else (lr, lr)
    )
    groups = [
        {"params": [] if uses_muon else matrices, "lr": lr, "weight_decay": decay},
        {"params": embeddings, "lr": embed_lr, "weight_decay": 0.0},
        {"params": [model.head.weight], "lr": head_lr, "weight_decay": decay},
        {"params": rest, "lr": head_lr, "weight_decay": 0.0},
    ]
    adamw = AdamW(groups, betas=(config.beta1, config.beta2), eps=config.eps, fused=True)
    if not uses_muon:
        return [adamw]
    return [Muon(matrices, lr, config.momentum, decay, replicated=True), adamw]
