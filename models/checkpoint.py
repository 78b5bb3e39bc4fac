"""A run's weights as models, and models as runs."""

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
    """A run's model at one checkpoint, in float32 and in eval mode. Step 0 is the untrained one."""
    run = Run.open(run_dir)
    model = LanguageModel(model_config(run), run.record()["settings"].get("seed", 0), run.rules)
    load_weights(model, run.weights(run.resolve_step(step)))
    return model.to(choose_device(str(device))).eval()


def model_config(run: Run) -> ModelConfig:
    require(
        not run.is_wrapped,
        f"{run.path} holds a wrapped model, whose code no file can hold. Study it from Python: "
        "the scripts' run and main take it as model=.",
    )
    return ModelConfig(**ModelConfig.checked(run.record()["model"], run.path / "run.json"))


def step_of(model: SequenceModel, run: Run) -> int:
    """The run's latest checkpoint that has this very model's weights."""
    recorded, wanted = run.record()["model"], digest(model.weights())
    form = recorded if run.is_wrapped else model_config(run).to_json()
    if (model.form(), model.trained_under) == (form, run.rules):
        for step in reversed(run.steps()):
            if digest(read_tensors(run.weights(step))[0]) == wanted:
                return step
    raise OthelloError(f"{run.path} holds another model than this one")


def create_run(
    run: Run,
    checkpoints: Mapping[int, Mapping[str, Tensor]],
    settings: dict[str, Any],
    metrics: str = "",
    **facts: Any,
) -> None:
    """Make a run of a model that was trained elsewhere, from its weights by step."""
    with run.lock():
        run.require_unused("Choose another --run_dir.")
        with atomic_folder(run.checkpoints) as folder:
            for step, weights in checkpoints.items():
                save_tensors(folder / run.weights(step).relative_to(run.checkpoints), weights)
        if metrics:
            write_bytes(run.metrics_path, metrics.encode())
        run.create(settings, data=None, **facts)
