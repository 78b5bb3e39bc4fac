"""Sequence models of Othello, their training and their checkpoints. Knows no probe.

Shape letters, here and in `probing`: B games, T moves, D `d_model`, H heads, P the width of a head,
E Mamba's inner channels, and N its state size.
"""

from typing import TYPE_CHECKING

import othello  # noqa: F401  It must come first, to serve the old import paths of these modules.
from models.config import ModelConfig
from models.training.config import OptimizerConfig, TrainerConfig
from othello.support.lazy import lazy_exports

if TYPE_CHECKING:
    from models.checkpoint import load_model
    from models.evaluate import evaluate_model
    from models.lm import LanguageModel
    from models.pretrained import load_pretrained
    from models.sampling import sample_games
    from models.training.trainer import Callback, Trainer
    from models.wrap import wrap_model

__getattr__ = lazy_exports(
    __name__,
    Callback="training.trainer",
    LanguageModel="lm",
    Trainer="training.trainer",
    evaluate_model="evaluate",
    load_model="checkpoint",
    load_pretrained="pretrained",
    sample_games="sampling",
    wrap_model="wrap",
)
__all__ = [
    "Callback",
    "LanguageModel",
    "ModelConfig",
    "OptimizerConfig",
    "Trainer",
    "TrainerConfig",
    "evaluate_model",
    "load_model",
    "load_pretrained",
    "sample_games",
    "wrap_model",
]
