"""Short games to use as examples, under any rules."""

from othello import Board, Rules, generate_games, to_transcript

_WELL_KNOWN = "f5d6c3d3c4f4f6f3e6e7"


def opening(rules: Rules, length: int) -> str:
    """Of up to ten moves."""
    own = _WELL_KNOWN if rules.is_standard else to_transcript(generate_games(1, rules=rules)[0])
    return own[: 2 * length]


def two_openings(rules: Rules) -> tuple[str, str]:
    """Of three moves, that differ in the last."""
    one = opening(rules, 3)
    others = (one[:4] + to_transcript([x]) for x in Board.from_moves(one[:4], rules).legal_moves())
    return one, next(other for other in others if other != one)
