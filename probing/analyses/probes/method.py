"""The probe study: probes of a model and all their controls, on one train and test split."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from probing.analyses.probes.controls import control_rows
from probing.analyses.probes.result import ProbeResult
from probing.analyses.probes.scoring import Activations, fit_and_score
from probing.config import ProbeConfig
from probing.result_file import Row


class StudyInputs(NamedTuple):
    """What a study reads. Both models' activations are of the same positions."""

    trained: Activations
    untrained: Activations | None
    """The control. It is None for a model whose initial weights are unknown."""
    data: dict[str, Any]
    """The description of the games."""
    known_controls: Sequence[Row] = ()
    """Rows of earlier studies. A control that is among them is not fitted again."""


def fit_study(inputs: StudyInputs, config: ProbeConfig, device: torch.device) -> ProbeResult:
    """Fit the probes and the controls on the train split, and score them on the test split."""
    split = inputs.trained.positions
    # These come first, so that a fault in a user's target or control shows before the long work.
    controls = control_rows(split, config, device, inputs.known_controls)
    probes = fit_and_score(inputs.trained, config, device, in_full=True)
    if inputs.untrained is not None:
        probes += fit_and_score(inputs.untrained, config, device)
    return ProbeResult(
        games=split.games,
        selected=split.selected,
        data=inputs.data,
        probes=probes,
        controls=controls,
    )
