"""Scores any model in memory the way that the pipeline scores a run."""

from typing import NamedTuple

import numpy as np
import torch

from models import LanguageModel, evaluate_model
from probing.analyses.probes.controls import control_rows
from probing.config import DEFAULT_GAMES, ProbeConfig
from probing.fit import fit_probes
from probing.metrics import score_probes
from probing.positions import PositionSource, StreamedPositions


class Quality(NamedTuple):
    over_floor: float
    legal: float
    probe: float
    """The cell accuracy of the best layer's linear `mine_yours` probe."""

    def cells(self) -> list[str]:
        return [f"{self.over_floor:.3f}", f"{100 * self.legal:.2f}", f"{100 * self.probe:.2f}"]


TITLES = "Loss over floor", "Legal %", "Best probe %"
_CONFIG = ProbeConfig(target=("mine_yours",))


def quality(model: LanguageModel, games: np.ndarray) -> Quality:
    scores = evaluate_model(model.eval(), games)
    return Quality(scores.loss - scores.loss_floor, scores.legal_top1, best_probe(model, games))


def best_probe(model: LanguageModel, games: np.ndarray) -> float:
    layers, games = range(1, model.config.n_layers + 1), games[:DEFAULT_GAMES]
    n_fitting = _CONFIG.n_fitting(len(games))
    return _best(StreamedPositions(model, games, layers, _CONFIG.target, n_fitting, 0))


def control_scores(games: np.ndarray) -> dict[str, float]:
    """The scores of the controls that need no model, by name."""
    games = games[:DEFAULT_GAMES]
    split = PositionSource(games, (), _CONFIG.n_fitting(len(games)), 0)
    rows = control_rows(split, _CONFIG, torch.device("cpu"))
    return {row["weights"]: row["cell_accuracy"] for row in rows}


def model_free_controls(games: np.ndarray) -> str:
    """The scores of the neighbourhood and transcript controls, as text."""
    scores = control_scores(games)
    return f"neighbourhood {scores['neighbourhood']:.2%}, transcript {scores['transcript']:.2%}"


def _best(source: PositionSource) -> float:
    probes = fit_probes(source, _CONFIG)
    return max(each["cell_accuracy"] for each in score_probes(probes, source.scoring()).values())
