"""The format of `mixture.json`, and the keys that its rows use."""

from probing.store import ResultFile

MIXTURE = ResultFile("mixture")

MODEL = "trained"
UNTRAINED = "untrained"
"""Two of the names of what a probe reads. The others are controls that need no model."""

ALL_GAMES = "all"
"""In place of a rule set's name: the games of both."""

BOTH_POSSIBLE = "both_possible"
"""The positions whose moves are legal under both rule sets."""
ONE_POSSIBLE = "one_possible"
"""The positions after a move that only the game's own rules allow."""
