"""`stick_gpt`'s quality at each length of training, and what its training costs on the CPU."""

from pathlib import Path

import tyro

from benchmarks.measure import ROOT
from benchmarks.named_runs import score_bundled, train_and_score
from models.runs import Run

RUNS = {
    "short": "--architecture stick_gpt --max_steps 2000",
    "preset": "--preset stick_gpt",
}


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
            score_bundled(run, "stick_gpt", seed)
        else:
            train_and_score(run, RUNS[name], seed)


if __name__ == "__main__":
    tyro.cli(main)
