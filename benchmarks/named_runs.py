"""Trains named runs on the CPU, with their costs, and scores them beside their controls."""

import re

import torch

from benchmarks.measure import print_header, print_row, run_python
from benchmarks.quality import TITLES, best_probe, model_free_controls, quality
from benchmarks.speedrun import flops_per_game, peak_flops
from models import load_model
from models.device import choose_dtype
from models.pretrained import pretrained_run
from models.runs import Run
from probing.games import held_out_games

_N_GAMES = 1_500_000
"""Enough for none of these runs to repeat a game."""


def train(run: Run, flags: str, seed: int) -> None:
    """The time is that of the whole command: start-up, compiling, evaluations and checkpoints."""
    shared = "--seed", seed, "--data_dir", run.path.with_name(f"{run.path.name}_data")
    run_python("prepare_data.py", *shared, "--n_games", _N_GAMES, "--overwrite")
    dtype = choose_dtype("auto", torch.device("cpu"))
    peak_before = peak_flops(dtype)
    usage = run_python(
        "train.py", *flags.split(), *shared, "--run_dir", run.path, "--device", "cpu"
    )
    peak = (peak_before + peak_flops(dtype)) / 2
    flops = flops_per_game(load_model(run.path)) * run.metrics()[-1]["examples"] / usage.seconds
    speed = re.findall(r"([\d,]+) examples/s", usage.output)[-1]
    print(
        f"\n`{flags}`: {usage.seconds:.0f} s, {speed} games/s, {usage.peak_mb:.0f} MB, and "
        f"{flops / peak:.0%} of the matrix-multiply peak in {dtype} ({peak / 1e9:.0f} GFLOP/s)"
    )


def score(run: Run, steps: list[int], seed: int) -> None:
    games = held_out_games(run, 5000, seed).games
    batch_size = run.record()["settings"]["batch_size"]
    print_header("Run", "Games", *TITLES)
    for step in steps:
        scores = quality(load_model(run.path, step), games)
        print_row(run.path.name, f"{step * batch_size:,}", *scores.cells())
    print(
        f"\nControls: {model_free_controls(games)}, "
        f"untrained {best_probe(load_model(run.path, 0), games):.2%}"
    )


def train_and_score(run: Run, flags: str, seed: int) -> None:
    """A run that is already there is scored, and not trained again."""
    if not run.exists():
        train(run, flags, seed)
    score(run, run.steps()[-1:], seed)


def score_bundled(run: Run, name: str, seed: int) -> None:
    """Score a bundled model at each of its checkpoints."""
    pretrained_run(run.path, name)
    score(run, run.steps()[1:], seed)
