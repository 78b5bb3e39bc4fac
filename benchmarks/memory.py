"""Training memory, mapped files aside: against recomputation, depth, time and data size."""

import re
import shutil
import tempfile
from pathlib import Path

from benchmarks.measure import Usage, print_header, print_row, run_python

TINY = "--d_model 16 --n_layers 1 --n_heads 1 --batch_size 16"


def train(scratch: Path, data: str, arguments: str) -> Usage:
    shutil.rmtree(scratch / "run", ignore_errors=True)
    places = "--data_dir", scratch / data, "--run_dir", scratch / "run"
    return run_python("train.py", *places, *arguments.split(), "--no_compile", "--device", "cpu")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for millions in (2, 20):
            run_python(
                "prepare_data.py",
                "--n_games",
                millions * 10**6,
                "--data_dir",
                scratch / f"{millions}M",
            )

        print_header("Batches of 256", "Peak MB", "Games/s")
        for arguments in (
            "--n_layers 8",
            "--n_layers 8 --recompute_activations",
            "--n_layers 2",
            "--n_layers 2 --architecture reformer",
            "--n_layers 8 --architecture reformer",
        ):
            usage = train(
                scratch, "2M", f"{arguments} --batch_size 256 --max_steps 6 --eval_iters 1"
            )
            speed = re.findall(r"([\d,]+) examples/s", usage.output)[-1]
            print_row(f"`{arguments}`", f"{max(usage.own_mb):.0f}", speed)

        print_header("A tiny model", "MB at 60% of the time", "MB at 85%")
        for data, steps in (("2M", 2000), ("20M", 2000), ("20M", 6000)):
            own = train(scratch, data, f"{TINY} --max_steps {steps}").own_mb
            marks = (f"{own[int(share * len(own))]:.0f}" for share in (0.6, 0.85))
            print_row(f"{data} games, {steps:,} steps", *marks)


if __name__ == "__main__":
    main()
