"""The architectures at about equal parameters and on the same games."""

import re
import tempfile
from pathlib import Path

import tyro

from benchmarks.measure import print_header, print_row, run_python
from benchmarks.quality import TITLES, model_free_controls, quality
from models import load_model
from models.runs import Run
from probing.games import held_out_games

SIZES = {
    "transformer": "--n_layers 5",
    "mamba": "--n_layers 5",
    "mamba2": "--n_layers 4 --d_model 112",
    "jamba": "--n_layers 4",
    "reformer": "--n_layers 5 --d_model 144",
    "lstm": "--n_layers 4",
    "latch": "--d_model 128 --n_detectors 13",
    "stick_gpt": "--d_model 96 --mlp_ratio 1.5",
}


def main(max_steps: int = 400, names: tuple[str, ...] = tuple(SIZES)) -> None:
    """Everything but the sizes is each one's default. Speed leaves out start-up and compiling."""
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch) / "data"
        run_python("prepare_data.py", "--data_dir", data)
        print_header("Architecture", "Flags", "Parameters", *TITLES, "Games/s", "Peak MB")
        for name in names:
            run = Run(Path(scratch) / name)
            arguments = "--architecture", name, *SIZES[name].split(), "--max_steps", max_steps
            places = "--data_dir", data, "--run_dir", run.path
            usage = run_python("train.py", *arguments, *places, "--compile", "--device", "cpu")
            model, speed = (
                load_model(run.path),
                re.findall(r"([\d,]+) examples/s", usage.output)[-1],
            )
            games = held_out_games(run, 2000).games
            scores = quality(model, games)
            size = f"{model.n_parameters():,}"
            print_row(
                name, f"`{SIZES[name]}`", size, *scores.cells(), speed, f"{usage.peak_mb:.0f}"
            )
        print(f"\nControls: {model_free_controls(games)}")


if __name__ == "__main__":
    tyro.cli(main)
