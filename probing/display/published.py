"""Published values. None of them was measured by this toolkit.

Li et al., Emergent World Representations (arXiv 2210.13382); Nanda, Lee and Wattenberg, Emergent
Linear Representations (arXiv 2309.00941); Karvonen et al. (arXiv 2408.00113); and alxndrTL's
othello_mamba.

Each value is on the scale of the score that it stands beside. The notes name every other known
difference of protocol, to be shown with the values.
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
PREDICTION_NOTE = (
    "Li et al.'s checker appears to accept either side's moves, and ours accepts only those of the "
    "side to play: an outside check of their synthetic model found 99.93% legal, not 99.99%. "
    "othello_mamba's losses are on Li's games, and its models do not mask the four centre squares."
)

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

PROBES_NOTE = (
    "Li et al.'s script fits and scores every model's probes on tournament games, split by "
    "position, so one game can be on both sides; ours are split by game. Nanda et al. label mine "
    "and yours by the parity of the move number, which ignores passes: that is our parity target, "
    "not mine_yours. They score 1,000 random games."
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

INTERVENTIONS_NOTE = (
    "The published errors are of Li's synthetic model, so read each beside its own error with no "
    "edit. Li et al.'s released cases have 5 to 30 moves, and our generated ones come from the "
    "whole game. Li et al. descend through an MLP probe of black and white, after every block from "
    "the best starting layer on. Nanda et al. add the wanted state's direction alone; on retrained "
    "models, others got errors of 1.3 to 2.2 with their constants."
)
SALIENCY_NOTE = (
    "Li et al.'s paper defines the same map, but their notebook uses logits and subtracts no mean."
)

SETUPS = {
    LI: {
        "Model": "transformer, 8 layers, width 512, 25.3 million parameters",
        "Training": "20 million random games (synthetic), or tournament games (championship); "
        "their notebook is set to 250 epochs; next-move targets",
        "Legality": "On random games. Their checker appears to accept either side's moves: an "
        "outside check of the synthetic model found 0.07% illegal, not 0.01%.",
        "Probes": "Black/white labels. Their script fits on championship games for every model, "
        "and splits by position, not by game.",
        "Interventions": "Gradient descent through an MLP probe of black/white, after each block "
        "from a starting layer on. The released cases have 5 to 30 moves, and never flip a centre "
        "square. Their saliency notebook uses logits, not probabilities, and subtracts no mean.",
    },
    NANDA: {
        "Model": "Li's synthetic model",
        "Training": "Li's",
        "Legality": "",
        "Probes": "Mine/yours by move number, passes ignored: our parity. 1,000 random test games.",
        "Interventions": "The wanted state's direction is added in several blocks. On retrained "
        "models, others got errors of 1.3 to 2.2 with the published constants.",
    },
    MAMBA: {
        "Model": "Mamba, Jamba and transformers of 9 to 21 million parameters",
        "Training": "50,000 steps of 256 of Li's random games; next-move targets",
        "Legality": "",
        "Probes": "Our mine/yours. An untrained model scores 66%.",
        "Interventions": "",
    },
}
"""Each source's setup, by topic. The report shows them beside the setup of the user's run."""

AUTOENCODERS = (
    {
        "weights": "trained",
        "features": "best autoencoders",
        "coverage": 0.78,
        "reconstruction": 0.95,
    },
    {"weights": "trained", "features": "linear probe", "coverage": 0.99, "reconstruction": 0.99},
    {"weights": "untrained", "features": "autoencoder", "coverage": 0.41, "reconstruction": 0.08},
)
"""Karvonen et al.'s scores for sparse autoencoders, as table rows. The autoencoders' coverage is
converted to our scale, as the note says."""
AUTOENCODERS_NOTE = (
    "The published autoencoders' coverage is converted to our scale. The paper prints 0.52, and "
    "0.27 untrained, as means over 192 slots of which 64 are always 0; over our 128 properties "
    "those are 0.78 and 0.41. The published values are of Li's model after block 6, with other "
    "kinds of autoencoder that have 4,096 or 8,192 features. The best coverage and the best "
    "reconstruction come from different autoencoders. The paper scores coverage on the fitting "
    "games and chooses the threshold on the test games; here everything is chosen on the fitting "
    "games, and scored on the test games. The paper labels mine and yours by the parity of the "
    "move number, which ignores passes, and includes move 1, which is left out here."
)

NEURONS_NOTE = (
    "Published: in one layer of Li's model, 913 of 2,048 neurons have a tree R² above 0.7 (arXiv "
    "2511.00059). That is out of all the layer's neurons, and our count is out of those that vary. "
    "Our trees' features and size are our own choice, so the counts are only roughly comparable. "
    "That paper does not count flanking lines."
)
