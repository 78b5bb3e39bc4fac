"""A layer's features, scored beside the raw activations, a linear probe and no model at all."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from models.base import SequenceModel, in_eval_mode
from models.evaluate import evaluate_model
from models.neurons import default_layer
from othello.engine.notation import Moves
from othello.engine.rules import Rules
from othello.support.errors import notice, require
from probing.activations import after_the_first, but_the_first
from probing.analyses.sae.activations import Activations, batches
from probing.analyses.sae.autoencoder import Autoencoder, fit_autoencoder
from probing.analyses.sae.config import AutoencoderConfig
from probing.analyses.sae.scores import Features, score_board_features
from probing.config import ProbeConfig
from probing.fit import fit_probes
from probing.games import distinct_games
from probing.positions import PositionSource, StreamedPositions
from probing.store import Row
from probing.transcript import TranscriptPositions, transcript_features

Games = Iterable[Moves] | np.ndarray
Coder = Callable[[Tensor], Tensor]
_LOSS_GAMES = 200


def train_sae(
    model: SequenceModel,
    games: Games,
    layer: int | None = None,
    *,
    hook: str | None = None,
    seed: int = 0,
    **settings: Any,
) -> Autoencoder:
    """`settings` are those of `analyze.py sae`, such as `n_features`, `k` and `sae_steps`."""
    config = AutoencoderConfig.load(**settings)
    return fit_autoencoder(_activations(model, layer, hook), _usable(games, model), config, seed)


def score_features(
    model: SequenceModel,
    games: Games,
    encode: Coder,
    layer: int | None = None,
    *,
    decode: Coder | None = None,
    hook: str | None = None,
    seed: int = 0,
) -> Row:
    """Coverage and reconstruction of any `encode`, from activations (n, D) to features (n, F).

    Thresholds are chosen on the first half of the games, and the other half is scored. `decode`
    adds the variance explained, and the model's loss when its output replaces the layer.
    """
    fitting, scored = np.array_split(_usable(games, model), 2)
    require(len(scored), "this needs two games or more: some to choose on, and some to score")
    activations = _activations(model, layer, hook)
    found = _row(activations, encode, decode, fitting, scored, seed)
    found["controls"] |= _without_a_model(fitting, scored, seed, model.rules)
    return found


def study_sae(
    model: SequenceModel,
    games: Games,
    layer: int | None = None,
    *,
    n_scored: int = 1000,
    hook: str | None = None,
    seed: int = 0,
    **settings: Any,
) -> list[Row]:
    """The rows of `sae.json`: an autoencoder of the model, and one of its untrained twin.

    The last `n_scored` games, or half if that is fewer, are scored. The others are trained on, and
    as many of those choose the thresholds.
    """
    config, games = AutoencoderConfig.load(**settings), _usable(games, model)
    count = min(n_scored, len(games) // 2)
    require(count >= 1, "this needs two games or more: some to train on, and some to score")
    training, fitting, scored = games[:-count], games[:count], games[-count:]
    rows: list[Row] = []
    for weights, each in (("trained", model), ("untrained", model.untrained())):
        if each is None:
            notice("The model has no untrained twin, so that control is absent: see wrap_model")
            continue
        activations = _activations(each, layer, hook)
        notice(f"Training an autoencoder on layer {activations.layer} of the {weights} model")
        found = fit_autoencoder(activations, training, config, seed)
        row = _row(activations, found.encode, found.decode, fitting, scored, seed)
        rows.append({"weights": weights, "n_training": len(training)} | row)
        activations.forget()
    shared = _without_a_model(fitting, scored, seed, model.rules)
    return [row | {"controls": row["controls"] | shared} for row in rows]


def _usable(games: Games, model: SequenceModel) -> np.ndarray:
    found = distinct_games(games, model.rules)
    require(after_the_first(found).any(axis=1).all(), "each game needs two moves or more")
    return found


def _activations(model: SequenceModel, layer: int | None, hook: str | None) -> Activations:
    if hook in model.hook_points:
        own, hook = model.locate(str(hook))
        require(
            layer in (None, own) or not own, f"that hook is in layer {own}: leave out the layer"
        )
        layer = own
    return Activations(model, default_layer(model) if layer is None else layer, hook)


@torch.no_grad()
def _row(
    activations: Activations,
    encode: Coder,
    decode: Coder | None,
    fitting: np.ndarray,
    scored: np.ndarray,
    seed: int,
) -> Row:
    model, layer, hook = activations.model, activations.layer, activations.hook

    def features(games: np.ndarray) -> Tensor:
        found = encode(x := activations(games))
        require(
            torch.is_tensor(found) and found.ndim == 2 and len(found) == len(x),
            f"encode must take {tuple(x.shape)} to a tensor ({len(x)}, features)",
        )
        return found.float()

    def signed(games: np.ndarray) -> Tensor:
        """Each channel, above its mean and below it."""
        return torch.cat([x := activations(games) - centre, -x], dim=1)

    centre = activations(fitting[:200]).mean(dim=0)
    with in_eval_mode(model):
        source = StreamedPositions(
            model, fitting, [layer], ["mine_yours"], len(fitting), seed, hook
        )
        probe = _through_a_probe(source, activations, seed)
    del source
    kinds = {"own": features, "activations": signed, "probe": probe}
    scores = {
        name: score_board_features(each, fitting, scored, seed, model.rules)
        for name, each in tqdm(kinds.items(), "scoring", leave=False, disable=None)
    }
    row: Row = {"layer": layer, "hook": hook, "n_fitting": len(fitting), "n_scored": len(scored)}
    row |= scores.pop("own") | {"controls": {name: _brief(x) for name, x in scores.items()}}
    return row | (_fidelity(activations, lambda x: decode(encode(x)), scored) if decode else {})


def _without_a_model(fitting: np.ndarray, scored: np.ndarray, seed: int, rules: Rules) -> Row:
    def transcripts(games: np.ndarray) -> Tensor:
        index, moves = np.nonzero(after_the_first(games))
        return transcript_features(games[index], moves)

    def constant(games: np.ndarray) -> Tensor:
        return torch.ones(int(after_the_first(games).sum()), 1)

    source = TranscriptPositions(fitting, ["mine_yours"], len(fitting), seed, rules)
    kinds = {"transcript": _through_a_probe(source, transcripts, seed), "constant": constant}
    return {
        name: _brief(score_board_features(x, fitting, scored, seed, rules))
        for name, x in kinds.items()
    }


def _through_a_probe(source: PositionSource, read: Features, seed: int) -> Features:
    """A linear probe's probabilities of mine and yours, as 128 features."""
    config = ProbeConfig(probe_steps=min(400, 20 + len(source.games)))
    with torch.enable_grad():
        (probe,) = fit_probes(source.fitting(config.probe_batch_size), config, seed).values()
    return lambda games: probe.by_class(read(games).cpu()).softmax(dim=1)[:, 1:].flatten(1)


def _brief(scores: Row) -> Row:
    return {key: scores[key] for key in ("coverage", "reconstruction", "intervals")}


def _fidelity(activations: Activations, rebuild: Coder, scored: np.ndarray) -> Row:
    error, squares, total, count = 0.0, 0.0, torch.zeros(()).double(), 0
    for x in map(activations, batches(scored)):
        rebuilt = rebuild(x)
        require(
            rebuilt.shape == x.shape, f"decode gives {tuple(rebuilt.shape)} for {tuple(x.shape)}"
        )
        error, x = error + float((rebuilt - x).square().sum()), x.cpu().double()
        squares, total, count = squares + float(x.square().sum()), total + x.sum(0), count + len(x)
    variance, model = squares - float(total.square().sum()) / count, activations.model

    def loss(replace: Coder) -> float:
        def hook(x: Tensor, hook: object) -> Tensor:
            new = replace(x.reshape(-1, activations.width).float())
            return but_the_first(x, new.to(x).reshape(x.shape))

        point = model.point(activations.layer, activations.hook)
        with in_eval_mode(model), model.hooks([(point, hook)]):
            return evaluate_model(model, scored[:_LOSS_GAMES], 50).loss

    return {
        "variance_explained": 1 - error / variance if variance > 0 else None,
        "loss": loss(lambda x: x),
        "spliced_loss": loss(rebuild),
        "ablated_loss": loss(lambda x: (total / count).to(x).expand_as(x).clone()),
    }
