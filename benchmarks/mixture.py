"""Mixtures of rules: alpha after a short training, and how long `analyze.py mixture` takes.

The speed of generating mixed games is in `benchmarks.data`.
"""

import math
from pathlib import Path
from typing import get_args

import tyro

from benchmarks.measure import ROOT, print_header, print_row, run_python
from models.recipe import Recipe
from models.runs import Run
from othello.engine.rules import VariantName
from probing.analyses.mixture.saved import MIXTURE
from probing.result_file import Row
from probing.store import Store


def main(
    presets: tuple[str, ...] = ("latch",),
    variants: tuple[VariantName, ...] = get_args(VariantName),
    n_games: int = 96_000,
    folder: Path = ROOT / "runs/mixture_benchmark",
) -> None:
    """Each preset is trained on `n_games` games of each mixture, unless its run is in the folder.

    The seconds are those of the analysis's whole command, with its default settings.
    """
    print_header("Preset", "Mixed with", "Games seen", "Alpha", "Untrained", "Seconds", "Peak MB")
    for preset in presets:
        batch_size = Recipe.load(preset).batch_size
        steps = math.ceil(n_games / batch_size)
        for variant in variants:
            run = folder.resolve() / f"{preset}_{variant}_{steps}"
            if steps not in Run(run).steps():
                _train(run, preset, variant, steps, n_games)
            usage = run_python("analyze.py", "mixture", "--load_dir", run)
            row = Store(Run(run)).read(MIXTURE)[-1]
            alphas = _with_interval(row, "alpha"), _with_interval(row, "untrained_alpha")
            cost = f"{usage.seconds:.0f}", f"{usage.peak_mb:.0f}"
            print_row(preset, variant, f"{steps * batch_size:,}", *alphas, *cost)


def _train(run: Path, preset: str, variant: VariantName, steps: int, n_games: int) -> None:
    """The folder has enough games for training to repeat none, and for the analysis."""
    data = run.parent / f"data_{variant}_{n_games}"
    if not data.exists():
        size = "--n_games", 2 * n_games + 120_000
        run_python("prepare_data.py", "--mix_with", variant, *size, "--data_dir", data)
    training = "--preset", preset, "--max_steps", steps
    run_python("train.py", *training, "--data_dir", data, "--run_dir", run)


def _with_interval(row: Row, name: str) -> str:
    low, high = row["intervals"][name]
    return f"{row[name]:z.3f} ({low:z.3f} to {high:z.3f})"


if __name__ == "__main__":
    tyro.cli(main)
