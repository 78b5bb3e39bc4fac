"""The analyses, a folder and a line each, in the order in which they are run and reported.

A folder's `__init__.py` has the settings and the `Analysis`. It loads neither torch nor matplotlib.
"""

from othello.errors import require
from probing.analyses import (
    coherence,
    evaluation,
    interventions,
    neurons,
    patching,
    probes,
    sae,
    saliency,
)
from probing.analysis import Analysis

ANALYSES: dict[str, Analysis] = {}


def register(analysis: Analysis) -> Analysis:
    """Add an analysis, in place of any that has its name."""
    for other in ANALYSES.values():
        require(
            other.name == analysis.name or other.settings is not analysis.settings,
            f"{other.name} has the settings {other.settings.__name__}: give each its own class",
        )
    ANALYSES[analysis.name] = analysis
    return analysis


register(evaluation.ANALYSIS)
register(probes.ANALYSIS)
register(interventions.ANALYSIS)
register(saliency.ANALYSIS)
register(patching.ANALYSIS)
register(neurons.ANALYSIS)
register(sae.ANALYSIS)
register(coherence.ANALYSIS)
