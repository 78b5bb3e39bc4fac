"""Trains a language model on a data folder, in a run folder: new, or resumed."""

import os
import signal
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import torch

from models.config import ModelConfig
from models.device import choose_device, keep_freed_memory
from models.lm import LanguageModel
from models.losses import LOSSES
from models.recipe import Recipe
from models.runs import Run, versions
from models.training import distributed
from models.training.callbacks import EarlyStopping, StopOnSignal
from models.training.checkpoints import Checkpointer, restore
from models.training.compiler import compile_blocks
from models.training.loggers import MetricsLog, Progress, TensorBoard, WeightsAndBiases
from models.training.optimizers import make_optimizers, muon_dtype
from models.training.trainer import Callback, Trainer
from othello.data.batches import GameBatches
from othello.data.folder import DataFolder
from othello.support.cli import shell_command
from othello.support.errors import Interrupted, OthelloError, is_out_of_memory, notice, require
from othello.support.extras import import_extra
from othello.support.storage import checksum, write_json


def train_run(recipe: Recipe, *, resume: bool = False) -> Run:
    """Train to the end. Raises `Interrupted`, with the command that resumes, after a signal."""
    device = choose_device(recipe.device)
    keep_freed_memory()
    with distributed.process_group(device), ExitStack() as held:
        data = _resumed_data(recipe) if resume else DataFolder(recipe.data_dir or "data")
        _check(recipe, data)
        recipe = replace(recipe, data_dir=data.path.resolve())
        run = distributed.on_first_rank(lambda: _claim(recipe, data, resume, held))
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
            if trainer.rank:
                raise SystemExit(128 + trainer.signal)
            raise Interrupted(f"Saved step {trainer.step}. {_resume_advice(run)}", trainer.signal)
        if trainer.rank == 0:
            early = (
                f" (stopped early: {trainer.stop_reason})"
                if trainer.step < trainer.total_steps
                else ""
            )
            print(f"Trained {run.path} to step {trainer.step}{early}")
    return run


def _resumed_data(recipe: Recipe) -> DataFolder:
    require(recipe.run_dir, "--resume needs --run_dir")
    run = Run.open(recipe.run_dir)
    changes = recipe.changes_from(run)
    require(
        not changes,
        f"{run.path} cannot resume with other settings ({', '.join(changes)}). "
        "Use a new --run_dir.",
    )
    remembered = run.record()["data"]
    require(
        remembered, f"{run.path} holds an imported or bundled model: it has no training to resume"
    )
    data = DataFolder(recipe.data_dir) if recipe.data_dir else run.training_data()
    assert data is not None
    require(
        data.fingerprint == remembered["fingerprint"],
        f"{run.path} was trained on other data than {data.path} (another fingerprint)",
    )
    return data


def _check(recipe: Recipe, data: DataFolder) -> None:
    """Everything that could refuse the run, before anything is written."""
    recipe.require_memory()
    require(len(data.train), f"{data.path} has no training games")
    require(
        not (recipe.augment and data.excluded_opening),
        f"--augment would bring back {data.excluded_opening}, which {data.path} excludes",
    )
    require(
        recipe.targets == "next_move" or data.kind == "random",
        f"--targets legal_moves needs random games from prepare_data.py; {data.path} holds "
        "recorded games or bare shards, whose moves need not be uniform over the legal ones",
    )
    require(
        not recipe.patience or data.val, f"--patience needs validation games: {data.path} has none"
    )
    require(
        recipe.batch_size >= distributed.world_size(),
        f"--batch_size {recipe.batch_size} is less than one game for each process",
    )
    require(
        len(set(distributed.gather(data.fingerprint))) == 1,
        f"{data.path} does not hold the same games on every machine",
    )
    for package in ("tensorboard", "wandb"):
        if getattr(recipe, package):
            import_extra(package, package)


def _claim(recipe: Recipe, data: DataFolder, resume: bool, held: ExitStack) -> Run:
    """Lock the run folder, for as long as `held` lasts, and make it a run if it is new."""
    run = Run(recipe.run_dir) if recipe.run_dir else Run.new(recipe.architecture)
    held.enter_context(run.lock())
    if not resume:
        run.require_unused("Pass --resume to carry it on, or choose another --run_dir.")
        model = ModelConfig.taken_from(recipe).to_json()
        run.create(
            recipe.to_saved(),
            model=model,
            data=run.describe_data(data),
            targets=recipe.targets,
            **data.rules.to_json(),
        )
    return run


def _fit(recipe: Recipe, data: DataFolder, run: Run, resume: bool) -> Trainer:
    model = LanguageModel(ModelConfig.taken_from(recipe), recipe.seed, data.rules).to(
        choose_device(recipe.device)
    )
    model.blocks.recompute = recipe.recompute_activations
    trainer = Trainer(
        model,
        make_optimizers(model, recipe, muon_dtype(recipe, model.device)),
        LOSSES[recipe.targets],
        GameBatches(
            data.train,
            recipe.seed,
            augment=recipe.augment,
            targets=recipe.targets,
            rules=data.rules,
        ),
        GameBatches(data.val, recipe.seed, targets=recipe.targets, rules=data.rules)
        if data.val
        else None,
        config=recipe,
        callbacks=_callbacks(recipe, run),
    )
    if resume:
        restore(trainer, run.checkpoints)
        require(
            len(set(distributed.gather(trainer.step))) == 1,
            f"the machines see different checkpoints in {run.path}: resuming needs a shared folder",
        )
    if trainer.rank == 0:
        if resume:  # so that the next resume finishes the new plan
            write_json(run.path / "config.json", recipe.to_saved())
            run.update_record(data=run.describe_data(data), settings=recipe.to_saved())
        epochs = trainer.total_steps * recipe.batch_size / len(data.train)
        notice(
            f"{run.path}: {recipe.architecture} of {model.n_parameters():,} parameters on "
            f"{trainer.device} in {str(trainer.dtype).removeprefix('torch.')}\n"
            f"Steps {trainer.step} to {trainer.total_steps} of {recipe.batch_size} games "
            f"({epochs:.2f} epochs), on {recipe.targets} targets"
            + f", under {data.rules}"
            * (not data.rules.is_standard)
        )
    if trainer.step < trainer.total_steps:
        compiled = compile_blocks(model, trainer, recipe.compile)
        if trainer.rank == 0:
            _record_execution(run, trainer, compiled)
    trainer.fit()
    return trainer


def _record_execution(run: Run, trainer: Trainer, compiled: bool) -> None:
    """Note what affects the rounding, and say if a resume has changed any of it."""
    now = {
        "device": trainer.device.type,
        "dtype": str(trainer.dtype).removeprefix("torch."),
        "compiled": compiled,
        "processes": trainer.world_size,
        "threads": torch.get_num_threads(),
        "micro_batch_size": trainer.config.micro_batch_size,
        **versions(),
    }
    earlier = run.record().get("execution", [])
    before = earlier[-1] if earlier else {}
    changes = [
        f"{key} {before.get(key)} -> {value}"
        for key, value in now.items()
        if before.get(key) != value
    ]
    if changes:
        run.update_record(execution=[*earlier, {"from_step": trainer.step, **now}])
        if earlier:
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
        name, identifier = run.path.resolve().name, checksum(run.record()["created"].encode())[:16]
        callbacks.append(
            WeightsAndBiases(id=identifier, name=name, dir=run.path, config=recipe.to_saved())
        )
    keep_best = recipe.patience is not None
    return [
        *callbacks,
        Checkpointer(run.checkpoints, recipe.checkpoint_interval, keep_best=keep_best),
    ]


def _resume_advice(run: Run) -> str:
    script = Path(__file__).parents[2] / "train.py"
    started_as = Path(sys.argv[0])
    if started_as.name.startswith("othello-"):
        command = [str(started_as.with_name("othello-train"))]
    else:
        command = [sys.executable, str(started_as if started_as.name == script.name else script)]
    if distributed.world_size() > 1:
        launcher = [
            "-m",
            "torch.distributed.run",
            "--nproc_per_node",
            os.environ.get("LOCAL_WORLD_SIZE", "1"),
        ]
        command = [sys.executable, *launcher, str(script)]
    on_several = int(os.environ.get("GROUP_WORLD_SIZE", 1)) > 1
    where = " on this machine alone (add torchrun's node flags for several)" if on_several else ""
    return f"To resume{where}:\n{shell_command([*command, '--run_dir', str(run.path), '--resume'])}"
