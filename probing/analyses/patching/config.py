"""The settings of patching."""

from dataclasses import dataclass

from othello.support.errors import require
from probing.config import AnalysisConfig


@dataclass(frozen=True, kw_only=True)
class PatchConfig(AnalysisConfig):
    """Patch each part of a model from one game into another, and score what that restores."""

    moves: str = ""
    """The game that the activations are taken from, such as f5d6c3."""
    other_moves: str = ""
    """The game that the activations are put into, of the same length, such as f5d6c4."""
    move: str | None = None
    """The next move to score. By default, a move that is legal after only one of the games."""
    part: tuple[str, ...] = ()
    """The kinds of part to patch: layer, attn, mlp, head, mamba or lstm. By default, every kind
    that the model has."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.moves.strip() and self.other_moves.strip(),
            "give two games of one length, such as --moves f5d6c3 --other_moves f5d6c4",
        )
