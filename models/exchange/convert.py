"""Imports a checkpoint as a run, and exports a run as a checkpoint."""

from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from models.checkpoint import create_run, load_model
from models.config import ModelConfig
from models.exchange import common, files, mingpt, transformer_lens
from models.lm import LanguageModel
from models.tensor_files import require_fit
from othello.errors import OthelloError, notice, require
from othello.runs import Run, Step
from othello.storage import atomic_folder, checksum, read_json, write_json

FORMATS: dict[str, ModuleType] = {module.NAME: module for module in (mingpt, transformer_lens)}


def read_model(path: Path, n_heads: int | None = None) -> LanguageModel:
    """The model in a minGPT or TransformerLens file, speaking this toolkit's 65 tokens."""
    state = files.read_state_dict(path)
    converter = next((each for each in FORMATS.values() if each.recognises(state)), None)
    if converter is None:
        raise OthelloError(
            f"{path} fits neither minGPT nor TransformerLens: it has {next(iter(state))!r}"
        )
    state = {
        key: value.float() for key, value in state.items() if not key.endswith(converter.BUFFERS)
    }
    settings = _settings_beside(path, converter)
    try:
        config = converter.read_config(state, settings, n_heads)
        model = LanguageModel(config)
        own = common.to_li_vocabulary(model.state_dict())
        wanted = converter.layout(own, state, config)
        require_fit(
            state,
            {key: value for key, value in wanted.items() if not key.endswith(converter.BUFFERS)},
            "it",
        )
        for key, value in state.items():
            require(value.isfinite().all(), f"{key!r} holds values that are not finite")
        converted = common.from_li_vocabulary(converter.from_foreign(state, config))
    except OthelloError as error:
        raise OthelloError(f"{path}: {error}") from None
    model.load_state_dict(
        {key: converted[key] for key in own}
    )  # leaves out biases that are all zero
    if not settings:
        guessed = n_heads is None and not converter.states_heads(state)
        heads = f", and {config.n_heads} heads (set --n_heads if not)" if guessed else ""
        notice(f"No config beside {path}: assuming Li's form (GELU, LayerNorm){heads}")
    return model.eval()


def import_model(
    path: Path,
    run_dir: Path | None = None,
    *,
    n_heads: int | None = None,
    seed: int = 0,
    source: str = "",
) -> Run:
    """Make a run whose step 1 is the file's model, and step 0 a freshly initialised twin."""
    model = read_model(path, n_heads)
    origin = _origin_beside(path)
    config = replace(model.config, init=origin.get("init", model.config.init))
    run = Run(run_dir) if run_dir else Run.new("imported")
    create_run(
        run,
        {0: LanguageModel(config, seed).state_dict(), 1: model.state_dict()},
        config.to_json() | {"seed": seed},
        model=config.to_json(),
        targets=origin.get("trained_on"),
        imported={"source": source or str(path), "sha256": checksum(path)},
    )
    return run


def export_model(run: Run, format: str, output: Path, step: Step = "last") -> None:
    """Write a folder with the weights, in Li's 61 tokens, and the config that they need."""
    require(format in FORMATS, f"unknown format {format!r}: use {' or '.join(FORMATS)}")
    require(
        not output.exists() or (output.is_dir() and not any(output.iterdir())),
        f"{output} exists and is not an empty folder: choose another --output",
    )
    step = run.resolve_step(step)
    model = load_model(run.path, step)
    config: ModelConfig = model.config
    require(
        config.architecture == "transformer",
        f"{run.path} is a {config.architecture}, and {format} can only express a transformer",
    )
    state = FORMATS[format].to_foreign(common.to_li_vocabulary(model.state_dict()), config)
    with atomic_folder(output) as folder:
        with (folder / files.WEIGHTS).open("wb") as file:
            torch.save({key: value.contiguous().clone() for key, value in state.items()}, file)
        write_json(folder / files.CONFIG, FORMATS[format].write_config(config))
        origin = {"format": format, "sha256": checksum(folder / files.WEIGHTS), "init": config.init}
        write_json(folder / files.ORIGIN, origin | run.describe_model(step))


def _settings_beside(path: Path, converter: ModuleType) -> dict[str, Any]:
    file = path.with_name(files.CONFIG)
    settings = read_json(file) if file.is_file() else {}
    if not any(key in settings for key in converter.CONFIG_KEYS):  # some other program's config
        return {}
    notice(f"Reading the model's form from {file}")
    return settings


def _origin_beside(path: Path) -> dict[str, Any]:
    """What `export_model` noted of these very weights: how they began, and their targets."""
    file = path.with_name(files.ORIGIN)
    origin = read_json(file) if file.is_file() else {}
    return origin if origin.get("sha256") == checksum(path) else {}
