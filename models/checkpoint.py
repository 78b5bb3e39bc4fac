"""Loads a run's checkpoints as models, and saves a model trained elsewhere as a run."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import torch
from torch import Tensor

from models import outputs
from models.base import SequenceModel
from models.config import ModelConfig
from models.device import choose_device, note_lost_kernels
from models.lm import LanguageModel
from models.runs import Run, Step
from models.tensor_files import digest, read_tensors, require_fit, save_tensors
from othello.support.errors import OthelloError, notice, require
from othello.support.storage import PathLike, atomic_folder, write_bytes

_notice_once = cache(notice)


def load_model(
    run_dir: PathLike, step: Step = "last", device: str | torch.device = "cpu"
) -> LanguageModel:
    """A run's model at one checkpoint, in float32 and in eval mode. Step 0 is untrained."""
    run = Run.open(run_dir)
    config = model_config(run)
    # The weights are replaced below, but `model.untrained()` needs the seed to rebuild step 0.
    seed = run.record()["settings"].get("seed", 0)
    model = LanguageModel(config, seed, run.rules)
    path = run.weights(run.resolve_step(step))
    weights, _ = read_tensors(path)
    if "start" in weights:  # an imported model with a start token has further buffers to fill
        model.begin_with(torch.zeros(config.d_model))
    require_fit(weights, model.state_dict(), str(path))
    model.load_state_dict(weights)
    model.run = Run(run.path.resolve())
    chosen_device = choose_device(str(device), config.architecture)
    note_lost_kernels(config.architecture, chosen_device)
    return model.to(chosen_device).eval()


def model_config(run: Run) -> ModelConfig:
    """The config that `run.json` records for the model. A wrapped model's run is refused."""
    require(
        not run.is_wrapped,
        f"{run.path} holds a wrapped model, whose code is not saved with its weights. Study it "
        "from Python: wrap the module again, and pass it as model= to a script's run() or main().",
    )
    settings = ModelConfig.checked(run.record()["model"], run.path / "run.json")
    return ModelConfig(**settings)


def step_of(model: SequenceModel, run: Run) -> int:
    """The step of the run's latest checkpoint that has exactly this model's weights.

    A wrapped model must also compute what the run's model did.
    """
    model_digest = digest(model.weights())
    saved_config = run.record()["model"] if run.is_wrapped else model_config(run).to_json()
    if model.form() == saved_config and model.trained_under == run.rules:
        for step in reversed(run.steps()):
            if digest(read_tensors(run.weights(step))[0]) == model_digest:
                if run.is_wrapped:
                    _require_same_outputs(model, run, step)
                return step
    raise OthelloError(
        f"{run.path} holds another model: none of its checkpoints has this model's config, rules "
        "and weights"
    )


def _require_same_outputs(model: SequenceModel, run: Run, step: int) -> None:
    if not run.outputs(step).is_file():
        _notice_once(
            f"{run.path} has no record of its model's outputs, so only the weights are checked: "
            "make sure that the module's code and settings are the same"
        )
        return
    difference = outputs.difference(model, run.outputs(step))
    require(
        not difference,
        f"{run.path} holds another model: this one has the same weights, but {difference}. Has "
        "the module's code changed, or a setting such as its number of heads?",
    )


def store_model(model: SequenceModel, run: Run) -> None:
    """Make the run hold a model from Python, and its untrained model if it has one.

    A new run has the model at step 1. An existing run of another model is refused.
    """
    if not run.exists():
        settings = model.form() | {"seed": getattr(model, "seed", 0)}
        origin: dict[str, Any] = {"imported": {"source": "Python"}, "targets": None}
        origin |= model.trained_under.to_json()
        create_run(run, {1: model.weights()}, settings, model=model.form(), **origin)
        if run.is_wrapped:
            outputs.save_outputs(model, run.outputs(1))
    step_of(model, run)  # refuses a model that is none of the run's checkpoints

    untrained = model.untrained()
    if untrained is None:
        return
    if 0 not in run.steps():
        save_tensors(run.weights(0), untrained.weights())
        if run.is_wrapped:
            outputs.save_outputs(untrained, run.outputs(0))
    stored, _ = read_tensors(run.weights(0))
    require(
        digest(stored) == digest(untrained.weights()),
        f"Step 0 in {run.path} differs from this model's initial weights. Save to a new folder.",
    )
    if run.is_wrapped:
        _require_same_outputs(untrained, run, 0)


def create_run(
    run: Run,
    checkpoints: Mapping[int, Mapping[str, Tensor]],
    settings: dict[str, Any],
    metrics: str = "",
    **facts: Any,
) -> None:
    """Save a model that was trained elsewhere as a run.

    `checkpoints` maps each step to its weights, `metrics` is the text of `metrics.jsonl`, and
    `facts` are further entries for `run.json`.
    """
    with run.lock():
        run.require_unused("Choose another --run_dir.")
        with atomic_folder(run.checkpoints) as folder:
            for step, weights in checkpoints.items():
                relative_path = run.weights(step).relative_to(run.checkpoints)
                save_tensors(folder / relative_path, weights)
        if metrics:
            write_bytes(run.metrics_path, metrics.encode())
        run.create(settings, data=None, **facts)
