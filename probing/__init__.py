"""What a model knows of the board: activations, probes and their results."""

from typing import TYPE_CHECKING

from othello.support.lazy import lazy_exports
from probing import analyses as analyses  # importing it registers the built-in analyses
from probing.analysis import Analysis, register
from probing.config import AnalysisConfig, ProbeConfig
from probing.controls import define_control
from probing.scores import Metric
from probing.targets import define_target

if TYPE_CHECKING:
    from probing.analyses.coherence.scores import score_coherence
    from probing.analyses.errors.positions import score_positions
    from probing.analyses.interventions.board_editor import load_editor
    from probing.analyses.neurons.study import study_neurons
    from probing.analyses.patching.attribution import attribute
    from probing.analyses.patching.contributions import logit_contributions, probe_contributions
    from probing.analyses.patching.figures import show_attribution, show_patching
    from probing.analyses.patching.patches import patch, patch_games
    from probing.analyses.probes.given import probe_activations
    from probing.analyses.probes.moving import score_probe
    from probing.analyses.probes.study import probe_model
    from probing.analyses.sae.study import score_features, study_sae, train_sae
    from probing.dataset import ProbingDataset
    from probing.display.show import show_attention, show_boards
    from probing.frame import load_results, load_scores
    from probing.probe_files import load_probe

__getattr__ = lazy_exports(
    __name__,
    ProbingDataset="dataset",
    attribute="analyses.patching.attribution",
    load_editor="analyses.interventions.board_editor",
    load_probe="probe_files",
    load_results="frame",
    load_scores="frame",
    logit_contributions="analyses.patching.contributions",
    patch="analyses.patching.patches",
    patch_games="analyses.patching.patches",
    probe_activations="analyses.probes.given",
    probe_contributions="analyses.patching.contributions",
    probe_model="analyses.probes.study",
    score_coherence="analyses.coherence.scores",
    score_features="analyses.sae.study",
    score_positions="analyses.errors.positions",
    score_probe="analyses.probes.moving",
    show_attention="display.show",
    show_attribution="analyses.patching.figures",
    show_boards="display.show",
    show_patching="analyses.patching.figures",
    study_neurons="analyses.neurons.study",
    study_sae="analyses.sae.study",
    train_sae="analyses.sae.study",
)
__all__ = [
    "Analysis",
    "AnalysisConfig",
    "Metric",
    "ProbeConfig",
    "ProbingDataset",
    "attribute",
    "define_control",
    "define_target",
    "load_editor",
    "load_probe",
    "load_results",
    "load_scores",
    "logit_contributions",
    "patch",
    "patch_games",
    "probe_activations",
    "probe_contributions",
    "probe_model",
    "register",
    "score_coherence",
    "score_features",
    "score_positions",
    "score_probe",
    "show_attention",
    "show_attribution",
    "show_boards",
    "show_patching",
    "study_neurons",
    "study_sae",
    "train_sae",
]
