"""The plain GPT's quality at each length of training, and with each kind of target."""

from pathlib import Path

import tyro

from benchmarks.measure import ROOT
from benchmarks.named_runs import print_runs

RUNS = {
    "ten_minutes": "--preset gpt --max_minutes 10",
    "preset": "--preset gpt",
    "legal_moves": "--preset gpt --max_steps 700",
    "next_move": "--preset gpt --max_steps 700 --targets next_move",
}


def main(
    names: tuple[str, ...] = tuple(RUNS),
    seeds: tuple[int, ...] = (0,),
    folder: Path = ROOT / "runs/benchmarks",
) -> None:
    """Runs that are already in the folder are not trained again."""
    print_runs([(RUNS[name], seed) for name in names for seed in seeds], folder)


if __name__ == "__main__":
    tyro.cli(main)
