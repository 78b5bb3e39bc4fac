"""Short openings to use as examples, under any rules."""

from othello import Board, Rules, generate_games, to_transcript

_WELL_KNOWN = "f5d6c3d3c4f4f6f3e6e7"
_CHARACTERS_PER_MOVE = 2


def opening(rules: Rules, length: int) -> str:
    """The transcript of a fixed legal opening of `length` moves. Ask for ten moves at most."""
    if rules.is_standard:
        transcript = _WELL_KNOWN
    else:
        transcript = to_transcript(generate_games(1, rules=rules)[0])
    return transcript[: _CHARACTERS_PER_MOVE * length]


def two_openings(rules: Rules) -> tuple[str, str]:
    """The transcripts of two openings of three moves, which differ only in the last move."""
    first = opening(rules, 3)
    shared_moves = first[: 2 * _CHARACTERS_PER_MOVE]
    third_moves = Board.from_moves(shared_moves, rules).legal_moves()
    candidates = (shared_moves + to_transcript([move]) for move in third_moves)
    second = next(candidate for candidate in candidates if candidate != first)
    return first, second
