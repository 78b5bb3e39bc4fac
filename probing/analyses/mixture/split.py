"""Splits mixed games three ways: to fit probes, to choose layers and edits, and to score."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from othello import Rules
from othello.engine.generate import MixedGames
from othello.engine.mixture import MixtureTruth, mixture_truth
from othello.engine.notation import CONTEXT, PAD
from probing.analyses.mixture.saved import ALL_GAMES, BOTH_POSSIBLE, ONE_POSSIBLE
from probing.analysis import NothingToMeasure

_CALIBRATION_SHARE = 0.1
_TEST_SHARE = 0.2
_FEWEST_GAMES = 3
"""Of each rule set: one for each part."""


@dataclass(frozen=True)
class Games:
    """N games of a mixture, each with its own rule set."""

    rules: Rules
    moves: np.ndarray
    """(N, 60)."""
    rule_indices: np.ndarray
    """(N,): each game's place in `rules.components`."""

    def __len__(self) -> int:
        return len(self.moves)

    def take(self, index: np.ndarray | slice) -> "Games":
        return Games(self.rules, self.moves[index], self.rule_indices[index])

    def of(self, rule_index: int) -> np.ndarray:
        """The moves (n, 60) of one rule set's games."""
        return self.moves[self.rule_indices == rule_index]

    @property
    def is_real(self) -> np.ndarray:
        """(N, 59) booleans: the positions that are not padding."""
        return self.moves[:, :CONTEXT] != PAD

    @cached_property
    def truth(self) -> MixtureTruth:
        return mixture_truth(self.moves, self.rules)

    @cached_property
    def boards(self) -> np.ndarray:
        """(N, 59, 64): the `mine_yours` labels under each game's own rules."""
        return self.own(np.stack([states.boards for states in self.truth.replays]))

    def own(self, by_rule_set: np.ndarray) -> np.ndarray:
        """From values (2, N, ...) under each rule set, those (N, ...) of each game's own."""
        return by_rule_set[self.rule_indices, np.arange(len(self))]

    def other(self, by_rule_set: np.ndarray) -> np.ndarray:
        """Like `own`, for the rule set that each game was not played under."""
        return self.own(by_rule_set[::-1])

    @property
    def groups(self) -> dict[str, np.ndarray]:
        """Masks (N, 1) of all the games, and of each rule set's under its name."""
        masks = {ALL_GAMES: np.ones((len(self), 1), bool)}
        for index, rules in enumerate(self.rules.components):
            masks[rules.name] = (self.rule_indices == index)[:, None]
        return masks

    @property
    def stages(self) -> dict[str, np.ndarray]:
        """Masks (N, 59) of the positions before the moves rule out a rule set, and after."""
        both_possible = (self.truth.posterior > 0).all(axis=-1)
        return {BOTH_POSSIBLE: both_possible, ONE_POSSIBLE: self.is_real & ~both_possible}


@dataclass(frozen=True)
class Split:
    """Three sets of games, with no game in two of them, and with both rule sets in each."""

    fitting: Games
    calibration: Games
    test: Games

    @property
    def all_moves(self) -> np.ndarray:
        """The three parts' moves, in that order."""
        return np.concatenate([self.fitting.moves, self.calibration.moves, self.test.moves])

    def start_of(self, part: Games) -> int:
        """The place in `all_moves` of one of the three parts' first game."""
        if part is self.fitting:
            return 0
        if part is self.calibration:
            return len(self.fitting)
        assert part is self.test
        return len(self.fitting) + len(self.calibration)


def split_games(mixed: MixedGames, rules: Rules) -> Split:
    """Split each rule set's games in the same proportions. They are in a random order already."""
    is_test = np.zeros(len(mixed.games), bool)
    is_calibration = np.zeros(len(mixed.games), bool)
    for index, each in enumerate(rules.components):
        own = np.flatnonzero(mixed.rule_indices == index)
        if len(own) < _FEWEST_GAMES:
            raise NothingToMeasure(
                f"only {len(own)} of these {len(mixed.games)} games follow {each}, and each rule "
                f"set needs {_FEWEST_GAMES}. Raise --n_games, or name more games with --data_dir."
            )
        n_test = max(1, round(_TEST_SHARE * len(own)))
        n_calibration = max(1, round(_CALIBRATION_SHARE * len(own)))
        is_test[own[:n_test]] = True
        is_calibration[own[n_test : n_test + n_calibration]] = True
    games = Games(rules, mixed.games, mixed.rule_indices)
    is_fitting = ~is_test & ~is_calibration
    return Split(games.take(is_fitting), games.take(is_calibration), games.take(is_test))
