"""A TopK sparse autoencoder (Gao et al., arXiv 2406.04093), with no auxiliary loss."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models import Trainer, TrainerConfig
from models.training.loggers import Progress
from probing.analyses.sae.activations import AT_ONCE, Activations, ActivationStream
from probing.analyses.sae.config import AutoencoderConfig


class Autoencoder(nn.Module):
    """It takes and gives raw activations. `sample` sets the centre and the scale."""

    centre: Tensor
    scale: Tensor

    def __init__(self, sample: Tensor, n_features: int, k: int, seed: int = 0) -> None:
        super().__init__()
        self.k, generator = k, torch.Generator().manual_seed(seed % 2**64)
        start = F.normalize(torch.randn(n_features, sample.shape[1], generator=generator))
        self.encoder, self.decoder = nn.Parameter(start * 0.5), nn.Parameter(start)
        self.encoder_bias = nn.Parameter(torch.zeros(n_features))
        self.register_buffer("centre", sample.mean(dim=0).cpu())
        self.register_buffer(
            "scale", sample.var(dim=0, correction=0).sum().sqrt().clamp(min=1e-12).cpu()
        )
        self.decoder_bias = nn.Parameter(torch.zeros(sample.shape[1]))

    def encode(self, x: Tensor) -> Tensor:
        """(..., D) to (..., n_features)."""
        values, chosen = self._top((x - self.centre) / self.scale)
        return values.new_zeros(*x.shape[:-1], len(self.decoder)).scatter(-1, chosen, values)

    def decode(self, features: Tensor) -> Tensor:
        return (features @ F.normalize(self.decoder) + self.decoder_bias) * self.scale + self.centre

    def forward(self, x: Tensor) -> Tensor:
        """The squared error of (n, D), summed, in units of the variance."""
        x = (x - self.centre) / self.scale
        values, chosen = self._top(x)
        rebuilt = F.embedding_bag(
            chosen, F.normalize(self.decoder), per_sample_weights=values, mode="sum"
        )
        return (rebuilt + self.decoder_bias - x).square().sum()

    def _top(self, x: Tensor) -> tuple[Tensor, Tensor]:
        values, chosen = F.linear(x, self.encoder, self.encoder_bias).topk(self.k, sorted=False)
        return values.relu(), chosen


def fit_autoencoder(
    activations: Activations, games: np.ndarray, config: AutoencoderConfig, seed: int
) -> Autoencoder:
    found = Autoencoder(activations(games[: 4 * AT_ONCE]), config.n_features, config.k, seed)
    found.to(device := activations.model.device)
    loop = TrainerConfig(
        max_steps=config.sae_steps,
        batch_size=config.sae_batch_size,
        warmup_steps=50,
        decay_fraction=0.5,
        eval_interval=config.sae_steps,
        eval_iters=4,
        seed=seed,
        device=str(device),
        dtype="float32",
    )
    weights, biases = [found.encoder, found.decoder], [found.encoder_bias, found.decoder_bias]
    groups: Any = [{"params": weights}, {"params": biases, "lr": 0.1 * config.sae_lr}]
    optimizer = torch.optim.Adam(groups, config.sae_lr, betas=(0.9, 0.99), fused=True)
    stream = ActivationStream(activations, games, seed)
    with torch.enable_grad():
        Trainer(found, optimizer, _loss, stream, config=loop, callbacks=[Progress()]).fit()
    return found.eval().requires_grad_(False)


def _loss(autoencoder: nn.Module, batch: Sequence[Tensor]) -> tuple[Tensor, int]:
    return autoencoder(batch[0]), len(batch[0])
