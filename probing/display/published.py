"""Published values. None of them was measured by this toolkit.

Li et al., Emergent World Representations (arXiv 2210.13382); Nanda, Lee and Wattenberg, Emergent
Linear Representations (arXiv 2309.00941); Karvonen et al. (arXiv 2408.00113); and alxndrTL's
othello_mamba.
"""

from typing import NamedTuple

LI = "Li et al."
NANDA = "Nanda et al."
KARVONEN = "Karvonen et al."
MAMBA = "othello_mamba"

LI_PARAMETERS = 25_300_000
LI_GAMES = 20_000_000
"""The number of games in the training set of Li et al.'s synthetic model."""

LI_ILLEGAL_PERCENT = {"synthetic": 0.01, "championship": 5.17, "skewed": 0.02, "untrained": 93.29}
"""How often each model's top move is illegal, on random games."""

LI_ERROR_PERCENT = {
    ("linear", "synthetic"): (21.9, 20.5, 20.4, 20.6, 21.1, 21.6, 22.2, 23.1),
    ("linear", "championship"): (24.2, 23.8, 23.7, 23.6, 23.6, 23.7, 23.8, 24.3),
    ("linear", "untrained"): (26.7, 27.1, 27.6, 28.0, 28.3, 28.5, 28.7, 28.9),
    ("mlp", "synthetic"): (11.3, 7.5, 4.8, 3.4, 2.4, 1.8, 1.7, 4.6),
    ("mlp", "championship"): (12.8, 10.3, 9.5, 9.4, 9.8, 10.5, 11.4, 12.4),
    ("mlp", "untrained"): (25.5, 25.4, 25.5, 25.8, 26.0, 26.2, 26.2, 26.4),
}
"""The error rates of black/white probes on layers 1 to 8, by kind of probe and by model."""

NANDA_PERCENT = {
    ("parity", "linear"): (90.9, 94.8, 97.2, 98.3, 99.0, 99.4, 99.6, 99.5),
    ("black_white", "linear"): (62.2, 74.8, 74.9, 75.0, 75.0, 74.9, 74.8, 74.4),
    ("black_white", "mlp"): (63.4, 88.6, 93.3, 96.3, 97.5, 98.3, 98.7, 98.3),
    ("flipped", "linear"): (74.8, 85.8, 91.6, 94.8, 96.4, 97.1, 96.8, 96.3),
}
"""Accuracy (F1 for `flipped`) on layers 1 to 8 of Li's synthetic model, by target and probe."""
NANDA_MOST_COMMON_PERCENT = 61.8
"""The accuracy of the baseline that predicts the most common class."""
FIRST_LAYER_CAVEAT = (
    "For the linear black/white probe of layer 1, two reproductions get about 75.7, not 62.2."
)

MAMBA_MODELS = {
    "Mamba 9M": (98.77, 67, 2.036),
    "Mamba 17M": (98.97, 71, 2.033),
    "Transformer 11M": (97.15, 57, 2.042),
    "Transformer 21M": (97.10, 55, 2.044),
    "Jamba 9.5M": (97.50, 50, 2.047),
}
"""By model: a `mine_yours` probe's cell accuracy and board accuracy in percent, then the loss."""


class Intervention(NamedTuple):
    """A published result of editing the board in a model's activations."""

    source: str
    edit: str
    method: str
    cases: str
    error: float
    """The top-N error after the edit."""
    null_error: float
    """The top-N error with no edit."""


INTERVENTIONS = (
    Intervention(LI, "flip", "gradient descent (MLP probe)", "reachable boards", 0.12, 2.68),
    Intervention(LI, "flip", "gradient descent (MLP probe)", "unreachable boards", 0.06, 2.59),
    Intervention(NANDA, "flip", "vector addition", "", 0.10, 2.72),
    Intervention(NANDA, "erase", "vector addition", "", 0.02, 2.73),
)

SETUPS = {
    LI: {
        "Model": "transformer, 8 layers, width 512, 25.3 million parameters",
        "Training": "20 million random games (synthetic), or tournament games (championship); "
        "their notebook is set to 250 epochs; next-move targets",
        "Legality": "On random games. Their checker appears to accept either side's moves.",
        "Probes": "Black/white labels. Their script fits on championship games for every model, "
        "and splits by position.",
        "Interventions": "Gradient descent through an MLP probe of black/white, after each block "
        "from a starting layer on. The released cases have 5 to 30 moves.",
    },
    NANDA: {
        "Model": "Li's synthetic model",
        "Training": "Li's",
        "Legality": "",
        "Probes": "Mine/yours by move number, passes ignored: our parity. 1,000 random test games.",
        "Interventions": "The wanted state's direction is added in several blocks.",
    },
    MAMBA: {
        "Model": "Mamba, Jamba and transformers of 9 to 21 million parameters",
        "Training": "50,000 steps of 256 random games; next-move targets",
        "Legality": "",
        "Probes": "Our mine/yours. Its games end at the first forced pass: a little easier.",
        "Interventions": "",
    },
}
"""Each source's setup, by topic. The report shows them beside the setup of the user's run."""

AUTOENCODERS = (
    {
        "weights": "trained",
        "features": "best autoencoders",
        "coverage": 0.52,
        "reconstruction": 0.95,
    },
    {"weights": "trained", "features": "linear probe", "coverage": 0.99, "reconstruction": 0.99},
    {"weights": "untrained", "features": "autoencoder", "coverage": 0.27, "reconstruction": 0.08},
)
"""Karvonen et al.'s scores for sparse autoencoders, as table rows."""
