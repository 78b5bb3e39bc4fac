"""Checks by simulation that each kind of 95% interval covers the truth.

A large set of games stands for the population. Each trial scores a sample of it. The bundled latch
is the hard case, since its errors are rare and come in bursts after a pass.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import tyro
from scipy.stats import binom

from benchmarks.measure import print_header, print_row
from models import load_pretrained
from othello import generate_games, replay
from othello.engine.rules import STANDARD
from othello.intervals import (
    Estimate,
    binomial_interval,
    estimate,
    mean_of_ratios,
    paired_difference,
)
from probing import ProbeConfig
from probing.analyses.errors.positions import facts_of, flipped_at, scores_of
from probing.analyses.errors.probe_errors import read_by_control, read_by_probe
from probing.fit import fit_probes
from probing.positions import StreamedPositions

_N_FITTING = 800


class Kind(NamedTuple):
    name: str
    interval: Callable[..., Estimate]
    by_game: tuple[np.ndarray, ...]
    """The interval's arguments, each with a row for each game of the population."""


def _lead(first: np.ndarray, second: np.ndarray, counts: np.ndarray) -> Estimate:
    return paired_difference((first, counts), (second, counts))


def kinds(n_games: int) -> Iterator[Kind]:
    model = load_pretrained(name="latch")
    fitting, games = np.split(generate_games(_N_FITTING + n_games, seed=5), [_N_FITTING])
    source = StreamedPositions(model, fitting, [1], ["mine_yours"], _N_FITTING, 0)
    (probe,) = fit_probes(source, ProbeConfig()).values()
    states = replay(games)
    facts = facts_of(games, states)
    scores = scores_of(model, games, states)
    boards = states.boards
    read = read_by_probe(model, 1, probe, games)
    by_control = read_by_control(fitting, games, ProbeConfig(), 0, STANDARD, torch.device("cpu"))
    right, control_right = (read == boards).sum(axis=-1), (by_control == boards).sum(axis=-1)

    def total(values: np.ndarray | int, where: np.ndarray | bool = True) -> np.ndarray:
        return np.where(facts.is_scored & where, values, 0).sum(axis=1)

    slices = {
        "": facts.is_scored,
        ", after move 21": facts.move == 21,
        ", after a pass": facts.passes > 0,
        ", after an odd number of passes": facts.passes % 2 == 1,
        ", after a flip at distance 6": flipped_at(states, 6) != 0,
    }
    for name, where in slices.items():
        positions = total(1, where)
        squares = total(right, where), total(control_right, where), 64 * positions
        yield Kind(f"Legal moves{name}", estimate, (total(scores.is_legal, where), positions))
        yield Kind(f"Squares right{name}", estimate, squares[::2])
        yield Kind(f"Lead over the control{name}", _lead, squares)
    yield Kind("Loss", estimate, (total(scores.loss), total(1)))
    yield Kind("Whole boards right", estimate, (total(right == 64), total(1)))
    yield Kind("Misread squares of one case", estimate, (total(64 - right, facts.move == 50),))

    mine, read_mine = (facts.is_scored[..., None] & (each == 1) for each in (boards, read))
    f1_terms = 2 * (mine & read_mine).sum(axis=1), mine.sum(axis=1) + read_mine.sum(axis=1)
    yield Kind("F1, averaged over squares", mean_of_ratios, f1_terms)
    count, read_count = mine.sum(axis=-1), (by_control == 1).sum(axis=-1)
    spread = total(np.square(count - count[facts.is_scored].mean()))
    yield Kind("R²", estimate, (spread - total(np.square(count - read_count)), spread))


def coverage(kind: Kind, n_games: int, n_trials: int) -> str:
    """The share of the intervals that hold the population's value, of the trials that give one."""
    truth = kind.interval(*kind.by_game).mean
    random = np.random.default_rng(0)
    covered = []
    for _ in range(n_trials):
        sample = random.integers(len(kind.by_game[0]), size=n_games)
        interval = kind.interval(*(values[sample] for values in kind.by_game)).interval
        if interval:
            covered.append(interval[0] <= truth <= interval[1])
    return f"{np.mean(covered):.0%}" if covered else "none given"


def _least_binomial_coverage(n: int) -> str:
    """Exact, at the worst of many rates."""
    low, high = np.array([binomial_interval(hits, n) for hits in range(n + 1)]).T
    chances = partial(binom.pmf, np.arange(n + 1), n)
    rates = np.geomspace(1e-4, 0.5, 200)
    return f"{min(chances(p)[(low <= p) & (p <= high)].sum() for p in rates):.0%}"


def main(
    population: int = 20_000, sizes: tuple[int, ...] = (30, 400, 1500), trials: int = 400
) -> None:
    """With 400 trials, an interval that covers 95% of the time shows as 93% to 97%."""
    print_header("Interval of", *(f"{size:,} games" for size in sizes))
    for kind in kinds(population):
        print_row(kind.name, *(coverage(kind, size, trials) for size in sizes))
    print_row("Independent trials, at the worst rate", *map(_least_binomial_coverage, sizes))


if __name__ == "__main__":
    tyro.cli(main)
