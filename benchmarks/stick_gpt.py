"""`stick_gpt`'s quality at each length of training, and what its training costs on the CPU."""

import re
from pathlib import Path

import torch
import tyro

from benchmarks.measure import ROOT, print_header, print_row, run_python
from benchmarks.quality import TITLES, best_probe, model_free_controls, quality
from benchmarks.speedrun import flops_per_game, peak_flops
from models import load_model
from models.device import choose_dtype
from models.pretrained import pretrained_run
from models.runs import Run
from probing.games import held_out_games

RUNS = {
    "short": "--architecture stick_gpt --max_steps 2000",
    "preset": "--preset stick_gpt",
}


def train(run: Run, flags: str, seed: int) -> None:
    """The time is that of the whole command: start-up, compiling, evaluations and checkpoints."""
    shared = "--seed", seed, "--data_dir", run.path.with_name(f"{run.path.name}_data")
    run_python("prepare_data.py", *shared, "--overwrite")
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


def main(
    names: tuple[str, ...] = (*RUNS, "bundled"),
    seed: int = 0,
    folder: Path = ROOT / "runs/stick_gpt_benchmark",
) -> None:
    """Runs that are already in the folder are scored, and not trained again. The bundled model is
    scored at each of its checkpoints."""
    for name in names:
        run = Run(folder.resolve() / f"{name}_{seed}")
        if name == "bundled":
            pretrained_run(run.path, "stick_gpt")
            score(run, run.steps()[1:], seed)
            continue
        if not run.exists():
            train(run, RUNS[name], seed)
        score(run, run.steps()[-1:], seed)


if __name__ == "__main__":
    tyro.cli(main)
