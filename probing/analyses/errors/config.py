"""The settings of `analyze.py errors`."""

from dataclasses import dataclass

from othello.engine.notation import CONTEXT
from othello.support.capacity import require_memory
from othello.support.errors import require
from probing.config import AnalysisConfig

OPENING_MOVES = 6
"""Each search starts after this many moves."""
MAX_SEARCHES = 5000
"""Searches need different openings, and a 6 x 6 board has only about 7,600."""

_BYTES_PER_GAME = 12_000
"""Its replay, its scores and its counts in each slice."""
_BYTES_PER_BEAM_GAME = 200_000
"""The activations of a small model, and the replays of the game's continuations."""


@dataclass(frozen=True, kw_only=True)
class ErrorsConfig(AnalysisConfig):
    """Find where a model fails: slice its errors, and search for games that break it."""

    n_games: int = 3000
    """Number of held-out games in which to count illegal top moves."""
    n_probe_games: int = 1500
    """Number of games in which to count the probe's errors. It is capped at --n_games."""
    n_searches: int = 40
    """Number of beam searches, each from a different opening of the held-out games' kind."""
    beam_width: int = 16
    """Number of games that a search keeps after each move. With 1, the search is greedy."""
    search_moves: int = 50
    """A search gives up after this move number, and so does the random opponent."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(1, "n_games", "n_probe_games", "n_searches", "beam_width")
        require(
            self.n_searches <= MAX_SEARCHES,
            f"--n_searches must be at most {MAX_SEARCHES:,}, since each needs its own opening",
        )
        require(
            OPENING_MOVES < self.search_moves <= CONTEXT,
            f"--search_moves must be {OPENING_MOVES + 1} to {CONTEXT}, not {self.search_moves}",
        )
        n_bytes = self.beam_width * _BYTES_PER_BEAM_GAME
        require_memory(n_bytes, f"a beam of {self.beam_width:,} games", "Lower --beam_width.")
        n_bytes = self.n_games * _BYTES_PER_GAME
        require_memory(n_bytes, f"scoring {self.n_games:,} games", "Lower --n_games.")
