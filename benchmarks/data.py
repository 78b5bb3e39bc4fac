"""Making, importing and batching games."""

import itertools
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np
import torch
import tyro
from torch.utils.data import DataLoader, RandomSampler

from benchmarks.measure import calls_per_second, print_header, print_row, run_python
from benchmarks.peers import PerGameDataset, pgx_batch, plain_python_game
from models.training.data import to_device
from othello import OthelloDataset, Rules, generate_games
from othello.data.batches import GameBatches
from othello.data.shards import Shards
from othello.data.split import distinct
from othello.engine.policies import PolicyName
from othello.engine.rules import RulesName, VariantName

N_TIMED = 20_000
N_COMPARED = 200_000


def generation() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        usage = run_python(
            "prepare_data.py", "--n_games", 5_000_000, "--data_dir", f"{scratch}/data"
        )
    ours = 5_000_000 / usage.seconds
    print_header("Random games", "Games a second", "prepare_data.py is")
    print_row(f"prepare_data.py, 5 million ({usage.seconds:.1f} s)", f"{ours:,.0f}", "")
    for name, rate in {
        "pgx, jitted, batches of 2,048": 2048 * calls_per_second(pgx_batch(2048), 5),
        "plain Python, one core": calls_per_second(plain_python_game, 3),
    }.items():
        print_row(name, f"{rate:,.0f}", f"{ours / rate:,.0f}x")


def games_per_second(makers: dict[str, Callable[[int], object]]) -> dict[str, float]:
    """The best of five timings of each, taken in turns so that all meet the same noise."""
    speeds = dict.fromkeys(makers, 0.0)
    for name in 5 * list(makers):
        speed = N_TIMED * calls_per_second(partial(makers[name], N_TIMED), 0.05)
        speeds[name] = max(speeds[name], speed)
    return speeds


def policies() -> None:
    print_header("Rules", "Policy", "Games a second", "Of random play's", "Distinct %")
    for name in get_args(RulesName):
        makers: dict[str, Callable[[int], np.ndarray]] = {
            policy: partial(generate_games, rules=Rules(name), policy=policy)
            for policy in get_args(PolicyName)
        }
        speeds = games_per_second(dict(makers))
        for policy, speed in speeds.items():
            share = len(distinct(makers[policy](N_COMPARED))) / N_COMPARED
            ratio = speed / speeds["random"]
            print_row(name, policy, f"{speed:,.0f}", f"{ratio:.2f}", f"{100 * share:.2f}")


def mixtures() -> None:
    print_header("Mixed with", "Games a second", "Of the slower rule set's")
    for variant in get_args(VariantName):
        mixture = Rules.mixture(variant)
        every = (mixture, *mixture.components)
        speeds = games_per_second(
            {each.name: partial(generate_games, rules=each) for each in every}
        )
        mixed = speeds.pop(mixture.name)
        print_row(variant, f"{mixed:,.0f}", f"{mixed / min(speeds.values()):.2f}")


def batches(folder: Path, size: int) -> None:
    source, starts = GameBatches(Shards(folder), seed=0), itertools.count(0, size)

    def read() -> object:
        return to_device(source.batch(np.arange(size) + next(starts)), torch.device("cpu"))

    games = PerGameDataset(folder)
    order = RandomSampler(games, replacement=True)  # spares it the time to shuffle millions
    loaders = DataLoader(games, size, sampler=order), DataLoader(OthelloDataset(folder, 0), size)
    ours = size * calls_per_second(read, 1.5)
    others = [size * calls_per_second(iter(loader).__next__, 1.5) for loader in loaders]
    cells = (f"{rate:,.0f} ({ours / rate:.1f}x)" for rate in others)
    print_row(f"{size} of {len(source):,}", f"{ours:,.0f}", *cells)


def importing(records: Path, scratch: Path) -> None:
    print_header("Import", "Seconds", "Peak MB", "Summary")
    run_python("prepare_data.py", "--source", records, "--data_dir", scratch / "imported")
    run_python(
        "prepare_data.py", "--export", scratch / "games.txt", "--data_dir", scratch / "imported"
    )
    for source, copies in itertools.product((records, scratch / "games.txt"), (1, 10)):
        arguments = (
            "--source",
            *[source] * copies,
            "--data_dir",
            scratch / "imported",
            "--overwrite",
        )
        usage = run_python("prepare_data.py", *arguments)
        summary = usage.output.splitlines()[0]
        print_row(
            f"{source.name} x {copies}", f"{usage.seconds:.1f}", f"{usage.peak_mb:.0f}", summary
        )


def main(
    records: Path | None = None, only_batches: bool = False, only_policies: bool = False
) -> None:
    """`records` is a folder, such as WTHOR's, to time the import on.

    `only_policies` times nothing but the styles of play and the mixtures.
    """
    if not only_batches:
        policies()
        mixtures()
    if only_policies:
        return
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        run_python("prepare_data.py", "--data_dir", scratch / "default")  # fills numba's cache too
        large = run_python(
            "prepare_data.py", "--n_games", 20 * 10**6, "--data_dir", scratch / "large"
        )
        print(f"20 million games: {large.seconds:.1f} s, peak memory {large.peak_mb:.0f} MB")
        print_header(
            "Games in a batch", "Whole batches", "Per-game DataLoader", "Over OthelloDataset"
        )
        for folder, size in itertools.product(("default", "large"), (48, 256)):
            batches(scratch / folder / "train", size)
        if not only_batches:
            generation()
        if records:
            importing(records.resolve(), scratch)


if __name__ == "__main__":
    tyro.cli(main)
