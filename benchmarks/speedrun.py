"""Our recipe, then the baseline for the same wall time, on the CPU."""

import tempfile
from pathlib import Path

import torch
import tyro

from benchmarks.baseline import make_baseline, train_baseline
from benchmarks.measure import calls_per_second, print_header, print_row, run_python
from benchmarks.quality import TITLES, best_probe, model_free_controls, quality
from models import load_model
from models.cost import flops_per_game
from models.device import choose_dtype
from models.recipe import Recipe
from models.runs import Run
from othello.data.batches import GameBatches
from othello.data.folder import DataFolder
from probing.games import held_out_games


def peak_flops(dtype: torch.dtype) -> float:
    """The best of several timings of a 2,048-square product."""
    a, b = torch.randn(2, 2048, 2048).to(dtype)
    return 2 * 2048**3 * max(calls_per_second(lambda: a @ b, 0.5) for _ in range(6))


def main(
    preset: str = "quick", seed: int = 0, max_steps: int | None = None, keep: Path | None = None
) -> None:
    """Our time is that of the whole train.py command: start-up, compiling, evaluations and
    checkpoints. The baseline's is all spent in its training loop. With --keep, our run and its
    data are left in that folder."""
    with tempfile.TemporaryDirectory() as name:
        folder = (keep or Path(name)).resolve()
        data, run = folder / "data", Run(folder / "run")
        shared = "--preset", preset, "--seed", seed, "--data_dir", data
        run_python("prepare_data.py", *shared)
        dtype = choose_dtype(Recipe.load(preset).dtype, torch.device("cpu"))
        peak = peak_flops(dtype)
        length = ("--max_steps", max_steps) if max_steps else ()
        place = "--run_dir", run.path, "--device", "cpu"
        seconds, peak_mb, *_ = run_python("train.py", *shared, *length, *place)
        baseline = make_baseline(seed)
        seen = train_baseline(baseline, GameBatches(DataFolder(data).train, seed), seconds)

        games = held_out_games(run, 5000, seed).games
        print(
            f"{seconds:.0f} s each; the matrix-multiply peak in {dtype} is {peak / 1e9:.0f} GFLOP/s"
        )
        print_header("Recipe", "Games", "Games/s", "Share of peak", *TITLES)
        illegal, ours = [], run.metrics()[-1]["examples"]
        for label, model, count in (
            (preset, load_model(run.path), ours),
            ("baseline", baseline, seen),
        ):
            scores, share = quality(model, games), flops_per_game(model) * count / seconds / peak
            print_row(
                label, f"{count:,}", f"{count / seconds:.0f}", f"{share:.0%}", *scores.cells()
            )
            illegal.append(1 - scores.legal)
        print(
            f"\n1/{illegal[1] / illegal[0]:.1f} of the illegal rate; {ours / seen:.2f}x the games/s"
        )
        untrained = best_probe(load_model(run.path, 0), games)
        print(f"Controls: {model_free_controls(games)}, untrained {untrained:.2%}")
        print(f"train.py peaked at {peak_mb:.0f} MB")


if __name__ == "__main__":
    tyro.cli(main)
