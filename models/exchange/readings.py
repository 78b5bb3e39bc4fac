"""Settles what a file leaves open: the numbering of its tokens, and perhaps its number of heads.

One choice of these is a "reading". A wrong reading still gives a model that plays, only worse. So
the chosen reading is compared with every other one that fits, by how often the top move is legal.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from models.exchange.common import BY_TOKEN, Found
from models.lm import LanguageModel
from othello import generate_games, replay, to_xy, unpack
from othello.data.numberings import NUMBERINGS, numbering
from othello.data.vocabulary import IMPOSSIBLE, PAD_TOKEN, VOCAB_SIZE
from othello.engine.rules import STANDARD, Rules
from othello.engine.symmetry import SYMMETRIES, TRANSPOSE
from othello.support.errors import OthelloError, notice, require

N_GAMES = 300
"""The number of random games on which a reading's legality is measured."""
_N_SCREENING_GAMES = 16
"""The number of those games that are used to pick the best rival reading."""
_FIRST_GAME = 2**61
"""The index of the first of those games, far beyond the games of any data folder."""
_BATCH_SIZE = 32

_TRAINED_LEGALITY = 0.35
"""Below this a model counts as untrained. One that knows nothing is legal about 14% of the time."""
_CERTAIN_LEGALITY = 0.995
"""A reading that reaches this legality is accepted without trying any other."""
# A rival reading is clearly better if its lead exceeds both of these.
_MIN_STANDARD_ERRORS = 4
_MIN_SHARE_OF_MISTAKES = 0.05

# The limits of the search for rival readings.
_MAX_HEADS = 32
_MAX_SHIFT = 4


class Reading(NamedTuple):
    """One way to interpret a file's weights."""

    tokens: str
    """The name of the numbering of the moves."""
    n_heads: int
    transpose: bool = False
    """Whether the board's rows and columns are swapped."""
    shift: int = 0
    """The number of extra special tokens before all the others. No flag sets this: it is tried
    only so that the error can say what is wrong."""


def first_reading(found: Found, tokens: str | None, transpose: bool) -> Reading:
    """The reading that the flags ask for. With no `tokens`, it takes the likeliest numbering."""
    n_tokens = _n_tokens(found)
    fitting = _fitting_numberings(found)
    require(fitting, f"it has {n_tokens} tokens, fewer than the 60 squares that can be played")
    tokens = tokens or fitting[0]
    theirs = numbering(tokens)
    require(
        theirs.end <= n_tokens,
        f"it has {n_tokens} tokens, and --tokens {tokens} needs {theirs.end}",
    )
    n_kept = theirs.end
    if theirs.first == 0:  # the padding token then comes after the squares
        n_kept += 1
    if n_tokens > n_kept:
        notice(
            f"Leaving out its tokens from {n_kept} on. If it was trained with one for a pass, it "
            "will play worse after a pass: our games have none."
        )
    return Reading(tokens, found.config.n_heads, transpose)


def build(found: Found, reading: Reading) -> LanguageModel:
    """The file's model under this reading, over our 65 tokens and in eval mode."""
    state = dict(found.state)
    config = found.config
    their_token_of = _token_map(reading, _n_tokens(found))
    has_padding = PAD_TOKEN in their_token_of
    if not has_padding:
        state.setdefault("head.bias", torch.zeros(_n_tokens(found)))

    our_tokens = list(their_token_of)
    their_tokens = list(their_token_of.values())
    for key in BY_TOKEN:
        if key in state:
            renumbered = state[key].new_zeros(VOCAB_SIZE, *state[key].shape[1:])
            renumbered[our_tokens] = state[key][their_tokens]
            state[key] = renumbered

    if not has_padding:  # the model must never predict a token that it did not have
        state["head.bias"][PAD_TOKEN] = IMPOSSIBLE
        config = replace(config, head_bias=True)
    model = LanguageModel(replace(config, n_heads=reading.n_heads))
    # `state` may also hold biases of zero, for which the model has no parameter.
    model.load_state_dict({key: state[key] for key in model.state_dict()})
    return model.eval()


def _token_map(reading: Reading, n_tokens: int) -> dict[int, int]:
    """The file's token for each of our tokens that it has.

    If the file has a token next to its squares, that token becomes our padding: token 0 if the
    squares start later, and otherwise the token after the last square.
    """
    theirs = numbering(reading.tokens)
    theirs = theirs._replace(first=theirs.first + reading.shift)
    squares = theirs.squares
    if reading.transpose:
        squares = SYMMETRIES[TRANSPOSE, squares]
    our_tokens = (squares + 1).tolist()
    their_token_of = dict(zip(our_tokens, range(theirs.first, theirs.end), strict=True))

    their_padding = 0 if theirs.first > 0 else theirs.end
    if their_padding < n_tokens:
        their_token_of[PAD_TOKEN] = their_padding
    return their_token_of


def checked_legality(found: Found, chosen: Reading, rules: Rules = STANDARD) -> float:
    """How often the model's top move is legal on random games, under the `chosen` reading.

    It is an error if another reading does clearly better.
    """
    games = generate_games(N_GAMES, seed=0, start=_FIRST_GAME, rules=rules)
    chosen_by_game = _legality_by_game(build(found, chosen), games, rules)
    legality = chosen_by_game.mean()
    rivals = [reading for reading in _fitting_readings(found, chosen) if reading != chosen]
    if rivals and legality < _CERTAIN_LEGALITY:
        rival = _best_reading(found, rivals, games[:_N_SCREENING_GAMES], rules)
        rival_by_game = _legality_by_game(build(found, rival), games, rules)
        if _is_clearly_better(rival_by_game, chosen_by_game):
            raise OthelloError(_misreading_message(chosen, legality, rival, rival_by_game.mean()))
    if legality < _TRAINED_LEGALITY:
        notice("It plays little better than chance: it is untrained, or read with the wrong config")
    return float(legality)


def _best_reading(
    found: Found, candidates: list[Reading], games: np.ndarray, rules: Rules
) -> Reading:
    def legality(reading: Reading) -> float:
        return _legality_by_game(build(found, reading), games, rules).mean()

    return max(candidates, key=legality)


def _is_clearly_better(rival_by_game: np.ndarray, chosen_by_game: np.ndarray) -> bool:
    """Whether the rival plays like a trained model, and leads by more than noise could explain."""
    if rival_by_game.mean() < _TRAINED_LEGALITY:
        return False
    lead = rival_by_game - chosen_by_game
    sampling_noise = _MIN_STANDARD_ERRORS * lead.std() / np.sqrt(N_GAMES)
    negligible_lead = _MIN_SHARE_OF_MISTAKES * (1 - chosen_by_game.mean())
    return bool(lead.mean() > max(sampling_noise, negligible_lead))


def _misreading_message(
    chosen: Reading, legality: float, rival: Reading, rival_legality: float
) -> str:
    """Say how much better the rival reading plays, and how to import the file under it."""
    differing = [
        name for name in ("tokens", "n_heads") if getattr(chosen, name) != getattr(rival, name)
    ]
    if not differing:  # only the shift differs
        differing = ["tokens"]

    def flags(reading: Reading) -> str:
        return " ".join(f"--{name} {getattr(reading, name)}" for name in differing)

    if rival.shift:
        a1_token = numbering(rival.tokens).first + rival.shift
        advice = f"if a1 is token {a1_token}, as in no numbering that is read. Use wrap_model."
    else:
        advice = f"with {flags(rival)}. Pass {flags(rival)}."
    return (
        f"its top move is legal {legality:.1%} of the time as it was read ({flags(chosen)}), but "
        f"{rival_legality:.1%} {advice}"
    )


def _n_tokens(found: Found) -> int:
    """The size of the file's vocabulary."""
    return len(found.state["embed.weight"])


def _fitting_numberings(found: Found) -> list[str]:
    """The numberings that the file's vocabulary has room for. The largest, and likeliest, first."""
    fitting = [name for name, theirs in NUMBERINGS.items() if theirs.end <= _n_tokens(found)]
    return sorted(fitting, key=lambda name: -NUMBERINGS[name].end)


def _fitting_readings(found: Found, chosen: Reading) -> list[Reading]:
    """Every numbering, shift and number of heads that fits the file, transposed as `chosen` is."""
    if found.states_heads:
        head_counts = [chosen.n_heads]
    else:
        width = found.config.d_attention
        head_counts = [count for count in range(1, _MAX_HEADS + 1) if width % count == 0]

    readings = []
    for tokens in _fitting_numberings(found):
        theirs = NUMBERINGS[tokens]
        n_spare_tokens = _n_tokens(found) - theirs.end
        # Only the numberings that already begin with a special token are tried with more.
        max_shift = min(_MAX_SHIFT, n_spare_tokens) if theirs.first > 0 else 0
        for shift in range(max_shift + 1):
            for n_heads in head_counts:
                readings.append(Reading(tokens, n_heads, chosen.transpose, shift))
    return readings


@torch.no_grad()
def _legality_by_game(model: LanguageModel, games: np.ndarray, rules: Rules) -> np.ndarray:
    """(games,): each game's count of legal top moves, divided by the mean number of positions.

    The mean of the result is thus the share of all positions at which the top move is legal.
    """
    tokens, targets = to_xy(games)
    batches = torch.from_numpy(tokens).split(_BATCH_SIZE)
    top_tokens = torch.cat([model(batch).argmax(dim=-1) for batch in batches]).numpy()

    legal_squares = unpack(replay(games, rules=rules).legal)
    legal_tokens = np.pad(legal_squares, [(0, 0), (0, 0), (1, 0)])  # token 0 is never legal
    top_is_legal = np.take_along_axis(legal_tokens, top_tokens[..., None], axis=-1)[..., 0]

    has_next_move = targets != PAD_TOKEN
    n_legal = (top_is_legal & has_next_move).sum(axis=1)
    return n_legal / has_next_move.sum(axis=1).mean()
