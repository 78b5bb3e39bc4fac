"""The settings of probes, and the settings that every analysis of a run shares."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from models.runs import Step
from othello.support.config import Groups, Settings
from othello.support.errors import require
from probing.targets import target_named

ProbeKind = Literal["linear", "mlp"]
DEFAULT_GAMES = 2000
FEWEST_POSITIONS = 20_000
"""With fewer positions to fit on, no lead is judged. `benchmarks.convergence` shows why."""
PHASES = {"opening": (1, 20), "middle": (21, 40), "end": (41, 59)}
"""The phases of a game: the first and the last move number of each, counted from 1."""


@dataclass(frozen=True, kw_only=True)
class ProbeConfig(Settings):
    """Which probes to fit, and how."""

    GROUPS: ClassVar[Groups] = {
        "probe": (
            *("layer", "target", "probe", "held_out"),
            *("probe_steps", "probe_batch_size", "probe_hidden"),
        )
    }

    layer: tuple[int, ...] = ()
    """Layers to probe (default: all). L is the residual stream after block L; 0, the embeddings."""
    target: tuple[str, ...] = ("mine_yours", "black_white")
    """Labels to predict: mine_yours, black_white, parity, flipped, legal, frontier, to_play."""
    probe: tuple[ProbeKind, ...] = ("linear",)
    """Kinds of probe: linear, or mlp, which has one hidden ReLU layer."""
    held_out: float = 0.2
    """Share of the games in the test split. The split is by game, never by position, because the
    positions of one game are much alike."""
    probe_steps: int | None = None
    """Number of Adam steps for each probe and control. By default, until each has converged."""
    probe_batch_size: int = 1024
    """Number of positions in each Adam step."""
    probe_hidden: int = 128
    """Width of an MLP probe's hidden layer."""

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
        """The size of the train split, which is the first games: their order is random already.

        Each split gets at least one game.
        """
        require(n_games >= 2, "probing needs two games or more: some to fit on, and some to score")
        n_scoring = max(1, round(n_games * self.held_out))
        return n_games - min(n_scoring, n_games - 1)


def choose_layers(asked: Iterable[int], layers: range) -> list[int]:
    """The `asked` layers, sorted and without repeats, or all `layers` if none was asked for."""
    chosen = sorted(set(asked))
    if not chosen:
        return list(layers)
    for layer in chosen:
        require(
            layer in layers, f"--layer {layer}: this model's layers are {layers[0]} to {layers[-1]}"
        )
    return chosen


@dataclass(frozen=True, kw_only=True)
class AnalysisConfig(Settings):
    """The settings shared by every script that analyses a run."""

    GROUPS: ClassVar[Groups] = {"run": ("load_dir", "step", "data_dir", "tag", "seed", "device")}

    load_dir: Path | None = None
    """The run's folder. By default, the newest run in runs/."""
    step: Step = "last"
    """The checkpoint: a step number, last, or best (by validation loss)."""
    data_dir: Path | None = None
    """Take the games from this data folder's val/, instead of the run's validation games."""
    tag: str | None = None
    """Keep this analysis's files separate, under analyses/TAG in the run's folder."""
    seed: int = 0
    """Seed for every random choice."""
    device: str = "auto"
    """Device to run the model on: auto, cpu, cuda, cuda:N or mps."""
