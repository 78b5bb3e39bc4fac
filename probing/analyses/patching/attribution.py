"""`attribute`: the effect of each head, MLP, neuron or position on any metric, over many games."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from tqdm import tqdm

from models.base import SequenceModel, in_eval_mode, require_model
from othello.data.vocabulary import PAD_TOKEN, VOCAB_SIZE
from othello.intervals import unbounded_mean
from othello.support.errors import notice, require
from probing.analyses.patching.passes import Cache, KeptCache, Outputs, Passes, names_read_by
from probing.analyses.patching.patches import patchable

Metric = Callable[[Tensor, Cache], Tensor]
"""From the logits (B, T, 65) and the activations by hook point, to a number for each game."""
Method = Literal["exact", "gradient"]
_Scorer = Callable[[Outputs], Tensor]

_POSITION_AXIS = 1
_UNIT_AXIS = 2


class _Parts(NamedTuple):
    """Which hook points are patched, and in what slices."""

    points: dict[int, str]
    """By layer."""
    axes: dict[str, int]
    """The axes along which an activation is sliced, by their columns in the frame."""

    def sizes(self, activations: Tensor) -> list[int]:
        """The number of slices along each axis, in a shape that broadcasts against one game."""
        sliced = self.axes.values()
        return [size if axis in sliced else 1 for axis, size in enumerate(activations.shape)][1:]


def attribute(
    model: SequenceModel,
    tokens: Tensor,
    other_tokens: Tensor | None,
    metric: Metric,
    parts: str = "heads",
    method: Method = "exact",
    *,
    by_position: bool = False,
) -> pd.DataFrame:
    """How much higher the metric is, on average, when a part has its activations from `tokens`.

    The model runs on `other_tokens`, with one part at a time patched in from `tokens`. Both are
    (B, T). With no other games, it runs on `tokens`, and a part's effect is what is lost when it is
    replaced by its mean over the games at the same move.

    `parts` is "heads", "mlps", "neurons", "mixers", "positions", or a hook point's name: in full,
    or inside each layer. `by_position` patches each at one move at a time. The "gradient" method
    estimates all effects to first order, in one backward pass.

    Returns a row for each part: `layer`, its other coordinates, `effect`, and the 95% interval over
    games as `low` and `high`. With other games, `share` is the effect as a share of the whole
    difference between the two.
    """
    require_model(model)
    require(method in get_args(Method), f"method is exact or gradient, not {method!r}")
    require(callable(metric), "the metric is a function of the logits and the cache")
    chosen = _parts_of(model, parts, by_position)
    tokens = _checked(tokens, model)
    run_on = tokens if other_tokens is None else _checked(other_tokens, model)
    _require_something_to_patch(tokens, run_on, is_paired=other_tokens is not None)
    score = partial(_score, metric)
    points = list(chosen.points.values())

    with in_eval_mode(model):
        names = names_read_by(metric, model, tokens)
        with torch.no_grad():
            source = Passes(model, tokens, names).run(also=points)
        replacements = {point: _by_move(source.cache, point, tokens) for point in points}
        if other_tokens is None:
            replacements = {point: _mean(each, tokens) for point, each in replacements.items()}
        patch_each = _patched if method == "exact" else _estimated
        plain, changes = patch_each(Passes(model, run_on, names), replacements, chosen, score)

    if other_tokens is None:
        return _as_frame([-change for change in changes], chosen)
    frame = _as_frame(changes, chosen)
    with torch.no_grad():
        frame["share"] = frame["effect"] / _whole_difference(score(source) - plain)
    return frame


@torch.no_grad()
def _patched(
    passes: Passes, replacements: dict[str, Tensor], parts: _Parts, score: _Scorer
) -> tuple[Tensor, list[Tensor]]:
    """The plain scores (B,), and for each point their change (B, ...) under each slice's patch."""
    plain = passes.run(also=passes.inputs(list(replacements)))
    plain_scores = score(plain)
    changes = []
    for point in tqdm(replacements, "patching", unit="layer", leave=False, disable=None):
        sizes = parts.sizes(replacements[point])
        patched = passes.patch_each(plain, point, replacements[point], sizes)
        change = torch.stack([score(outputs) - plain_scores for outputs in patched], dim=1)
        changes.append(change.view(-1, *sizes))
    return plain_scores, changes


@torch.enable_grad()
def _estimated(
    passes: Passes, replacements: dict[str, Tensor], parts: _Parts, score: _Scorer
) -> tuple[Tensor, list[Tensor]]:
    """As `_patched`, to first order: each patch's step, times the metric's gradient there.

    Each slice moves by a fraction of its step. The fractions are all 0, so the run is the plain
    one, and their gradients are the estimates.
    """
    fractions = {
        point: new.new_zeros(len(new), *parts.sizes(new), requires_grad=True)
        for point, new in replacements.items()
    }

    def patch(activations: Tensor, rows: Tensor, point: str) -> Tensor:
        step = replacements[point][rows] - activations.detach()
        return torch.addcmul(activations, fractions[point][rows], step)

    scores = score(passes.run({point: partial(patch, point=point) for point in fractions}))
    require(
        scores.requires_grad,
        "the metric has no gradient: keep it in torch, with no argmax, or use method='exact'",
    )
    changes = torch.autograd.grad(scores.sum(), list(fractions.values()), materialize_grads=True)
    return scores.detach(), list(changes)


def _score(metric: Metric, outputs: Outputs) -> Tensor:
    scores = torch.as_tensor(metric(outputs.logits, KeptCache(outputs.cache)))
    n_games = len(outputs.logits)
    require(
        scores.shape == (n_games,),
        f"the metric must give one number for each game, ({n_games},), not {tuple(scores.shape)}",
    )
    require(scores.isfinite().all(), "the metric gives NaN or infinity")
    return scores.to(outputs.logits.device, torch.float32)


def _parts_of(model: SequenceModel, name: str, by_position: bool) -> _Parts:
    require(isinstance(name, str), f"parts is one name, such as 'heads', not {name!r}")
    kinds = patchable(model)
    mixers = [kinds[kind] for kind in kinds.keys() - {"layer", "head", "mlp"}]
    neurons = _inside_layers(model, "mlp.hook_post") or _inside_layers(
        model, "latch.hook_detectors"
    )
    named = {
        "heads": _Parts(kinds.get("head", {}), {"head": _UNIT_AXIS}),
        "mlps": _Parts(kinds.get("mlp", {}), {}),
        "neurons": _Parts(neurons, {"neuron": _UNIT_AXIS}),
        "mixers": _Parts(dict(sorted(item for each in mixers for item in each.items())), {}),
        "positions": _Parts(kinds["layer"], {"position": _POSITION_AXIS}),
    }
    points = (
        {model.locate(name)[0]: name} if name in model.hook_points else _inside_layers(model, name)
    )
    parts = named.get(name) or _Parts(points, {"unit": _UNIT_AXIS})
    present = ", ".join(key for key, each in named.items() if each.points)
    require(
        parts.points,
        f"this model has no {name!r} to patch: give {present}, or a hook point's name",
    )
    if by_position:
        return parts._replace(axes={"position": _POSITION_AXIS} | parts.axes)
    return parts


def _inside_layers(model: SequenceModel, hook: str) -> dict[int, str]:
    points = {layer: model.point(layer, hook) for layer in model.layers if layer > 0 and hook}
    known = model.hook_points
    return {layer: point for layer, point in points.items() if point in known}


def _checked(tokens: Tensor, model: SequenceModel) -> Tensor:
    require(
        torch.is_tensor(tokens) and tokens.ndim == 2 and not tokens.is_floating_point(),
        "give tokens (games, moves), from model.to_tokens",
    )
    require(
        tokens.numel() and tokens.min() >= 0 and tokens.max() < VOCAB_SIZE,
        "tokens run from 0 to 64: get them from model.to_tokens",
    )
    return tokens.long().to(model.device)


def _require_something_to_patch(tokens: Tensor, run_on: Tensor, is_paired: bool) -> None:
    if not is_paired:
        require(
            (tokens != tokens[0]).any(),
            "mean ablation takes the mean over the games, so give several different ones",
        )
        return
    require(
        tokens.shape == run_on.shape and torch.equal(tokens == PAD_TOKEN, run_on == PAD_TOKEN),
        "each game and its other game must be of one length, and the batches of one size: these "
        f"are {tuple(tokens.shape)} and {tuple(run_on.shape)}",
    )
    require(not torch.equal(tokens, run_on), "the games are the same, so patching does nothing")


def _by_move(cache: Cache, point: str, tokens: Tensor) -> Tensor:
    require(
        cache[point].shape[:2] == tokens.shape and not point.endswith("pattern"),
        f"{point} does not hold one activation for each game and move",
    )
    return cache[point]


def _mean(activations: Tensor, tokens: Tensor) -> Tensor:
    """Each move's mean over the games that reach it. Padding keeps its own activations."""
    is_real = (tokens != PAD_TOKEN).view(*tokens.shape, *[1] * (activations.ndim - 2))
    means = (activations * is_real).sum(dim=0) / is_real.sum(dim=0).clamp(min=1)
    return torch.where(is_real, means, activations)


def _whole_difference(by_game: Tensor) -> float:
    """The mean, or NaN if it may be 0. A share of that would be noise."""
    values = by_game.cpu().double().numpy()
    difference = unbounded_mean(values)
    low, high = difference.interval or (values.min(), values.max())  # too few games must all agree
    if low <= 0 <= high:
        notice("The metric is not clearly different between the two sets of games: no shares")
        return math.nan
    return float(difference.mean)


def _as_frame(effects: list[Tensor], parts: _Parts) -> pd.DataFrame:
    """`effects` has a tensor (B, ...) for each layer."""
    frames = []
    for layer, by_game in zip(parts.points, effects, strict=True):
        places = np.indices(by_game.shape[1:])
        columns = {name: places[axis - 1].ravel() for name, axis in parts.axes.items()}
        effect, low, high = unbounded_mean(by_game.flatten(1).cpu().double().numpy())
        frames.append(
            pd.DataFrame({"layer": layer, **columns, "effect": effect, "low": low, "high": high})
        )
    return pd.concat(frames, ignore_index=True)
