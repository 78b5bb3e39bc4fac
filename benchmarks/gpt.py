"""The plain GPT's quality at each length of training, and with each kind of target."""

from pathlib import Path

import tyro

from benchmarks.measure import ROOT, run_python
from benchmarks.named_runs import score_bundled, train_and_score
from models.runs import Run

RUNS = {
    "ten_minutes": "--preset gpt --max_minutes 10",
    "preset": "--preset gpt",
    "legal_moves": "--preset gpt --max_steps 700",
    "next_move": "--preset gpt --max_steps 700 --targets next_move",
}


def flip_cases(run: Run, cases: Path) -> None:
    """Fit the board's probes, and print the errors of `add` on a file's cases, with controls."""
    place = "--load_dir", run.path
    run_python("train_probe.py", *place, "--stream", "--target", "mine_yours")
    edit = "--cases", cases.resolve(), "--edit", "flip", "--method", "add"
    print(run_python("analyze.py", "intervene", *place, *edit).output)


def main(
    names: tuple[str, ...] = (*RUNS, "bundled"),
    seed: int = 0,
    folder: Path = ROOT / "runs/gpt_benchmark",
    cases: Path | None = None,
) -> None:
    """Runs that are already in the folder are scored, and not trained again. With --cases, Li et
    al.'s intervention_benchmark.pkl, each model's discs are flipped too."""
    for name in names:
        run = Run(folder.resolve() / f"{name}_{seed}")
        if name == "bundled":
            score_bundled(run, "gpt", seed)
        else:
            train_and_score(run, RUNS[name], seed)
        if cases:
            flip_cases(run, cases)


if __name__ == "__main__":
    tyro.cli(main)
