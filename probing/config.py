"""The settings of activation dumps and of probes."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from models.runs import Step
from othello.support.config import Settings
from othello.support.errors import require
from probing.targets import target_named

ProbeKind = Literal["linear", "mlp"]
DEFAULT_GAMES = 2000
PHASES = {"opening": (1, 20), "middle": (21, 40), "end": (41, 59)}
"""The least and the most moves that have been played."""


@dataclass(frozen=True, kw_only=True)
class ProbeConfig(Settings):
    """Which probes to fit, and how."""

    layer: tuple[int, ...] = ()
    """The layers: L is the stream after block L, and 0 the embeddings. By default, all."""
    target: tuple[str, ...] = ("mine_yours", "black_white")
    """What the probes read: mine_yours, black_white, parity, flipped, legal, frontier, to_play."""
    probe: tuple[ProbeKind, ...] = ("linear",)
    """Linear, or with one hidden ReLU layer."""
    held_out: float = 0.2
    """Share of games, never of positions, kept for scoring: a game's positions are much alike."""
    probe_steps: int = 600
    """Adam steps for each probe."""
    probe_batch_size: int = 1024
    """Positions in each of those steps."""
    probe_hidden: int = 128
    """The width of an MLP probe's hidden layer."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(1, "probe_steps", "probe_batch_size", "probe_hidden")
        self.at_least(0, "layer")
        require(
            0 < self.held_out < 1, f"--held_out must be above 0 and below 1, not {self.held_out}"
        )
        require(self.target and self.probe, "--target and --probe each need at least one name")
        for name in self.target:
            target_named(name)

    def n_fitting(self, n_games: int) -> int:
        """How many games, from the first, are fitted on. They are in a random order already."""
        require(n_games >= 2, "probing needs two games or more: some to fit on, and some to score")
        return n_games - min(max(1, round(n_games * self.held_out)), n_games - 1)


def choose_layers(asked: Iterable[int], layers: range) -> list[int]:
    """Those that were asked for, or else all."""
    for layer in (asked := sorted(set(asked))):
        require(
            layer in layers, f"--layer {layer}: this model's layers are {layers[0]} to {layers[-1]}"
        )
    return asked or list(layers)


@dataclass(frozen=True, kw_only=True)
class AnalysisConfig(Settings):
    """The settings of every script that studies a run."""

    load_dir: Path | None = None
    """The run. By default, the newest in runs/."""
    step: Step = "last"
    """The checkpoint: a step, the last one, or the best by validation loss."""
    data_dir: Path | None = None
    """Take the games from this folder's val/, and not from the run's own data."""
    tag: str | None = None
    """Keep this analysis apart, under analyses/TAG in the run."""
    seed: int = 0
    """Decides every random choice."""
    device: str = "auto"
    """auto, cpu, cuda, cuda:N or mps."""
