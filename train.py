"""shards -> a trained model"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from models.recipe import CHANGEABLE, Recipe
from models.runs import Run
from othello.support.cli import clean_exit, parse_flags
from othello.support.config import read_settings
from othello.support.errors import notice, require


@dataclass(frozen=True, kw_only=True)
class TrainConfig(Recipe):
    """Train a sequence model to predict the next Othello move. Works under torchrun too."""

    resume: bool = False
    """Carry on the run in --run_dir, with its own settings, from its last checkpoint."""


def configure(**flags: Any) -> TrainConfig:
    """The settings that these flags give. Those of a resumed run start from its `config.json`."""
    from_file = read_settings(Path(flags["config"])) if flags.get("config") else {}
    given, base = from_file | flags, {}
    if given.get("resume") is True:
        require(given.get("run_dir"), "--resume needs --run_dir")
        folder = Path(given["run_dir"])
        # A job that was killed before it wrote anything comes back as its whole command line.
        if not Run(folder).exists() and given.keys() - (CHANGEABLE - {"data_dir"}):
            notice(f"{folder} holds no run yet: starting one")
            flags["resume"] = False
        else:
            base = TrainConfig.checked(Run.open(folder).settings(), folder / "config.json")
            base["data_dir"] = None  # the run finds its data by fingerprint, also after a move
    config = TrainConfig.load(base=base, **flags)
    config.note_unused(flags)
    return config


def run(config: TrainConfig) -> Run:
    from models.training.session import train_run

    return train_run(config, resume=config.resume)


def main(argv: Sequence[str] | None = None) -> None:
    with clean_exit():
        run(configure(**parse_flags(TrainConfig, argv)))


if __name__ == "__main__":
    main()
