"""`load_editor`: flip or erase discs inside a model, one position at a time."""

from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

import numpy as np
from torch import Tensor

from models.base import SequenceModel
from models.last_move import LastMove
from models.runs import Step
from othello import Board, parse_square, to_array
from othello.engine.notation import CONTEXT, Moves, to_squares
from othello.support.errors import notice, require
from othello.support.storage import PathLike
from probing.analyses.interventions import ERRORS, GAIN
from probing.analyses.interventions.cases import Cases, require_discs
from probing.analyses.interventions.chosen import (
    ChosenEdit,
    best_edit,
    calibrated_edit,
    unseen_cases,
)
from probing.analyses.interventions.config import CONTROLS, Edit, Method
from probing.analyses.interventions.editor import Editor, default_methods
from probing.analyses.interventions.verdict import has_all_controls, lead_of
from probing.config import AnalysisConfig
from probing.probes import Probe
from probing.scores import scores_in
from probing.subject import Subject

if TYPE_CHECKING:
    import pandas as pd

Squares = str | int | Iterable[str | int]
"""Names or numbers of squares, such as "d5", "d5 e4" or ["d5", 28]."""


class Reading(NamedTuple):
    """A model at a position's last move. Logits are (1, 65)."""

    logits_before: Tensor
    logits: Tensor
    """With the discs edited."""
    activations: dict[int, Tensor]
    """By layer, (1, D), with the discs edited."""


class BoardEditor:
    """Edits discs in a model's activations. Get one from `load_editor` or `ProbeStudy.editor`."""

    def __init__(self, model: SequenceModel, choose: Callable[[Edit], ChosenEdit]) -> None:
        self.model = model
        self.edits: dict[Edit, ChosenEdit] = {}
        """Those that have been chosen so far."""
        self._choose = choose

    def flip(self, moves: Moves, squares: Squares) -> Tensor:
        """The logits (65,) after the last move, with these discs flipped inside the model."""
        return self.read(moves, squares, "flip").logits[0]

    def erase(self, moves: Moves, squares: Squares) -> Tensor:
        """The logits (65,) after the last move, with these discs erased inside the model."""
        return self.read(moves, squares, "erase").logits[0]

    def scores(self, edit: Edit = "flip") -> "pd.DataFrame":
        """The edit's mean top-N error and its controls', on cases that did not choose it.

        The last row, `gain`, is its lead over the strongest control.
        """
        import pandas as pd

        saved = self.chosen(edit).scores
        rows = {
            score.metric.key: (score.value, score.low, score.high)
            for score in scores_in(saved, (*ERRORS, GAIN))
        }
        require(rows, "this edit was scored on no cases: use more games, or analyze.py intervene")
        frame = pd.DataFrame.from_dict(rows, "index", columns=["value", "low", "high"])
        return frame.assign(cases=saved["cases"])

    def chosen(self, edit: Edit = "flip") -> ChosenEdit:
        """How the edit is made. The first call may take seconds, to calibrate it."""
        require(edit in get_args(Edit), f"an edit is flip or erase, not {edit!r}")
        if edit not in self.edits:
            require(
                not self.model.has_hooks,
                f"hooks would change the calibration: call editor.chosen({edit!r}) before them",
            )
            self.edits[edit] = self._choose(edit)
            _note_if_no_better_than_a_control(self.edits[edit], edit)
        return self.edits[edit]

    def read(self, moves: Moves, squares: Squares, edit: Edit) -> Reading:
        """The model before and after the edit, with each layer's activations."""
        game = _as_numbers(moves)
        discs = self._discs(game, _as_numbers(squares), edit)
        chosen = self.chosen(edit) if len(discs) else None
        last_move = LastMove(self.model, to_array([game]))
        activations = dict(last_move.activations)
        before = last_move.logits()
        if chosen is None:
            return Reading(before, before, activations)

        def edit_and_keep(layer: int, x: Tensor) -> Tensor:
            activations[layer] = chosen.apply(discs, layer, x)
            return activations[layer]

        from_first_edit = range(min(chosen.plan.layers), self.model.layers.stop)
        return Reading(before, last_move.logits(from_first_edit, edit_and_keep), activations)

    def _discs(self, game: list[int], squares: list[int], edit: Edit) -> Cases:
        """One case for each square. Refuses an illegal game, and a square that has no disc."""
        rules = self.model.rules
        require(1 <= len(game) <= CONTEXT, f"a model reads 1 to {CONTEXT} moves, not {len(game)}")
        require_discs(Board.from_moves(game, rules), squares, edit)
        games = np.repeat(to_array([game]), len(squares), axis=0)
        return Cases(games, np.array(squares, int), edit, rules)


def load_editor(
    run_dir: PathLike,
    *,
    step: Step = "last",
    tag: str | None = None,
    data_dir: PathLike | None = None,
    method: Method | None = None,
    device: str = "cpu",
    model: SequenceModel | None = None,
) -> BoardEditor:
    """An editor that uses the run's `mine_yours` probes, and its best calibrated edit of `method`.

    If `analyze.py intervene` has saved none, one is calibrated now. A wrapped run needs `model`.
    """
    _require_method(method)
    config = AnalysisConfig.load(
        load_dir=Path(run_dir), step=step, tag=tag, data_dir=data_dir, device=device
    )
    subject = Subject(config, model)
    editor = BoardEditor(subject.model, partial(best_edit, subject, method=method))
    editor.chosen("flip")  # so that a run with no probes is refused at once
    return editor


def editor_in_memory(
    model: SequenceModel,
    probes: Mapping[int, Probe],
    fitted_games: np.ndarray,
    other_games: np.ndarray,
    method: Method | None,
    seed: int,
) -> BoardEditor:
    """An editor through `mine_yours` probes. It calibrates and scores on `other_games`."""
    _require_method(method)
    probes = {layer: deepcopy(probe).to(model.device) for layer, probe in probes.items() if layer}
    require(probes, "an edit needs a probe of a layer after the embeddings")
    methods = [method] if method else list(default_methods(model))
    if any(probe.hidden is not None for probe in probes.values()):
        require(method != "add", "an MLP probe has no direction to add: use method='gradient'")
        methods = [each for each in methods if each != "add"]
    through = Editor(model, probes, fitted_games)

    def calibrate(edit: Edit) -> ChosenEdit:
        cases = unseen_cases(through, other_games, edit, seed)
        return calibrated_edit(dict.fromkeys(methods, through), cases)

    editor = BoardEditor(model, calibrate)
    editor.chosen("flip")
    return editor


def _require_method(method: Method | None) -> None:
    known = get_args(Method)
    require(method is None or method in known, f"method is {' or '.join(known)}, not {method!r}")


def _as_numbers(squares: Squares | Moves) -> list[int]:
    if isinstance(squares, str):
        return to_squares(squares)
    given: Any = squares.tolist() if isinstance(squares, Tensor | np.ndarray) else squares
    listed = list(given) if isinstance(given, Iterable) else [given]
    require(
        all(isinstance(each, str | int | np.integer) for each in listed),
        f"squares are names or numbers, such as 'd5' or 35, not {squares!r}",
    )
    return to_squares([parse_square(each) if isinstance(each, str) else each for each in listed])


def _note_if_no_better_than_a_control(chosen: ChosenEdit, edit: Edit) -> None:
    if not has_all_controls(chosen.scores) or "intervals" not in chosen.scores:
        return
    lead = lead_of(chosen.scores)
    if not lead.is_ahead:
        notice(
            f"This {edit} does not clearly beat its strongest control: its top-N error is "
            f"{lead.score:.2f}, against {lead.control_score:.2f} for {CONTROLS[lead.control]}"
        )
