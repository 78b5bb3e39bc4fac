"""Fits probes on one set of inputs, and reads held-out games with them.

There is a board probe for each rule set, fitted on that rule set's games alone, and a probe for
which rule set is in play. The model and every control go through the same steps.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from othello import Rules
from othello.engine.notation import CONTEXT
from probing.analyses.mixture.inputs import Inputs
from probing.analyses.mixture.split import Games, Split
from probing.config import ProbeConfig
from probing.fit import fit_probes
from probing.neighbourhood_probe import NeighbourhoodProbe, fit_neighbourhood
from probing.positions import Positions, PositionSource
from probing.probes import Probe

_BOARD = "mine_yours"
_TWO_CLASSES = "legal"
"""A fit takes only the number of classes from its target, so any target of two will do."""
_POSITIONS_AT_ONCE = 2048


class Fitted(NamedTuple):
    """A probe, with what it reads and the rules that those inputs are made for."""

    probe: Probe | NeighbourhoodProbe
    inputs: Inputs
    rules: Rules


@dataclass(frozen=True)
class Prober:
    """Fits probes on a split. Its `Inputs` are of the games of `split.all_moves`."""

    split: Split
    config: ProbeConfig
    seed: int
    device: torch.device

    def board_probes(self, inputs: Inputs) -> list[Fitted]:
        """One for each rule set."""
        return [self._fit_board(inputs, games) for games in self._by_rule_set]

    def half_probes(self, inputs: Inputs) -> list[Fitted]:
        """Two probes of the standard board, from halves of its games. None from a single game."""
        standard_games = self._by_rule_set[0]
        if len(standard_games) < 2:
            return []
        halves = np.array_split(standard_games, 2)
        return [self._fit_board(inputs, games) for games in halves]

    def rule_probe(self, inputs: Inputs) -> Fitted:
        """A probe for whether a game follows the variant."""
        games = self.split.fitting
        labels = np.repeat(games.rule_indices[:, None, None], CONTEXT, axis=1)
        standard, _ = games.rules.components  # the same for every game, or it would tell
        return self._fit(inputs, standard, np.arange(len(games)), _TWO_CLASSES, labels)

    def read_boards(self, probes: list[Fitted], games: Games) -> np.ndarray:
        """(probes, N, 59, 64): the classes that they read in the calibration or the test games."""
        boards = []
        for fitted in probes:
            classes = [_predict(fitted, batch) for batch in self._batches(fitted, games)]
            boards.append(torch.cat(classes).reshape(len(games), CONTEXT, -1).numpy())
        return np.stack(boards)

    def read_rules(self, fitted: Fitted, games: Games) -> np.ndarray:
        """(N, 59): the rule probe's probability of the variant."""
        scores = torch.cat([_scores(fitted, batch) for batch in self._batches(fitted, games)])
        return scores.softmax(dim=1)[:, 1].reshape(len(games), CONTEXT).numpy()

    @property
    def _by_rule_set(self) -> list[np.ndarray]:
        """The numbers of each rule set's fitting games."""
        rule_indices = self.split.fitting.rule_indices
        return [np.flatnonzero(rule_indices == index) for index in (0, 1)]

    def _batches(self, fitted: Fitted, games: Games) -> Iterator[Positions]:
        """All 59 places of each of the games, in order, with no labels."""
        positions = CONTEXT * self.split.start_of(games) + np.arange(CONTEXT * len(games))
        for start in range(0, len(positions), _POSITIONS_AT_ONCE):
            part = positions[start : start + _POSITIONS_AT_ONCE]
            yield Positions(fitted.inputs.at(part, fitted.rules), {})

    def _fit_board(self, inputs: Inputs, game_numbers: np.ndarray) -> Fitted:
        games = self.split.fitting
        rules = games.rules.components[games.rule_indices[game_numbers[0]]]
        return self._fit(inputs, rules, game_numbers, _BOARD, games.boards)

    def _fit(
        self,
        inputs: Inputs,
        rules: Rules,
        game_numbers: np.ndarray,
        target: str,
        labels: np.ndarray,
    ) -> Fitted:
        """`labels` are (fitting games, 59, outputs)."""
        games = self.split.fitting.moves
        selected = np.isin(np.arange(len(games)), game_numbers)[:, None]
        source = _Labelled(games, (), len(games), self.seed, rules, selected)
        source.inputs = inputs
        source.labels = {target: torch.from_numpy(labels).flatten(0, 1)}
        if inputs.is_neighbourhood:
            return Fitted(
                fit_neighbourhood(source, self.config, self.device)[target], inputs, rules
            )
        probes = fit_probes(source, self.config, self.device)
        return Fitted(probes[0, target, "linear"], inputs, rules)


class _Labelled(PositionSource):
    """Positions whose labels are given, since no single rule set replays all of the games."""

    inputs: Inputs
    labels: dict[str, Tensor]

    def _batches(self, indices: np.ndarray, batch_size: int) -> Iterator[Positions]:
        for start in range(0, len(indices), batch_size):
            part = indices[start : start + batch_size]
            labels = {target: values[part].long() for target, values in self.labels.items()}
            yield Positions(self.inputs.at(part, self.rules), labels, part)


def _predict(fitted: Fitted, batch: Positions) -> Tensor:
    """Classes (n, outputs)."""
    if isinstance(fitted.probe, NeighbourhoodProbe):
        return fitted.probe.predict(batch).to(torch.int8)
    return fitted.probe.predict(batch.activations[0]).to(torch.int8)


@torch.no_grad()
def _scores(fitted: Fitted, batch: Positions) -> Tensor:
    """Scores (n, classes, outputs)."""
    if isinstance(fitted.probe, NeighbourhoodProbe):
        return fitted.probe(batch).permute(2, 1, 0).cpu()
    return fitted.probe.by_class(batch.activations[0])
