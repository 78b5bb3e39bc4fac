"""The pipeline's time and memory on a model of Li et al.'s shape, beside an earlier commit's."""

import io
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import tyro

from benchmarks.measure import ROOT, Usage, print_header, print_row, run_python
from benchmarks.stand_in import save_as_published, stand_in
from models.pretrained import pretrained_run
from othello.support.cli import clean_exit

_STEPS = ("analyze.py evaluate", "create_data_probing.py", "train_probe.py", "analyze.py intervene")


def steps(baseline: str = "e93991f") -> None:
    """Each step of the commit `baseline`, and then the same step of this code."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        codes = {folder / "before": _code_of(baseline, folder / "code"), folder / "now": ROOT}
        shutil.copytree(_imported(folder / "now"), folder / "before")
        titles = f"Core-seconds at {baseline}", "Now", "Ratio", f"Peak MB at {baseline}", "Now"
        print_header("Command", *titles)
        totals = [0.0, 0.0]
        for command in _STEPS:
            before, now = (_study(command, run, code) for run, code in codes.items())
            totals = [totals[0] + before.core_seconds, totals[1] + now.core_seconds]
            memory = (f"{each.peak_mb:,.0f} ({max(each.own_mb):,.0f})" for each in (before, now))
            print_row(f"`{command}`", *_compared(before.core_seconds, now.core_seconds), *memory)
        print_row("All four", *_compared(*totals), "", "")
        sizes = (sum(file.stat().st_size for file in run.rglob("*.npy")) / 1e6 for run in codes)
        print_row("The dump, in MB", *_compared(*sizes), "", "")


def figures(folder: Path = ROOT / "runs/benchmarks") -> None:
    """`analyze.py figures` from nothing, on the bundled GPT and on the stand-in."""
    bundled, large = folder / "figures_gpt", folder / "figures_li_shape"
    for run in (bundled, large):
        shutil.rmtree(run, ignore_errors=True)
    runs = {"The bundled GPT": pretrained_run(bundled).path, "Li's shape": _imported(large)}
    print_header("`analyze.py figures`", "Minutes", "Peak MB")
    for name, run in runs.items():
        usage = _study("analyze.py figures", run, ROOT)
        print_row(name, f"{usage.seconds / 60:.1f}", f"{usage.peak_mb:,.0f}")


def _imported(run: Path) -> Path:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "synthetic_model.pth")
        save_as_published(stand_in(), file)
        reading = "--activation", "gelu", "--trust_reading"
        run_python("convert_model.py", "import", "--source", file, "--run_dir", run, *reading)
    return run


def _code_of(commit: str, folder: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    # So that compiling its kernels is not timed.
    run_python("prepare_data.py", "--n_games", 100, "--data_dir", folder / "data", code=folder)
    return folder


def _study(command: str, run: Path, code: Path) -> Usage:
    return run_python(*command.split(), "--load_dir", run, "--device", "cpu", code=code)


def _compared(before: float, now: float) -> list[str]:
    return [f"{before:,.0f}", f"{now:,.0f}", f"{now / before:.2f}"]


if __name__ == "__main__":
    with clean_exit():
        tyro.extras.subcommand_cli_from_dict({"steps": steps, "figures": figures})
