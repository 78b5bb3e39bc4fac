"""Single edits, shown in full, and the saliency of each disc."""

import numpy as np
import torch
from torch import Tensor

from othello import to_array, unpack
from othello.engine.notation import to_squares
from othello.support.errors import notice
from probing.analyses.interventions.cases import Cases
from probing.analyses.interventions.config import Plan, TooFewCases
from probing.analyses.interventions.example import example_edit, typical_case
from probing.analyses.interventions.trial import Trial, top_n_error
from probing.analyses.saliency.latent import latent_saliency
from probing.analysis import NothingToMeasure
from probing.diagrams import as_diagram
from probing.paper.measure.edits import Edits
from probing.paper.measure.squares import line_discs
from probing.result_file import Row

_NOTEBOOK_MOVES = [37, 29, 18, 42, 19]
_NOTEBOOK_SQUARE = 37
_SALIENCY_POSITIONS = 60
_SALIENCY_MAPS = 2
_MAP_MOVES = 20


def notebook_edit(edits: Edits, plan: Plan) -> Row:
    """The case of Li et al.'s notebook. Other rules get a case of their own."""
    if not edits.setting.rules.is_standard:
        return typical_edit(edits, plan)
    case = Cases(to_array([_NOTEBOOK_MOVES]), np.array([_NOTEBOOK_SQUARE]), "flip")
    return edits.kept.given(plan=plan).get("notebook_edit", lambda: _in_full(edits, case, plan))


def typical_edit(edits: Edits, plan: Plan) -> Row:
    """A scored case that is chosen by its length alone."""

    def measure() -> Row:
        return _in_full(edits, typical_case(edits.cases("reachable")), plan)

    return edits.kept.given(plan=plan).get("typical_edit", measure)


def _in_full(edits: Edits, case: Cases, plan: Plan) -> Row:
    """An `example` of `interventions.json`, with its `error`, and under `probed` what each edited
    layer's probe reads before and after its edit."""
    editor = edits.editor
    outcome = Trial(editor.model, editor.probes, case).edited(plan)

    def reading(layer: int, x: Tensor) -> Row:
        confidence, labels = editor.probes[layer](x)[0].softmax(dim=-1).cpu().max(dim=-1)
        board = as_diagram(labels.numpy(), case.positions.mover[0], case.rules)
        return {"board": board, "confidence": confidence.tolist()}

    probed = [
        {
            "layer": layer,
            "before": reading(layer, outcome.before[layer]),
            "after": reading(layer, outcome.after[layer]),
        }
        for layer in plan.layers
    ]
    error = int(top_n_error(outcome.logits, unpack(case.edited_legal))[0])
    return example_edit(editor, case, plan) | {"probed": probed, "error": error}


def saliency(edits: Edits, plan: Plan) -> Row:
    """A few `maps`, and how much saliency lies on the lines of the model's top move.

    For the edit and for each control there is an array (2, positions): the fall in the move's
    probability, summed over the flips of its lines' discs, and then over the flips of all discs.
    """
    setting = edits.setting
    if setting.rules.removes_flanked:
        raise NothingToMeasure(f"under {setting.rules}, a move needs no line of discs")

    def measure() -> Row:
        notice("Flipping every disc, for the saliency maps")
        all_cases = edits.cases("reachable")
        cases = all_cases.take(np.arange(min(len(all_cases), _SALIENCY_POSITIONS)))
        position, squares = np.nonzero(cases.positions.boards > 0)
        flips = Cases(cases.games[position], squares, "flip", cases.rules)
        runs = edits.editor.run([plan], flips, edits.logit_edit("reachable"), setting.config.seed)
        assert runs.logit_edit is not None

        top_moves = runs.unedited[:, 1:].argmax(dim=-1, keepdim=True)
        is_top = top_moves.numpy() == np.arange(64)
        lines = line_discs(flips.positions, is_top & unpack(flips.positions.legal))
        is_on_a_line = lines[np.arange(len(flips)), squares]
        has_line = np.bincount(position, is_on_a_line) > 0
        if not has_line.any():
            raise TooFewCases("the model's top move is illegal in every position")

        def summed(falls: np.ndarray) -> np.ndarray:
            sums = [np.bincount(position, each) for each in (falls * is_on_a_line, falls)]
            return np.stack(sums)[:, has_line]

        def falls_after(logits: Tensor) -> np.ndarray:
            before, after = (
                each.softmax(dim=-1).gather(1, top_moves + 1) for each in (runs.unedited, logits)
            )
            return torch.relu(before - after)[:, 0].double().numpy()

        shown = np.argsort(np.abs(cases.lengths - _MAP_MOVES), kind="stable")[:_SALIENCY_MAPS]
        editor = edits.editor
        return {
            "maps": [
                latent_saliency(editor.model, editor.probes, plan, to_squares(game))
                for game in cases.games[shown]
            ],
            "edit": summed(falls_after(runs.edited[0])),
            "logit edit": summed(falls_after(runs.logit_edit)),
            "even spread": summed(np.ones(len(flips))),
        }

    return edits.kept.given(plan=plan).get("saliency", measure)
