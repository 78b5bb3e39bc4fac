"""Trains a language model on a data folder, and saves it in a new or resumed run folder."""

import os
import signal
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from models.config import ModelConfig
from models.device import choose_device, choose_dtype, keep_freed_memory, note_lost_kernels
from models.lm import LanguageModel
from models.losses import LOSSES
from models.recipe import Recipe
from models.runs import Run, versions
from models.training import distributed
from models.training.callbacks import EarlyStopping, StopOnSignal
from models.training.checkpoints import TimedCheckpointer, restore
from models.training.compiler import compile_blocks
from models.training.loggers import MetricsLog, Progress, TensorBoard, WeightsAndBiases
from models.training.memory import require_room_to_train
from models.training.optimizers import make_optimizers
from models.training.trainer import Callback, Trainer
from othello.data.batches import GameBatches
from othello.data.folder import DataFolder
from othello.data.shards import Shards
from othello.engine.mixture import mixture_truth
from othello.support.cli import shell_command
from othello.support.errors import Interrupted, OthelloError, is_out_of_memory, notice, require
from othello.support.extras import import_extra
from othello.support.storage import checksum, write_json

_SIGNAL_EXIT_BASE = 128
"""By convention, a process that a signal ends exits with this plus the signal's number."""
_WANDB_ID_LENGTH = 16


def train_run(recipe: Recipe, *, resume: bool = False) -> Run:
    """Train a model as the recipe says, and return its run.

    After a signal this raises `Interrupted`, whose message has the command that resumes the run.
    """
    device = choose_device(recipe.device, recipe.architecture)
    keep_freed_memory()
    with distributed.process_group(device), ExitStack() as locks:
        if distributed.rank() == 0:
            note_lost_kernels(recipe.architecture, device)
        data = _resumed_data(recipe) if resume else DataFolder(recipe.data_dir or "data")
        _require_trainable(recipe, data)
        recipe = replace(recipe, data_dir=data.path.resolve())
        run = distributed.on_first_rank(lambda: _claim_run_folder(recipe, data, resume, locks))
        try:
            trainer = _fit(recipe, data, run, resume)
        except KeyboardInterrupt as stop:
            number = stop.signal if isinstance(stop, Interrupted) else signal.SIGINT
            raise Interrupted(f"Interrupted. {_resume_advice(run)}", number) from None
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            raise OthelloError(
                f"out of memory on {device}. Resume {run.path} with a smaller --micro_batch_size "
                "or with --recompute_activations, or train a smaller model."
            ) from None
        if trainer.signal:
            if trainer.rank != 0:  # only rank 0 prints the message
                raise SystemExit(_SIGNAL_EXIT_BASE + trainer.signal)
            raise Interrupted(f"Saved step {trainer.step}. {_resume_advice(run)}", trainer.signal)
        if trainer.rank == 0:
            _announce_end(run, trainer)
    return run


def _resumed_data(recipe: Recipe) -> DataFolder:
    """Check that the run can resume with this recipe, and return the data that it trains on."""
    require(recipe.run_dir, "--resume needs --run_dir")
    run = Run.open(recipe.run_dir)
    changes = recipe.changes_from(run)
    require(
        not changes,
        f"{run.path} cannot resume with other settings ({', '.join(changes)}). "
        "Use a new --run_dir.",
    )
    recorded_data = run.record()["data"]
    require(
        recorded_data,
        f"{run.path} holds an imported or bundled model: it has no training to resume",
    )
    data = DataFolder(recipe.data_dir) if recipe.data_dir else run.training_data()
    assert data is not None
    require(
        data.fingerprint == recorded_data["fingerprint"],
        f"{run.path} was trained on other data: its fingerprint does not match {data.path}",
    )
    return data


def _require_trainable(recipe: Recipe, data: DataFolder) -> None:
    """Make every check that could refuse the run, before anything is written."""
    require_room_to_train(recipe, choose_device(recipe.device, recipe.architecture))
    require(len(data.train), f"{data.path} has no training games")
    require(
        not (recipe.augment and data.excluded_opening),
        f"--augment would bring back {data.excluded_opening}, which {data.path} excludes",
    )
    require(
        recipe.targets == "next_move" or data.kind == "random",
        "--targets legal_moves needs random games of one rule set from prepare_data.py, whose "
        f"moves are uniform over the legal ones. The games in {data.path} are of kind {data.kind}.",
    )
    require(
        not recipe.patience or data.val, f"--patience needs validation games: {data.path} has none"
    )
    require(
        recipe.batch_size >= distributed.world_size(),
        f"--batch_size {recipe.batch_size} is less than one game for each process",
    )
    require(
        _is_same_on_every_rank(data.fingerprint),
        f"{data.path} does not hold the same games on every machine",
    )
    if recipe.tensorboard:
        import_extra("tensorboard", "tensorboard")
    if recipe.wandb:
        import_extra("wandb", "wandb")


def _is_same_on_every_rank(value: object) -> bool:
    return len(set(distributed.gather(value))) == 1


def _claim_run_folder(recipe: Recipe, data: DataFolder, resume: bool, locks: ExitStack) -> Run:
    """Lock the run folder until `locks` closes. For a new run, also write its config and record."""
    run = Run(recipe.run_dir) if recipe.run_dir else Run.new(recipe.architecture)
    locks.enter_context(run.lock())
    if not resume:
        run.require_unused("Pass --resume to carry it on, or choose another --run_dir.")
        model_config = ModelConfig.taken_from(recipe).to_json()
        run.create(
            recipe.to_saved(),
            model=model_config,
            data=run.describe_data(data),
            targets=recipe.targets,
            **data.rules.to_json(),
        )
    return run


def _fit(recipe: Recipe, data: DataFolder, run: Run, resume: bool) -> Trainer:
    """Build the model, restore its checkpoint if resuming, and train. Returns the trainer."""
    model = LanguageModel(ModelConfig.taken_from(recipe), recipe.seed, data.rules)
    model.to(choose_device(recipe.device, recipe.architecture))
    model.blocks.recompute = recipe.recompute_activations
    trainer = _make_trainer(model, recipe, data, run)
    if resume:
        restore(trainer, run.checkpoints)
        require(
            _is_same_on_every_rank(trainer.step),
            f"the machines see different checkpoints in {run.path}: resuming needs a shared folder",
        )
    if trainer.rank == 0:
        if resume:
            _record_resume(run, recipe, data, trainer.step)
        _announce_start(model, recipe, data, run, trainer)
    if not trainer.is_finished:
        compiled = compile_blocks(model, trainer, recipe.compile)
        if trainer.rank == 0:
            _record_execution(run, trainer, compiled)
    trainer.fit()
    if trainer.clock and trainer.is_finished and trainer.rank == 0:
        seconds = round(trainer.clock.seconds, 1)
        run.update_record(clock={"steps": trainer.step, "seconds": seconds})
    return trainer


def _record_resume(run: Run, recipe: Recipe, data: DataFolder, step: int) -> None:
    """Save any changed settings, so that the next resume uses them too."""
    facts: dict[str, Any] = {"data": run.describe_data(data), "settings": recipe.to_saved()}
    if recipe.max_minutes != run.record()["settings"].get("max_minutes"):
        facts["clock"] = None  # the run is no longer finished
        facts["replanned"] = step > 0
    write_json(run.path / "config.json", recipe.to_saved())
    run.update_record(**facts)


def _make_trainer(model: LanguageModel, recipe: Recipe, data: DataFolder, run: Run) -> Trainer:
    optimizers = make_optimizers(model, recipe, choose_dtype(recipe.dtype, model.device))
    train_batches = GameBatches(
        data.train, recipe.seed, augment=recipe.augment, targets=recipe.targets, rules=data.rules
    )
    val_batches = None
    if data.val:
        val_batches = GameBatches(data.val, recipe.seed, targets=recipe.targets, rules=data.rules)
    return Trainer(
        model,
        optimizers,
        LOSSES[recipe.targets],
        train_batches,
        val_batches,
        config=replace(recipe, device=model.device.type) if recipe.device == "auto" else recipe,
        callbacks=_callbacks(recipe, run),
    )


def _announce_start(
    model: LanguageModel, recipe: Recipe, data: DataFolder, run: Run, trainer: Trainer
) -> None:
    if recipe.max_minutes:
        length = f"From step {trainer.step} to minute {recipe.max_minutes:g}, in steps of "
        length += f"{recipe.batch_size} games"
    else:
        length = f"Steps {trainer.step} to {trainer.total_steps} of {recipe.batch_size} games "
        length += f"({_epochs(trainer):.2f} epochs)"
    message = (
        f"{run.path}: {recipe.architecture} of {model.n_parameters():,} parameters on "
        f"{trainer.device} in {_dtype_name(trainer.dtype)}\n"
        f"{length}, on {recipe.targets} targets"
    )
    if not data.rules.is_standard:
        message += f", under {data.rules}"
    if data.rules.is_mixture and data.val:
        floor = _mixture_loss_floor(recipe, data, data.val)
        message += f"\nThe loss floor on the games of val_loss is {floor:.4f}"
    notice(message)


def _epochs(trainer: Trainer) -> float:
    return trainer.total_steps * trainer.config.batch_size / len(trainer.train_data)


def _mixture_loss_floor(recipe: Recipe, data: DataFolder, val: Shards) -> float:
    """The best possible prediction's loss, on the games that `Trainer.evaluate` takes."""
    n_games = min(recipe.eval_iters * recipe.batch_size, len(val))
    games = GameBatches(val, recipe.seed).games(np.arange(n_games))
    return mixture_truth(games, data.rules).loss_floor


def _announce_end(run: Run, trainer: Trainer) -> None:
    message = f"Trained {run.path} to step {trainer.step}"
    if trainer.step < trainer.total_steps:
        message += f" (stopped early: {trainer.stop_reason})"
    elif trainer.clock:
        message += f" ({_epochs(trainer):.2f} epochs)"
    print(message)


def _dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _record_execution(run: Run, trainer: Trainer, compiled: bool) -> None:
    """Record everything that affects floating-point rounding. Warn if a resume has changed it."""
    current = {
        "device": trainer.device.type,
        "dtype": _dtype_name(trainer.dtype),
        "compiled": compiled,
        "processes": trainer.world_size,
        "threads": torch.get_num_threads(),
        "micro_batch_size": trainer.config.micro_batch_size,
        **versions(),
    }
    history = run.record().get("execution", [])
    previous = history[-1] if history else {}
    changes = [
        f"{key} {previous.get(key)} -> {value}"
        for key, value in current.items()
        if previous.get(key) != value
    ]
    if not changes:
        return
    entry = {"from_step": trainer.step, **current}
    run.update_record(execution=[*history, entry])
    if history:
        notice(
            f"Changed since this run last trained: {', '.join(changes)}. "
            "It will not repeat an unbroken run bit for bit."
        )


def _callbacks(recipe: Recipe, run: Run) -> list[Callback]:
    callbacks: list[Callback] = [StopOnSignal(), Progress(), MetricsLog(run.metrics_path)]
    if recipe.patience:
        callbacks.append(EarlyStopping(recipe.patience))
    if recipe.tensorboard:
        callbacks.append(TensorBoard(run.path / "tensorboard"))
    if recipe.wandb and distributed.rank() == 0:
        name = run.path.resolve().name
        # The id comes from the run's creation time, so a resumed run keeps it.
        identifier = checksum(run.record()["created"].encode())[:_WANDB_ID_LENGTH]
        callbacks.append(
            WeightsAndBiases(id=identifier, name=name, dir=run.path, config=recipe.to_saved())
        )
    keep_best = recipe.patience is not None
    callbacks.append(TimedCheckpointer(run, recipe.checkpoint_interval, keep_best=keep_best))
    return callbacks


def _resume_advice(run: Run) -> str:
    """A message with the shell command that resumes the run."""
    command = shell_command([*_train_command(), "--run_dir", str(run.path), "--resume"])
    n_machines = int(os.environ.get("GROUP_WORLD_SIZE", 1))
    if n_machines > 1:
        return (
            f"To resume on this machine alone (add torchrun's node flags for several):\n{command}"
        )
    return f"To resume:\n{command}"


def _train_command() -> list[str]:
    """The command that starts training, in the same form as the command that is running."""
    script = Path(__file__).parents[2] / "train.py"
    if distributed.world_size() > 1:
        n_processes = os.environ.get("LOCAL_WORLD_SIZE", "1")
        torchrun = [sys.executable, "-m", "torch.distributed.run"]
        return [*torchrun, "--nproc_per_node", n_processes, str(script)]
    started_as = Path(sys.argv[0])
    if started_as.name.startswith("othello-"):  # an installed command
        return [str(started_as.with_name("othello-train"))]
    if started_as.name == script.name:
        return [sys.executable, str(started_as)]
    return [sys.executable, str(script)]
