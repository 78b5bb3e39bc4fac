"""Writes a dump: a model's activations on held-out games, saved beside the true boards.

`probing.dump` describes the folder's layout, and reads it.
"""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from models.checkpoint import load_model
from models.lm import LanguageModel
from models.runs import Run
from othello import replay
from othello.engine.notation import CONTEXT, MAX_MOVES
from othello.support.capacity import require_disk
from othello.support.errors import OthelloError, notice, require
from othello.support.storage import atomic_folder, checksum, write_json
from probing.activations import residuals
from probing.dump import FORMAT_VERSION, LAYER_RECORD, RECORD, Dump, Weights, layer_folder
from probing.games import HeldOut
from probing.precision import LARGE_BYTES, halved, layers_to_halve

_MIN_BATCH_DIGITS = 4
_BOARD_BYTES = 64
_FLOAT_BYTES = 4
_SPARE_BYTES = 20_000
"""For the records, and the headers of the files."""
_CHECKPOINT_KEYS: dict[Weights, str] = {
    "trained": "checkpoint",
    "untrained": "untrained_checkpoint",
}
"""The key of the dump's record that holds each model's checksum."""

_Checksums = dict[str, str]
"""Checksums by file name."""


def write_dump(
    path: Path,
    run: Run,
    step: int,
    held_out: HeldOut,
    layers: Sequence[int],
    *,
    batch_size: int,
    device: str = "auto",
) -> Dump:
    """Dump the activations of a checkpoint and of the untrained model, replacing any earlier dump.

    An earlier dump's other layers are kept if it has the same checkpoint, games and batch size.
    """
    require(
        (path / RECORD).exists() or not any(path.glob("*")),
        f"{path} holds files that this script did not write. Move them, or use a --tag.",
    )
    model_description = run.describe_model(step)
    untrained_checksum = checksum(run.weights(0))
    models: dict[Weights, LanguageModel] = {
        "trained": load_model(run.path, step, device),
        "untrained": load_model(run.path, 0, device),
    }
    n_games = len(held_out.games)
    layer_bytes = n_games * CONTEXT * models["trained"].config.d_model * _FLOAT_BYTES
    full_bytes = layer_bytes * len(models) * len(layers)
    in_half = {
        weights: layers_to_halve(model, held_out.games, layers) if full_bytes > LARGE_BYTES else []
        for weights, model in models.items()
    }
    saved_bytes = layer_bytes // 2 * sum(map(len, in_half.values()))
    _require_disk(path, n_games, full_bytes - saved_bytes)

    batches = _name_batches(n_games, batch_size)
    record: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        **model_description,
        "untrained_checkpoint": untrained_checksum,
        "data": held_out.description,
        "batch_size": batch_size,
        "game_files": [f"{name}_games.npy" for name in batches],
    }
    with atomic_folder(path) as folder:
        checksums = _write_batches(folder, batches, held_out, models, layers, in_half)
        _write_layer_records(folder, record, layers, checksums)
        kept_layers = _keep_other_layers(path, folder, record, layers)
        record["layers"] = sorted([*layers, *kept_layers])
        record["seen_moves"] = held_out.seen.tolist()
        write_json(folder / RECORD, record)
    return Dump(path)


def _require_disk(path: Path, n_games: int, activation_bytes: int) -> None:
    """Refuse a dump that would not fit on the disk, and otherwise print its size."""
    needed = activation_bytes + n_games * (MAX_MOVES + CONTEXT * _BOARD_BYTES)
    advice = "Use fewer games or layers, or train_probe.py --stream."
    require_disk(path, needed + _SPARE_BYTES, str(path), advice)
    notice(f"The dump needs {needed / 1e6:,.1f} MB of disk")


def _name_batches(n_games: int, batch_size: int) -> dict[str, slice]:
    """Each batch's slice of the games, by the name that its files start with: `batch_0000`, ..."""
    starts = range(0, n_games, batch_size)
    digits = max(_MIN_BATCH_DIGITS, len(str(len(starts))))
    return {
        f"batch_{number:0{digits}d}": slice(start, start + batch_size)
        for number, start in enumerate(starts)
    }


def _write_batches(
    folder: Path,
    batches: dict[str, slice],
    held_out: HeldOut,
    models: dict[Weights, LanguageModel],
    layers: Sequence[int],
    in_half: dict[Weights, list[int]],
) -> dict[Path, _Checksums]:
    """Write the games, boards and activations of every batch.

    Returns, for each layer's folder, the checksums of its activations and of the boards.
    """
    checksums: dict[Path, _Checksums] = {}
    for name in tqdm(list(batches), "activations", disable=None, leave=False):
        games = held_out.games[batches[name]]
        _save(folder / "games" / f"{name}_games.npy", games)
        boards_file = folder / f"{name}_boards.npy"
        boards_checksum = _save(boards_file, replay(games, rules=held_out.rules).boards)
        for weights, model in models.items():
            for layer, activations in residuals(model, games, layers).items():
                file = layer_folder(folder, layer, weights) / f"{name}_activations.npy"
                if layer in in_half[weights]:
                    activations = halved(activations)
                layer_checksums = checksums.setdefault(file.parent, {})
                layer_checksums[boards_file.name] = boards_checksum
                layer_checksums[file.name] = _save(file, activations.cpu().numpy())
    return checksums


def _save(path: Path, array: np.ndarray) -> str:
    """Save an array, and return the file's checksum."""
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array)
    return checksum(path)


def _write_layer_records(
    folder: Path, record: dict[str, Any], layers: Sequence[int], checksums: dict[Path, _Checksums]
) -> None:
    for weights, checkpoint_key in _CHECKPOINT_KEYS.items():
        for layer in layers:
            layer_dir = layer_folder(folder, layer, weights)
            layer_record = {
                "format_version": FORMAT_VERSION,
                "layer": layer,
                "checkpoint": record[checkpoint_key],
                "checksums": checksums[layer_dir],
            }
            write_json(layer_dir / LAYER_RECORD, layer_record)


def _keep_other_layers(
    old_dir: Path, new_dir: Path, record: dict[str, Any], layers: Sequence[int]
) -> list[int]:
    """Carry an earlier dump's other layers over, if its record agrees. Returns those layers."""
    if not (old_dir / RECORD).exists():
        return []
    with suppress(OthelloError):
        earlier = Dump(old_dir)
        other_layers = [layer for layer in earlier.layers if layer not in layers]
        is_same = all(earlier.record.get(key) == record[key] for key in record if key != "data")
        if is_same and earlier.record["data"]["sha256"] == record["data"]["sha256"]:
            # Check every folder before copying any, so that a damaged dump leaves nothing behind.
            sources = []
            for layer in other_layers:
                sources.append(earlier.activations(layer, "trained"))
                sources.append(earlier.activations(layer, "untrained"))
            for source in sources:
                destination = new_dir / source.relative_to(old_dir)
                shutil.copytree(source, destination, copy_function=_link_or_copy)
            return other_layers
    notice(f"Replacing {old_dir}, which is of another checkpoint or other games")
    return []


def _link_or_copy(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:
        shutil.copyfile(source, destination)
