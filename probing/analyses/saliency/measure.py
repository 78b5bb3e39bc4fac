"""Calibrates the edit that flips a disc, and computes one position's saliency map with it."""

from othello import EMPTY, parse_square
from othello.support.errors import OthelloError, notice, require
from probing.analyses.interventions.cases import arbitrary_cases
from probing.analyses.interventions.config import Method
from probing.analyses.interventions.editor import own_methods
from probing.analyses.interventions.saved_probes import describe_edit, open_editors
from probing.analyses.saliency.config import SaliencyConfig
from probing.analyses.saliency.latent import latent_saliency
from probing.games import position
from probing.result_file import Row
from probing.subject import Subject


def measure(subject: Subject, config: SaliencyConfig) -> list[Row]:
    """Return one row: the saliency map, the calibrated plan, and the games that calibrated it."""
    try:
        board = position(config.moves, subject.model.rules)
    except OthelloError as error:
        raise OthelloError(f"--moves: {error}") from None
    if config.move is not None:
        is_empty = board.cells[parse_square(config.move)] == EMPTY
        require(is_empty, f"--move {config.move} is occupied")

    method = _choose_method(subject, config)
    editor = open_editors(subject, config, [method])[method]
    held_out = subject.games(config.n_calibration, unprobed=True)
    cases = arbitrary_cases(held_out.games, "flip", config.seed + 1, rules=held_out.rules)
    plan = editor.calibrate(method, cases, config.scale).best

    saliency = latent_saliency(
        editor.model, editor.through(method), plan, config.moves, config.move
    )
    row = {**saliency, **describe_edit(subject, config, editor, plan), "data": held_out.description}
    if not row["is_legal"]:
        notice(f"{row['move']} is not a legal move here")
    return [row]


def _choose_method(subject: Subject, config: SaliencyConfig) -> Method:
    """`--method`, or else the method that the model's layers ask for, or else gradient descent."""
    if config.method:
        return config.method
    asked_for = own_methods(subject.model)
    if config.probe == "linear" and asked_for:  # only gradient descent uses an MLP probe
        return asked_for[0]
    return "gradient"
