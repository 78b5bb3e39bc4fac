"""One checkpoint, with the games that its probes are fitted and scored on."""

from functools import cached_property

import numpy as np

from models.base import SequenceModel
from othello import Replay, replay
from othello.support.storage import checksum
from probing.analyses.probes.measure import load_checkpoint
from probing.analyses.probes.split import split_games
from probing.config import ProbeConfig
from probing.paper.config import FOLDER, FiguresConfig
from probing.paper.measure.kept import Kept
from probing.subject import Subject


class Setting:
    """What all of one model's measurements share. The split is that of `train_probe.py`."""

    def __init__(self, subject: Subject, config: FiguresConfig) -> None:
        self.subject = subject
        self.config = config
        self.model = subject.model
        self.rules = subject.model.rules
        self.layers = [layer for layer in subject.model.layers if layer > 0]
        """The papers leave out the embeddings."""

        held_out = subject.games(config.total_games)
        self.games = held_out.games
        self.selected, self.data = split_games(*held_out, ProbeConfig(), self.model.n_positions)
        self.n_fitting: int = self.data["n_fitting"]
        self.fitting_games, self.test_games = np.split(self.games, [self.n_fitting])
        self.is_scored = self.selected[self.n_fitting :]
        """(test games, 59) booleans."""
        self.kept = Kept(
            subject.store.folder / FOLDER / "measurements",
            games=checksum(self.games),
            positions=checksum(self.selected),
            rules=str(self.rules),
            seed=config.seed,
        )
        self._checksums = {subject.step: subject.facts["checkpoint"]}

    @cached_property
    def test_states(self) -> Replay:
        return replay(self.test_games, rules=self.rules)

    @cached_property
    def untrained(self) -> SequenceModel | None:
        """None for a wrapped model that was given none."""
        return load_checkpoint(self.subject, 0)

    def model_at(self, step: int) -> SequenceModel:
        model = self.model if step == self.subject.step else load_checkpoint(self.subject, step)
        assert model is not None
        return model

    def kept_at(self, step: int | None = None) -> Kept:
        """The measurements of a checkpoint: by default, of the one that is studied."""
        step = self.subject.step if step is None else step
        if step not in self._checksums:
            self._checksums[step] = checksum(self.subject.run.weights(step))
        return self.kept.given(checkpoint=self._checksums[step])
