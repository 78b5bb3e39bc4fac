"""The built-in analyses, one folder each, in the order in which they are run and reported.

In a folder, `__init__.py` has the `Analysis` with its metrics, and `config.py` its settings. Those
two load neither torch nor matplotlib. `measure.py` computes results, and `present.py` shows them.
"""

from probing.analyses import (
    coherence,
    errors,
    evaluation,
    interventions,
    mixture,
    neurons,
    patching,
    probes,
    sae,
    saliency,
)
from probing.analysis import register

register(evaluation.ANALYSIS)
register(mixture.ANALYSIS)
register(probes.ANALYSIS)
register(probes.TRANSFER)
register(interventions.ANALYSIS)
register(saliency.ANALYSIS)
register(errors.ANALYSIS)
register(patching.ANALYSIS)
register(neurons.ANALYSIS)
register(sae.ANALYSIS)
register(coherence.ANALYSIS)
