"""What can be read from a model's layers."""

from dataclasses import dataclass

from othello.errors import require
from othello.held_out import AnalysisConfig
from othello.lazy import deferred
from probing.analyses.probes.saved import PROBES, beside_controls
from probing.analysis import Analysis
from probing.config import ProbeConfig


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


ANALYSIS = Analysis(
    "probes",
    TrainProbeConfig,
    measure=deferred(f"{__name__}.measure", "measure"),
    present=deferred(f"{__name__}.present", "present"),
    announce=deferred(f"{__name__}.present", "announce"),
    missing=deferred(f"{__name__}.present", "missing"),
    recap=deferred(f"{__name__}.present", "recap"),
    stage=lambda config: vars(ProbeConfig.taken_from(config)) | {"checkpoints": config.checkpoints},
    tabulate=beside_controls,
    title="Reading the board",
    command="probe",
    layout=PROBES,
    save=deferred(f"{__name__}.save", "save"),
    tables="best_probes|probes(_by_(layer|move|square|phase))?|probe_transfer",
)
