"""Scores any model in memory the way that the pipeline scores a run."""

from typing import NamedTuple

import numpy as np

from models import LanguageModel, evaluate_model
from probing.config import DEFAULT_GAMES, ProbeConfig
from probing.fit import fit_probes
from probing.metrics import score_probes
from probing.positions import StreamedPositions


class Quality(NamedTuple):
    over_floor: float
    legal: float
    probe: float
    """The cell accuracy of the best layer's linear `mine_yours` probe."""

    def cells(self) -> list[str]:
        return [f"{self.over_floor:.3f}", f"{100 * self.legal:.2f}", f"{100 * self.probe:.2f}"]


TITLES = "Loss over floor", "Legal %", "Best probe %"


def quality(model: LanguageModel, games: np.ndarray) -> Quality:
    scores, config = evaluate_model(model.eval(), games), ProbeConfig(target=("mine_yours",))
    layers, games = range(1, model.config.n_layers + 1), games[:DEFAULT_GAMES]
    source = StreamedPositions(model, games, layers, config.target, config.n_fitting(len(games)), 0)
    probes = score_probes(
        fit_probes(source.fitting(config.probe_batch_size), config), source.scoring()
    )
    best = max(each["cell_accuracy"] for each in probes.values())
    return Quality(scores.loss - scores.loss_floor, scores.legal_top1, best)
