"""The settings of a sparse autoencoder."""

from dataclasses import dataclass

from othello.config import Settings
from othello.errors import require


@dataclass(frozen=True, kw_only=True)
class AutoencoderConfig(Settings):
    """Its size, and its training."""

    n_features: int = 512
    """The size of its dictionary."""
    k: int = 32
    """The most features that are active at one position."""
    sae_steps: int = 3000
    """Adam steps."""
    sae_batch_size: int = 256
    """Positions in each of those steps."""
    sae_lr: float = 0.007
    """The peak learning rate."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(1, "n_features", "k", "sae_steps", "sae_batch_size")
        self.at_least(0, "sae_lr")
        require(self.k <= self.n_features, f"--k {self.k} is over --n_features {self.n_features}")
