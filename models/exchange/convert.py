"""Imports a checkpoint as a run, and exports a run as a checkpoint."""

import io
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from models.checkpoint import create_run, load_model
from models.config import Activation, ModelConfig
from models.exchange import common, files, gpt2, mingpt, othello_mamba, readings, transformer_lens
from models.exchange.common import Found
from models.exchange.tokens import Reading, Vocabulary, stated_start
from models.exchange.vocabulary import FILE_NAMES, VocabularySource, read_vocabulary
from models.lm import LanguageModel
from models.runs import Run, Step
from othello.data.vocabulary import PAD_TOKEN
from othello.engine.notation import CENTRE
from othello.engine.rules import Rules
from othello.support.errors import OthelloError, notice, require
from othello.support.storage import atomic_folder, checksum, read_json, write_json

FORMATS: dict[str, ModuleType] = {module.NAME: module for module in (mingpt, transformer_lens)}
"""The converters that can export as well as import, by the name that --format takes."""
_IMPORTERS = (othello_mamba, gpt2, mingpt, transformer_lens)
"""The first converter that recognises a file reads it."""


@dataclass(frozen=True)
class _Flags:
    """Those of `convert_model.py import` that say how to read a file."""

    n_heads: int | None = None
    tokens: str | None = None
    transpose: bool = False
    mirror: bool = False
    start_token: int | None = None
    vocabulary: VocabularySource | None = None
    board_size: int | None = None
    activation: Activation | None = None
    trust_reading: bool = False


def read_model(
    path: Path,
    n_heads: int | None = None,
    tokens: str | None = None,
    transpose: bool = False,
    **flags: Any,
) -> LanguageModel:
    """Read another toolkit's checkpoint as a model over our 65 tokens.

    The arguments are the flags of `convert_model.py import`. It prints how often the model's top
    move is legal, since a misread model still runs.
    """
    model, _ = _read(path, _Flags(n_heads, tokens, transpose, **flags))
    return model


def _read(path: Path, flags: _Flags) -> tuple[LanguageModel, Reading]:
    """The model of `read_model`, and the reading that gave it."""
    path = files.find_weights(Path(path))
    origin = _origin_beside(path)
    rules = Rules.of(origin)
    if flags.board_size is not None:
        rules = replace(rules, board_size=flags.board_size)
    start_token = origin.get("start_token") if flags.start_token is None else flags.start_token
    listed = None
    if flags.vocabulary is not None:
        listed = read_vocabulary(flags.vocabulary, rules, flags.tokens)
    beside = _vocabulary_beside(path, rules) if listed is None else None

    state, embedded_settings = files.read_checkpoint(path)
    converter = _converter_for(state, path)
    state = {key: value.float() for key, value in state.items() if not key.endswith(common.BUFFERS)}
    settings = _settings_beside(path) | embedded_settings
    try:
        for key, value in state.items():
            require(value.isfinite().all(), f"{key!r} holds values that are not finite")
        found = converter.read(state, settings, flags.n_heads)
        is_stated = converter is othello_mamba or common.stated(settings, "act_fn") is not None
        found = _with_activation(found, is_stated, flags.activation)
        if not found.states_heads and flags.n_heads is None:
            found = found._replace(assumes_heads=True)
            notice(f"Nothing gives the number of heads: assuming {found.config.n_heads}")
        if not found.states_activation:
            notice(f"Nothing gives the MLP's activation: assuming {found.config.activation}")
        reading = readings.first_reading(
            found, flags.tokens, flags.transpose, flags.mirror, start_token, listed, rules
        )
        legality = readings.checked_legality(
            found, reading, rules, stated_start(settings), beside, flags.trust_reading
        )
        if beside and not (flags.tokens or flags.trust_reading):
            _require_same_tokens(reading, beside)
    except OthelloError as error:
        raise OthelloError(f"{path}: {error}") from None
    print(
        f"Read with {_flags_of(reading)}, its top move is legal {legality:.1%} of the time, "
        f"on {readings.N_GAMES} random games"
    )
    return readings.build(found, reading), reading


def _with_activation(found: Found, is_stated: bool, flag: Activation | None) -> Found:
    """The model with the activation of --activation, which must not contradict its config."""
    if flag is None:
        return found._replace(states_activation=is_stated)
    require(
        not is_stated or flag == found.config.activation,
        f"its activation is {found.config.activation}, not --activation {flag}",
    )
    return found._replace(config=replace(found.config, activation=flag))


def _require_same_tokens(reading: Reading, beside: Vocabulary) -> None:
    """No game tells a vocabulary from its mirror image in a diagonal, so the user must choose."""
    require(
        reading._replace(vocabulary=beside).token_of_square() == reading.token_of_square(),
        f"{beside.source} gives the squares other tokens than --tokens {reading.tokens}. If it is "
        f"this model's, pass {readings.flags({'vocabulary': beside.source})}. If it is not, pass "
        f"--tokens {reading.tokens}.",
    )


def _flags_of(reading: Reading) -> str:
    """The flags that give a reading, apart from its number of heads."""
    settings: dict[str, Any] = {"tokens": reading.tokens}
    if reading.vocabulary is not None:
        settings = {"vocabulary": reading.vocabulary.source or True}
    if reading.rules.board_size == 6:
        settings["board_size"] = 6
    for name in ("transpose", "mirror", "start_token"):
        settings[name] = getattr(reading, name)
    return readings.flags(settings)


def _converter_for(state: common.State, path: Path) -> ModuleType:
    for converter in _IMPORTERS:
        if converter.recognises(state):
            return converter
    titles = ", ".join(converter.TITLE for converter in _IMPORTERS)
    first_key = next(iter(state))
    raise OthelloError(
        f"{path} fits none of {titles}: it has {first_key!r}. To study any other model, load it "
        "with its own code in Python, and pass it to wrap_model."
    )


def import_model(
    path: Path,
    run_dir: Path | None = None,
    *,
    seed: int = 0,
    source: str = "",
    check: Callable[[LanguageModel], None] = lambda model: None,
    **flags: Any,
) -> Run:
    """Make a run whose step 1 is the file's model, and step 0 a freshly initialised model.

    `flags` are those of `convert_model.py import`, such as `n_heads`. `check` may refuse the model
    before anything is written.
    """
    given = _Flags(**flags)
    path = files.find_weights(Path(path))
    if run_dir:
        Run(Path(run_dir)).require_unused("Choose another --run_dir.")
    model, reading = _read(path, given)
    check(model)
    origin = _origin_beside(path)
    config = replace(model.config, init=origin.get("init", model.config.init))
    run = Run(Path(run_dir)) if run_dir else Run.new("imported")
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
            "tokens": given.tokens,
            "transpose": given.transpose,
            **reading.to_json(),
        },
    )
    return run


def export_model(run: Run, format: str, output: Path, step: Step = "last") -> None:
    """Write a folder with the weights, in Li's numbering, and the config that they need."""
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
    ours = common.to_li_vocabulary(_exported_weights(model), model.trained_under)
    sizes = len(ours["embed.weight"]), len(ours["pos_embed.weight"])
    state = converter.to_foreign(ours, config)
    with atomic_folder(output) as folder:
        weights_path = folder / files.WEIGHTS
        content = io.BytesIO()  # torch would report a full disk as its own fault
        torch.save({key: value.contiguous().clone() for key, value in state.items()}, content)
        weights_path.write_bytes(content.getbuffer())
        write_json(folder / files.CONFIG, converter.write_config(config, *sizes))
        origin = {
            "format": format,
            "sha256": checksum(weights_path),
            "init": config.init,
            **run.describe_model(step),
        }
        if model.start is not None:
            origin["start_token"] = PAD_TOKEN
        write_json(folder / files.ORIGIN, origin)
    if model.start is not None:
        notice(f"The exported model needs token {PAD_TOKEN} before the first move of each game")


def _exported_weights(model: LanguageModel) -> common.State:
    """The model's parameters. A start token becomes token 0, at a position before all the moves."""
    state = {name: parameter.detach() for name, parameter in model.named_parameters()}
    if model.start is not None:
        first_position = model.start - state["embed.weight"][PAD_TOKEN]
        state["pos_embed.weight"] = torch.cat([first_position[None], state["pos_embed.weight"]])
    return state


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
        set(rules.possible_moves).isdisjoint(CENTRE),
        f"{format} gets Li's numbering, without the centre squares that are played under {rules}: "
        "it cannot express this model",
    )


def _settings_beside(path: Path) -> dict[str, Any]:
    """The model config that is saved beside a weights file, or {} if there is none."""
    file = files.find_config(path)
    settings = read_json(file) if file.is_file() else {}
    settings = files.model_section(settings)
    if common.CONFIG_KEYS.isdisjoint(settings):
        return {}
    notice(f"Reading the model's config from {file}")
    return settings


def _vocabulary_beside(path: Path, rules: Rules) -> Vocabulary | None:
    """A vocabulary of the squares that a tokenizer saved beside a weights file, if there is one."""
    for name in FILE_NAMES:
        with suppress(OthelloError):
            return read_vocabulary(path.with_name(name), rules)
    return None


def _origin_beside(path: Path) -> dict[str, Any]:
    """The initialisation, training targets, rules and start token that `export_model` saved.

    It is {} if there is no such record, or if the record is about other weights.
    """
    file = path.with_name(files.ORIGIN)
    origin = read_json(file) if file.is_file() else {}
    if origin.get("sha256") != checksum(path):
        return {}
    return origin
