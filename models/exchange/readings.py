"""What a file leaves open: the numbering of its tokens, and perhaps its number of heads.

A wrong choice still gives a model that plays, only worse. So each choice that fits is tried.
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
from othello.support.errors import notice, require

N_GAMES, _N_SCREENED = 300, 16
_TRAINED = 0.35  # a model that knows nothing is legal about 14% of the time


class Reading(NamedTuple):
    tokens: str
    n_heads: int
    transpose: bool = False
    shift: int = 0
    """Special tokens before all the others. No flag sets it: it is tried only to be told."""


def first_reading(found: Found, tokens: str | None, transpose: bool) -> Reading:
    size, fitting = len(found.state["embed.weight"]), _numberings(found)
    require(fitting, f"it has {size} tokens, fewer than the 60 squares that can be played")
    tokens = tokens or fitting[0]
    needed = numbering(tokens).end
    require(needed <= size, f"it has {size} tokens, and --tokens {tokens} needs {needed}")
    if size > (kept := needed + (numbering(tokens).first == 0)):
        notice(
            f"Leaving out its tokens from {kept} on. If it was trained with one for a pass, it "
            "will play worse after a pass: our games have none."
        )
    return Reading(tokens, found.config.n_heads, transpose)


def build(found: Found, reading: Reading) -> LanguageModel:
    """The model in our 65 tokens. The token next to its squares, if any, becomes our padding."""
    theirs, state, config = numbering(reading.tokens), dict(found.state), found.config
    theirs = theirs._replace(first=theirs.first + reading.shift)
    squares = SYMMETRIES[TRANSPOSE, theirs.squares] if reading.transpose else theirs.squares
    rows = dict(zip((squares + 1).tolist(), range(theirs.first, theirs.end), strict=True))
    padding, size = 0 if theirs.first else theirs.end, len(state["embed.weight"])
    if padding < size:
        rows[PAD_TOKEN] = padding
    else:
        state.setdefault("head.bias", torch.zeros(size))
    for key in state.keys() & BY_TOKEN:
        wide = state[key].new_zeros(VOCAB_SIZE, *state[key].shape[1:])
        wide[list(rows)] = state[key][list(rows.values())]
        state[key] = wide
    if PAD_TOKEN not in rows:
        state["head.bias"][PAD_TOKEN], config = IMPOSSIBLE, replace(config, head_bias=True)
    model = LanguageModel(replace(config, n_heads=reading.n_heads))
    model.load_state_dict({key: state[key] for key in model.state_dict()})  # without zero biases
    return model.eval()


def checked_legality(found: Found, chosen: Reading, rules: Rules = STANDARD) -> float:
    """How often its top move is legal. It is refused if another reading does clearly better."""
    games = generate_games(N_GAMES, seed=0, start=2**61, rules=rules)
    own = _legal_by_game(build(found, chosen), games, rules)
    rivals = [each for each in _readings(found, chosen) if each != chosen]
    if rivals and own.mean() < 0.995:
        few = games[:_N_SCREENED]
        best = max(rivals, key=lambda each: _legal_by_game(build(found, each), few, rules).mean())
        other = _legal_by_game(build(found, best), games, rules)
        lead = other - own
        noise = max(4 * lead.std() / np.sqrt(N_GAMES), 0.05 * (1 - own.mean()))
        flags = [
            " ".join(f"--{key} {getattr(x, key)}" for key in _differing(chosen, best) or ["tokens"])
            for x in (chosen, best)
        ]
        advice = f"with {flags[1]}. Pass {flags[1]}."
        if best.shift:
            first = numbering(best.tokens).first + best.shift
            advice = f"if a1 is token {first}, as in no numbering that is read. Use wrap_model."
        require(
            other.mean() < _TRAINED or lead.mean() <= noise,
            f"its top move is legal {own.mean():.1%} of the time as it was read ({flags[0]}), but "
            f"{other.mean():.1%} {advice}",
        )
    if own.mean() < _TRAINED:
        notice("It plays little better than chance: it is untrained, or read in a wrong form")
    return float(own.mean())


def _numberings(found: Found) -> list[str]:
    """Those that its tokens have room for, the likeliest first."""
    fitting = [name for name, x in NUMBERINGS.items() if x.end <= len(found.state["embed.weight"])]
    return sorted(fitting, key=lambda name: -NUMBERINGS[name].end)


def _readings(found: Found, chosen: Reading) -> list[Reading]:
    width, size = found.config.d_attention, len(found.state["embed.weight"])
    counts = [n for n in range(1, 33) if width % n == 0 and not found.states_heads]
    return [
        chosen._replace(tokens=tokens, n_heads=n_heads, shift=shift)
        for tokens in _numberings(found)
        for shift in range(min(5, 1 + (size - NUMBERINGS[tokens].end) * NUMBERINGS[tokens].first))
        for n_heads in counts or [chosen.n_heads]
    ]


def _differing(one: Reading, other: Reading) -> list[str]:
    return [key for key in ("tokens", "n_heads") if getattr(one, key) != getattr(other, key)]


@torch.no_grad()
def _legal_by_game(model: LanguageModel, games: np.ndarray, rules: Rules) -> np.ndarray:
    x, y = to_xy(games)
    top = torch.cat([model(part).argmax(dim=-1) for part in torch.from_numpy(x).split(32)]).numpy()
    legal = np.pad(unpack(replay(games, rules=rules).legal), [(0, 0), (0, 0), (1, 0)])
    is_legal = np.take_along_axis(legal, top[..., None], axis=-1)[..., 0]
    return (is_legal & (y != PAD_TOKEN)).sum(axis=1) / (y != PAD_TOKEN).sum(axis=1).mean()
