"""The models that ship with the toolkit. `README.md`, beside this file, has their cards."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import torch
from torch import Tensor

from models.checkpoint import create_run
from models.config import ModelConfig
from models.device import choose_device, note_lost_kernels
from models.lm import LanguageModel
from models.pretrained import published
from models.recipe import Bundled, Pretrained
from models.runs import Run
from models.tensor_files import read_tensors, require_fit, save_tensors
from othello.engine.rules import Rules
from othello.support.config import suggestion
from othello.support.errors import notice, require
from othello.support.storage import PathLike, check_version, checksum

FORMAT_VERSION = 1
WEIGHTS = Path(__file__).with_name("othello_gpt.safetensors")


def weights_file(name: str = "gpt") -> Path:
    known = get_args(Pretrained)
    require(
        name in get_args(Bundled),
        f"there is no bundled model {name!r}: use {', '.join(known)}.{suggestion(name, known)}",
    )
    if name == "gpt":
        return WEIGHTS
    return WEIGHTS.with_name(f"othello_{name}.safetensors")


def load_pretrained(device: str | torch.device = "cpu", name: str = "gpt") -> LanguageModel:
    """A bundled model, or one of Li's from the hub, in float32 and in eval mode."""
    require(device not in get_args(Pretrained), f"write load_pretrained(name={device!r})")
    if name in published.FILES:
        return published.read_published(name).to(choose_device(str(device)))
    checkpoints, record = _read(name)
    weights = checkpoints[record["step"]]
    model = LanguageModel(
        ModelConfig(**record["model"]), record["settings"]["seed"], Rules.of(record)
    )
    require_fit(weights, model.state_dict(), str(weights_file(name)))
    model.load_state_dict(weights)
    chosen = choose_device(str(device), model.config.architecture)
    note_lost_kernels(model.config.architecture, chosen)
    return model.to(chosen).eval()


def pretrained_run(run_dir: PathLike, name: str = "gpt") -> Run:
    """A bundled model as a run, for the scripts to study. It is made if it is not there yet.

    Step 0 is the model as its training began, made again from its seed.
    """
    if name in published.FILES:
        return published.published_run(Run(Path(run_dir)), name)
    run = Run(Path(run_dir))
    digest = checksum(weights_file(name))
    if run.exists():
        if run.record().get("pretrained", {}).get("sha256") != digest:
            _require_earlier_version(run, name)
        return run
    checkpoints, record = _read(name)
    settings = record["settings"]
    config = ModelConfig(**record["model"])
    untrained = LanguageModel(config, settings["seed"]).state_dict()
    create_run(
        run,
        {0: untrained} | checkpoints,
        settings,
        record["metrics"],
        model=record["model"],
        targets=settings["targets"],
        pretrained={"sha256": digest, "training_games": record["training_games"]},
        **Rules.of(record).to_json(),
    )
    return run


def _require_earlier_version(run: Run, name: str) -> None:
    """A run keeps its weights when the bundled ones are replaced, and can still be studied."""
    architecture = _read(name)[1]["model"]["architecture"]
    record = run.record()
    require(
        "pretrained" in record and record["model"]["architecture"] == architecture,
        f"{run.path} holds another model, not the bundled {name}. Use a new run folder.",
    )
    notice(
        f"{run.path} holds an earlier bundled {name}, so that is the model that is studied. "
        "For the present one, use a new run folder."
    )


def bundle(
    run_dir: PathLike, path: Path = WEIGHTS, earlier: Sequence[int] = (), *, half: bool = False
) -> None:
    """Make a run's last checkpoint a bundled model, with its settings and its loss curve.

    The `earlier` checkpoints go with it, in half precision. With `half`, so does the last.
    """
    run = Run.open(run_dir)
    step = run.resolve_step()
    record = run.record()
    facts = {
        "format_version": FORMAT_VERSION,
        "step": step,
        "model": record["model"],
        "settings": record["settings"] | {"data_dir": None},
        "versions": record["versions"],
        "training_games": run.training_games(),
        "metrics": run.metrics_path.read_text(),
    } | run.rules.to_json()
    tensors = read_tensors(run.weights(step))[0]
    if half:
        tensors = {name: tensor.half() for name, tensor in tensors.items()}
    for earlier_step in map(run.resolve_step, earlier):
        weights, _ = read_tensors(run.weights(earlier_step))
        for name, tensor in weights.items():
            tensors[f"{earlier_step}/{name}"] = tensor.half()
    save_tensors(path, tensors, facts)


def _read(name: str) -> tuple[dict[int, dict[str, Tensor]], dict[str, Any]]:
    """A bundled file's weights by step, and its header. An earlier step's keys are step/name."""
    tensors, record = read_tensors(weights_file(name))
    check_version(record, FORMAT_VERSION, weights_file(name), "model", "settings", "step")
    checkpoints: dict[int, dict[str, Tensor]] = {}
    for key, tensor in tensors.items():
        step, _, parameter = key.rpartition("/")
        checkpoints.setdefault(int(step or record["step"]), {})[parameter] = tensor.float()
    return checkpoints, record
