"""Checks the games that the search finds, and lays them out for the report's viewer.

It shares nothing with the search: the rules are the `Board` class's, and each game is run afresh.
"""

from collections.abc import Mapping

import torch

from models.base import SequenceModel
from othello import Board, square_name, to_array, to_transcript
from othello.engine.board import COLOUR_NAMES
from othello.engine.notation import Moves, to_squares
from probing.activations import residuals
from probing.diagrams import as_diagram, move_probabilities
from probing.probes import Probe
from probing.result_file import Row

MAX_EXAMPLES = 50
"""Only the shortest are saved, since the viewer's data takes about 15 kB for each."""


@torch.no_grad()
def checked_example(model: SequenceModel, game: Moves) -> Row | None:
    """The game and the illegal move that it draws. None if its top move is legal after all, as
    rounding can make it where two logits are almost equal."""
    transcript = to_transcript(game)
    legal_moves = Board.from_moves(transcript, model.rules).legal_moves()
    logits = model(model.to_tokens(transcript))[0, -1].float().cpu()
    top_move = int(logits[1:].argmax())
    if top_move in legal_moves or not legal_moves:
        return None
    probabilities = logits.softmax(dim=-1)[1:]
    return {
        "moves": transcript,
        "top_move": square_name(top_move),
        "probability": float(probabilities[top_move]),
        "legal_moves": [square_name(square) for square in legal_moves],
    }


@torch.no_grad()
def viewer_game(model: SequenceModel, transcript: str, probes: Mapping[int, Probe]) -> Row:
    """A game as `viewer.html` takes it. `probes` has a probe for each layer to show, if any."""
    moves = to_squares(transcript)
    logits = model(model.to_tokens(transcript))[0].cpu()
    probabilities = move_probabilities(logits)
    probed_boards = {}
    for layer, probe in probes.items():
        activations = residuals(model, to_array([transcript]), [layer])[layer]
        probed_boards[str(layer)] = probe.predict(activations[0]).cpu().numpy()

    board = Board(rules=model.rules)
    positions = []
    for index, move in enumerate(moves):
        mover = board.to_play
        board = board.play(move)
        probed = {
            layer: as_diagram(boards[index], mover, model.rules)
            for layer, boards in probed_boards.items()
        }
        position = {
            "mover": COLOUR_NAMES[mover].lower(),
            "to_play": COLOUR_NAMES[board.to_play].lower(),
            "board": "".join(board.diagram().split()),
            "probed": probed,
            "legal": board.legal_moves(),
            "probabilities": probabilities[index],
            "top_move": int(logits[index, 1:].argmax()),
        }
        positions.append(position)
    return {"moves": moves, "positions": positions}
