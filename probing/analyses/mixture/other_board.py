"""The board that a game would have under the rule set that it was not played under.

While the moves are legal under the other rules, that is a real board. After that it is imagined:
each side's disc is placed where it was really played, and flips or removes whatever it flanks under
the other rules, even if that is nothing. A model that kept both boards up to date, whichever rules
were in play, would hold it. It ends at the first move onto one of its discs.
"""

from dataclasses import replace

import numpy as np

from othello import BLACK, Replay, Rules
from othello.engine.bitboard import ONE, play_under, start_under
from othello.engine.rules import Masks
from othello.support.jit import cached_njit
from probing.analyses.mixture.split import Games


def other_boards(games: Games) -> np.ndarray:
    """(N, 59, 64): `mine_yours` labels, which are negative where there is no such board."""
    standard, variant = games.truth.replays
    real = np.stack([standard.boards, variant.boards])
    imagined = np.stack(
        [_imagine(variant, standard.rules).boards, _imagine(standard, variant.rules).boards]
    )
    return games.other(np.where(real >= 0, real, imagined))


def _imagine(played: Replay, rules: Rules) -> Replay:
    """The games' discs under other rules. Only the result's `boards` mean anything."""
    mover, yours, mine = _place_discs(played.moves, played.mover, rules.masks)
    return replace(played, mover=mover, yours=yours, mine=mine)


@cached_njit()
def _place_discs(
    moves: np.ndarray, movers: np.ndarray, rules: Masks | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A `Replay`'s mover, yours and mine, all (N, 59)."""
    mover = np.zeros_like(movers)
    yours = np.zeros(moves.shape, np.uint64)
    mine = np.zeros(moves.shape, np.uint64)
    for game in range(len(moves)):
        black, white = start_under(rules)
        for t in range(moves.shape[1]):
            if movers[game, t] == 0:
                break
            move = ONE << np.uint64(moves[game, t])
            if move & (black | white):
                break
            mover[game, t] = movers[game, t]
            if movers[game, t] == BLACK:
                black, white = play_under(rules, black, white, move)
                yours[game, t], mine[game, t] = black, white
            else:
                white, black = play_under(rules, white, black, move)
                yours[game, t], mine[game, t] = white, black
    return mover, yours, mine
