"""The report's first screen: how often the top move is legal, beside a guess with no model."""

from functools import cache

import numpy as np

from othello import generate_games, replay, unpack
from othello.engine.rules import Rules
from probing.display.entries import games_of, warning_of
from probing.display.headline import KeyFigure
from probing.display.parts import Headline
from probing.result_file import Row

GUESS = "a random square beside a disc"
_N_GUESSED_GAMES = 500


def first_screen(row: Row) -> Headline:
    data = row["data"]
    figure = KeyFigure(
        name="Top move is legal",
        value=row["legal_top1"],
        control=legal_guess(data),
        control_name=GUESS,
        format=".2%",
        detail=f"in {data['n_games']:,} games",
        warning=warning_of(data)["warning"],
        games=games_of(data),
        control_format=".0%",
    )
    return Headline([figure])


def legal_guess(data: Row) -> float | None:
    """How often the guess is legal. It is scored on random games, so other games get no control."""
    rules = Rules.of(data)
    if data["kind"] != "random" or rules.is_mixture:
        return None
    return legal_share_beside_discs(rules)


@cache
def legal_share_beside_discs(rules: Rules, n_games: int = _N_GUESSED_GAMES) -> float:
    """How often a random empty square that touches a disc is a legal move, in random games."""
    states = replay(generate_games(n_games, rules=rules), rules=rules)
    has_next_move = states.legal != 0
    legal = unpack(states.legal[has_next_move]).reshape(-1, 8, 8)
    discs = unpack((states.mine | states.yours)[has_next_move]).reshape(-1, 8, 8)

    padded = np.pad(discs, [(0, 0), (1, 1), (1, 1)])
    touches_a_disc = np.zeros_like(discs)
    for top in range(3):
        for left in range(3):
            touches_a_disc |= padded[:, top : top + 8, left : left + 8]
    guesses = touches_a_disc & ~discs & rules.on_board.reshape(8, 8)
    shares = (guesses & legal).sum(axis=(1, 2)) / guesses.sum(axis=(1, 2))
    return float(shares.mean())
