"""The settings of `train_probe.py`, and of scoring its saved probes elsewhere."""

from dataclasses import dataclass

from models.runs import Step
from othello.support.errors import require
from probing.config import AnalysisConfig, ProbeConfig, ProbeKind

_FITTING = (
    *("held_out", "probe_steps", "probe_batch_size", "probe_hidden"),
    *("checkpoints", "layer_by_step"),
)


@dataclass(frozen=True, kw_only=True)
class TrainProbeConfig(ProbeConfig, AnalysisConfig):
    """Fit probes that read the board from a model's layers, and score them on held-out games."""

    stream: bool = False
    """Compute the activations as they are needed, with no dump on disk."""
    total_games: int | None = None
    """With --stream: the games to use, 2,000 by default. Without it, the dump decides."""
    checkpoints: int = 0
    """Also probe the best layer in up to this many earlier checkpoints, evenly spaced."""
    layer_by_step: bool = False
    """Probe every --layer in the earlier checkpoints, for a map of layer by step. All are probed,
    unless --checkpoints gives a number."""
    refit: bool = True
    """With --no_refit, fit nothing: score the saved probes and their controls on --data_dir."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(2, "total_games")
        self.at_least(0, "checkpoints")
        require(
            self.stream or not self.refit or self.total_games is None,
            "--total_games goes with --stream; for a dump, give it to create_data_probing.py",
        )
        unused = [
            f"--{name}"
            for name in _FITTING
            if getattr(self, name) != getattr(TrainProbeConfig, name)
        ]
        require(
            self.refit or not unused, f"--no_refit fits no probe: leave out {', '.join(unused)}"
        )

    def to_transfer(self) -> "TransferConfig":
        """What --no_refit asks for. The default targets and kinds stand for all the saved ones."""
        defaults = [
            name
            for name in ("target", "probe")
            if getattr(self, name) == getattr(ProbeConfig, name)
        ]
        n_games = self.total_games or TransferConfig.n_games
        return TransferConfig.taken_from(self, n_games=n_games, **dict.fromkeys(defaults, ()))


@dataclass(frozen=True, kw_only=True)
class TransferConfig(AnalysisConfig):
    """Score the saved probes and their controls on other games, or in another checkpoint."""

    from_step: Step | None = None
    """The checkpoint that the probes were fitted on. By default, --step."""
    layer: tuple[int, ...] = ()
    """The probes' layers. By default, all that are saved."""
    target: tuple[str, ...] = ()
    """The probes' targets. By default, all that are saved."""
    probe: tuple[ProbeKind, ...] = ()
    """The kinds of probe. By default, all that are saved."""
    n_games: int = 1000
    """Games to score on."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(2, "n_games")
