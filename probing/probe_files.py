"""Saves and loads a fitted probe."""

from typing import Any

from models.runs import Run, Step
from models.tensor_files import encode_tensors, read_tensors, require_fit
from othello.support.errors import notice, require
from othello.support.storage import PathLike, check_version
from probing.config import ProbeKind
from probing.dump import Weights
from probing.names import ProbeName
from probing.probes import Probe
from probing.result_file import OTHER_WEIGHTS
from probing.store import Store

FORMAT_VERSION = 1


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
    return loaded.eval().requires_grad_(False)
