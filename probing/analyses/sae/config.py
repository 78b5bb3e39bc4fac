"""The settings of a sparse autoencoder."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from othello.support.config import Settings
from othello.support.errors import require
from probing.config import AnalysisConfig

if TYPE_CHECKING:
    pass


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


@dataclass(frozen=True, kw_only=True)
class SaeConfig(AutoencoderConfig, AnalysisConfig):
    """Train a sparse autoencoder on a layer, and score its coverage and board reconstruction."""

    layer: int | None = None
    """By default, the one three quarters of the way up."""
    n_games: int = 4000
    """Held-out games in all. Those that are not scored are trained on."""
    n_scored: int = 1000
    """Games to score, and at most half of all. As many of the others choose the thresholds."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(2, "n_games")
        self.at_least(1, "n_scored")
        self.at_least(0, "layer")
