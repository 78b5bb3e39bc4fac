"""What each short preset costs on the CPU, and what its model learns."""

from pathlib import Path

import tyro

from benchmarks.measure import ROOT
from benchmarks.named_runs import print_runs


def main(
    names: tuple[str, ...] = ("quick", "stick_gpt", "latch"),
    seed: int = 0,
    folder: Path = ROOT / "runs/benchmarks",
) -> None:
    """Runs that are already in the folder are not trained again."""
    print_runs([(f"--preset {name}", seed) for name in names], folder)


if __name__ == "__main__":
    tyro.cli(main)
