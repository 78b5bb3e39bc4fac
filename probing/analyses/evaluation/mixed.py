"""Evaluation on games of a mixture of rule sets, with the same keys as on games of one.

A move is legal if its own game's rules allow it. The floor is the best possible prediction's loss.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.base import SequenceModel
from models.evaluate import top_is_legal
from models.lm import LanguageModel
from models.runs import Run
from models.sampling import sample_games
from othello import Rules, mixture_truth, to_xy, unpack
from othello.data.batches import GameBatches
from othello.data.folder import DataFolder
from othello.engine.generate import MixedGames
from othello.engine.notation import MAX_MOVES
from othello.engine.replay import check_games
from othello.intervals import binomial_interval, estimate, with_intervals
from othello.support.errors import require
from probing.result_file import Row

_GAMES_AT_ONCE = 128
_Measures = dict[str, np.ndarray]
"""By name, a value (games, 59) at each position. It is 0 where there is no next move."""


def score_games(model: SequenceModel, mixed: MixedGames, seed: int) -> Row:
    """What `evaluate_in_depth` gives, and under "best_possible" the exact prediction's legality."""
    batches = [
        _score_batch(model, MixedGames(*(part[start : start + _GAMES_AT_ONCE] for part in mixed)))
        for start in range(0, len(mixed.games), _GAMES_AT_ONCE)
    ]
    best_possible, *by_layer = (_joined(output) for output in zip(*batches, strict=True))
    has_next_move = to_xy(mixed.games)[1] != 0
    summaries = [_summary(measures, has_next_move, seed) for measures in by_layer]
    row = {
        "n_games": len(mixed.games),
        "n_positions": int(has_next_move.sum()),
        **summaries[-1],
        "legal_by_move": estimate(by_layer[-1]["legal_top1"], has_next_move, seed).series(),
        "best_possible": _summary(best_possible, has_next_move, seed),
    }
    if len(summaries) > 1:
        row["logit_lens"] = [{"layer": layer, **each} for layer, each in enumerate(summaries)]
    return row


@torch.no_grad()
def _score_batch(model: SequenceModel, mixed: MixedGames) -> list[_Measures]:
    """The measures of the best possible prediction, of any logit lens, and last of the model."""
    truth = mixture_truth(mixed.games, model.rules)
    by_rule_set = np.stack([states.legal for states in truth.replays])
    own_legal = by_rule_set[mixed.rule_indices, np.arange(len(mixed.games))]
    legal = F.pad(torch.from_numpy(unpack(own_legal)), (1, 0))  # token 0, padding, is never legal
    tokens, targets = map(torch.from_numpy, to_xy(mixed.games))

    best_log_probabilities = F.pad(torch.from_numpy(truth.prediction), (1, 0)).log()
    outputs = [_measures(best_log_probabilities, targets, legal)]
    floor = {"loss_floor": truth.loss}
    for logits in _logits_by_layer(model, tokens.to(model.device)):
        outputs.append(_measures(logits.float().cpu().log_softmax(dim=-1), targets, legal) | floor)
    return outputs


def _logits_by_layer(model: SequenceModel, tokens: Tensor) -> list[Tensor]:
    """A wrapped model has no logit lens, since it does not say where its head is."""
    if not isinstance(model, LanguageModel):
        return [model(tokens)]
    points = [model.point(layer) for layer in model.layers[:-1]]
    logits, cache = model.run_with_cache(tokens, points)
    return [*(model.unembed(cache[point]) for point in points), logits]


def _measures(log_probabilities: Tensor, targets: Tensor, legal: Tensor) -> _Measures:
    n_legal = legal.sum(dim=-1)
    legal_log_probabilities = torch.where(legal, log_probabilities, 0).sum(dim=-1)
    measures = {
        "loss": -log_probabilities.gather(-1, targets[..., None])[..., 0],
        "legal_top1": top_is_legal(log_probabilities, legal),
        "legal_mass": (log_probabilities.exp() * legal).sum(dim=-1),
        "kl_from_uniform": -legal_log_probabilities / n_legal - n_legal.log(),
    }
    return {name: torch.where(targets != 0, values, 0).numpy() for name, values in measures.items()}


def _joined(batches: tuple[_Measures, ...]) -> _Measures:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def _summary(measures: _Measures, has_next_move: np.ndarray, seed: int) -> Row:
    sums = {name: values.sum(axis=1, dtype=float) for name, values in measures.items()}
    require(np.isfinite(list(sums.values())).all(), "the model's logits are not finite")
    counts = has_next_move.sum(axis=1)
    return with_intervals({name: estimate(each, counts, seed) for name, each in sums.items()})


def val_loss_floor(run: Run, data: dict[str, Any]) -> Row:
    """The floor on the games of the training log's `val_loss`, if `data` is the run's own.

    A sample's floor depends on its share of each rule set, so another sample's would mislead.
    """
    record = run.record()
    settings = record["settings"]
    is_training_folder = record["data"] and record["data"].get("fingerprint") == data["fingerprint"]
    if not is_training_folder or "eval_iters" not in settings:
        return {}
    folder = DataFolder(data["dir"])
    assert folder.val is not None
    n_games = min(settings["eval_iters"] * settings["batch_size"], len(folder.val))
    games = GameBatches(folder.val, settings["seed"]).games(np.arange(n_games))
    return {"val_loss_floor": mixture_truth(games, folder.rules).loss_floor}


def play_whole_games(model: SequenceModel, n_games: int, seed: int, openings: np.ndarray) -> Row:
    """What `score_whole_games` gives for sampled games, which have no rules of their own.

    A game goes wrong at its first move that leaves no rule set possible.
    """
    components = model.rules.components
    games = sample_games(model.under(components[0]), n_games, seed, openings=openings)
    n_legal_moves = np.max([_n_legal_moves(games, rules) for rules in components], axis=0)
    first_illegal = 1 + n_legal_moves[n_legal_moves < MAX_MOVES]
    n_legal = n_games - len(first_illegal)
    median = None
    if len(first_illegal):
        median = int(np.quantile(first_illegal, 0.5, method="lower"))
    return {
        "n_sampled": n_games,
        "whole_games_legal": n_legal / n_games,
        "intervals": {"whole_games_legal": binomial_interval(n_legal, n_games)},
        "first_illegal_move": {
            "median": median,
            "counts": np.bincount(first_illegal, minlength=MAX_MOVES + 1)[1:].tolist(),
        },
    }


def _n_legal_moves(games: np.ndarray, rules: Rules) -> np.ndarray:
    """(N,): the moves before a game's first illegal one, or 60 if it is legal to its end."""
    faults, to_play = check_games(games, rules=rules)
    is_over = to_play[np.arange(len(games)), faults] == 0  # what was sampled after that is no move
    return np.where((faults < 0) | is_over, MAX_MOVES, faults.astype(int))
