"""A run's weights, as models."""

import torch

from models.config import ModelConfig
from models.device import choose_device
from models.lm import LanguageModel
from models.tensor_files import load_weights
from othello.runs import Run, Step
from othello.storage import PathLike


def load_model(
    run_dir: PathLike, step: Step = "last", device: str | torch.device = "cpu"
) -> LanguageModel:
    """A run's model at one checkpoint, in float32 and in eval mode. Step 0 is the untrained one."""
    run = Run.open(run_dir)
    model = LanguageModel(model_config(run))
    load_weights(model, run.weights(run.resolve_step(step)))
    return model.to(choose_device(str(device))).eval()


def model_config(run: Run) -> ModelConfig:
    return ModelConfig(**ModelConfig.checked(run.record()["model"], run.path / "run.json"))
