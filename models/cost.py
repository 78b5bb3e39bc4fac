"""The arithmetic that training a model takes."""

from torch import nn

from models.layers.layer import Layer
from models.lm import LanguageModel
from othello.engine.notation import CONTEXT

_FLOPS_PER_PRODUCT = 6
"""A multiplication and an addition in the forward pass, and twice as many in the backward pass."""


def flops_per_game(model: LanguageModel) -> int:
    """The FLOPs of the matrix products in a plain forward and backward pass over 59 moves.

    The optimizer's do not count, and neither does a Mamba's scan. Those that a fused kernel skips,
    such as the masked half of an attention pattern, do.
    """
    products = 0
    for module in model.modules():
        if isinstance(module, nn.Linear | nn.RNNBase):
            products += sum(each.numel() for each in module.parameters() if each.ndim == 2)
        if isinstance(module, Layer):
            products += module.other_products()
    return _FLOPS_PER_PRODUCT * CONTEXT * products
