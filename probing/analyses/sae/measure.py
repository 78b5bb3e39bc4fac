"""Trains and scores an autoencoder of one layer of a checkpoint, on held-out games."""

from probing.analyses.sae.config import AutoencoderConfig, SaeConfig
from probing.analyses.sae.study import study_sae
from probing.result_file import Row
from probing.subject import Subject


def measure(subject: Subject, config: SaeConfig) -> list[Row]:
    """The rows of `sae.json`: the trained model's, and then the untrained model's."""
    games = subject.games(config.n_games).games
    settings = vars(AutoencoderConfig.taken_from(config))
    return study_sae(
        subject.model, games, config.layer, n_scored=config.n_scored, seed=config.seed, **settings
    )
