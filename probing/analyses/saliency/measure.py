"""Calibrates a flip, and maps one position with it."""

from othello import EMPTY, parse_square
from othello.support.errors import OthelloError, notice, require
from probing.analyses.interventions.cases import arbitrary_cases
from probing.analyses.interventions.editor import Editor
from probing.analyses.saliency.config import SaliencyConfig
from probing.analyses.saliency.latent import latent_saliency
from probing.games import position
from probing.store import Row
from probing.subject import Subject


def measure(subject: Subject, config: SaliencyConfig) -> list[Row]:
    try:
        board, move = position(config.moves, subject.model.rules), config.move
    except OthelloError as error:
        raise OthelloError(f"--moves: {error}") from None
    require(move is None or board.cells[parse_square(move)] == EMPTY, f"--move {move} is occupied")
    editor = Editor(subject, config)
    own = editor.own_methods if config.probe == "linear" else ()  # an MLP probe is for descent
    method = config.method or (*own, "gradient")[0]
    probes = editor.probes(method)
    games = subject.games(config.n_calibration, unprobed=True).games
    cases = arbitrary_cases(games, "flip", config.seed + 1, rules=board.rules)
    plan = editor.calibrate(method, cases).best
    row = latent_saliency(subject.model, probes, plan, config.moves, move) | editor.describe(plan)
    if not row["is_legal"]:
        notice(f"{row['move']} is not a legal move here")
    return [row]
