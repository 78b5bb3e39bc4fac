"""What a model knows of the board: activations, probes and their results."""

from typing import TYPE_CHECKING

from othello.held_out import AnalysisConfig
from othello.lazy import lazy_exports
from probing.analyses import register
from probing.analysis import Analysis
from probing.config import ProbeConfig
from probing.targets import define_target

if TYPE_CHECKING:
    from probing.dataset import ProbingDataset
    from probing.probes import load_probe
    from probing.study import probe_model

__getattr__ = lazy_exports(
    __name__, ProbingDataset="dataset", load_probe="probes", probe_model="study"
)
__all__ = [
    "Analysis",
    "AnalysisConfig",
    "ProbeConfig",
    "ProbingDataset",
    "define_target",
    "load_probe",
    "probe_model",
    "register",
]
