"""Trains autoencoders on a layer, and scores their features beside four other sets of features.

Those are the layer's raw activations, a linear probe on the layer, a linear probe on the transcript
alone, and one feature that always fires. The results list all four under "controls".

The `fitting` games are used to choose the features and thresholds that predict the board, and to
fit the two probes. The `scored` games are the test split.

"Reconstruction" is the score for reconstructing the board from the features. The autoencoder's
output is called the decoded activations.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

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
from probing.games import distinct_games, games_to_study
from probing.positions import PositionSource, StreamedPositions
from probing.result_file import Row
from probing.seen import unseen_test_positions
from probing.transcript import TranscriptPositions, transcript_features

Games = Iterable[Moves] | np.ndarray
Coder = Callable[[Tensor], Tensor]
"""An encoder or a decoder. It takes and returns one vector for each position."""

_N_CENTRING_GAMES = 200
"""How many games estimate the mean of the raw activations."""
_N_LOSS_GAMES = 200
"""How many test games measure the model's loss."""
_LOSS_BATCH_SIZE = 50


class SaeSplit(NamedTuple):
    fitting: np.ndarray
    scored: np.ndarray
    unseen: np.ndarray
    """(scored games, 59) booleans: the positions that count."""


def train_sae(
    model: SequenceModel,
    games: Games,
    layer: int | None = None,
    *,
    hook: str | None = None,
    seed: int = 0,
    **settings: Any,
) -> Autoencoder:
    """Train a sparse autoencoder on one layer's activations, and return it.

    `settings` are those of `analyze.py sae`, such as `n_features`, `k` and `sae_steps`.
    """
    config = AutoencoderConfig.load(**settings)
    activations = _activations_at(model, layer, hook)
    return fit_autoencoder(activations, _checked(distinct_games(games, model.rules)), config, seed)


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
    """Coverage and board reconstruction of any `encode`, from activations (n, D) to (n, F).

    Thresholds are chosen on the first half of the games, and the other half is scored. With
    `decode`, the result also has the variance explained, and the model's loss when the decoded
    activations replace the layer's.
    """
    fitting, scored = np.array_split(_checked(games_to_study(model, games)), 2)
    require(len(scored), "this needs two games or more: some to choose on, and some to score")
    activations = _activations_at(model, layer, hook)
    split = SaeSplit(fitting, scored, unseen_test_positions(model, fitting, scored))
    row = _score_with_controls(activations, encode, decode, split, seed)
    row["controls"] |= _controls_without_a_model(split, seed, model.rules)
    return row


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
    """Train and score an autoencoder of the model, and another of the untrained model.

    Returns the rows of `sae.json`. The last `n_scored` games are the test split, or half of the
    games if that is fewer. The autoencoders train on the rest. The thresholds are chosen on as
    many training games as there are test games.
    """
    config = AutoencoderConfig.load(**settings)
    games = _checked(games_to_study(model, games))
    n_scored = min(n_scored, len(games) // 2)
    require(n_scored >= 1, "this needs two games or more: some to train on, and some to score")
    training = games[:-n_scored]
    scored = games[-n_scored:]
    split = SaeSplit(games[:n_scored], scored, unseen_test_positions(model, training, scored))

    rows: list[Row] = []
    for weights, studied_model in (("trained", model), ("untrained", model.untrained())):
        if studied_model is None:
            notice("There is no untrained model, so that control is absent: see wrap_model")
            continue
        activations = _activations_at(studied_model, layer, hook)
        notice(f"Training an autoencoder on layer {activations.layer} of the {weights} model")
        sae = fit_autoencoder(activations, training, config, seed)
        scores = _score_with_controls(activations, sae.encode, sae.decode, split, seed)
        rows.append({"weights": weights, "n_training": len(training), **scores})
        activations.forget()

    shared_controls = _controls_without_a_model(split, seed, model.rules)
    for row in rows:
        row["controls"] |= shared_controls
    return rows


def _checked(games: np.ndarray) -> np.ndarray:
    require(after_the_first(games).any(axis=1).all(), "each game needs two moves or more")
    return games


def _activations_at(model: SequenceModel, layer: int | None, hook: str | None) -> Activations:
    """The activations to encode. `hook` is a hook point's full name, or its name in the layer."""
    if hook in model.hook_points:
        hook_layer, hook = model.locate(str(hook))
        # `locate` gives layer 0 for a hook point outside every block, such as the embeddings. Then
        # `hook` stays a full name, and any `layer` that was passed is ignored.
        require(
            layer in (None, hook_layer) or not hook_layer,
            f"that hook is in layer {hook_layer}: leave out the layer",
        )
        layer = hook_layer
    if layer is None:
        layer = default_layer(model)
    return Activations(model, layer, hook)


@torch.no_grad()
def _score_with_controls(
    activations: Activations,
    encode: Coder,
    decode: Coder | None,
    split: SaeSplit,
    seed: int,
) -> Row:
    """Score the encoder's features, and the two controls that read the same layer."""
    fitting, scored, unseen = split
    feature_sets = {
        "encoded": _encoded_features(activations, encode),
        "activations": _raw_features(activations, fitting),
        "probe": _layer_probe_features(activations, fitting, seed),
    }
    scores = {}
    for name, features in tqdm(feature_sets.items(), "scoring", leave=False, disable=None):
        scores[name] = score_board_features(
            features, fitting, scored, seed, activations.model.rules, unseen
        )

    row: Row = {
        "layer": activations.layer,
        "hook": activations.hook,
        "n_fitting": len(fitting),
        "n_scored": len(scored),
        **scores["encoded"],
        "controls": {
            "activations": _main_scores(scores["activations"]),
            "probe": _main_scores(scores["probe"]),
        },
    }
    if decode:
        row |= _fidelity(activations, lambda x: decode(encode(x)), scored)
    return row


def _controls_without_a_model(split: SaeSplit, seed: int, rules: Rules) -> Row:
    """The scores of a linear probe on the transcript, and of one feature that always fires."""
    fitting, scored, unseen = split

    def read_transcripts(games: np.ndarray) -> Tensor:
        game_indices, moves = np.nonzero(after_the_first(games))
        return transcript_features(games[game_indices], moves)

    def constant(games: np.ndarray) -> Tensor:
        return torch.ones(int(after_the_first(games).sum()), 1)

    source = TranscriptPositions(fitting, ["mine_yours"], len(fitting), seed, rules)
    feature_sets: dict[str, Features] = {
        "transcript": _probe_features(source, read_transcripts),
        "constant": constant,
    }
    return {
        name: _main_scores(score_board_features(features, fitting, scored, seed, rules, unseen))
        for name, features in feature_sets.items()
    }


def _main_scores(scores: Row) -> Row:
    return {key: scores[key] for key in ("coverage", "reconstruction", "intervals")}


def _encoded_features(activations: Activations, encode: Coder) -> Features:
    def features(games: np.ndarray) -> Tensor:
        x = activations(games)
        encoded = encode(x)
        require(
            torch.is_tensor(encoded) and encoded.ndim == 2 and len(encoded) == len(x),
            f"encode must take {tuple(x.shape)} to a tensor ({len(x)}, features)",
        )
        return encoded.float()

    return features


def _raw_features(activations: Activations, fitting: np.ndarray) -> Features:
    """Two features for each channel: how far it is above its mean, and how far below."""
    mean = activations(fitting[:_N_CENTRING_GAMES]).mean(dim=0)

    def features(games: np.ndarray) -> Tensor:
        centred = activations(games) - mean
        return torch.cat([centred, -centred], dim=1)

    return features


def _layer_probe_features(activations: Activations, fitting: np.ndarray, seed: int) -> Features:
    model = activations.model
    with in_eval_mode(model):
        source = StreamedPositions(
            model,
            fitting,
            [activations.layer],
            ["mine_yours"],
            len(fitting),
            seed,
            activations.hook,
        )
        return _probe_features(source, activations)


def _probe_features(source: PositionSource, read_inputs: Features) -> Features:
    """Fit a linear probe on `source`. Its probabilities of mine and yours are 128 features."""
    with torch.enable_grad():
        (probe,) = fit_probes(source, ProbeConfig()).values()

    def features(games: np.ndarray) -> Tensor:
        probabilities = probe.by_class(read_inputs(games).cpu()).softmax(dim=1)  # (n, 3, 64)
        return probabilities[:, 1:].flatten(1)  # class 0 is empty

    return features


def _fidelity(activations: Activations, autoencode: Coder, games: np.ndarray) -> Row:
    """The variance explained, and the loss with the layer intact, autoencoded or mean-ablated."""
    variance_explained, mean = _variance_explained(activations, autoencode, games)

    def mean_ablate(x: Tensor) -> Tensor:
        return mean.to(x).expand_as(x).clone()

    model = activations.model
    if not set(model.rules.possible_moves) <= set(model.trained_under.possible_moves):
        notice(f"The losses mean little: {model.trained_under} bar squares that these games play")

    loss_games = games[:_N_LOSS_GAMES]
    return {
        "variance_explained": variance_explained,
        "loss": _loss_with_layer_replaced(activations, lambda x: x, loss_games),
        "spliced_loss": _loss_with_layer_replaced(activations, autoencode, loss_games),
        "ablated_loss": _loss_with_layer_replaced(activations, mean_ablate, loss_games),
    }


def _variance_explained(
    activations: Activations, autoencode: Coder, games: np.ndarray
) -> tuple[float | None, Tensor]:
    """The share of the variance that is explained, or None if there is no variance, and the mean
    activation (D,), which comes from the same pass over the games."""
    squared_error = 0.0
    sum_of_squares = 0.0
    total = torch.zeros(()).double()
    n_positions = 0
    for batch in batches(games):
        x = activations(batch)
        decoded = autoencode(x)
        require(
            decoded.shape == x.shape,
            f"decode gives {tuple(decoded.shape)} for {tuple(x.shape)}",
        )
        squared_error += float((decoded - x).square().sum())
        x = x.cpu().double()
        sum_of_squares += float(x.square().sum())
        total = total + x.sum(0)
        n_positions += len(x)

    squared_deviation = sum_of_squares - float(total.square().sum()) / n_positions
    explained = 1 - squared_error / squared_deviation if squared_deviation > 0 else None
    return explained, total / n_positions


def _loss_with_layer_replaced(activations: Activations, replace: Coder, games: np.ndarray) -> float:
    """The model's loss when `replace` rewrites the layer's activations, from move 2 on."""

    def splice(x: Tensor, hook: object) -> Tensor:
        replaced = replace(x.reshape(-1, activations.width).float())
        return but_the_first(x, replaced.to(x).reshape(x.shape))

    model = activations.model
    point = model.point(activations.layer, activations.hook)
    with in_eval_mode(model), model.hooks([(point, splice)]):
        return evaluate_model(model, games, _LOSS_BATCH_SIZE).loss
