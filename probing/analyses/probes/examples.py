"""What the figures and the game viewer show of the linear `mine_yours` probes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from models.base import SequenceModel
from othello import BLACK, replay, to_xy, unpack
from othello.engine.notation import CONTEXT, to_squares
from othello.engine.replay import MINE, YOURS
from othello.engine.rules import STANDARD, Rules
from probing.activations import residuals
from probing.diagrams import as_diagram, move_probabilities
from probing.probes import Probe

N_GAMES = 4


@torch.no_grad()
def example_games(
    model: SequenceModel, probes: Mapping[int, Probe], games: np.ndarray
) -> list[dict[str, Any]]:
    """For each position of each game: the board, each layer's reading of it, and the next move."""
    states = replay(games, rules=(rules := model.rules))
    boards, legal = states.boards, unpack(states.legal)
    probabilities = move_probabilities(
        model(torch.from_numpy(to_xy(games)[0]).to(model.device)).cpu()
    )
    readings = {
        layer: probes[layer].predict(values.cpu()).numpy()
        for layer, values in residuals(model, games, sorted(probes)).items()
    }

    def position(g: int, t: int) -> dict[str, Any]:
        mover = states.mover[g, t]
        return {
            "mover": "black" if mover == BLACK else "white",
            "board": as_diagram(boards[g, t], mover, rules),
            "probed": {
                str(i): as_diagram(each[g, t], mover, rules) for i, each in readings.items()
            },
            "legal": np.flatnonzero(legal[g, t]).tolist(),
            "probabilities": probabilities[g][t],
        }

    return [
        {"moves": moves, "positions": [position(g, t) for t in range(min(len(moves), CONTEXT))]}
        for g, moves in enumerate(map(to_squares, games))
    ]


def principal_directions(probe: Probe, rules: Rules = STANDARD) -> dict[str, Any]:
    """Each square's unit "mine minus yours" direction, on the first two principal components."""
    directions = F.normalize((probe.weight[..., MINE] - probe.weight[..., YOURS]).T.double())
    directions = directions[list(rules.squares)]
    U, S, _ = torch.linalg.svd(directions - directions.mean(dim=0), full_matrices=False)
    S, points = F.pad(S, (0, 1)), F.pad(U * S, (0, 1))  # a model may be one unit wide
    explained = S[:2].square() / S.square().sum().clamp(min=1e-12)
    by_square = dict(zip(rules.squares, points[:, :2].round(decimals=4).tolist(), strict=True))
    return {
        "points": [by_square.get(i, [None, None]) for i in range(64)],
        "explained": explained.tolist(),
    }
