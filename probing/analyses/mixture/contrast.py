"""A score of the model's probe, beside the same score of every control."""

import numpy as np

from othello.intervals import Estimate, estimate, paired_difference, with_intervals
from probing.analyses.mixture.saved import MODEL
from probing.lead import strongest
from probing.result_file import Row


def contrast(hits: dict[str, np.ndarray], counts: np.ndarray, seed: int) -> Row:
    """The model's `accuracy`, its strongest `control`, the paired `lead`, and all the `controls`.

    `hits` has an array (games,) for the model and for each control, out of `counts` (games,).
    """
    names = [name for name in hits if name != MODEL]
    control = strongest({name: hits[name].sum() for name in names})
    columns = [hits[MODEL], *(hits[name] for name in names)]
    # One bootstrap serves all the columns, and is then taken apart.
    together = estimate(np.stack(columns, axis=1), counts[:, None], seed)
    lead = paired_difference((hits[MODEL], counts), (hits[control], counts), seed)
    accuracy, *others = (Estimate(*column) for column in zip(*together, strict=True))
    controls = dict(zip(names, others, strict=True))
    return {
        **with_intervals({"accuracy": accuracy, "control": controls[control], "lead": lead}),
        "strongest_control": control,
        "controls": with_intervals(controls),
    }
