"""Finds and reads other people's checkpoint files, without running anything in them."""

import pickle
import re
import warnings
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import torch

from models.exchange.common import CONFIG_KEYS, State, stated
from models.exchange.stand_ins import attributes, stand_ins_for
from models.tensor_files import read_tensors
from othello.support.errors import OthelloError, notice, require
from othello.support.extras import import_extra
from othello.support.storage import list_files

# The files of an exported folder.
WEIGHTS = "model.pth"
CONFIG = "config.json"
ORIGIN = "origin.json"

_WEIGHTS_SUFFIXES = (".pth", ".pt", ".ckpt", ".bin", ".safetensors")
_USUAL_NAMES = (WEIGHTS, "model.safetensors", "pytorch_model.bin")
_NOT_A_MODEL = re.compile(r"probe|optimizer|scheduler|scaler|training_args|rng_state")
"""How the names of other files that trainers save with the same suffixes begin."""
_WRAPPER_PREFIXES = re.compile(r"^(?:module\.|model\.|_orig_mod\.)+|(?<=\.)_orig_mod\.")
"""What DataParallel, a trainer's own module and torch.compile add to a state dict's keys."""
_SETTINGS_KEYS = ("model_args", "config", "cfg")
_ARGUMENTS_KEYS = ("args", "hyper_parameters", "hparams")
"""Where trainers keep all their flags, in which a name such as `eps` may be the optimizer's."""
_STATE_DICT_KEYS = ("state_dict", "model_state_dict", "model")
_SAVING_ADVICE = 'Save the model with torch.save({"model": model.state_dict(), ...}, path).'
_GIT_LFS_HEADER = b"version https://git-lfs"


def find_weights(source: Path) -> Path:
    """The weights file: `source` itself, or the model's weights inside it if it is a folder."""
    require(source.exists(), f"{source}: no such file or folder")
    if not source.is_dir():
        return source
    files = [
        file
        for file in list_files(source, "*")
        if file.suffix.lower() in _WEIGHTS_SUFFIXES and not _NOT_A_MODEL.match(file.stem)
    ]
    if len(files) > 1:
        for name in _USUAL_NAMES:
            usual = source / name
            if usual in files:
                notice(f"Reading {usual}, of {len(files)} weights files")
                return usual
    require(len(files) == 1, f"{source} holds {len(files)} weights files: name one with --source")
    return files[0]


def find_config(weights: Path) -> Path:
    """The path at which a weights file's config would be. That file may not exist.

    It is beside the weights, except that othello_mamba saves its earlier checkpoints in folders
    named `ckpt_N`, and keeps the config above those folders.
    """
    beside = weights.with_name(CONFIG)
    folder = weights.absolute().parent
    if re.fullmatch(r"ckpt_[0-9]+", folder.name) and not beside.exists():
        return folder.with_name(CONFIG)
    return beside


def download(repository: str, name: str, revision: str | None = None) -> Path:
    """Download a file from the Hugging Face hub, and return its local path.

    The config and origin files beside it are downloaded too, if the repository has them.
    """
    hub = import_extra("huggingface_hub", "huggingface_hub")
    fetch = hub.hf_hub_download
    options = {"revision": revision} if revision else {}
    try:
        path = Path(fetch(repository, name, **options))
        for companion in (CONFIG, ORIGIN):
            with suppress(hub.errors.EntryNotFoundError):
                companion_name = str(PurePosixPath(name).with_name(companion))
                fetch(repository, companion_name, **options)
    except Exception as error:  # the hub's client has many errors, and they change between versions
        reason = _one_line(error)
        if error.__cause__ is not None:
            reason += f" Cause: {_one_line(error.__cause__)}"
        raise OthelloError(f"cannot download {name} from {repository}: {reason}") from error
    return path


def _one_line(error: BaseException) -> str:
    """An error's message on one line, or the name of its type if it has no message."""
    message = " ".join(str(error).split())
    return message or type(error).__name__


def read_checkpoint(path: Path) -> tuple[State, dict[str, Any]]:
    """A file's tensors, on the CPU, and any model settings that are saved in the same file.

    The keys lose the prefixes that DataParallel, a trainer's own module and torch.compile add.
    """
    content: Any
    if path.suffix.lower() == ".safetensors":
        content, _ = read_tensors(path)
    else:
        content = _unpickle(path)
    settings = _embedded_settings(content) or _heads_among_arguments(content)

    # A trainer's checkpoint holds the state dict under a key, sometimes at more than one level.
    for wrapper in _STATE_DICT_KEYS:
        if isinstance(content, dict) and isinstance(content.get(wrapper), dict):
            content = content[wrapper]
    require(
        isinstance(content, dict) and content,
        f"{path} does not hold a state dict, and loading more than that could run code. "
        f"{_SAVING_ADVICE}",
    )
    content = _only_state_dict_in(content)
    for key, value in content.items():
        require(
            isinstance(key, str) and torch.is_tensor(value),
            f"{path}: {key!r} is not a tensor. {_SAVING_ADVICE}",
        )

    state = {_WRAPPER_PREFIXES.sub("", key): value.detach() for key, value in content.items()}
    require(len(state) == len(content), f"{path} has a key both with a prefix and without it")
    return state, settings


def _only_state_dict_in(content: dict[Any, Any]) -> dict[Any, Any]:
    """The one dict of tensors among the values, under any key. Without one, `content` itself."""
    state_dicts = [
        value
        for value in content.values()
        if isinstance(value, dict) and value and all(map(torch.is_tensor, value.values()))
    ]
    return state_dicts[0] if len(state_dicts) == 1 else content


def model_section(config: dict[str, Any]) -> dict[str, Any]:
    """A whole experiment's config, such as minGPT's, has the model's settings under a key."""
    for key in ("model", "model_config", *_SETTINGS_KEYS):
        section = attributes(config.get(key))
        if isinstance(section, dict) and not CONFIG_KEYS.isdisjoint(section):
            return config | section
    return config


def _embedded_settings(content: Any) -> dict[str, Any]:
    """The model settings in a trainer's checkpoint, or {} if it has none."""
    if not isinstance(content, dict):
        return {}
    for key in _SETTINGS_KEYS:
        settings = attributes(content.get(key))
        if isinstance(settings, dict) and not CONFIG_KEYS.isdisjoint(model_section(settings)):
            return model_section(settings)
    return {}


def _heads_among_arguments(content: Any) -> dict[str, Any]:
    """The number of heads, as a setting, if it is among a trainer's saved flags."""
    if not isinstance(content, dict):
        return {}
    for key in _ARGUMENTS_KEYS:
        arguments = attributes(content.get(key))
        if isinstance(arguments, dict) and isinstance(stated(arguments, "n_heads"), int):
            return {"n_heads": stated(arguments, "n_heads")}
    return {}


def _unpickle(path: Path) -> Any:
    """Load a file that `torch.save` wrote, with stand-ins for all but tensors and plain data."""
    with path.open("rb") as file:
        header = file.read(len(_GIT_LFS_HEADER))
    require(header != _GIT_LFS_HEADER, f"{path} is a Git LFS pointer, not the file")
    try:
        stand_ins: list[Any] = stand_ins_for(path)
        with warnings.catch_warnings(action="ignore"), torch.serialization.safe_globals(stand_ins):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise OthelloError(
            f"{path} is not a plain state dict, and loading more than that could run code. "
            f"{_SAVING_ADVICE}"
        ) from None
    except Exception:  # a damaged file can fail anywhere inside torch.load
        raise OthelloError(f"{path} is cut short, damaged or not a PyTorch file") from None
