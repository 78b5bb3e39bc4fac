"""Callbacks, and those of them that steer a run."""

from __future__ import annotations

import math
import signal
import threading
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from models.training.trainer import Callback, Metrics

if TYPE_CHECKING:
    from models.training.trainer import Trainer


class Throttled(Callback):
    """Lets a callback's `on_step` through once in `seconds` at most, and likewise its `on_eval`."""

    def __init__(self, callback: Callback, seconds: float) -> None:
        self.callback, self.seconds = callback, seconds
        self.on_every_rank = callback.on_every_rank
        self._last: dict[str, float] = {}

    def on_start(self, trainer: Trainer) -> None:
        self.callback.on_start(trainer)

    def on_eval(self, trainer: Trainer, metrics: Metrics) -> None:
        if self._is_due("eval"):
            self.callback.on_eval(trainer, metrics)

    def on_step(self, trainer: Trainer) -> None:
        if self._is_due("step"):
            self.callback.on_step(trainer)

    def on_end(self, trainer: Trainer) -> None:
        self.callback.on_end(trainer)

    def close(self) -> None:
        self.callback.close()

    def _is_due(self, event: str) -> bool:
        now = time.monotonic()
        is_due = now - self._last.get(event, -math.inf) >= self.seconds
        if is_due:
            self._last[event] = now
        return is_due


class EarlyStopping(Callback):
    """Stops after `patience` evaluations with no new lowest validation loss.

    It reads `trainer.history`, which checkpoints hold, so a resume does not reset the count.
    """

    def __init__(self, patience: int) -> None:
        self.patience = patience

    def on_start(self, trainer: Trainer) -> None:
        self._check(trainer)

    def on_eval(self, trainer: Trainer, metrics: Metrics) -> None:
        self._check(trainer)

    def _check(self, trainer: Trainer) -> None:
        if evaluations_since_best(trainer.history) >= self.patience:
            trainer.stop(f"the validation loss has not improved in {self.patience} evaluations")


class StopOnSignal(Callback):
    """Ctrl-C and SIGTERM finish the step and end the run. A second Ctrl-C does not wait."""

    on_every_rank = True

    def __init__(self) -> None:
        self._previous: dict[int, Any] = {}

    def on_start(self, trainer: Trainer) -> None:
        def handle(number: int, frame: object) -> None:
            if number == trainer.signal == signal.SIGINT and trainer.world_size == 1:
                raise KeyboardInterrupt
            trainer.interrupt(number)

        if threading.current_thread() is threading.main_thread():
            self._previous = {n: signal.signal(n, handle) for n in (signal.SIGINT, signal.SIGTERM)}

    def close(self) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)


def evaluations_since_best(history: Sequence[Metrics]) -> int:
    losses = [metrics["val_loss"] for metrics in history if "val_loss" in metrics]
    return len(losses) - 1 - losses.index(min(losses)) if losses else 0
