"""What a position's moves tell of a mixture: which rule set to show, and the exact posterior.

It needs no model. The probes and flips of each rule set are in `mixture_checkpoint.py`.
"""

from typing import Any

import numpy as np

from othello import Board, Rules, mixture_truth, square_name, to_array, to_transcript, unpack
from othello.engine.notation import MAX_MOVES
from othello.engine.replay import check_games, explain_fault
from othello.support.errors import OthelloError, require
from probing.playground.position import Position, read_moves


def rules_to_show(rules: Rules, transcript: str, chosen: str | None) -> Rules:
    """The rule set named `chosen`, by default the first, unless the moves allow only the other."""
    by_name: dict[str, Rules] = {each.name: each for each in rules.components}
    require(
        chosen is None or chosen in by_name,
        f"the rules here must be {' or '.join(by_name)}, not {chosen!r}",
    )
    if not rules.is_mixture:
        return rules

    ruled_out = _ruled_out(read_moves(transcript), rules)
    possible = [name for name in by_name if name not in ruled_out]
    if not possible:
        reasons = [f"Under {name} rules, {reason}" for name, reason in ruled_out.items()]
        raise OthelloError(f"these moves are legal under neither rule set. {'. '.join(reasons)}")
    if chosen in possible:
        return by_name[chosen]
    return by_name[possible[0]]


def with_mixture(answer: dict[str, Any], position: Position, mixture: Rules) -> dict[str, Any]:
    """The answer about a position under one rule set, with what the mixture adds to it."""
    ruled_out = _ruled_out(position.moves, mixture)
    legal_on_other: list[int] = []
    legal_on_other_flipped: list[int] = []
    if not ruled_out:
        other = _under_other_rules(position, mixture)
        legal_on_other = other.legal_on(other.board)
        legal_on_other_flipped = other.legal_on(other.edited_board)

    names = [each.name for each in mixture.components]
    by_move = _posterior_by_move(position.moves, mixture)
    return {
        **_judged(answer, legal_on_other_flipped),
        "before": _judged(answer["before"], legal_on_other),
        "posterior": dict(zip(names, by_move[-1].tolist(), strict=True)),
        "posterior_by_move": dict(zip(names, by_move.T.tolist(), strict=True)),
        "ruled_out": ruled_out,
    }


def _ruled_out(moves: list[int], mixture: Rules) -> dict[str, str]:
    """The reason, by name, for each rule set that forbids the moves. The last to do so is first."""
    games = to_array([moves])
    faults = {each: check_games(games, rules=each).faults[0] for each in mixture.components}
    latest_first = sorted(faults, key=lambda each: -faults[each])
    return {each.name: explain_fault(moves, each) for each in latest_first if faults[each] >= 0}


def _posterior_by_move(moves: list[int], mixture: Rules) -> np.ndarray:
    """(1 + moves, 2): the prior, and then the posterior after each move."""
    by_move = [np.array([0.5, 0.5])]
    if not moves:
        return np.stack(by_move)
    truth = mixture_truth([moves], mixture)
    by_move.extend(truth.posterior[0, : len(moves)])
    if len(moves) == MAX_MOVES:  # `truth` stops at move 59, the last that a model reads
        legal = np.stack([unpack(states.legal[0, -1]) for states in truth.replays])
        weights = by_move[-1] * legal[:, moves[-1]] / np.maximum(legal.sum(axis=1), 1)
        by_move.append(weights / weights.sum())
    return np.stack(by_move)


def _under_other_rules(position: Position, mixture: Rules) -> Position:
    """The same moves under the other rule set, with the flip of each disc that both boards share.

    Without those flips, a move that an edit failed to remove would pass as the other rule set's.
    """
    (rules,) = (each for each in mixture.components if each != position.rules)
    cells = Board.from_moves(position.moves, rules).cells
    shared = [square for square in position.flips if cells[square] == position.board.cells[square]]
    return Position(to_transcript(position.moves), [square_name(each) for each in shared], rules)


def _judged(side: dict[str, Any], legal_on_other: list[int]) -> dict[str, Any]:
    """`side`, a board with the model's moves, with its top move judged under both rule sets."""
    only_other = sorted(set(legal_on_other) - set(side["legal"]))
    top_move = side["top_move"]
    if top_move is None or not (side["legal"] or only_other):
        verdict = None
    elif top_move in side["legal"]:
        verdict = "legal"
    elif top_move in only_other:
        verdict = "legal_under_other"
    else:
        verdict = "illegal"
    return side | {"legal_under_other": only_other, "top_move_verdict": verdict}
