"""Checkpoints that a run can resume from: `step_<N>/`, with the weights and the trainer's state."""

import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from models.runs import WEIGHTS, saved_steps, step_folder
from models.tensor_files import load_weights, read_tensors, save_tensors
from models.training.callbacks import evaluations_since_best
from models.training.trainer import Callback, Trainer
from othello.support.errors import notice, require
from othello.support.storage import atomic_folder, check_version

FORMAT_VERSION = 1
STATE = "trainer.safetensors"


class Checkpointer(Callback):
    """Saves at the start, every `interval` steps and at the end. Weights are kept for good; only
    the newest checkpoint keeps the optimizers' states.

    With `keep_best` it also saves at each new lowest validation loss.
    """

    def __init__(self, folder: Path, interval: int, *, keep_best: bool = False) -> None:
        self.folder, self.interval, self.keep_best = Path(folder), interval, keep_best

    def on_start(self, trainer: Trainer) -> None:
        require(
            max(saved_steps(self.folder), default=0) <= trainer.step,
            f"{self.folder} holds later checkpoints: restore the last one, or use another folder",
        )
        for leftover in self.folder.glob(".step_*.partial"):
            shutil.rmtree(leftover)
        self._save(trainer)

    def on_step(self, trainer: Trainer) -> None:
        latest = trainer.history[-1] if trainer.history else {}
        is_best = latest.get("step") == trainer.step and not evaluations_since_best(trainer.history)
        if trainer.step % self.interval == 0 or (self.keep_best and is_best):
            self._save(trainer)

    def on_end(self, trainer: Trainer) -> None:
        self._save(trainer)

    def _save(self, trainer: Trainer) -> None:
        folder = step_folder(self.folder, trainer.step)
        if not folder.exists():
            trainer.require_sound()  # or the last good state would be pruned for a broken one
            with atomic_folder(folder) as partial:
                save_tensors(partial / WEIGHTS, trainer.model.state_dict())
                save_tensors(partial / STATE, *_state(trainer))
        for state in self.folder.glob(f"step_*/{STATE}"):
            if state.parent != folder:
                state.unlink()


def restore(trainer: Trainer, folder: Path) -> None:
    """Put a new trainer where the newest checkpoint in `folder` left off, if there is one."""
    steps = saved_steps(Path(folder))
    if not steps:
        return
    path = step_folder(Path(folder), steps[-1])
    require((path / STATE).exists(), f"{path} has weights but no {STATE}, so it cannot be resumed")
    tensors, record = read_tensors(path / STATE)
    check_version(record, FORMAT_VERSION, path / STATE, "step", "position", "seed", "schedule")
    require(
        (record["seed"], record["position"])
        == (trainer.config.seed, record["step"] * trainer.config.batch_size),
        f"{path} was trained with another seed or batch size",
    )
    require(
        record["step"] <= trainer.total_steps,
        f"{path} is already past the {trainer.total_steps} steps asked for",
    )
    load_weights(trainer.model, path / WEIGHTS)
    for number, optimizer in enumerate(trainer.optimizers):
        state: dict[int, dict[str, Any]] = {}
        for key, value in (tensors | record["optimizer_values"]).items():
            owner, parameter, name = key.split(".", 2)
            if int(owner) == number:
                state.setdefault(int(parameter), {})[name] = value
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    trainer.step, trainer.history = record["step"], record["history"]
    planned = record["schedule"]["total_steps"]
    if planned != trainer.total_steps and trainer.rank == 0:
        notice(
            f"The run was planned for {planned} steps. From here the learning rate follows the "
            f"schedule of a {trainer.total_steps}-step run, so it can jump, and the result will "
            "differ from that of a run planned so from the start."
        )


def _state(trainer: Trainer) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    flat = {
        f"{number}.{parameter}.{name}": value
        for number, optimizer in enumerate(trainer.optimizers)
        for parameter, state in optimizer.state_dict()["state"].items()
        for name, value in state.items()
    }
    tensors = {key: value for key, value in flat.items() if torch.is_tensor(value)}
    return tensors, {
        "format_version": FORMAT_VERSION,
        "step": trainer.step,
        "position": trainer.step * trainer.config.batch_size,  # in the stream of examples
        "seed": trainer.config.seed,  # with the step, the whole random state
        "schedule": asdict(trainer.schedule),
        "history": trainer.history,
        "optimizer_values": {key: flat[key] for key in flat.keys() - tensors.keys()},
    }
