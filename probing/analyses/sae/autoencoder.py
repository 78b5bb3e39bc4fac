"""A TopK sparse autoencoder (Gao et al., arXiv 2406.04093), trained with no auxiliary loss."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models import Trainer, TrainerConfig
from models.training.loggers import Progress
from models.training.trainer import NonFiniteError
from probing.analyses.sae.activations import AT_ONCE, Activations, ActivationStream, StreamIndices
from probing.analyses.sae.config import AutoencoderConfig

_N_SAMPLE_GAMES = 4 * AT_ONCE
"""How many games estimate the activations' centre and scale."""
_INITIAL_ENCODER_SCALE = 0.5
"""The encoder is initialised to this multiple of the decoder."""
_BIAS_LR_FACTOR = 0.1


class Autoencoder(nn.Module):
    """Encodes raw activations as at most `k` active features, and decodes them to raw activations.

    Inside, activations are standardised by the mean and the total variance of `sample` (n, D).
    """

    centre: Tensor
    scale: Tensor

    def __init__(self, sample: Tensor, n_features: int, k: int, seed: int = 0) -> None:
        super().__init__()
        self.k = k
        width = sample.shape[1]
        generator = torch.Generator().manual_seed(seed % 2**64)
        directions = F.normalize(torch.randn(n_features, width, generator=generator))
        self.encoder = nn.Parameter(directions * _INITIAL_ENCODER_SCALE)
        self.decoder = nn.Parameter(directions)
        self.encoder_bias = nn.Parameter(torch.zeros(n_features))
        self.decoder_bias = nn.Parameter(torch.zeros(width))

        total_variance = sample.var(dim=0, correction=0).sum()
        self.register_buffer("centre", sample.mean(dim=0).cpu())
        self.register_buffer("scale", total_variance.sqrt().clamp(min=1e-12).cpu())

    def encode(self, x: Tensor) -> Tensor:
        """Activations (..., D) to features (..., n_features), of which at most `k` are not 0."""
        values, indices = self._top_k(self._standardise(x))
        features = values.new_zeros(*x.shape[:-1], len(self.decoder))
        return features.scatter(-1, indices, values)

    def decode(self, features: Tensor) -> Tensor:
        """Features (..., n_features) to activations (..., D)."""
        return (features @ F.normalize(self.decoder) + self.decoder_bias) * self.scale + self.centre

    def forward(self, x: Tensor) -> Tensor:
        """The summed squared error of autoencoding `x` (n, D), in units of the total variance."""
        x = self._standardise(x)
        values, indices = self._top_k(x)
        # This adds up only the k active directions, where `decode` multiplies by all of them.
        reconstruction = F.embedding_bag(
            indices, F.normalize(self.decoder), per_sample_weights=values, mode="sum"
        )
        return (reconstruction + self.decoder_bias - x).square().sum()

    def _standardise(self, x: Tensor) -> Tensor:
        return (x - self.centre) / self.scale

    def _top_k(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The values and the indices (..., k) of the largest features of standardised inputs."""
        values, indices = F.linear(x, self.encoder, self.encoder_bias).topk(self.k, sorted=False)
        return values.relu(), indices


def fit_autoencoder(
    activations: Activations, games: np.ndarray, config: AutoencoderConfig, seed: int
) -> Autoencoder:
    """Train an autoencoder on the games' activations. It is returned frozen, in eval mode."""
    device = activations.model.device
    sample_games = games[:_N_SAMPLE_GAMES]
    autoencoder = Autoencoder(activations(sample_games), config.n_features, config.k, seed)
    autoencoder.to(device)

    trainer_config = TrainerConfig(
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
    weights = [autoencoder.encoder, autoencoder.decoder]
    biases = [autoencoder.encoder_bias, autoencoder.decoder_bias]
    groups: Any = [{"params": weights}, {"params": biases, "lr": _BIAS_LR_FACTOR * config.sae_lr}]
    optimizer = torch.optim.Adam(groups, config.sae_lr, betas=(0.9, 0.99), fused=True)
    stream = ActivationStream(activations, games, seed)
    trainer = Trainer(
        autoencoder,
        optimizer,
        partial(_loss, stream),
        StreamIndices(stream),
        config=trainer_config,
        callbacks=[Progress()],
    )
    try:
        with torch.enable_grad():
            trainer.fit()
    except NonFiniteError:  # its advice is for train.py's flags
        raise NonFiniteError(
            f"the autoencoder's training diverged at step {trainer.step}. Try a lower --sae_lr "
            f"than {config.sae_lr:g}."
        ) from None
    return autoencoder.eval().requires_grad_(False)


def _loss(
    stream: ActivationStream, autoencoder: nn.Module, batch: Sequence[Tensor]
) -> tuple[Tensor, int]:
    """The summed loss at a batch of the stream's indices, and the number of those positions."""
    (x,) = stream.batch(batch[0].cpu().numpy())
    return autoencoder(x), len(x)
