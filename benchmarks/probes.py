"""Our probe fitter against scikit-learn's logistic regression, on one layer of a finished run."""

import time
from pathlib import Path

import numpy as np
import torch
import tyro
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

from benchmarks.measure import print_header, print_row
from probing import ProbeConfig, ProbingDataset
from probing.dump import FOLDER, Dump
from probing.fit import fit_probes
from probing.positions import DumpedPositions


def main(load_dir: Path, layer: int = 2) -> None:
    """scikit-learn gets whitened inputs too, on which it is fastest, and next to no penalty."""
    dump, config = Dump(load_dir / FOLDER), ProbeConfig(target=("mine_yours",))
    n_games = len(dump.games())
    n_fitting, dataset = (
        config.n_fitting(n_games),
        ProbingDataset(dump.activations(layer), dump.path),
    )
    (x, y), (held_x, held_y) = (
        dataset.read(dataset.subset(games).rows)
        for games in (range(n_fitting), range(n_fitting, n_games))
    )
    source = DumpedPositions(dump, "trained", [layer], config.target, n_fitting, seed=0)
    fit_probes(
        source.fitting(8), ProbeConfig(probe_steps=1)
    )  # torch's optimizers import much on first use

    began = time.perf_counter()
    (probe,) = fit_probes(source.fitting(config.probe_batch_size), config).values()
    ours, predicted = (
        time.perf_counter() - began,
        probe(torch.from_numpy(held_x)).argmax(dim=-1).numpy(),
    )

    began = time.perf_counter()
    whitening = PCA(whiten=True).fit(x)
    x, held_x = whitening.transform(x), whitening.transform(held_x)
    peers = [LogisticRegression(C=1e4, max_iter=1000).fit(x, y[:, square]) for square in range(64)]
    theirs, by_peers = (
        time.perf_counter() - began,
        np.stack([peer.predict(held_x) for peer in peers], axis=1),
    )

    print_header(f"Layer {layer}, {len(x):,} positions", "Seconds", "Held-out cell %")
    for name, seconds, guesses in (
        ("ours", ours, predicted),
        ("scikit-learn, by square", theirs, by_peers),
    ):
        print_row(name, f"{seconds:.1f}", f"{100 * (guesses == held_y).mean():.2f}")
    print(f"\n{theirs / ours:.0f}x as fast")


if __name__ == "__main__":
    tyro.cli(main)
