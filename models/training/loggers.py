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
    """A bar with the time left, and a line for each evaluation, on stderr."""

    _bar: tqdm | None = None

    def on_start(self, trainer: Trainer) -> None:
        self._began, self._first_step = time.monotonic(), trainer.step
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
            self._bar.set_postfix_str(f"loss {trainer.loss:.3f}", refresh=False)
            self._bar.update(trainer.step - self._bar.n)

    def on_eval(self, trainer: Trainer, metrics: Metrics) -> None:
        parts = [f"step {trainer.step}/{trainer.total_steps}"]
        parts += [
            f"{name} {metrics[name]:.4f}" for name in ("train_loss", "val_loss") if name in metrics
        ]
        if steps := trainer.step - self._first_step:
            pace = (time.monotonic() - self._began) / steps
            left = tqdm.format_interval(pace * (trainer.total_steps - trainer.step))
            parts += [f"{trainer.config.batch_size / pace:,.0f} examples/s", f"{left} left"]
        notice("  ".join(parts))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


class MetricsLog(Callback):
    """One JSON object a line. A resumed run drops the lines written after its checkpoint."""

    def __init__(self, path: Path) -> None:
        self.path = Path(path)

    def on_start(self, trainer: Trainer) -> None:
        write_bytes(self.path, "".join(json.dumps(row) + "\n" for row in trainer.history).encode())

    def on_eval(self, trainer: Trainer, metrics: Metrics) -> None:
        with self.path.open("a") as file:
            file.write(json.dumps(metrics) + "\n")


class TensorBoard(Callback):
    _writer: Any = None

    def __init__(self, folder: Path) -> None:
        self._module, self.folder = import_extra("torch.utils.tensorboard", "tensorboard"), folder

    def on_start(self, trainer: Trainer) -> None:
        first_new = trainer.step + 1 if trainer.history else 0  # hides what a killed run logged
        self._writer = self._module.SummaryWriter(str(self.folder), purge_step=first_new)

    def on_eval(self, trainer: Trainer, metrics: Metrics) -> None:
        for name in metrics.keys() - {"step"}:
            self._writer.add_scalar(name, metrics[name], trainer.step)
        self._writer.flush()

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()


class WeightsAndBiases(Callback):
    """`options` go to `wandb.init`. Give an `id` for a resumed run to carry on the same curves."""

    _run: Any = None

    def __init__(self, **options: Any) -> None:
        self._module, self.options = import_extra("wandb", "wandb"), options

    def on_start(self, trainer: Trainer) -> None:
        self._run = self._module.init(resume="allow", **self.options)

    def on_eval(self, trainer: Trainer, metrics: Metrics) -> None:
        self._run.log(dict(metrics), step=trainer.step)

    def close(self) -> None:
        if self._run is not None:
            self._run.finish()
