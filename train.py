"""Train a sequence model on the shards of games in a data folder, and save it as a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from models.recipe import CHANGEABLE, Recipe
from models.runs import Run
from othello.support.cli import clean_exit, parse_flags
from othello.support.config import as_given
from othello.support.errors import notice, require


@dataclass(frozen=True, kw_only=True)
class TrainConfig(Recipe):
    """Train a sequence model to predict the next Othello move. Works under torchrun too."""

    resume: bool = False
    """Resume the run in --run_dir from its last checkpoint, with its saved settings."""


def configure(**flags: Any) -> TrainConfig:
    """The config that these flags give. A resumed run's settings start from its `config.json`."""
    given = as_given(flags)
    base: dict[str, Any] = {}
    if given.get("resume") is True:
        require(given.get("run_dir"), "--resume needs --run_dir")
        folder = Path(given["run_dir"])
        # A job that was killed before it wrote anything is restarted with its whole command line.
        # That has settings which a plain resume would not give, so the run can start afresh.
        plain_resume_settings = CHANGEABLE - {"data_dir"}
        describes_new_run = any(name not in plain_resume_settings for name in given)
        if describes_new_run and not Run(folder).exists():
            notice(f"{folder} holds no run yet: starting one")
            flags["resume"] = False
        else:
            base = TrainConfig.checked(Run.open(folder).settings(), folder / "config.json")
            base["data_dir"] = None  # the run finds its data by fingerprint, also after a move
    config = TrainConfig.load(base=base, **flags)
    config.note_unused(flags)
    return config


def run(config: TrainConfig) -> Run:
    """Train as `config` says, and return the run."""
    # This module loads torch, which --help should not wait for.
    from models.training.session import train_run

    return train_run(config, resume=config.resume)


def main(argv: Sequence[str] | None = None) -> None:
    with clean_exit():
        run(configure(**parse_flags(TrainConfig, argv)))


if __name__ == "__main__":
    main()
