"""Callbacks that report a run: the terminal, `metrics.jsonl`, TensorBoard, and Weights & Biases."""

import json
import sys
import time
from pathlib import Path
from typing import Any

from tqdm import tqdm

from models.training.trainer import Callback, Metrics, Trainer
from othello.support.errors import notice
from othello.support.extras import import_extra
from othello.support.storage import write_bytes


class Progress(Callback):
    """Shows a progress bar with the time left, and a line for each evaluation, on stderr."""

    _bar: tqdm | None = None

    def on_start(self, trainer: Trainer) -> None:
        self._start_time = time.monotonic()
        self._first_step = trainer.step
        self._bar = tqdm(
            desc="training",
            initial=trainer.step,
            total=trainer.total_steps,
            unit="step",
            smoothing=0.02,
            leave=False,
            disable=not sys.stderr.isatty(),
        )

    def on_step(self, trainer: Trainer) -> None:
        if self._bar is not None:
            self._bar.total = trainer.total_steps
            self._bar.set_postfix_str(f"loss {trainer.loss:.3f}", refresh=False)
            self._bar.update(trainer.step - self._bar.n)

    def on_eval(self, trainer: Trainer, metrics: Metrics) -> None:
        total = "" if trainer.clock else f"/{trainer.total_steps}"
        parts = [f"step {trainer.step}{total}"]
        for name in ("train_loss", "val_loss"):
            if name in metrics:
                parts.append(f"{name} {metrics[name]:.4f}")
        steps_taken = trainer.step - self._first_step
        if steps_taken:
            seconds_per_step = (time.monotonic() - self._start_time) / steps_taken
            examples_per_second = trainer.config.batch_size / seconds_per_step
            seconds_left = seconds_per_step * (trainer.total_steps - trainer.step)
            parts.append(f"{examples_per_second:,.0f} examples/s")
            parts.append(f"{tqdm.format_interval(seconds_left)} left")
        notice("  ".join(parts))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


class MetricsLog(Callback):
    """Writes each evaluation to a file, as one line of JSON.

    A resumed run drops the lines that were written after its checkpoint.
    """

    def __init__(self, path: Path) -> None:
        self.path = Path(path)

    def on_start(self, trainer: Trainer) -> None:
        lines = [json.dumps(metrics) + "\n" for metrics in trainer.history]
        write_bytes(self.path, "".join(lines).encode())

    def on_eval(self, trainer: Trainer, metrics: Metrics) -> None:
        with self.path.open("a") as file:
            file.write(json.dumps(metrics) + "\n")


class TensorBoard(Callback):
    """Writes each evaluation to TensorBoard's event files in `folder`."""

    _writer: Any = None

    def __init__(self, folder: Path) -> None:
        self._tensorboard = import_extra("torch.utils.tensorboard", "tensorboard")
        self.folder = folder

    def on_start(self, trainer: Trainer) -> None:
        # Purging hides whatever a killed run logged after its last checkpoint.
        first_new_step = trainer.step + 1 if trainer.history else 0
        self._writer = self._tensorboard.SummaryWriter(str(self.folder), purge_step=first_new_step)

    def on_eval(self, trainer: Trainer, metrics: Metrics) -> None:
        for name in metrics.keys() - {"step"}:
            self._writer.add_scalar(name, metrics[name], trainer.step)
        self._writer.flush()

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()


class WeightsAndBiases(Callback):
    """Sends each evaluation to Weights & Biases.

    `options` go to `wandb.init`. Give an `id`, so that a resumed run continues the same curves.
    """

    _run: Any = None

    def __init__(self, **options: Any) -> None:
        self._wandb = import_extra("wandb", "wandb")
        self.options = options

    def on_start(self, trainer: Trainer) -> None:
        self._run = self._wandb.init(resume="allow", **self.options)

    def on_eval(self, trainer: Trainer, metrics: Metrics) -> None:
        self._run.log(dict(metrics), step=trainer.step, commit=True)

    def close(self) -> None:
        if self._run is not None:
            self._run.finish()
