"""What a model knows of the board: activations, probes and their results."""

from typing import TYPE_CHECKING

from othello.held_out import AnalysisConfig
from othello.lazy import lazy_exports
from probing.analyses import register
from probing.analysis import Analysis
from probing.config import ProbeConfig
from probing.targets import define_target

if TYPE_CHECKING:
    from probing.circuits.contributions import logit_contributions, probe_contributions
    from probing.circuits.patching import patch, patch_games
    from probing.coherence.scores import score_coherence
    from probing.dataset import ProbingDataset
    from probing.features.study import score_features, study_sae, train_sae
    from probing.frame import load_results
    from probing.neurons.study import study_neurons
    from probing.probes import load_probe
    from probing.report.circuit_figures import show_patching
    from probing.report.show import show_attention, show_boards
    from probing.study import probe_model

__getattr__ = lazy_exports(
    __name__,
    ProbingDataset="dataset",
    load_probe="probes",
    load_results="frame",
    logit_contributions="circuits.contributions",
    patch="circuits.patching",
    patch_games="circuits.patching",
    probe_contributions="circuits.contributions",
    probe_model="study",
    score_coherence="coherence.scores",
    score_features="features.study",
    show_attention="report.show",
    show_boards="report.show",
    show_patching="report.circuit_figures",
    study_neurons="neurons.study",
    study_sae="features.study",
    train_sae="features.study",
)
__all__ = [
    "Analysis",
    "AnalysisConfig",
    "ProbeConfig",
    "ProbingDataset",
    "define_target",
    "load_probe",
    "load_results",
    "logit_contributions",
    "patch",
    "patch_games",
    "probe_contributions",
    "probe_model",
    "register",
    "score_coherence",
    "score_features",
    "show_attention",
    "show_boards",
    "show_patching",
    "study_neurons",
    "study_sae",
    "train_sae",
]
