"""Probes, and their files."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from models.tensor_files import read_tensors, require_fit, save_tensors
from othello.errors import require
from othello.runs import Run, Step
from othello.storage import PathLike, check_version
from probing.config import ProbeKind
from probing.dump import Weights
from probing.results import probe_file
from probing.targets import Target

FORMAT_VERSION = 1


class Probe(nn.Module):
    """Raw activations (..., D) to scores (..., 64, classes).

    A linear probe's `weight` is (D, 64, classes), in the residual stream's own basis. An MLP
    probe has a `hidden` ReLU layer first, and its `weight` reads that.
    """

    def __init__(self, d_model: int, classes: int, hidden: int = 0) -> None:
        super().__init__()
        self.hidden = nn.Linear(d_model, hidden) if hidden else None
        self.weight = nn.Parameter(torch.zeros(hidden or d_model, 64, classes))
        self.bias = nn.Parameter(torch.zeros(64, classes))

    def forward(self, activations: Tensor) -> Tensor:
        return self.by_class(activations).mT.contiguous()

    def by_class(self, activations: Tensor) -> Tensor:
        """The scores as (..., classes, 64), over which a CPU's softmax is many times faster."""
        features = activations if self.hidden is None else self.hidden(activations).relu()
        scores = nn.functional.linear(features, self.weight.mT.flatten(1).T, self.bias.T.flatten())
        return scores.unflatten(-1, (-1, 64))

    def predict(self, activations: Tensor) -> Tensor:
        """The likeliest class of each square, (..., 64): `argmax`, but many times faster."""
        best, *others = self.by_class(activations).unbind(dim=-2)
        predicted = torch.zeros_like(best, dtype=torch.long)
        for index, scores in enumerate(others, start=1):
            predicted = torch.maximum(predicted, (scores > best) * index)
            best = torch.maximum(best, scores)
        return predicted

    @torch.no_grad()
    def fold_in(self, mean: Tensor, matrix: Tensor) -> None:
        """Make a probe that was fitted on `(x - mean) @ matrix` take x itself."""
        first = self.weight.flatten(1) if self.hidden is None else self.hidden.weight.T
        bias = self.bias.flatten() if self.hidden is None else self.hidden.bias
        first.copy_(matrix @ first)
        bias.sub_(mean @ first)


class ProbeName(NamedTuple):
    """What tells one of a run's probes from the others."""

    step: int
    layer: int
    target: Target
    probe: ProbeKind
    weights: Weights = "trained"

    def path(self, analysis_dir: Path) -> Path:
        folder = f"step_{self.step}" if self.weights == "trained" else "untrained"
        return analysis_dir / probe_file(folder, self.layer, self.target, self.probe)


def save_probe(probe: Probe, path: Path, record: dict[str, Any]) -> None:
    hidden = 0 if probe.hidden is None else probe.hidden.out_features
    d_model = len(probe.weight) if probe.hidden is None else probe.hidden.in_features
    shape = {"d_model": d_model, "classes": probe.weight.shape[-1], "hidden": hidden}
    save_tensors(
        path, probe.state_dict(), {"format_version": FORMAT_VERSION, "shape": shape, **record}
    )


def saved_layers(analysis_dir: Path, step: int, n_layers: int, probe: ProbeKind) -> list[int]:
    """The layers that have a `mine_yours` probe of this step and kind."""
    names = (ProbeName(step, layer, "mine_yours", probe) for layer in range(n_layers + 1))
    return [name.layer for name in names if name.path(analysis_dir).is_file()]


def load_probe(
    run_dir: PathLike,
    layer: int,
    target: Target = "mine_yours",
    probe: ProbeKind = "linear",
    step: Step = "last",
    tag: str | None = None,
    weights: Weights = "trained",
) -> Probe:
    """A probe that `train_probe.py` fitted, on the CPU. `weights="untrained"` is its control."""
    run = Run.open(run_dir)
    name = ProbeName(run.resolve_step(step), layer, target, probe, weights)
    path = name.path(run.analysis_dir(tag))
    require(
        path.is_file(),
        f"there is no {path}. Fit it with train_probe.py --layer {layer} --target {target} "
        f"--probe {probe} --step {name.step}",
    )
    tensors, record = read_tensors(path)
    check_version(record, FORMAT_VERSION, path, "shape")
    loaded = Probe(**record["shape"])
    require_fit(tensors, loaded.state_dict(), str(path))
    loaded.load_state_dict(tensors)
    return loaded.eval().requires_grad_(False)
