"""Computes `examples.json`: what the figures and the game viewer show of the linear `mine_yours`
probes, which is a few games as the probes read them, and a PCA of the probes' directions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from models.base import SequenceModel, in_eval_mode
from othello import BLACK, WHITE, replay, to_xy, unpack
from othello.engine.notation import CONTEXT, to_squares
from othello.engine.replay import MINE, YOURS
from othello.engine.rules import STANDARD, Rules
from probing.activations import residuals
from probing.diagrams import as_diagram, move_probabilities
from probing.probes import Probe

N_GAMES = 4
"""How many example games are saved."""
_COLOURS = {BLACK: "black", WHITE: "white"}


@torch.no_grad()
def example_games(
    model: SequenceModel, probes: Mapping[int, Probe], games: np.ndarray
) -> list[dict[str, Any]]:
    """Each game's moves and positions. `probes` has one probe for each layer to read.

    A position has the true board, each probe's predicted board, the side to play and its legal
    moves, and the model's probabilities for the next move, with the likeliest square.
    """
    rules = model.rules
    states = replay(games, rules=rules)
    boards = states.boards
    legal = unpack(states.legal)
    to_play = states.to_play
    tokens = torch.from_numpy(to_xy(games)[0]).to(model.device)
    with in_eval_mode(model):
        logits = model(tokens).cpu()
    probabilities = move_probabilities(logits)
    top_moves = logits[..., 1:].argmax(dim=-1).tolist()  # rounded probabilities can tie
    predicted_boards = {
        layer: probes[layer].predict(activations.cpu()).numpy()
        for layer, activations in residuals(model, games, sorted(probes)).items()
    }

    def position(game: int, move: int) -> dict[str, Any]:
        mover = states.mover[game, move]
        probed = {
            str(layer): as_diagram(predicted[game, move], mover, rules)
            for layer, predicted in predicted_boards.items()
        }
        return {
            "mover": _COLOURS[mover],
            "to_play": _COLOURS.get(to_play[game, move]),
            "board": as_diagram(boards[game, move], mover, rules),
            "probed": probed,
            "legal": np.flatnonzero(legal[game, move]).tolist(),
            "probabilities": probabilities[game][move],
            "top_move": top_moves[game][move],
        }

    examples = []
    for game in range(len(games)):
        moves = to_squares(games[game])
        n_positions = min(len(moves), CONTEXT)
        positions = [position(game, move) for move in range(n_positions)]
        examples.append({"moves": moves, "positions": positions})
    return examples


def principal_directions(probe: Probe, rules: Rules = STANDARD) -> dict[str, Any]:
    """Project each square's unit "mine minus yours" direction on two principal components.

    `points` has 64 pairs of coordinates, which are None for a square outside a smaller board.
    `explained` has each component's share of the variance.
    """
    mine_minus_yours = probe.weight[..., MINE] - probe.weight[..., YOURS]  # (D, 64)
    directions = F.normalize(mine_minus_yours.T.double())[list(rules.squares)]
    U, S, _ = torch.linalg.svd(directions - directions.mean(dim=0), full_matrices=False)
    # A model that is one unit wide has only one component, so add another that is zero.
    points = F.pad(U * S, (0, 1))
    S = F.pad(S, (0, 1))
    explained = S[:2].square() / S.square().sum().clamp(min=1e-12)

    coordinates = points[:, :2].round(decimals=4).tolist()
    by_square = dict(zip(rules.squares, coordinates, strict=True))
    return {
        "points": [by_square.get(square, [None, None]) for square in range(64)],
        "explained": explained.tolist(),
    }
