"""Knows a wrapped model by what it computes.

A run stores a wrapped model's weights but not its code, and the same weights give another model
with, say, half the heads. So the run also stores what the model computed on a few games.
"""

from pathlib import Path

import torch
from torch import Tensor

from models.base import SequenceModel, in_eval_mode
from models.tensor_files import read_tensors, save_tensors
from othello import generate_games, to_xy

_N_GAMES = 4
_MOVE_STRIDE = 5
"""Only every fifth move's outputs are kept, since a layer can be wide."""
_PROBABILITIES = "probabilities"
_TOKENS = "tokens"

# The largest differences that count as rounding. Half precision and accelerators round more.
_FLOAT32_CPU_TOLERANCE = 1e-3
_LOW_PRECISION_TOLERANCE = 0.05


def save_outputs(model: SequenceModel, path: Path) -> None:
    """Save the model's probabilities and its layers' activations on a few random games."""
    rules = model.trained_under
    games = generate_games(_N_GAMES, rules=rules.components[0])
    tokens = torch.from_numpy(to_xy(games)[0][:, : rules.max_moves - 1])
    outputs = _outputs(model, tokens)
    save_tensors(path, {_TOKENS: tokens, **outputs}, {"is_precise": is_precise(model)})


def difference(model: SequenceModel, path: Path) -> str:
    """How the model's outputs differ from the saved ones, or "" if they differ only by rounding."""
    saved, record = read_tensors(path)
    tolerance = _LOW_PRECISION_TOLERANCE
    if record["is_precise"] and is_precise(model):
        tolerance = _FLOAT32_CPU_TOLERANCE

    for name, new in _outputs(model, saved[_TOKENS]).items():
        old = saved[name]
        if new.shape != old.shape:
            return f"its {name} have another shape"
        # A probability vector's size is 1, so for those this is the total absolute difference.
        sizes = old.abs().sum(dim=-1)
        change = (new - old).abs().sum(dim=-1) / sizes.clamp(min=sizes.mean() + 1e-12)
        if change.max() > tolerance:
            return f"its {name} differ by up to {change.max():.1%}"
    return ""


def is_precise(model: torch.nn.Module) -> bool:
    """Whether the model computes on a CPU, in float32 or better."""
    return not torch.is_autocast_enabled("cpu") and all(
        parameter.is_cpu and parameter.dtype.itemsize >= torch.float32.itemsize
        for parameter in model.parameters()
    )


@torch.no_grad()
def _outputs(model: SequenceModel, tokens: Tensor) -> dict[str, Tensor]:
    """The probabilities, and each layer's activations, each as (games, some moves, width)."""
    points = [model.point(layer) for layer in model.layers]
    with in_eval_mode(model):
        logits, cache = model.run_with_cache(tokens.to(model.device), points)
    outputs = {_PROBABILITIES: logits.softmax(dim=-1)}
    for point in points:
        outputs[f"activations at {point}"] = cache[point].reshape(*tokens.shape, -1)
    return {
        name: values[:, ::_MOVE_STRIDE].float().nan_to_num().cpu()
        for name, values in outputs.items()
    }
