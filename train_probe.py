"""pairs -> probes, accuracy table and plot"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from othello.cli import clean_exit, parse_flags
from othello.errors import require
from othello.held_out import AnalysisConfig
from othello.runs import Run
from probing.config import DEFAULT_GAMES, ProbeConfig
from probing.report.table import probe_table
from probing.results import FIGURE, PROBES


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


def run(config: TrainProbeConfig) -> dict[str, Any]:
    from models.device import keep_freed_memory
    from probing import study
    from probing.report.figures import accuracy_figure, save_figure

    keep_freed_memory()
    trained, probes = Run.open(config.load_dir), ProbeConfig.taken_from(config)
    if config.stream:
        material = study.from_model(trained, config, probes, config.total_games or DEFAULT_GAMES)
    else:
        material = study.from_dump(trained, config, probes)
    results = study.run_study(trained, material, config, probes, config.checkpoints)
    folder = trained.analysis_dir(config.tag)
    save_figure(accuracy_figure(results, material.step), folder / FIGURE)
    print(probe_table(results, material.step))
    print(f"\nWrote {folder / PROBES} and {folder / FIGURE}.png")
    return results


def main(argv: Sequence[str] | None = None) -> None:
    with clean_exit():
        run(TrainProbeConfig.load(**parse_flags(TrainProbeConfig, argv)))


if __name__ == "__main__":
    main()
