"""Loads a run's checkpoints as models, and saves a model trained elsewhere as a run."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from models.base import SequenceModel
from models.config import ModelConfig
from models.device import choose_device
from models.lm import LanguageModel
from models.runs import Run, Step
from models.tensor_files import digest, load_weights, read_tensors, save_tensors
from othello.support.errors import OthelloError, require
from othello.support.storage import PathLike, atomic_folder, write_bytes


def load_model(
    run_dir: PathLike, step: Step = "last", device: str | torch.device = "cpu"
) -> LanguageModel:
    """A run's model at one checkpoint, in float32 and in eval mode. Step 0 is untrained."""
    run = Run.open(run_dir)
    config = model_config(run)
    # The weights are replaced below, but `model.untrained()` needs the seed to rebuild step 0.
    seed = run.record()["settings"].get("seed", 0)
    model = LanguageModel(config, seed, run.rules)
    load_weights(model, run.weights(run.resolve_step(step)))
    return model.to(choose_device(str(device))).eval()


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
    """The step of the run's latest checkpoint that has exactly this model's weights."""
    model_digest = digest(model.weights())
    saved_config = run.record()["model"] if run.is_wrapped else model_config(run).to_json()
    if model.form() == saved_config and model.trained_under == run.rules:
        for step in reversed(run.steps()):
            if digest(read_tensors(run.weights(step))[0]) == model_digest:
                return step
    raise OthelloError(
        f"{run.path} holds another model: none of its checkpoints has this model's config, rules "
        "and weights"
    )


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
