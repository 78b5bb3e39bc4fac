"""Trains probes by Adam, in rounds, until each has converged.

Each round doubles the number of steps so far, and lowers the learning rate. A round's result is
the average of its weights, which removes most of the batches' noise. It is judged on the *check
games*, a few games of the train split that no step reads.
"""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor
from tqdm import tqdm

from probing.convergence import Convergence, Fitted
from probing.objective import Objective
from probing.positions import Positions, PositionSource

Batch = TypeVar("Batch")

_FIRST_ROUND = 100
_MOST_STEPS = 51_200
_TOLERANCE = 0.003
"""A fit has converged when a round gains less than this share of the loss of a constant guess."""
_ADAM_BETAS = (0.9, 0.95)


class Pace(NamedTuple):
    learning_rate: float
    decay: float
    """The factor by which the learning rate falls from one round to the next."""
    fewest_steps: int = 0
    least_gain: float = 0
    """A fit has also converged when a round gains less than this share of its own loss."""


@dataclass
class Trainee(Generic[Batch]):
    """A probe that is being trained, in place."""

    probe: Fitted
    objective: Objective
    pace: Pace
    scores_and_expected: Callable[[Batch], tuple[Tensor, Tensor]]
    add_penalty_gradient: Callable[[], None] = lambda: None
    penalty: Callable[[], float] = lambda: 0
    """Counts in the loss that is judged. An edit needs a probe whose penalty has settled too."""

    def __post_init__(self) -> None:
        self._parameters = list(self.probe.parameters())
        self._optimizer = torch.optim.Adam(
            self._parameters, self.pace.learning_rate, _ADAM_BETAS, fused=True
        )
        self._average = [each.detach().clone() for each in self._parameters]
        self._best = [each.detach().clone() for each in self._parameters]
        self.best_loss = math.inf

    def step(self, batch: Batch, step_of_round: int) -> None:
        self.objective.backward(*self.scores_and_expected(batch))
        self.add_penalty_gradient()
        self._optimizer.step()
        self._optimizer.zero_grad()
        for average, parameter in zip(self._average, self._parameters, strict=True):
            average.lerp_(parameter.detach(), 2 / (step_of_round + 2))  # later steps weigh more

    @torch.no_grad()
    def end_round(self, check_batches: list[Batch], n_steps: int) -> None:
        """Judge the round's average, and go on from it at a lower learning rate."""
        _copy(self._average, self._parameters)
        loss = self.objective.loss(map(self.scores_and_expected, check_batches)) + self.penalty()
        gain = self.best_loss - loss
        if gain > 0:
            self.best_loss = loss
            _copy(self._average, self._best)
        is_settled = gain <= max(
            _TOLERANCE * self.objective.guessing_loss, self.pace.least_gain * loss
        )
        self.probe.convergence = Convergence(
            n_steps, is_settled and n_steps >= self.pace.fewest_steps
        )
        self._optimizer.param_groups[0]["lr"] *= self.pace.decay

    @torch.no_grad()
    def keep_best(self) -> None:
        """A fit on few games may have begun to overfit in its last round."""
        _copy(self._best, self._parameters)


def train_in_rounds(
    trainees: list[Trainee[Batch]],
    source: PositionSource,
    prepare: Callable[[Positions], Batch],
    batch_size: int,
    n_steps: int | None,
) -> None:
    """Train each probe for `n_steps`, or with None until it has converged."""
    if not trainees:
        return
    check_batches = [prepare(positions) for positions in source.checking()]
    batches = map(prepare, source.fitting(batch_size))
    active = trainees
    start = 0
    with tqdm(desc="fitting", total=n_steps, unit="step", leave=False, disable=None) as progress:
        for end in _round_ends(n_steps):
            with _stepping(active) as step_all:
                for step, batch in enumerate(islice(batches, end - start)):
                    step_all(batch, step)
                    progress.update()
            for trainee in active:
                trainee.end_round(check_batches, end)
            if n_steps is None:
                active = [each for each in active if not each.probe.convergence.converged]
            if not active:
                break
            start = end
    for trainee in trainees:
        trainee.keep_best()


@contextmanager
def _stepping(trainees: list[Trainee[Batch]]) -> Iterator[Callable[[Batch, int], None]]:
    """A function that takes one step of every trainee.

    A step is too small for several cores to share well, so on a CPU each takes whole trainees.
    """

    def step_each(some: list[Trainee[Batch]], batch: Batch, step: int) -> None:
        for trainee in some:
            trainee.step(batch, step)

    n_threads = torch.get_num_threads()
    n_workers = min(n_threads, len(trainees))
    if n_workers == 1 or not trainees[0].objective.mean.is_cpu:
        yield partial(step_each, trainees)
        return

    own, *others = (trainees[first::n_workers] for first in range(n_workers))

    def step_all(batch: Batch, step: int) -> None:
        running = [pool.submit(step_each, some, batch, step) for some in others]
        step_each(own, batch, step)
        for each in running:
            each.result()

    torch.set_num_threads(1)
    try:
        with ThreadPoolExecutor(len(others), "fit", torch.set_num_threads, (1,)) as pool:
            yield step_all
    finally:
        torch.set_num_threads(n_threads)


def _round_ends(n_steps: int | None) -> Iterator[int]:
    """Step counts that double from about `_FIRST_ROUND`, up to `n_steps` or `_MOST_STEPS`."""
    last = n_steps or _MOST_STEPS
    n_halvings = max(0, round(math.log2(last / _FIRST_ROUND)))
    for halvings in range(n_halvings, -1, -1):
        yield last >> halvings


def _copy(sources: list[Tensor], destinations: list[Tensor] | list[torch.nn.Parameter]) -> None:
    for source, destination in zip(sources, destinations, strict=True):
        destination.copy_(source)
