"""Saves and loads a fitted probe, and finds what it was fitted on."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from models.runs import Run, Step
from models.tensor_files import encode_tensors, read_tensors, require_fit
from othello.data.folder import DataFolder
from othello.support.errors import notice, require
from othello.support.storage import PathLike, check_version, checksum
from probing.config import ProbeKind
from probing.dump import Weights, map_array
from probing.games import draw_again
from probing.names import PROBED_GAMES, ProbeName
from probing.probe_results import PROBES
from probing.probes import Probe
from probing.result_file import OTHER_WEIGHTS, Row
from probing.store import Store

FORMAT_VERSION = 1


class Described(NamedTuple):
    """A probe, with its row of `probes.json`."""

    probe: Probe
    row: Row


@dataclass(frozen=True)
class Origin:
    """All that is needed to fit a probe's controls again, and to move them with it."""

    row: Row
    games: np.ndarray
    """The train split."""
    untrained: list[Described]
    """The same probe on each layer of the untrained model."""
    where: Callable[..., Any] | None = None

    def __deepcopy__(self, memo: object) -> "Origin":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled probe leaves it behind: it is large, and `where` may be a lambda."""
        return type(None), ()


class SavedAt(NamedTuple):
    """The place of a probe's file. Its `Origin` is read only if that is needed."""

    run_dir: Path
    tag: str | None
    name: ProbeName
    checksum: str

    def origin(self) -> Origin:
        store = Store(Run.open(self.run_dir), self.tag)
        file = store.folder / self.name.file
        require(
            file.is_file() and checksum(file) == self.checksum,
            f"{file} has been replaced since it was loaded: load it again",
        )
        return saved_origin(store, self.name)


def encode_probe(probe: Probe, record: dict[str, Any]) -> bytes:
    """The bytes of a probe's safetensors file. Its header holds the probe's shape and `record`."""
    n_features, outputs, classes = probe.weight.shape
    hidden = 0 if probe.hidden is None else n_features
    shape = {"d_model": probe.width, "classes": classes, "hidden": hidden}
    if outputs != 64:  # one output for each square is the default, which files leave out
        shape["outputs"] = outputs
    header = {"format_version": FORMAT_VERSION, "shape": shape, **record}
    return encode_tensors(probe.state_dict(), header)


def load_probe(
    run_dir: PathLike,
    layer: int,
    target: str = "mine_yours",
    probe: ProbeKind = "linear",
    step: Step = "last",
    tag: str | None = None,
    weights: Weights = "trained",
    hook: str | None = None,
) -> Probe:
    """Load a probe that `train_probe.py` fitted, onto the CPU.

    `weights="untrained"` gives the control: the same probe fitted on the untrained model.
    """
    run = Run.open(run_dir)
    name = ProbeName(run.resolve_step(step), layer, target, probe, weights, hook)
    store = Store(run, tag)
    tags = store.tags_with(name.file)
    if len(tags) == 1 and not (store.folder / name.file).is_file():
        notice(f"The main set of probes lacks this one, so it is taken from the tag {tags[0]}")
        store = Store(run, tags[0])
    return read_probe(store, name)


def read_probe(store: Store, name: ProbeName) -> Probe:
    path = store.folder / name.file
    advice = (
        f"Fit it with train_probe.py --layer {name.layer} --target {name.target} "
        f"--probe {name.probe} --step {name.step}, on the saved probes' games if it is to join them"
    )
    require(path.is_file(), f"there is no {path}.{store.where_else(name.file)} {advice}")

    tensors, record = read_tensors(path)
    check_version(record, FORMAT_VERSION, path, "shape")
    (stale_reason,) = store.why_stale([record])
    require(stale_reason != OTHER_WEIGHTS, f"{path} is out of date: {stale_reason}. {advice}")

    loaded = Probe(**record["shape"])
    require_fit(tensors, loaded.state_dict(), str(path))
    loaded.load_state_dict(tensors)
    loaded.origin = SavedAt(store.run.path.resolve(), store.tag, name, checksum(path))
    return loaded.eval().requires_grad_(False)


def saved_origin(store: Store, name: ProbeName) -> Origin:
    saved = [row for row in store.read_once(PROBES) if row["step"] is not None]
    rows = {ProbeName.of(row): row for row in saved}
    require(name in rows, f"{store.folder / PROBES.path} does not say how {name.file} was fitted")
    untrained = [
        Described(read_probe(store, other), row)
        for other, row in rows.items()
        if other == name._replace(step=0, layer=other.layer, weights="untrained")
    ]
    fitting_games, _ = read_probed_games(store, rows[name]["data"])
    return Origin(rows[name], fitting_games, untrained)


def read_probed_games(
    store: Store, data: Row, folder: DataFolder | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The train and test splits that `data` describes. `folder` is one more place to look."""
    file = store.folder / PROBED_GAMES
    games = map_array(file) if file.is_file() else None
    if games is None or checksum(games) != data["sha256"]:  # the first release kept no copy
        games = draw_again(store.run, data, folder)
        require(checksum(games) == data["sha256"], f"{file} is missing or damaged")
    n_fitting = data["n_fitting"]
    return np.array(games[:n_fitting]), np.array(games[n_fitting:])
