"""`make gpt`: make games, train a GPT on one GPU and write its bundle, in a given time."""

import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import tyro

from benchmarks.measure import ROOT
from models.runs import Run
from othello.support.cli import clean_exit
from othello.support.errors import notice, require

_FINISHING_SECONDS = 25
"""Set aside for starting train.py, and for bundling and scoring the model."""
_SCORED_GAMES = 5_000
_MAX_BUNDLE_BYTES = 15_000_000


@dataclass(frozen=True)
class Config:
    """Train --preset gpu against the clock. If it beats the bundled GPT, it takes its place.

    Flags that are not listed here go to train.py.
    """

    minutes: float = 9
    """The time for everything, from making the games to writing the bundle."""
    folder: Path = Path("runs/make_gpt")
    """Where the games and the run are kept. A run that is there goes on for the time given."""
    output: Path | None = None
    """The bundle to write. By default othello_gpt.safetensors, in the folder."""
    n_games: int | None = None
    """Games to make. By default the preset's."""
    seed: int = 60
    """Of the games and the model. The bundled models are scored on games of seed 0."""
    device: str = "cuda"
    """Give cpu to rehearse."""


def main(config: Config, train_flags: list[str]) -> None:
    deadline = time.monotonic() + 60 * config.minutes - _FINISHING_SECONDS
    from models.device import choose_device  # loading torch counts towards the time
    from models.pretrained import WEIGHTS

    choose_device(config.device)
    output = config.output or config.folder / "othello_gpt.safetensors"
    require(
        output.resolve() != WEIGHTS.resolve(), "a better model is put there anyway: drop --output"
    )
    data_dir = config.folder / "data"
    run = Run(config.folder / "run")
    shared = ["--preset", "gpu", "--seed", str(config.seed), "--data_dir", str(data_dir)]
    if not data_dir.exists():
        size = ["--n_games", str(config.n_games)] if config.n_games else []
        require(_script("prepare_data.py", *shared, *size), "the games could not be made")
    _train(run, [*shared, "--device", config.device, *train_flags], deadline)
    _bundle(run, output, config.device)


def _script(name: str, *flags: str) -> bool:
    """Run a script in a process of its own, and return whether it succeeded."""
    return subprocess.run([sys.executable, str(ROOT / name), *flags]).returncode == 0


def _train(run: Run, flags: list[str], deadline: float) -> None:
    """Train until the deadline. If compiled code crashes the process, carry on without it."""
    for mode in ([], ["--no_compile"]):
        seconds = _seconds_used(run) + deadline - time.monotonic()
        require(seconds > 0, "no time is left for training: give more --minutes")
        length = ["--max_minutes", f"{seconds / 60:.3f}"]
        if _script("train.py", *flags, *mode, *length, "--run_dir", str(run.path), "--resume"):
            return
        notice("Training failed" if mode else "Training failed, so it goes on in eager mode")
    require(len(run.steps()) > 1, f"{run.path} has no trained checkpoint to bundle")


def _seconds_used(run: Run) -> float:
    """The time on the run's clock at its last checkpoint."""
    from models.tensor_files import read_tensors
    from models.training.checkpoints import STATE

    if not run.steps():
        return 0
    _, record = read_tensors(run.weights(run.resolve_step()).with_name(STATE))
    return record["clock"]["setup_seconds"] + record["clock"]["training_seconds"]


def _bundle(run: Run, output: Path, device: str) -> None:
    """Write the bundle, and score it beside the bundled GPT on the run's validation games."""
    import numpy as np

    from models import evaluate_model, load_model, load_pretrained
    from models.pretrained import WEIGHTS, bundle
    from models.tensor_files import read_tensors

    bundle(run.path, output, half=True)
    size = output.stat().st_size
    print(f"Wrote {output}, {size / 1e6:.1f} MB")

    data = run.training_data()
    assert data is not None
    assert data.val is not None
    games = data.val.take(np.arange(min(_SCORED_GAMES, len(data.val))))
    model = load_model(run.path, device=device)
    model.load_state_dict(read_tensors(output)[0])  # as rounded to half precision
    new = evaluate_model(model, games)
    old = evaluate_model(load_pretrained(device), games)
    for name, scores in (("This model", new), ("The bundled GPT", old)):
        over_floor = scores.loss - scores.loss_floor
        print(f"{name}: {scores.legal_top1:.3%} legal, loss {over_floor:.4f} over its floor")
    is_plain_gpt = model.config.architecture == "transformer"
    is_better = new.loss < old.loss and new.legal_top1 > old.legal_top1
    if is_plain_gpt and is_better and size <= _MAX_BUNDLE_BYTES:
        shutil.copyfile(output, WEIGHTS)
        print(f"It replaces {WEIGHTS}. Measure its figures again for the card, beside that file.")


if __name__ == "__main__":
    with clean_exit():
        main(*tyro.cli(Config, return_unknown_args=True, use_underscores=True))
