"""Probing's time against scikit-learn's, its distance from a converged fit, and its memory."""

import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import tyro
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.measure import print_header, print_row, run_python
from models.device import keep_freed_memory
from models.runs import Run
from othello.engine.notation import CONTEXT
from probing import ProbeConfig, ProbingDataset
from probing.config import DEFAULT_GAMES
from probing.dump import FOLDER, Dump
from probing.fit import fit_probes
from probing.positions import DumpedPositions


def against_scikit_learn(run: Path, layer: int = 4, n_squares: int = 8) -> None:
    """On the run's dump, which must be of the default number of games."""
    keep_freed_memory()
    dump = Dump(run / FOLDER)
    config = ProbeConfig(target=("mine_yours",))
    n_fitting = config.n_fitting(DEFAULT_GAMES)
    dataset = ProbingDataset(dump.activations(layer), dump.path)
    is_fitting = dataset.rows < n_fitting * CONTEXT
    x, y = dataset.read(dataset.rows[is_fitting])
    x_scored, y_scored = dataset.read(dataset.rows[~is_fitting])
    squares = np.random.default_rng(0).choice(64, n_squares, replace=False)
    print_header(f"Layer {layer}", "Seconds for 64 squares", "Right %", f"On {n_squares} squares %")

    source = DumpedPositions(dump, "trained", [layer], config.target, n_fitting, 0)
    fit_probes(source, replace(config, probe_steps=1))  # torch imports its optimizer
    longer = replace(config, probe_steps=3200, probe_batch_size=4096)
    for label, settings in (("Default", config), ("3,200 steps of 4,096 positions", longer)):
        began = time.perf_counter()
        (probe,) = fit_probes(source, settings).values()
        seconds = time.perf_counter() - began
        right = 100 * (probe.predict(torch.from_numpy(x_scored)).numpy() == y_scored).mean(axis=0)
        print_row(label, f"{seconds:.1f}", f"{right.mean():.2f}", f"{right[squares].mean():.2f}")

    began, scores = time.perf_counter(), []
    for square in squares:
        peer = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        scores.append(100 * peer.fit(x, y[:, square]).score(x_scored, y_scored[:, square]))
    seconds = (time.perf_counter() - began) * 64 / n_squares
    print_row("scikit-learn, its time scaled up", f"{seconds:.0f}", "", f"{np.mean(scores):.2f}")


def main(load_dir: Path, layer: int = 4, n_squares: int = 8) -> None:
    """Studies a copy of a trained run. scikit-learn fits a random sample of the squares."""
    original = Run.open(load_dir)
    with tempfile.TemporaryDirectory() as name:
        run = Path(name)
        shutil.copytree(original.checkpoints, Run(run).checkpoints)
        for file in ("run.json", "config.json"):
            shutil.copy(load_dir / file, run)
        Run(run).update_record(data=None)  # fresh random games, as many as are asked for
        print_header("Command", "Seconds", "Peak MB, mapped files aside")
        for command in (
            "create_data_probing.py",
            "train_probe.py",
            "train_probe.py --stream --target mine_yours",
            f"train_probe.py --stream --target mine_yours --total_games {10 * DEFAULT_GAMES}",
        ):
            usage = run_python(*command.split(), "--load_dir", run, "--device", "cpu")
            print_row(f"`{command}`", f"{usage.seconds:.0f}", f"{max(usage.own_mb):.0f}")
        against_scikit_learn(run, layer, n_squares)


if __name__ == "__main__":
    tyro.cli(main)
