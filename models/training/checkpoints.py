"""Checkpoints that a run can resume from: `step_<N>/`, with the weights and the trainer's state."""

import shutil
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from models.runs import WEIGHTS, Run, saved_steps, step_folder
from models.tensor_files import load_weights, read_tensors, save_tensors
from models.training.callbacks import evaluations_since_best
from models.training.trainer import Callback, Trainer
from othello.support.errors import notice, require
from othello.support.storage import atomic_folder, check_version

FORMAT_VERSION = 1
STATE = "trainer.safetensors"
"""The file, in a checkpoint, that holds the optimizers' states, the step and the evaluations."""


class Checkpointer(Callback):
    """Saves a checkpoint at the start, every `interval` steps and at the end.

    Every checkpoint keeps its weights, but only the newest keeps the optimizers' states. With
    `keep_best`, a checkpoint is also saved at each new lowest validation loss.
    """

    def __init__(self, folder: Path, interval: int, *, keep_best: bool = False) -> None:
        self.folder = Path(folder)
        self.interval = interval
        self.keep_best = keep_best

    def on_start(self, trainer: Trainer) -> None:
        require(
            max(saved_steps(self.folder), default=0) <= trainer.step,
            f"{self.folder} holds later checkpoints: restore the last one, or use another folder",
        )
        for unfinished in self.folder.glob(".step_*.partial"):  # left by a run that was killed
            shutil.rmtree(unfinished)
        self._save(trainer)

    def on_step(self, trainer: Trainer) -> None:
        is_due = trainer.step % self.interval == 0
        if is_due or (self.keep_best and _is_at_best_step(trainer)):
            self._save(trainer)

    def on_end(self, trainer: Trainer) -> None:
        self._save(trainer)

    def before_saving(self, trainer: Trainer) -> None:
        """For a subclass that records more of each checkpoint."""

    def _save(self, trainer: Trainer) -> None:
        checkpoint = step_folder(self.folder, trainer.step)
        if not checkpoint.exists():
            # Without this check, a broken state could replace the last good one.
            trainer.require_sound()
            self.before_saving(trainer)
            with atomic_folder(checkpoint) as unfinished:
                save_tensors(unfinished / WEIGHTS, trainer.model.state_dict())
                tensors, record = _trainer_state(trainer)
                save_tensors(unfinished / STATE, tensors, record)
        for state_file in self.folder.glob(f"step_*/{STATE}"):
            if state_file.parent != checkpoint:
                state_file.unlink()


class TimedCheckpointer(Checkpointer):
    """Also records in `run.json` the seconds that training had taken at each checkpoint.

    They are kept out of the checkpoints, which a resumed run repeats bit for bit.
    """

    def __init__(self, run: Run, interval: int, *, keep_best: bool = False) -> None:
        super().__init__(run.checkpoints, interval, keep_best=keep_best)
        self._run = run

    def on_start(self, trainer: Trainer) -> None:
        self._seconds_before = self._run.training_seconds(trainer.step)
        self._began = time.monotonic()
        super().on_start(trainer)

    def before_saving(self, trainer: Trainer) -> None:
        if self._seconds_before is None or trainer.step == 0:
            return
        seconds = round(self._seconds_before + time.monotonic() - self._began, 3)
        recorded = self._run.record().get("training_seconds", {})
        self._run.update_record(training_seconds=recorded | {str(trainer.step): seconds})


def _is_at_best_step(trainer: Trainer) -> bool:
    """Whether this step was evaluated, and has the lowest validation loss so far."""
    if not trainer.history or trainer.history[-1].get("step") != trainer.step:
        return False
    return evaluations_since_best(trainer.history) == 0


def restore(trainer: Trainer, folder: Path) -> None:
    """Load the newest checkpoint in `folder` into a new trainer. With none there, do nothing."""
    steps = saved_steps(Path(folder))
    if not steps:
        return
    path = step_folder(Path(folder), steps[-1])
    require((path / STATE).exists(), f"{path} has weights but no {STATE}, so it cannot be resumed")
    tensors, record = read_tensors(path / STATE)
    check_version(record, FORMAT_VERSION, path / STATE, "step", "position", "seed", "schedule")
    same_seed = record["seed"] == trainer.config.seed
    same_batch_size = record["position"] == record["step"] * trainer.config.batch_size
    require(same_seed and same_batch_size, f"{path} was trained with another seed or batch size")

    if trainer.clock and "clock" in record:
        trainer.clock.carry_on(record["clock"])
    planned = _length(record["schedule"]["total_steps"], record.get("clock"))
    wanted = _length(trainer.total_steps, trainer.clock.state() if trainer.clock else None)
    is_past = trainer.is_finished if trainer.clock else record["step"] > trainer.total_steps
    require(planned == wanted or not is_past, f"{path} is already past the {wanted} asked for")

    load_weights(trainer.model, path / WEIGHTS)
    _load_optimizer_states(trainer, tensors | record["optimizer_values"])
    trainer.step = record["step"]
    trainer.history = record["history"]

    if planned != wanted and trainer.rank == 0:
        notice(
            f"The run was planned for {planned}. From here the learning rate follows the schedule "
            f"of a run of {wanted}, so it can jump, and the result will differ from that of a run "
            "planned so from the start."
        )


def _length(total_steps: int, clock: dict[str, float] | None) -> str:
    """A run's planned length, in words."""
    if clock:
        return f"{clock['limit_seconds'] / 60:g} minutes"
    return f"{total_steps} steps"


def _optimizer_states(trainer: Trainer) -> dict[str, Any]:
    """All the optimizers' states, with keys `<optimizer index>.<parameter index>.<name>`."""
    states = {}
    for optimizer_index, optimizer in enumerate(trainer.optimizers):
        for parameter_index, state in optimizer.state_dict()["state"].items():
            for name, value in state.items():
                states[f"{optimizer_index}.{parameter_index}.{name}"] = value
    return states


def _load_optimizer_states(trainer: Trainer, states: dict[str, Any]) -> None:
    """The inverse of `_optimizer_states`. The optimizers keep their current settings."""
    for index, optimizer in enumerate(trainer.optimizers):
        by_parameter: dict[int, dict[str, Any]] = {}
        for key, value in states.items():
            optimizer_index, parameter_index, name = key.split(".", 2)
            if int(optimizer_index) == index:
                parameter_state = by_parameter.setdefault(int(parameter_index), {})
                parameter_state[name] = value
        optimizer.load_state_dict(optimizer.state_dict() | {"state": by_parameter})


def _trainer_state(trainer: Trainer) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    """The contents of the `STATE` file: the tensors, and a JSON record of everything else."""
    states = _optimizer_states(trainer)
    tensors = {key: value for key, value in states.items() if torch.is_tensor(value)}
    plain_values = {key: value for key, value in states.items() if key not in tensors}
    record: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "step": trainer.step,
        "position": trainer.step * trainer.config.batch_size,  # in the stream of examples
        "seed": trainer.config.seed,  # the seed and the step fix the whole random state
        "schedule": asdict(trainer.schedule),
        "history": trainer.history,
        "optimizer_values": plain_values,
    }
    if trainer.clock:
        record["clock"] = trainer.clock.state()
    return tensors, record
