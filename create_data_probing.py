"""Runs a model on held-out games, and saves (activations, boards) pairs as .npy files."""

from collections.abc import Sequence
from dataclasses import dataclass

from models.runs import Run
from othello.support.cli import clean_exit, parse_flags
from probing.config import DEFAULT_GAMES, AnalysisConfig, choose_layers
from probing.dump import FOLDER, Dump
from probing.games import held_out_games


@dataclass(frozen=True, kw_only=True)
class DumpConfig(AnalysisConfig):
    """Save a model's activations on held-out games, with the true board after each move."""

    layer: tuple[int, ...] = ()
    """Layers to dump (default: all). L is the residual stream after block L; 0, the embeddings."""
    total_games: int = DEFAULT_GAMES
    """Number of games to dump, for the probes' train and test splits together."""
    batch_size: int = 250
    """Number of games in each file, and the most in a forward pass."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(1, "total_games", "batch_size")


def run(config: DumpConfig) -> Dump:
    """Write the dump that `config` describes into the run's folder, and return it."""
    from models.checkpoint import model_config
    from probing.dump_writer import write_dump

    training_run = Run.open(config.load_dir)
    path = training_run.analysis_dir(config.tag) / FOLDER
    step = training_run.resolve_step(config.step)
    n_layers = model_config(training_run).n_layers
    layers = choose_layers(config.layer, range(n_layers + 1))
    held_out = held_out_games(training_run, config.total_games, config.seed, config.data_dir)
    dump = write_dump(
        path,
        training_run,
        step,
        held_out,
        layers,
        batch_size=config.batch_size,
        device=config.device,
    )
    print(f"Wrote layers {layers} of step {step} on {len(held_out.games):,} games to {path}")
    return dump


def main(argv: Sequence[str] | None = None) -> None:
    with clean_exit():
        run(DumpConfig.load(**parse_flags(DumpConfig, argv)))


if __name__ == "__main__":
    main()
