"""What counts as a neuron in each architecture."""

from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.base import SequenceModel, in_eval_mode
from models.layers.detector_head import SCORE_OFFSET, DetectorHead
from models.layers.latch import Latch
from models.layers.mlp import MLP
from models.lm import LanguageModel
from othello import square_name
from othello.support.errors import require

_N_SQUARES = 64
_DEFAULT_DEPTH = 0.75


class Neurons:
    """A set of neurons: in this base class, the channels of any hook point.

    They are compared with the board at `layer`.
    """

    title: ClassVar[str] = "channels"
    owners: ClassVar[int] = 1
    """The number of neurons that share a channel. With 64, each square has its own weights, and
    the square that is played decides which neuron the channel holds."""

    def __init__(self, model: SequenceModel, layer: int, point: str) -> None:
        self.model = model
        self.layer = layer
        self.point = point

    def read(self, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Run the model, and return three tensors aligned with the board after each move.

        They are the activations of the K channels (B, T, K), the hook point's raw values
        (B, T, K), and the channels' owner (B, T), which is negative where there is none.
        """
        with in_eval_mode(self.model):
            _, cache = self.model.run_with_cache(tokens, self.point)
        values = cache[self.point]
        require(
            values.shape[:2] == tokens.shape, f"{self.point} has no value for each game and move"
        )
        values = values.reshape(*tokens.shape, -1).float()
        return values, values, torch.zeros_like(tokens)

    def replaced(self, x: Tensor, tokens: Tensor, values: Tensor) -> Tensor:
        """The hook point's activations `x`, with each neuron set to its entry in `values`.

        A neuron whose entry is NaN is left unchanged.
        """
        replacements = values.view(self.owners, *x.shape[2:]).to(x)
        if self.owners > 1:
            replacements = replacements[tokens - 1]  # the owner is the square that is played
        return torch.where(replacements.isnan(), x, replacements)

    def name(self, neuron: int) -> str:
        """The neuron's label in tables and figures."""
        return str(neuron)

    def square(self, neuron: int) -> int | None:
        """The square of the move that the neuron belongs to, if there is one."""
        return None

    def reads(self, neuron: int) -> Tensor | None:
        """The neuron's input weights (D,) on the layer's activations, if they are known."""
        return None

    def writes(self, neuron: int) -> Tensor | None:
        """The neuron's output weights (D,), in the basis that the head reads, if they are known."""
        return None


class MLPNeurons(Neurons):
    """The hidden units of a block's MLP.

    A reformer's MLP is narrower than the model: it reads the first of two streams and writes to
    the last. Its weights are padded with zeros to the model's width.
    """

    title = "MLP neurons"
    model: LanguageModel

    def reads(self, neuron: int) -> Tensor:
        block = self.model.blocks[self.layer - 1]
        projection = block.mlp.up if block.mlp.gate is None else block.mlp.gate
        weights = _fold_norm_into_input(block.ln2, projection.weight[neuron])
        n_missing = self.model.config.d_model - len(weights)
        return F.pad(weights, (0, n_missing))

    def writes(self, neuron: int) -> Tensor:
        block = self.model.blocks[self.layer - 1]
        weights = block.mlp.out.weight[:, neuron]
        n_missing = self.model.config.d_model - len(weights)
        return _fold_norm_into_output(self.model.ln_final, F.pad(weights, (n_missing, 0)))


class HeadDetectors(Neurons):
    """The detectors of a `DetectorHead`.

    An activation is how legal the detector's move would be with that detector alone, from 0 to 1.
    """

    title = "head detectors"
    model: LanguageModel

    def read(self, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        model = self.model
        state_point = model.point(self.layer)
        with in_eval_mode(model):
            _, cache = model.run_with_cache(tokens, [self.point, state_point])
        detectors = cache[self.point]  # (B, T, detectors for each move, 64)
        shared_score = model.head.direct(model.ln_final(cache[state_point])) - SCORE_OFFSET
        is_possible = ~model.is_impossible[1:]
        legality = (detectors + shared_score[:, :, None]).sigmoid() * is_possible
        return legality.flatten(2), detectors.flatten(2), torch.zeros_like(tokens)

    def name(self, neuron: int) -> str:
        detector = neuron // _N_SQUARES
        return f"{square_name(self.square(neuron))}.{detector}"

    def square(self, neuron: int) -> int:
        return neuron % _N_SQUARES

    def reads(self, neuron: int) -> Tensor:
        head = self.model.head
        weights = head.detectors.weight[neuron] + head.direct.weight[self.square(neuron)]
        return _fold_norm_into_input(self.model.ln_final, weights)


class GateDetectors(Neurons):
    """The detectors with which a latch's move reads the state.

    They read the state before their move, so they are compared with the board before that move.
    """

    title = "gate detectors"
    owners = _N_SQUARES
    model: LanguageModel

    def read(self, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        activations, _, _ = super().read(tokens)
        at_next_move = activations.roll(-1, dims=1)
        next_square = F.pad(tokens[:, 1:], (0, 1)) - 1  # -1 where there is no next move
        return at_next_move, at_next_move, next_square

    def name(self, neuron: int) -> str:
        detector = neuron % self.model.config.n_detectors
        return f"{square_name(self.square(neuron))}.{detector}"

    def square(self, neuron: int) -> int:
        return neuron // self.model.config.n_detectors

    def reads(self, neuron: int) -> Tensor:
        latch = self.model.blocks[self.layer - 1].latch
        weights_by_square = latch.W[1:]  # without the padding token's
        return weights_by_square.flatten(0, 1)[neuron]


_NEURONS_IN: dict[type[nn.Module], tuple[type[Neurons], str]] = {
    DetectorHead: (HeadDetectors, "hook_detectors"),
    Latch: (GateDetectors, "hook_detectors"),
    MLP: (MLPNeurons, "hook_post"),
}
"""For each type of module that has neurons: their class, and the module's hook point for them."""


def neuron_sets(
    model: SequenceModel, layer: int | None = None, hook: str | None = None
) -> list[Neurons]:
    """All the sets of neurons in a layer, or only the set at the hook point `hook`.

    `hook` is a full name, or a name within the layer. With no `layer`, a full name decides the
    layer, and otherwise `default_layer` does.
    """
    class_at_point = _neuron_classes(model)
    full_name = hook if hook in model.hook_points else None
    layer = _choose_layer(model, layer, full_name)
    if hook:
        point = full_name or model.point(layer, hook)
        neuron_class = class_at_point.get(point, Neurons)
        return [neuron_class(model, layer, point)]

    sets = []
    for point, neuron_class in class_at_point.items():
        point_layer, _ = model.locate(point)
        if point_layer == 0:  # the head is in no block, and counts as part of the last layer
            point_layer = model.layers[-1]
        if point_layer == layer:
            sets.append(neuron_class(model, layer, point))
    require(
        sets,
        f"layer {layer} of a {model.form()['architecture']} has no MLP neurons or detectors that "
        "are known here. Name a hook point with --hook, to study its channels as neurons.",
    )
    return sets


def default_layer(model: SequenceModel) -> int:
    """The layer three quarters of the way up the model, like the block that the papers study."""
    return int(np.ceil(_DEFAULT_DEPTH * model.layers[-1]))


def _neuron_classes(model: SequenceModel) -> dict[str, type[Neurons]]:
    """The class of the neurons at each hook point that is known to hold neurons."""
    if not isinstance(model, LanguageModel):
        return {}
    classes = {}
    for module_type, (neuron_class, hook) in _NEURONS_IN.items():
        for name, module in model.named_modules():
            if isinstance(module, module_type):
                classes[f"{name}.{hook}"] = neuron_class
    return classes


def _choose_layer(model: SequenceModel, layer: int | None, point: str | None) -> int:
    """The layer that holds the hook point `point`, else `layer`, else the default layer."""
    if point:
        point_layer, _ = model.locate(point)
        if point_layer > 0:
            require(layer is None or layer == point_layer, f"{point} is in layer {point_layer}")
            return point_layer
    if layer is None:
        layer = default_layer(model)
    model.point(layer)  # raises if the model has no such layer
    return layer


def _fold_norm_into_input(norm: nn.Module, weights: Tensor) -> Tensor:
    """Weights that read a norm's output, with the norm's gains and centring folded in."""
    return _centred(norm, weights * _gains(norm))


def _fold_norm_into_output(norm: nn.Module, weights: Tensor) -> Tensor:
    """Weights that write to a norm's input, with the norm's centring and gains folded in."""
    return _centred(norm, weights) * _gains(norm)


def _gains(norm: nn.Module) -> Tensor | int:
    return dict(norm.named_parameters()).get("weight", 1)


def _centred(norm: nn.Module, weights: Tensor) -> Tensor:
    """LayerNorm subtracts the mean, and RMSNorm does not."""
    if isinstance(norm, nn.LayerNorm):
        return weights - weights.mean()
    return weights
