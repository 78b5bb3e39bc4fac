"""The settings of `train_probe.py`."""

from dataclasses import dataclass

from othello.support.errors import require
from probing.config import AnalysisConfig, ProbeConfig


@dataclass(frozen=True, kw_only=True)
class TrainProbeConfig(ProbeConfig, AnalysisConfig):
    """Fit probes that read the board from a model's layers, and score them on held-out games."""

    stream: bool = False
    """Compute the activations as they are needed, with no dump on disk."""
    total_games: int | None = None
    """With --stream: the games to use, 2,000 by default. Without it, the dump decides."""
    checkpoints: int = 0
    """Also probe the best layer in up to this many earlier checkpoints, evenly spaced."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(2, "total_games")
        self.at_least(0, "checkpoints")
        require(
            self.stream or self.total_games is None,
            "--total_games goes with --stream; for a dump, give it to create_data_probing.py",
        )
