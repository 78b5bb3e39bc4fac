"""Trains named runs on the CPU, with their costs, and scores them beside their controls."""

import re
from pathlib import Path

import torch

from benchmarks.measure import print_header, print_row, run_python
from benchmarks.quality import TITLES, best_probe, control_scores, quality
from benchmarks.speedrun import peak_flops
from models import load_model
from models.cost import flops_per_game
from models.device import choose_dtype
from models.runs import Run
from othello.support.storage import read_json, write_json
from probing.games import held_out_games

_N_GAMES = 1_500_000
"""Enough for none of these runs to repeat a game."""
_RECORD = "benchmark.json"


def print_runs(runs: list[tuple[str, int]], folder: Path) -> None:
    """A table with a row for each pair of `train.py`'s flags and a seed.

    A run that the folder already has is not trained or scored again.
    """
    print_header(
        *("`train.py`", "Seed", "Games", "Seconds", "Peak MB", "% of matrix peak"),
        *(*TITLES, "Neighbourhood %", "Transcript %", "Untrained %"),
    )
    for flags, seed in runs:
        run = Run(folder.resolve() / "_".join([*re.findall(r"\w+", flags), str(seed)]))
        file = run.path / _RECORD
        if not file.exists():
            write_json(file, {"cost": _train(run, flags, seed)})
        record = read_json(file)
        if "scores" not in record:
            record["scores"] = _score(run, seed)
            write_json(file, record)
        games = run.metrics()[-1]["examples"]
        print_row(f"`{flags}`", seed, f"{games:,}", *record["cost"], *record["scores"])


def _train(run: Run, flags: str, seed: int) -> list[str]:
    """The time is that of the whole command: start-up, compiling, evaluations and checkpoints."""
    shared = "--seed", seed, "--data_dir", run.path.with_name(f"{run.path.name}_data")
    run_python("prepare_data.py", *shared, "--n_games", _N_GAMES, "--overwrite")
    dtype = choose_dtype("auto", torch.device("cpu"))
    peak_before = peak_flops(dtype)
    usage = run_python(
        "train.py", *flags.split(), *shared, "--run_dir", run.path, "--device", "cpu"
    )
    peak = (peak_before + peak_flops(dtype)) / 2
    model = load_model(run.path)
    flops = flops_per_game(model) * run.metrics()[-1]["examples"] / usage.seconds
    is_float32 = model.config.architecture == "latch"  # whatever the CPU has
    share = "" if is_float32 else f"{100 * flops / peak:.0f}"
    return [f"{usage.seconds:,.0f}", f"{usage.peak_mb:.0f}", share]


def _score(run: Run, seed: int) -> list[str]:
    games = held_out_games(run, 5000, seed).games
    controls = control_scores(games)
    untrained = best_probe(load_model(run.path, 0), games)
    shares = controls["neighbourhood"], controls["transcript"], untrained
    return [*quality(load_model(run.path), games).cells(), *(f"{100 * x:.2f}" for x in shares)]
