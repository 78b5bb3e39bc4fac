"""The format of `mixture.json`, the keys that its rows use, and its metrics."""

from probing.lead import Lead
from probing.result_file import ResultFile, Row
from probing.scores import Metric

MIXTURE = ResultFile("mixture", version=1)

MODEL = "trained"
UNTRAINED = "untrained"
"""Two of the names of what a probe reads. The others are controls that need no model."""

ALL_GAMES = "all"
"""In place of a rule set's name: the games of both."""

BOTH_POSSIBLE = "both_possible"
"""The positions whose moves are legal under both rule sets."""
ONE_POSSIBLE = "one_possible"
"""The positions after a move that only the game's own rules allow."""

ALPHAS = (Metric("alpha", "Alpha", "z.3f"), Metric("untrained_alpha", "Untrained model", "z.3f"))
ACCURACY = Metric("accuracy", "Right", ".2%", "higher")


def lead_of(contrast: Row) -> Lead:
    """The lead that a saved `contrast` records."""
    interval = contrast["intervals"]["lead"]
    return Lead(contrast["accuracy"], contrast["strongest_control"], contrast["control"], interval)
