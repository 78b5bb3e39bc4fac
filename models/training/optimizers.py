"""Chooses the optimizer, learning rate and weight decay of each parameter of a language model."""

from typing import Any, NamedTuple

import torch
from torch import nn
from torch.optim import AdamW, Optimizer

from models.layers.layer import Group, layers_of
from models.lm import LanguageModel
from models.training.config import OptimizerConfig
from models.training.muon import Muon
from models.training.shrink import Shrink

_TorchGroup = dict[str, Any]
"""A parameter group in the form that torch's optimizers take."""


class _Parameters(NamedTuple):
    """A model's parameters, sorted by how they are trained."""

    layer_groups: list[Group]
    """The groups that layers declare in `parameter_groups`. No other field has their parameters."""
    block_matrices: list[nn.Parameter]
    embeddings: list[nn.Parameter]
    head_matrices: list[nn.Parameter]
    others: list[nn.Parameter]


def make_optimizers(
    model: LanguageModel, config: OptimizerConfig, dtype: torch.dtype = torch.float32
) -> list[Optimizer]:
    """Return the optimizers in the order of their steps: Muon if chosen, AdamW, and any L1 decay.

    A layer may set its own parameters' rates, in `Layer.parameter_groups`. Of the other parameters,
    only linear maps have weight decay: not embeddings, norms, biases, or Mamba's step sizes and A.
    `dtype` is the format of Muon's matrix products.
    """
    parameters = _sort_parameters(model)
    optimizers: list[Optimizer] = []

    if config.optimizer == "muon":
        muon_groups = _muon_groups(parameters, config)
        lr = muon_groups[0]["lr"]
        optimizers.append(Muon(muon_groups, lr, config.momentum, replicated=True, dtype=dtype))

    adamw_groups = _adamw_groups(parameters, config)
    betas = (config.beta1, config.beta2)
    optimizers.append(AdamW(adamw_groups, betas=betas, eps=config.eps, fused=True))

    shrink_groups = _shrink_groups(parameters, config)
    if shrink_groups:
        optimizers.append(Shrink(shrink_groups))
    return optimizers


def _sort_parameters(model: LanguageModel) -> _Parameters:
    layer_groups: list[Group] = []
    for layer in layers_of(model):
        layer_groups.extend(layer.parameter_groups())
    taken: set[nn.Parameter] = set()
    for group in layer_groups:
        taken.update(group.parameters)

    def take_matrices(root: nn.Module, *module_types: type[nn.Module]) -> list[nn.Parameter]:
        """The matrices, not yet taken, of the modules of these types in `root`."""
        candidates: list[nn.Parameter] = []
        for module in root.modules():
            if isinstance(module, module_types):
                candidates.extend(module.parameters())
        matrices = [weight for weight in candidates if weight.ndim == 2 and weight not in taken]
        taken.update(matrices)
        return matrices

    block_matrices = take_matrices(model.blocks, nn.Linear, nn.LSTM)
    embeddings = take_matrices(model, nn.Embedding)
    head_matrices = take_matrices(model.head, nn.Linear)
    others = [parameter for parameter in model.parameters() if parameter not in taken]
    return _Parameters(layer_groups, block_matrices, embeddings, head_matrices, others)


def _muon_groups(parameters: _Parameters, config: OptimizerConfig) -> list[_TorchGroup]:
    groups = [_torch_group(parameters.block_matrices, config, lr_scale=1, decay_scale=1)]
    for group in parameters.layer_groups:
        if group.muon_lr_scale is not None:
            groups.append(
                _torch_group(group.parameters, config, group.muon_lr_scale, group.decay_scale)
            )
    return groups


def _adamw_groups(parameters: _Parameters, config: OptimizerConfig) -> list[_TorchGroup]:
    """The groups of every parameter that Muon does not train."""
    if config.optimizer == "muon":
        block_matrices: list[nn.Parameter] = []
        layer_groups = [group for group in parameters.layer_groups if group.muon_lr_scale is None]
        embed_lr_scale = config.embed_lr_scale
        head_lr_scale = config.head_lr_scale
    else:
        block_matrices = parameters.block_matrices
        layer_groups = parameters.layer_groups
        embed_lr_scale = 1
        head_lr_scale = 1
    groups = [
        _torch_group(block_matrices, config, lr_scale=1, decay_scale=1),
        _torch_group(parameters.embeddings, config, embed_lr_scale, decay_scale=0),
        _torch_group(parameters.head_matrices, config, head_lr_scale, decay_scale=1),
        _torch_group(parameters.others, config, head_lr_scale, decay_scale=0),
    ]
    for group in layer_groups:
        groups.append(_torch_group(group.parameters, config, group.lr_scale, group.decay_scale))
    return groups


def _shrink_groups(parameters: _Parameters, config: OptimizerConfig) -> list[_TorchGroup]:
    """The groups that have L1 decay. Their `lr` is how far a step moves each weight towards 0."""
    if not config.l1_decay:
        return []
    return [
        _torch_group(group.parameters, config, group.lr_scale * config.l1_decay, decay_scale=0)
        for group in parameters.layer_groups
        if group.is_sparse
    ]


def _torch_group(
    parameters: list[nn.Parameter], config: OptimizerConfig, lr_scale: float, decay_scale: float
) -> _TorchGroup:
    assert config.lr is not None
    return {
        "params": parameters,
        "lr": config.lr * lr_scale,
        "weight_decay": config.weight_decay * decay_scale,
    }
