"""What counts as a neuron in each architecture."""

from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.base import SequenceModel
from models.layers.detector_head import DetectorHead
from models.layers.latch import Latch
from models.layers.mlp import MLP
from models.lm import LanguageModel
from othello import square_name
from othello.support.errors import require


class Neurons:
    """The channels of any hook point. `layer` is the one whose board they are compared with."""

    title: ClassVar[str] = "channels"
    owners: ClassVar[int] = 1
    """With 64, a channel is another neuron for each square that is played."""

    def __init__(self, model: SequenceModel, layer: int, point: str) -> None:
        self.model, self.layer, self.point = model, layer, point

    def read(self, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For the board after each move: the activations (B, T, K), the hook point's own values,
        and their owner (B, T), which is negative where there is none."""
        x = self.model.run_with_cache(tokens, self.point)[1][self.point]
        require(x.shape[:2] == tokens.shape, f"{self.point} has no value for each game and move")
        x = x.reshape(*tokens.shape, -1).float()
        return x, x, torch.zeros_like(tokens)

    def replaced(self, x: Tensor, tokens: Tensor, values: Tensor) -> Tensor:
        """The hook point's `x`, with each neuron's entry of `values` that is not NaN."""
        new = values.view(self.owners, *x.shape[2:]).to(x)
        new = new[tokens - 1] if self.owners > 1 else new
        return torch.where(new.isnan(), x, new)

    def name(self, neuron: int) -> str:
        return str(neuron)

    def square(self, neuron: int) -> int | None:
        """The move that it belongs to."""
        return None

    def reads(self, neuron: int) -> Tensor | None:
        """Its input weights on the layer, (D,)."""
        return None

    def writes(self, neuron: int) -> Tensor | None:
        """Its output weights, in the basis that the head reads, (D,)."""
        return None


class MLPNeurons(Neurons):
    title = "MLP neurons"
    model: LanguageModel

    def reads(self, neuron: int) -> Tensor:
        block = self.model.blocks[self.layer - 1]
        weights = _through(block.ln2, (block.mlp.gate or block.mlp.up).weight[neuron], True)
        return F.pad(weights, (0, self.model.config.d_model - len(weights)))  # the first stream

    def writes(self, neuron: int) -> Tensor:
        weights = self.model.blocks[self.layer - 1].mlp.out.weight[:, neuron]
        padded = F.pad(weights, (self.model.config.d_model - len(weights), 0))  # the last stream
        return _through(self.model.ln_final, padded, False)


class HeadDetectors(Neurons):
    """An activation is how legal a detector's move would be with that detector alone, 0 to 1."""

    title = "head detectors"
    model: LanguageModel

    def read(self, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        state = self.model.point(self.layer)
        cache = self.model.run_with_cache(tokens, [self.point, state])[1]
        x = cache[self.point]
        shared = self.model.head.direct(self.model.ln_final(cache[state])) - 2
        alone = (x + shared[:, :, None]).sigmoid() * ~self.model.is_impossible[1:]
        return alone.flatten(2), x.flatten(2), torch.zeros_like(tokens)

    def name(self, neuron: int) -> str:
        return f"{square_name(self.square(neuron))}.{neuron // 64}"

    def square(self, neuron: int) -> int:
        return neuron % 64

    def reads(self, neuron: int) -> Tensor:
        head = self.model.head
        weights = head.detectors.weight[neuron] + head.direct.weight[self.square(neuron)]
        return _through(self.model.ln_final, weights, True)


class GateDetectors(Neurons):
    """They read the state before their move, so they are set against the board before it."""

    title = "gate detectors"
    owners = 64
    model: LanguageModel

    def read(self, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x = super().read(tokens)[0].roll(-1, dims=1)
        return x, x, F.pad(tokens[:, 1:], (0, 1)) - 1

    def name(self, neuron: int) -> str:
        return f"{square_name(self.square(neuron))}.{neuron % self.model.config.n_detectors}"

    def square(self, neuron: int) -> int:
        return neuron // self.model.config.n_detectors

    def reads(self, neuron: int) -> Tensor:
        return self.model.blocks[self.layer - 1].latch.W[1:].flatten(0, 1)[neuron]


_KINDS: dict[type[nn.Module], tuple[type[Neurons], str]] = {
    DetectorHead: (HeadDetectors, "hook_detectors"),
    Latch: (GateDetectors, "hook_detectors"),
    MLP: (MLPNeurons, "hook_post"),
}


def neuron_sets(
    model: SequenceModel, layer: int | None = None, hook: str | None = None
) -> list[Neurons]:
    """A layer's sets of neurons, or that at a hook point, by its full name or its name there."""
    parts = list(model.named_modules()) if isinstance(model, LanguageModel) else []
    points = {
        f"{name}.{own}": kind
        for part_type, (kind, own) in _KINDS.items()
        for name, part in parts
        if isinstance(part, part_type)
    }
    named = hook if hook in model.hook_points else None
    own_layer = model.locate(named)[0] or None if named else None
    require(layer is None or own_layer in (None, layer), f"{hook} is in layer {own_layer}")
    layer = own_layer or (default_layer(model) if layer is None else layer)
    model.point(layer)
    if hook:
        point = named or model.point(layer, hook)
        return [points.get(point, Neurons)(model, layer, point)]
    found = [
        kind(model, layer, point)
        for point, kind in points.items()
        if (model.locate(point)[0] or model.layers[-1]) == layer
    ]
    require(
        found,
        f"layer {layer} of a {model.form()['architecture']} has no MLP neurons or detectors that "
        "are known here. Name a hook point with --hook, to study its channels as neurons.",
    )
    return found


def default_layer(model: SequenceModel) -> int:
    """Three quarters of the way up, as is the block that the papers study."""
    return int(np.ceil(0.75 * model.layers[-1]))


def _through(norm: nn.Module, weights: Tensor, is_reading: bool) -> Tensor:
    """Weights with a norm's gains and centring folded in."""
    gains = dict(norm.named_parameters()).get("weight", 1)
    weights = weights * gains if is_reading else weights
    weights = weights - weights.mean() if isinstance(norm, nn.LayerNorm) else weights
    return weights if is_reading else weights * gains
