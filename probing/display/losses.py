"""A warning to put beside a model's loss on the games of other rules."""

from othello.engine.rules import Rules
from probing.result_file import Row


def masked_squares_warning(row: Row) -> str:
    """A sentence to append if the scored games use squares that the model's logits mask out.

    It starts with a space. It is empty if the model can play every square that the games can.
    """
    game_squares = set(Rules.of(row["data"]).possible_moves)
    model_squares = set(Rules.of(row).possible_moves)
    if game_squares <= model_squares:
        return ""
    return (
        " The loss means little: the model's training rules bar it from squares that these games "
        "play."
    )
