"""The settings of saliency maps."""

from dataclasses import dataclass

from othello.support.errors import require
from probing.analyses.interventions.config import CalibrationConfig, Method


@dataclass(frozen=True, kw_only=True)
class SaliencyConfig(CalibrationConfig):
    """Map which discs of a model's internal board make it choose a move in a position."""

    moves: str = ""
    """The game so far, such as f5d6c3."""
    move: str | None = None
    """The move to explain. By default, the model's likeliest move."""
    method: Method | None = None
    """The edit method that flips each disc. The default is gradient, or regression for the latch
    architecture."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.moves.strip(), "give --moves, the game so far, such as f5d6c3")
