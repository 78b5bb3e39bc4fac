"""The one case that a saved row keeps in full, so that the report can draw an edit."""

from typing import Any

import numpy as np
from torch import Tensor

from othello import unpack
from othello.engine.notation import to_squares
from probing.analyses.interventions.cases import Cases
from probing.analyses.interventions.config import Plan
from probing.analyses.interventions.editor import Editor
from probing.analyses.interventions.trial import Trial
from probing.diagrams import as_diagram, move_probabilities

_EXAMPLE_LENGTH = 20
"""The example is the first case whose number of moves is nearest to this."""


def typical_case(cases: Cases) -> Cases:
    """One case, chosen by its length alone, whether or not an edit works on it."""
    return cases.take(np.abs(cases.lengths - _EXAMPLE_LENGTH).argmin(keepdims=True))


def example_edit(editor: Editor, cases: Cases, plan: Plan) -> dict[str, Any]:
    """A typical case's board, legal moves and move probabilities, before and after the edit."""
    case = typical_case(cases)
    trial = Trial(editor.model, editor.through(plan.method), case)
    mover = case.positions.mover[0]
    board = case.positions.boards[0]
    edited_board = board.copy()
    edited_board[case.squares] = case.wanted

    def snapshot(labels: np.ndarray, legal: np.ndarray, logits: Tensor) -> dict[str, Any]:
        return {
            "board": as_diagram(labels, mover, cases.rules),
            "legal": np.flatnonzero(unpack(legal)).tolist(),
            "probabilities": move_probabilities(logits[0].cpu()),
        }

    return {
        "moves": to_squares(case.games[0]),
        "square": int(case.squares[0]),
        "before": snapshot(board, case.positions.legal, trial.unedited()),
        "after": snapshot(edited_board, case.edited_legal, trial.edited(plan).logits),
    }
