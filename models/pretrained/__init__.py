"""The model that ships with the toolkit. `README.md`, beside this file, is its model card."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from models.config import ModelConfig
from models.device import choose_device
from models.lm import LanguageModel
from models.tensor_files import read_tensors, require_fit, save_tensors
from othello.errors import require
from othello.runs import Run
from othello.storage import PathLike, atomic_folder, check_version, checksum, write_bytes

FORMAT_VERSION = 1
WEIGHTS = Path(__file__).with_name("othello_gpt.safetensors")


def load_pretrained(device: str | torch.device = "cpu") -> LanguageModel:
    """The bundled model, in float32 and in eval mode."""
    weights, record = _read()
    model = LanguageModel(ModelConfig(**record["model"]))
    require_fit(weights, model.state_dict(), str(WEIGHTS))
    model.load_state_dict(weights)
    return model.to(choose_device(str(device))).eval()


def pretrained_run(run_dir: PathLike) -> Run:
    """The bundled model as a run, for the scripts to study. It is made if it is not there yet.

    Step 0 is the model as its training began, made again from its seed.
    """
    run, digest = Run(Path(run_dir)), checksum(WEIGHTS)
    if run.exists():
        require(
            run.record().get("pretrained", {}).get("sha256") == digest,
            f"{run.path} holds another model than the bundled one. Use a new --run_dir.",
        )
        return run
    weights, record = _read()
    settings, config = record["settings"], ModelConfig(**record["model"])
    untrained = LanguageModel(config, settings["seed"]).state_dict()
    with run.lock():
        run.require_unused("Choose another --run_dir.")
        with atomic_folder(run.checkpoints) as folder:
            for step, state in ((0, untrained), (record["step"], weights)):
                save_tensors(folder / run.weights(step).relative_to(run.checkpoints), state)
        write_bytes(run.metrics_path, record["metrics"].encode())
        run.create(
            settings,
            model=record["model"],
            data=None,
            targets=settings["targets"],
            pretrained={"sha256": digest, "training_games": record["training_games"]},
        )
    return run


def bundle(run_dir: PathLike, path: Path = WEIGHTS) -> None:
    """Make a run's last checkpoint the bundled model, with its settings and its loss curve."""
    run = Run.open(run_dir)
    step, record = run.resolve_step(), run.record()
    facts = {
        "format_version": FORMAT_VERSION,
        "step": step,
        "model": record["model"],
        "settings": record["settings"] | {"data_dir": None},
        "versions": record["versions"],
        "training_games": run.training_games(),
        "metrics": run.metrics_path.read_text(),
    }
    save_tensors(path, read_tensors(run.weights(step))[0], facts)


def _read() -> tuple[dict[str, Tensor], dict[str, Any]]:
    weights, record = read_tensors(WEIGHTS)
    return weights, check_version(record, FORMAT_VERSION, WEIGHTS, "model", "settings", "step")
