"""The settings of a sparse autoencoder, and of `analyze.py sae`."""

from dataclasses import dataclass

from othello.support.capacity import require_memory
from othello.support.config import Settings
from othello.support.errors import require
from probing.config import AnalysisConfig

_BYTES_PER_FLOAT = 4
_MAX_STEPS = 10**12


@dataclass(frozen=True, kw_only=True)
class AutoencoderConfig(Settings):
    """The autoencoder's size, and how it is trained."""

    n_features: int = 512
    """Number of features in the autoencoder's dictionary."""
    k: int = 32
    """The most features that can be active at one position."""
    sae_steps: int = 3000
    """Number of Adam steps."""
    sae_batch_size: int = 256
    """Number of positions in each training batch."""
    sae_lr: float = 0.007
    """The peak learning rate."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(1, "n_features", "k", "sae_steps", "sae_batch_size")
        self.at_least(0, "sae_lr")
        require(self.k <= self.n_features, f"--k {self.k} is over --n_features {self.n_features}")
        require(self.sae_steps <= _MAX_STEPS, f"--sae_steps must be at most {_MAX_STEPS:,}")
        require_memory(
            _BYTES_PER_FLOAT * self.sae_batch_size * self.n_features,
            f"{self.n_features:,} features of {self.sae_batch_size:,} positions",
            "Lower --n_features or --sae_batch_size.",
        )


@dataclass(frozen=True, kw_only=True)
class SaeConfig(AutoencoderConfig, AnalysisConfig):
    """Train a sparse autoencoder on a layer, and score its coverage and board reconstruction."""

    layer: int | None = None
    """The layer to encode. By default, the layer three quarters of the way through the model."""
    n_games: int = 4000
    """Total number of held-out games. The autoencoder trains on all but the test games."""
    n_scored: int = 1000
    """Number of test games, capped at half of all the games. The thresholds are chosen on the same
    number of training games."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(2, "n_games")
        self.at_least(1, "n_scored")
        self.at_least(0, "layer")
