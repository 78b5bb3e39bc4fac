"""Published values that only the papers' figures show. `probing.display.published` has the rest.

None of them was measured by this toolkit. Layers count from 1, and positions from 0.
"""

LAYERS = range(1, 9)

LI_BEST_FIRST_LAYER = 4
LI_ERROR_BY_BETA = (0.22, 0.31, 0.77, 0.19, 0.51, 0.65, 0.42, 0.45, 0.46, 0.55)
"""For a beta of 0, 0.1, ..., 0.9, on reachable cases, with edits from layer 5."""

NANDA_UNTRAINED_PERCENT = (37, 35.1, 33.9, 35.5, 34.8, 34.7, 34.4, 34.5)
NANDA_EDITS = {
    "flip, add": (0.10, 2.72),
    "flip, gradient": (0.12, 2.72),
    "erase, add": (0.02, 2.73),
    "erase, gradient": (0.11, 2.73),
    "flip after move 30, add": (0.112, 1.988),
    "subtract flipped": (0.486, 1.686),
}
"""The top-N error with the edit, and with none. The gradient's flip is Li et al.'s."""
NANDA_EMPTY_BY_HEAD = {
    "mine": (0.02, 0.50, 0.00, 0.43, 0.66, 0.69, 0.43, 0.01),
    "yours": (0.61, 0.53, 0.29, 0.01, 0.70, 0.71, 0.01, 0.46),
}
"""From their saved data. Their "mine" is the side that has just moved."""
NANDA_POSITIONS = (10, 30, 40, 50, 58)
NANDA_ORDER = {
    "board first": (1.00, 0.885, 0.592, 0.129, 0.248),
    "same layer": (0, 0.073, 0.183, 0.154, 0.120),
    "moves first": (0, 0.023, 0.148, 0.524, 0.071),
    "board never": (0, 0.018, 0.074, 0.192, 0.560),
}
NANDA_EARLIEST_LAYER = {
    "board": (1.97, 4.04, 4.88, 5.66, 6.22),
    "moves": (6.41, 6.13, 5.77, 4.17, 6.94),
}
"""From their notebook, which counts layers from 0: these are its values plus 1."""
NANDA_LENS_ERROR = (0.215, 0.152, 0.112, 0.079, 0.049, 0.015, 0.004, 0.001)
NANDA_LENS_BASELINE = 0.856
NANDA_COSINES = (
    (0.87,),
    (0.81, 0.91),
    (0.75, 0.84, 0.90),
    (0.70, 0.77, 0.82, 0.89),
    (0.68, 0.75, 0.80, 0.83, 0.89),
    (0.64, 0.69, 0.72, 0.74, 0.76, 0.85),
    (0.59, 0.64, 0.67, 0.69, 0.72, 0.79, 0.93),
)
"""Layers 2 to 8 against each earlier layer, as recomputed from their released probes."""

MAMBA_BATCH = 256
MAMBA_LOSS_STEP = 10_000
MAMBA_LOSS_RANGES = {"Mambas": (2.12, 2.13), "others": (2.15, 2.16)}
"""Read from their plot by eye."""
MAMBA_MILLION_TOKENS = (0, 154, 307, 461, 614, 768)
MAMBA_BOARDS_IN_TRAINING = {
    "Mamba 9M": (2, 40, 50, 58, 63, 67),
    "Transformer 11M": (2, 31, 39, 46, 53, 57),
}
MAMBA_BOARDS_BY_LAYER = {
    "Mamba 9M": (2, 2, 6, 10, 11, 14, 21, 27, 44, 49, 66, 67, 64, 28, 12, 10),
    "Mamba 17M": (5, 7, 9, 12, 15, 18, 23, 33, 43, 49, 70, 71, 64, 10, 7, 7),
    "Transformer 11M": (9, 19, 32, 43, 57, 52, 8, 7),
    "Transformer 21M": (11, 20, 30, 45, 55, 48, 18, 17),
}
MAMBA_BOARDS_BY_POSITION = {10: 0.99, 20: 0.96, 30: 0.84, 40: 0.57, 50: 0.30, 59: 0.05}
"""Of Mamba 17M, read from their plot by eye."""
