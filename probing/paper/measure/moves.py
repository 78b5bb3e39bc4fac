"""The moves that each layer gives through the model's own head: the logit lens."""

import copy

import numpy as np
import torch

from models.base import SequenceModel
from models.evaluate import evaluate_in_depth
from models.lm import LanguageModel
from othello import unpack
from othello.support.errors import notice
from probing.activations import residuals
from probing.analyses.interventions.trial import top_n_error
from probing.analysis import NothingToMeasure
from probing.paper.measure.setting import Setting
from probing.result_file import Row

_GAMES_AT_ONCE = 32


def evaluation(setting: Setting) -> Row:
    """What `analyze.py evaluate` measures, on the probes' test games."""

    def measure() -> Row:
        notice("Scoring the model's moves")
        return _evaluate(setting.model, setting)

    return setting.kept_at().get("evaluation", measure)


def head_on_untrained(setting: Setting) -> Row:
    """The evaluation of the untrained model, given the trained one's final norm and head."""
    model = with_a_lens(setting)

    def measure() -> Row:
        mixed = copy.deepcopy(setting.model_at(0))
        mixed.ln_final, mixed.head = model.ln_final, model.head
        return _evaluate(mixed, setting)

    kept = setting.kept_at().given(untrained=setting.kept_at(0).inputs["checkpoint"])
    return kept.get("head_on_untrained", measure)


def moves_are_right(setting: Setting) -> np.ndarray:
    """(layers, test games, 59): whether a layer ranks exactly the N legal moves on top."""
    model = with_a_lens(setting)

    @torch.no_grad()
    def measure() -> Row:
        notice("Reading the moves from each layer")
        legal = unpack(setting.test_states.legal)
        is_right = np.zeros((len(setting.layers), *legal.shape[:2]), bool)
        for start in range(0, len(legal), _GAMES_AT_ONCE):
            part = slice(start, start + _GAMES_AT_ONCE)
            by_layer = residuals(model, setting.test_games[part], setting.layers)
            for index, x in enumerate(by_layer.values()):
                errors = top_n_error(model.unembed(x).flatten(0, 1), legal[part].reshape(-1, 64))
                is_right[index, part] = errors.reshape(x.shape[:2]) == 0
        return {"is_right": is_right}

    return setting.kept_at().get("moves_by_layer", measure)["is_right"]


def with_a_lens(setting: Setting) -> LanguageModel:
    if not isinstance(setting.model, LanguageModel):
        raise NothingToMeasure("a wrapped model does not say where its head is")
    return setting.model


def _evaluate(model: SequenceModel, setting: Setting) -> Row:
    seed = setting.config.seed
    return evaluate_in_depth(model, setting.test_games, seed, _GAMES_AT_ONCE, setting.is_scored)
