"""model -> (activations, boards) .npy pairs"""

from collections.abc import Sequence
from dataclasses import dataclass

from models.runs import Run
from othello.support.cli import clean_exit, parse_flags
from probing.config import DEFAULT_GAMES, AnalysisConfig, choose_layers
from probing.dump import FOLDER, Dump
from probing.games import held_out_games


@dataclass(frozen=True, kw_only=True)
class DumpConfig(AnalysisConfig):
    """Save a model's activations on held-out games, with the boards that they should hold."""

    layer: tuple[int, ...] = ()
    """The layers: L is the stream after block L, and 0 the embeddings. By default, all."""
    total_games: int = DEFAULT_GAMES
    """Games to dump, for fitting and scoring together."""
    batch_size: int = 250
    """Games in each forward pass and each file."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(1, "total_games", "batch_size")


def run(config: DumpConfig) -> Dump:
    from models.checkpoint import model_config
    from probing.activations import write_dump

    trained = Run.open(config.load_dir)
    path, step = trained.analysis_dir(config.tag) / FOLDER, trained.resolve_step(config.step)
    layers = choose_layers(config.layer, range(model_config(trained).n_layers + 1))
    held_out = held_out_games(trained, config.total_games, config.seed, config.data_dir)
    dump = write_dump(
        path,
        trained,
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
