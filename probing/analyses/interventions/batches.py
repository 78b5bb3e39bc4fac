"""Cases in batches, with the model already run on the moves before each edit."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from models.base import SequenceModel
from models.last_move import LastMove
from othello import unpack
from probing.analyses.interventions.cases import Cases
from probing.analyses.interventions.play_on import PlayedOn

_CASES_AT_ONCE = 128
_MOST_BYTES_KEPT = 10**9


class Batch(NamedTuple):
    indices: np.ndarray
    """(n,): the places of this batch's cases among all the cases."""
    cases: Cases
    games: np.ndarray
    """(n, 60): the games at whose ends the logits are read."""
    last_move: LastMove
    legal: np.ndarray
    """(n, 64): the moves that the model should predict after the edit."""


class Batches:
    """Cases for one model. Pass these in place of the cases to try many edits: the earlier moves
    are then run only once, as far as their keys and values fit in a gigabyte."""

    def __init__(self, model: SequenceModel, scored: Cases | PlayedOn) -> None:
        self.model = model
        self.scored = scored
        self.cases = scored if isinstance(scored, Cases) else scored.cases
        self.games = scored.games
        self.legal = unpack(scored.edited_legal) if isinstance(scored, Cases) else scored.legal
        self._kept: dict[int, Batch] = {}

    @classmethod
    def of(cls, model: SequenceModel, cases: "AnyCases") -> "Batches":
        return cases if isinstance(cases, Batches) else cls(model, cases)

    def __len__(self) -> int:
        """The number of cases."""
        return len(self.games)

    def __iter__(self) -> Iterator[Batch]:
        by_length = np.argsort(self.cases.lengths, kind="stable")  # so that there is little padding
        n_batches = math.ceil(len(self) / _CASES_AT_ONCE)
        n_bytes = 0
        for number, indices in enumerate(np.array_split(by_length, n_batches)):
            batch = self._kept.get(number) or self._prepare(indices)
            n_bytes += batch.last_move.n_bytes
            if n_bytes <= _MOST_BYTES_KEPT:
                self._kept[number] = batch
            yield batch

    def _prepare(self, indices: np.ndarray) -> Batch:
        cases = self.cases.take(indices)
        games = self.games[indices]
        continued = games if isinstance(self.scored, PlayedOn) else None
        last_move = LastMove(self.model, cases.games, continued)
        return Batch(indices, cases, games, last_move, self.legal[indices])


AnyCases = Cases | PlayedOn | Batches
