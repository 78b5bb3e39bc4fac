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
"""The converters that can export as well as import, by the name that --format takes."""
_IMPORTERS = (othello_mamba, gpt2, mingpt, transformer_lens)
"""The first converter that recognises a file reads it."""


def read_model(
    path: Path, n_heads: int | None = None, tokens: str | None = None, transpose: bool = False
) -> LanguageModel:
    """Read another toolkit's checkpoint as a model over our 65 tokens.

    It prints how often the model's top move is legal, since a misread model still runs.
    """
    state, embedded_settings = files.read_checkpoint(path)
    converter = _converter_for(state, path)
    state = {key: value.float() for key, value in state.items() if not key.endswith(common.BUFFERS)}
    settings = _settings_beside(path) | embedded_settings
    rules = Rules.of(_origin_beside(path))
    try:
        for key, value in state.items():
            require(value.isfinite().all(), f"{key!r} holds values that are not finite")
        found = converter.read(state, settings, n_heads)
        if not settings and converter in FORMATS.values():
            notice(f"No config beside {path}: assuming Li's form (GELU, LayerNorm)")
        if not found.states_heads and n_heads is None:
            notice(f"Nothing gives the number of heads: assuming {found.config.n_heads}")
        reading = readings.first_reading(found, tokens, transpose)
        legality = readings.checked_legality(found, reading, rules)
    except OthelloError as error:
        raise OthelloError(f"{path}: {error}") from None
    print(
        f"Read with --tokens {reading.tokens}, its top move is legal {legality:.1%} of the time, "
        f"on {readings.N_GAMES} random games"
    )
    model = readings.build(found, reading)
    # The model's mask of impossible tokens stays right: all rules that can be exported share it.
    model.trained_under = rules
    model.rules = rules
    return model


def _converter_for(state: common.State, path: Path) -> ModuleType:
    for converter in _IMPORTERS:
        if converter.recognises(state):
            return converter
    titles = ", ".join(converter.TITLE for converter in _IMPORTERS)
    first_key = next(iter(state))
    raise OthelloError(f"{path} fits none of {titles}: it has {first_key!r}")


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
    """Make a run whose step 1 is the file's model, and step 0 a freshly initialised model."""
    model = read_model(path, n_heads, tokens, transpose)
    origin = _origin_beside(path)
    config = replace(model.config, init=origin.get("init", model.config.init))
    run = Run(run_dir) if run_dir else Run.new("imported")
    untrained = LanguageModel(config, seed)
    create_run(
        run,
        checkpoints={0: untrained.state_dict(), 1: model.state_dict()},
        settings=config.to_json() | {"seed": seed},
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
    if output.exists():
        is_empty_folder = output.is_dir() and not any(output.iterdir())
        require(
            is_empty_folder, f"{output} exists and is not an empty folder: choose another --output"
        )
    step = run.resolve_step(step)
    model = load_model(run.path, step)
    config = model.config
    _require_exportable(run, config, format)

    converter = FORMATS[format]
    state = converter.to_foreign(common.to_li_vocabulary(model.state_dict()), config)
    with atomic_folder(output) as folder:
        weights_path = folder / files.WEIGHTS
        with weights_path.open("wb") as file:
            torch.save({key: value.contiguous().clone() for key, value in state.items()}, file)
        write_json(folder / files.CONFIG, converter.write_config(config))
        origin = {
            "format": format,
            "sha256": checksum(weights_path),
            "init": config.init,
            **run.describe_model(step),
        }
        write_json(folder / files.ORIGIN, origin)


def _require_exportable(run: Run, config: ModelConfig, format: str) -> None:
    """Refuse an architecture, or rules, that no export format can express."""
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
    rules = run.rules
    require(
        rules.possible_moves == STANDARD.possible_moves,
        f"{format} gets Li's 60 squares, which are not the moves under {rules}: it cannot "
        "express this model",
    )


def _settings_beside(path: Path) -> dict[str, Any]:
    """The model config that is saved beside a weights file, or {} if there is none."""
    file = files.find_config(path)
    settings = read_json(file) if file.is_file() else {}
    if common.CONFIG_KEYS.isdisjoint(settings):
        return {}
    notice(f"Reading the model's config from {file}")
    return settings


def _origin_beside(path: Path) -> dict[str, Any]:
    """The initialisation, training targets and rules that `export_model` saved with the weights.

    It is {} if there is no such record, or if the record is about other weights.
    """
    file = path.with_name(files.ORIGIN)
    origin = read_json(file) if file.is_file() else {}
    if origin.get("sha256") != checksum(path):
        return {}
    return origin
