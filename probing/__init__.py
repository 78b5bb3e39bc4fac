"""What a model knows of the board: activations, probes and their results."""

from typing import TYPE_CHECKING

from othello.lazy import lazy_exports
from probing.config import ProbeConfig

if TYPE_CHECKING:
    from probing.dataset import ProbingDataset
    from probing.probes import load_probe

__getattr__ = lazy_exports(__name__, ProbingDataset="dataset", load_probe="probes")
__all__ = ["ProbeConfig", "ProbingDataset", "load_probe"]
