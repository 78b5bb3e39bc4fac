"""Finds and reads other people's checkpoint files, without running anything in them."""

import pickle
import re
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import torch

from models.exchange.common import CONFIG_KEYS, State
from models.tensor_files import read_tensors
from othello.support.errors import OthelloError, notice, require
from othello.support.extras import import_extra
from othello.support.storage import list_files

WEIGHTS, CONFIG, ORIGIN = "model.pth", "config.json", "origin.json"
_SUFFIXES = (".pth", ".pt", ".ckpt", ".bin", ".safetensors")
_USUAL = (WEIGHTS, "model.safetensors", "pytorch_model.bin")
_NO_MODEL = re.compile(r"probe|optimizer|scheduler|scaler|training_args|rng_state")
_PREFIXES = re.compile(r"^(?:module\.|model\.|_orig_mod\.)+|(?<=\.)_orig_mod\.")


def find_weights(source: Path) -> Path:
    """`source` itself, or the model's weights in it if it is a folder."""
    require(source.exists(), f"{source}: no such file or folder")
    if not source.is_dir():
        return source
    files = [file for file in list_files(source, "*") if file.suffix.lower() in _SUFFIXES]
    files = [file for file in files if not _NO_MODEL.match(file.stem)]
    if len(files) > 1 and (usual := [source / name for name in _USUAL if source / name in files]):
        notice(f"Reading {usual[0]}, of {len(files)} weights files")
        return usual[0]
    require(len(files) == 1, f"{source} holds {len(files)} weights files: name one with --source")
    return files[0]


def find_config(weights: Path) -> Path:
    """othello_mamba keeps it above the folders of its earlier checkpoints."""
    beside, folder = weights.with_name(CONFIG), weights.absolute().parent
    is_above = re.fullmatch(r"ckpt_[0-9]+", folder.name) and not beside.exists()
    return folder.with_name(CONFIG) if is_above else beside


def download(repository: str, name: str, revision: str | None = None) -> Path:
    """A file from the Hugging Face hub, with the config beside it if the repository has one."""
    hub = import_extra("huggingface_hub", "huggingface_hub")
    fetch = partial(hub.hf_hub_download, repository, **({"revision": revision} if revision else {}))
    try:
        path = Path(fetch(name))
        for companion in (CONFIG, ORIGIN):
            with suppress(hub.errors.EntryNotFoundError):
                fetch(str(PurePosixPath(name).with_name(companion)))
    except Exception as error:  # the hub's client has many errors, and they change between versions
        causes = (
            " ".join(str(x).split()) or type(x).__name__ for x in (error, error.__cause__) if x
        )
        raise OthelloError(
            f"cannot download {name} from {repository}: {' Cause: '.join(causes)}"
        ) from error
    return path


def read_checkpoint(path: Path) -> tuple[State, dict[str, Any]]:
    """A file's tensors, on the CPU, without the prefixes of DataParallel and torch.compile, and
    any settings that are kept with them."""
    content = read_tensors(path)[0] if path.suffix.lower() == ".safetensors" else _unpickle(path)
    inside = map(content.get, ("model_args", "config", "cfg")) if isinstance(content, dict) else ()
    settings = next((x for x in inside if isinstance(x, dict) and CONFIG_KEYS & x.keys()), {})
    for wrapper in ("state_dict", "model_state_dict", "model"):
        if isinstance(content, dict) and isinstance(content.get(wrapper), dict):
            content = content[wrapper]
    require(isinstance(content, dict) and content, f"{path} does not hold a state dict")
    for key, value in content.items():
        require(isinstance(key, str) and torch.is_tensor(value), f"{path}: {key!r} is not a tensor")
    state = {_PREFIXES.sub("", key): value.detach() for key, value in content.items()}
    require(len(state) == len(content), f"{path} has a key both with a prefix and without it")
    return state, settings


def _unpickle(path: Path) -> Any:
    with path.open("rb") as file:
        require(
            file.read(23) != b"version https://git-lfs",
            f"{path} is a Git LFS pointer, not the file",
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise OthelloError(
            f"{path} is not a plain state dict, and loading more than that could run code. "
            "Save the model with torch.save(model.state_dict(), ...)."
        ) from None
    except Exception:  # a damaged file can fail anywhere inside torch.load
        raise OthelloError(f"{path} is cut short, damaged or not a PyTorch file") from None
