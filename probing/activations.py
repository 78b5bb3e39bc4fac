"""Runs games through a model, and writes what its layers hold beside the true boards."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from models.base import SequenceModel
from models.checkpoint import load_model
from models.runs import Run
from othello import replay, to_xy
from othello.engine.notation import CONTEXT, MAX_MOVES, PAD
from othello.support.errors import OthelloError, notice, require
from othello.support.storage import atomic_folder, checksum, write_json
from probing.dump import FORMAT_VERSION, LAYER_RECORD, RECORD, Dump, Weights, layer_folder
from probing.games import HeldOut


@torch.no_grad()
def residuals(
    model: SequenceModel, games: np.ndarray, layers: Sequence[int], hook: str | None = None
) -> dict[int, Tensor]:
    """Each layer's activations (B, 59, D), or those at a hook inside it, from one forward pass."""
    x = torch.from_numpy(to_xy(games)[0]).to(model.device)
    points = {layer: model.point(layer, hook) for layer in layers}
    _, cache = model.run_with_cache(x, list(points.values()))
    for name in points.values():
        require(
            name in cache and cache[name].shape[:2] == x.shape,
            f"{name} does not hold one activation for each game and move, so it cannot be probed",
        )
    return {layer: cache[name].reshape(*x.shape, -1).float() for layer, name in points.items()}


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
    """Dump a checkpoint's activations, and the untrained model's, in place of any earlier dump.

    Other layers of an earlier dump are kept if it is of the same checkpoint, games and batches.
    """
    require(
        (path / RECORD).exists() or not any(path.glob("*")),
        f"{path} holds files that this script did not write. Move them, or use a --tag.",
    )
    facts = run.describe_model(step) | {"untrained_checkpoint": checksum(run.weights(0))}
    steps: dict[Weights, int] = {"trained": step, "untrained": 0}
    models = {weights: load_model(run.path, each, device) for weights, each in steps.items()}
    games = held_out.games
    _require_disk(path, len(games), len(models) * len(layers), models["trained"].config.d_model)
    starts = range(0, len(games), batch_size)
    names = [f"batch_{i:0{max(4, len(str(len(starts))))}d}" for i in range(len(starts))]
    record = {
        "format_version": FORMAT_VERSION,
        **facts,
        "data": held_out.description,
        "batch_size": batch_size,
        "game_files": [f"{name}_games.npy" for name in names],
    }
    with atomic_folder(path) as folder:
        sums: dict[Path, dict[str, str]] = {}
        for name, first in zip(
            tqdm(names, "activations", disable=None, leave=False), starts, strict=True
        ):
            batch = games[first : first + batch_size]
            _save(folder / "games" / f"{name}_games.npy", batch)
            boards = _save(
                folder / f"{name}_boards.npy", replay(batch, rules=held_out.rules).boards
            )
            for weights, model in models.items():
                for layer, values in residuals(model, batch, layers).items():
                    file = layer_folder(folder, layer, weights) / f"{name}_activations.npy"
                    sums.setdefault(file.parent, {}).update(
                        boards | _save(file, values.cpu().numpy())
                    )
        for weights, key in zip(models, ("checkpoint", "untrained_checkpoint"), strict=True):
            for layer in layers:
                place = layer_folder(folder, layer, weights)
                stamp = {
                    "format_version": FORMAT_VERSION,
                    "layer": layer,
                    "checkpoint": record[key],
                }
                write_json(place / LAYER_RECORD, stamp | {"checksums": sums[place]})
        kept = _keep_other_layers(path, folder, record, layers)
        write_json(folder / RECORD, record | {"layers": sorted([*layers, *kept])})
    return Dump(path)


def _require_disk(path: Path, n_games: int, n_layers: int, width: int) -> None:
    needed = n_games * (MAX_MOVES + CONTEXT * (64 + 4 * n_layers * width))
    free = shutil.disk_usage(
        next(parent for parent in path.resolve().parents if parent.exists())
    ).free
    sizes = f"{needed / 1e6:,.1f} MB of disk, and {free / 1e6:,.0f} MB is free"
    require(
        needed < 0.98 * free,
        f"{path} would need {sizes}. Use fewer games or layers, or train_probe.py --stream.",
    )
    notice(f"The dump needs {sizes}")


def _save(path: Path, array: np.ndarray) -> dict[str, str]:
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array)
    return {path.name: checksum(path)}


def _keep_other_layers(
    old: Path, new: Path, record: dict[str, Any], layers: Sequence[int]
) -> list[int]:
    if not (old / RECORD).exists():
        return []
    with suppress(OthelloError):
        earlier = Dump(old)
        others = [layer for layer in earlier.layers if layer not in layers]
        if all(earlier.record.get(key) == value for key, value in record.items()):
            both: tuple[Weights, ...] = ("trained", "untrained")
            for folder in [
                earlier.activations(layer, weights) for layer in others for weights in both
            ]:
                shutil.copytree(folder, new / folder.relative_to(old), copy_function=_link_or_copy)
            return others
    notice(f"Replacing {old}, which is of another checkpoint or other games")
    return []


def _link_or_copy(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:
        shutil.copyfile(source, destination)


def after_the_first(games: np.ndarray) -> np.ndarray:
    """(games, 59): the real positions but the first. A transformer's activations there can be tens
    of times the others, and would be nearly all of any variance."""
    return (games[:, :CONTEXT] != PAD) & (np.arange(CONTEXT) > 0)


def but_the_first(old: Tensor, new: Tensor) -> Tensor:
    """What a hook gives to replace every move's activations but the first's."""
    return torch.cat([old[:, :1], new[:, 1:]], dim=1)
