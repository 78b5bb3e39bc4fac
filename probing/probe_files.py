"""Saves and loads a fitted probe."""

from typing import Any

from models.runs import Run, Step
from models.tensor_files import encode_tensors, read_tensors, require_fit
from othello.support.errors import require
from othello.support.storage import PathLike, check_version
from probing.config import ProbeKind
from probing.dump import Weights
from probing.names import ProbeName
from probing.probes import Probe
from probing.store import OTHER_WEIGHTS, Store

FORMAT_VERSION = 1


def encode_probe(probe: Probe, record: dict[str, Any]) -> bytes:
    hidden, outputs, classes = probe.weight.shape
    shape = {"d_model": probe.width, "classes": classes, "hidden": hidden * bool(probe.hidden)}
    shape |= {"outputs": outputs} if outputs != 64 else {}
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
    """A probe that `train_probe.py` fitted, on the CPU. `weights="untrained"` is its control."""
    run = Run.open(run_dir)
    name = ProbeName(run.resolve_step(step), layer, target, probe, weights, hook)
    path = run.analysis_dir(tag) / name.file
    advice = (
        f"Fit it with train_probe.py --layer {layer} --target {target} --probe {probe} "
        f"--step {name.step}"
    )
    require(path.is_file(), f"there is no {path}. {advice}")
    tensors, record = read_tensors(path)
    check_version(record, FORMAT_VERSION, path, "shape")
    (why,) = Store(run, tag).why_stale([record])
    require(why != OTHER_WEIGHTS, f"{path} is out of date: {why}. {advice}")
    loaded = Probe(**record["shape"])
    require_fit(tensors, loaded.state_dict(), str(path))
    loaded.load_state_dict(tensors)
    return loaded.eval().requires_grad_(False)
