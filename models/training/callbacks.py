"""Callbacks that control a run: early stopping, stopping on a signal, and throttling."""

import math
import signal
import threading
import time
from collections.abc import Sequence
from typing import Any

from models.training.trainer import Callback, Metrics, Trainer


class Throttled(Callback):
    """Wraps a callback so that its `on_step` and `on_eval` each run at most once in `seconds`."""

    def __init__(self, callback: Callback, seconds: float) -> None:
        self.callback = callback
        self.seconds = seconds
        self.on_every_rank = callback.on_every_rank
        self._last_call_times: dict[str, float] = {}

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
        last_call_time = self._last_call_times.get(event, -math.inf)
        is_due = now - last_call_time >= self.seconds
        if is_due:
            self._last_call_times[event] = now
        return is_due


class EarlyStopping(Callback):
    """Stops after `patience` evaluations with no new lowest validation loss.

    The count comes from `trainer.history`, which checkpoints hold, so resuming does not reset it.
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
    """On Ctrl-C or SIGTERM, finishes the current step and then ends the run.

    In a run with one process, a second Ctrl-C stops at once.
    """

    on_every_rank = True

    def __init__(self) -> None:
        self._previous_handlers: dict[int, Any] = {}

    def on_start(self, trainer: Trainer) -> None:
        def handle(number: int, frame: object) -> None:
            is_second_ctrl_c = number == signal.SIGINT and trainer.signal == signal.SIGINT
            if is_second_ctrl_c and trainer.world_size == 1:
                raise KeyboardInterrupt
            trainer.interrupt(number)

        # Python lets only the main thread set a signal's handler.
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous_handlers[number] = signal.signal(number, handle)

    def close(self) -> None:
        for number, handler in self._previous_handlers.items():
            signal.signal(number, handler)


def evaluations_since_best(history: Sequence[Metrics]) -> int:
    """The number of evaluations since the lowest validation loss, or 0 if there is no such loss."""
    losses = [metrics["val_loss"] for metrics in history if "val_loss" in metrics]
    if not losses:
        return 0
    best_index = losses.index(min(losses))
    return len(losses) - 1 - best_index
