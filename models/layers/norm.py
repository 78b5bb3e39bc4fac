"""The normalisation before each part of a block, and before the head."""

from torch import nn

from models.config import ModelConfig

EPSILON = 1e-5


def make_norm(config: ModelConfig, width: int) -> nn.Module:
    """The norm that `--norm` names. Only "layer" has a learned gain and bias."""
    if config.norm == "rms":
        return nn.RMSNorm(width, EPSILON, elementwise_affine=False)
    return nn.LayerNorm(width, EPSILON, elementwise_affine=config.norm == "layer")
