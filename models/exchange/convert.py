"""Imports a checkpoint as a run, and exports a run as a checkpoint."""

from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from models.checkpoint import create_run, load_model
from models.config import ModelConfig
from models.exchange import common, files, gpt2, mingpt, othello_mamba, readings, transformer_lens
from models.lm import LanguageModel
from models.runs import Run, Step
from othello.engine.rules import STANDARD, Rules
from othello.support.errors import OthelloError, notice, require
from othello.support.storage import atomic_folder, checksum, read_json, write_json

FORMATS: dict[str, ModuleType] = {module.NAME: module for module in (mingpt, transformer_lens)}
"""Those that can be exported too."""
_LAYOUTS = (othello_mamba, gpt2, mingpt, transformer_lens)


def read_model(
    path: Path, n_heads: int | None = None, tokens: str | None = None, transpose: bool = False
) -> LanguageModel:
    """The model in another toolkit's file, speaking our 65 tokens. It prints how well it plays."""
    state, settings = files.read_checkpoint(path)
    layout = next((each for each in _LAYOUTS if each.recognises(state)), None)
    if layout is None:
        known = ", ".join(each.TITLE for each in _LAYOUTS)
        raise OthelloError(f"{path} fits none of {known}: it has {next(iter(state))!r}")
    state = {key: x.float() for key, x in state.items() if not key.endswith(common.BUFFERS)}
    settings, rules = _settings_beside(path) | settings, Rules.of(_origin_beside(path))
    try:
        for key, value in state.items():
            require(value.isfinite().all(), f"{key!r} holds values that are not finite")
        found = layout.read(state, settings, n_heads)
        if not settings and layout in FORMATS.values():
            notice(f"No config beside {path}: assuming Li's form (GELU, LayerNorm)")
        if not found.states_heads and n_heads is None:
            notice(f"Nothing gives the number of heads: assuming {found.config.n_heads}")
        reading = readings.first_reading(found, tokens, transpose)
        legal = readings.checked_legality(found, reading, rules)
    except OthelloError as error:
        raise OthelloError(f"{path}: {error}") from None
    print(
        f"Read with --tokens {reading.tokens}, its top move is legal {legal:.1%} of the time, on "
        f"{readings.N_GAMES} random games"
    )
    model = readings.build(found, reading)
    model.trained_under = model.rules = rules  # all that can be exported have one mask
    return model


def import_model(
    path: Path,
    run_dir: Path | None = None,
    *,
    n_heads: int | None = None,
    seed: int = 0,
    source: str = "",
    tokens: str | None = None,
    transpose: bool = False,
) -> Run:
    """Make a run whose step 1 is the file's model, and step 0 a freshly initialised twin."""
    model = read_model(path, n_heads, tokens, transpose)
    origin = _origin_beside(path)
    config = replace(model.config, init=origin.get("init", model.config.init))
    run = Run(run_dir) if run_dir else Run.new("imported")
    create_run(
        run,
        {0: LanguageModel(config, seed).state_dict(), 1: model.state_dict()},
        config.to_json() | {"seed": seed},
        model=config.to_json(),
        targets=origin.get("trained_on"),
        **model.rules.to_json(),
        imported={
            "source": source or str(path),
            "sha256": checksum(path),
            "tokens": tokens,
            "transpose": transpose,
        },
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
        config.architecture != "stick_gpt",
        f"{run.path} is a stick_gpt, and {format} cannot express its stick-breaking attention, "
        "alternating values or detector head. Its hook points have TransformerLens's names, so "
        "study it here with run_with_hooks.",
    )
    require(
        config.architecture == "transformer",
        f"{run.path} is a {config.architecture}, and {format} can only express a transformer",
    )
    require(
        run.rules.possible_moves == STANDARD.possible_moves,
        f"{format} gets Li's 60 squares, which are not the moves under {run.rules}: it cannot "
        "express this model",
    )
    state = FORMATS[format].to_foreign(common.to_li_vocabulary(model.state_dict()), config)
    with atomic_folder(output) as folder:
        with (folder / files.WEIGHTS).open("wb") as file:
            torch.save({key: value.contiguous().clone() for key, value in state.items()}, file)
        write_json(folder / files.CONFIG, FORMATS[format].write_config(config))
        origin = {"format": format, "sha256": checksum(folder / files.WEIGHTS), "init": config.init}
        write_json(folder / files.ORIGIN, origin | run.describe_model(step))


def _settings_beside(path: Path) -> dict[str, Any]:
    file = files.find_config(path)
    settings = read_json(file) if file.is_file() else {}
    if common.CONFIG_KEYS.isdisjoint(settings):
        return {}
    notice(f"Reading the model's form from {file}")
    return settings


def _origin_beside(path: Path) -> dict[str, Any]:
    """What `export_model` noted of these very weights: how they began, their targets and rules."""
    file = path.with_name(files.ORIGIN)
    origin = read_json(file) if file.is_file() else {}
    return origin if origin.get("sha256") == checksum(path) else {}
