"""Settles what a file leaves open, such as the numbering of its tokens, and builds its model.

`tokens.py` says what a reading is, and `misreading.py` finds out whether one is wrong.
"""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.exchange import misreading
from models.exchange.common import BY_TOKEN, Found
from models.exchange.misreading import Foreign, Rival
from models.exchange.tokens import (
    N_PLAYABLE,
    SMALL_BOARD,
    Reading,
    Vocabulary,
    is_compact,
    require_token,
)
from models.lm import LanguageModel
from othello.data.numberings import NUMBERINGS
from othello.data.vocabulary import IMPOSSIBLE, PAD_TOKEN, VOCAB_SIZE
from othello.engine.notation import CONTEXT
from othello.engine.rules import STANDARD, Rules
from othello.support.cli import shell_command
from othello.support.errors import OthelloError, notice, require

N_GAMES = 300
"""The number of random games on which a reading's legality is measured."""
TRUST_ADVICE = "To import it as it was read, add --trust_reading."

_UNGATED = ("gelu", "relu", "relu2")
"""The activations that the same weights may have. No loss tells the two forms of GELU apart."""
_MAX_HEADS = 32
"""The most heads that are tried, for a file that does not say how many it has."""
_POSITIONS = "pos_embed.weight"
_SMALL_BOARD_ADVICE = "If it plays on a 6 x 6 board, pass --board_size 6."


def first_reading(
    found: Found,
    tokens: str | None,
    transpose: bool,
    mirror: bool = False,
    start_token: int | None = None,
    vocabulary: Vocabulary | None = None,
    rules: Rules = STANDARD,
) -> Reading:
    """The reading that the flags ask for. With no `tokens`, it takes the likeliest numbering."""
    n_tokens = _n_tokens(found)
    reading = Reading(
        tokens or "ours",
        found.config.n_heads,
        transpose,
        mirror=mirror,
        start_token=start_token,
        vocabulary=vocabulary,
        rules=rules,
        is_compact=is_compact(rules, n_tokens),
    )
    if vocabulary is None:
        likeliest = _likeliest_numbering(reading, n_tokens)
        reading = reading._replace(tokens=tokens or likeliest)
    source = "its vocabulary" if vocabulary else f"--tokens {reading.tokens}"
    require(
        reading.end <= n_tokens,
        f"it has {n_tokens} tokens, and {source} needs {reading.end}. "
        f"{misreading.direction_advice(reading)}".strip(),
    )
    if start_token is not None:
        require_token(start_token, n_tokens, "--start_token")
    _require_positions(found, reading)
    return reading


def _likeliest_numbering(reading: Reading, n_tokens: int) -> str:
    """The largest of the numberings that the file's vocabulary has room for."""
    ends = {name: reading._replace(tokens=name).end for name in NUMBERINGS}
    fitting = [name for name, end in ends.items() if end <= n_tokens]
    if not fitting:
        n_needed = min(ends.values())
        message = f"it has {n_tokens} tokens, fewer than the {n_needed} squares that can be played."
        if len(SMALL_BOARD.possible_moves) <= n_tokens < N_PLAYABLE:
            message += f" {_SMALL_BOARD_ADVICE}"
        raise OthelloError(message)
    return max(fitting, key=lambda name: ends[name])


def _require_positions(found: Found, reading: Reading) -> None:
    """Refuse a file that has no position embedding for a move whose successor must be predicted."""
    if _POSITIONS not in found.state:
        return
    n_positions = len(found.state[_POSITIONS])
    n_moves = reading.rules.max_moves - 1
    if n_positions >= n_moves + _n_starts(reading):
        return
    message = f"it has {n_positions} positions, too few for the {n_moves} moves that a model reads"
    if reading.start_token is not None:
        message += " after a start token"
    if reading.rules.board_size == 8 and SMALL_BOARD.max_moves - 1 <= n_positions < CONTEXT:
        message += f". {_SMALL_BOARD_ADVICE}"
    raise OthelloError(message)


def build(found: Found, reading: Reading) -> LanguageModel:
    """The file's model under this reading, over our 65 tokens and in eval mode."""
    state = dict(found.state)
    config = found.config
    their_token_of = reading.token_map(_n_tokens(found))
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
    if _POSITIONS in state:
        state[_POSITIONS] = _one_for_each_move(state[_POSITIONS][_n_starts(reading) :])

    if not has_padding:  # the model must never predict a token that it did not have
        state["head.bias"][PAD_TOKEN] = IMPOSSIBLE
        config = replace(config, head_bias=True)
    model = LanguageModel(replace(config, n_heads=reading.n_heads), rules=reading.rules)
    # `state` may also hold biases of zero, for which the model has no parameter.
    model.load_state_dict({key: state[key] for key in model.state_dict()})
    if reading.start_token is not None:
        start = found.state["embed.weight"][reading.start_token]
        if _POSITIONS in found.state:
            start = start + found.state[_POSITIONS][0]
        model.begin_with(start)
    return model.eval()


def _one_for_each_move(positions: Tensor) -> Tensor:
    """Position embeddings cut to 59, or filled up with zeros for moves that a 6 x 6 game lacks."""
    return F.pad(positions, (0, 0, 0, CONTEXT - len(positions)))


def checked_legality(
    found: Found,
    chosen: Reading,
    rules: Rules = STANDARD,
    stated_start: int | None = None,
    vocabulary_beside: Vocabulary | None = None,
    trust_reading: bool = False,
) -> float:
    """How often the model's top move is legal on random games, under the `chosen` reading.

    It is an error if another reading does clearly better, or if the tokens seem shuffled. The
    config's start token and a vocabulary that was saved with the weights are among those tried.
    """
    if rules != STANDARD:
        chosen = chosen._replace(rules=rules)
    model = _in_its_own_tokens(found, stated_start, vocabulary_beside)
    if trust_reading:
        legality = misreading.legality_of(model, chosen, N_GAMES)
    else:
        legality = _require_no_doubt(model, chosen)
    _note_what_is_left_out(found, chosen)
    return legality


def _require_no_doubt(model: Foreign, chosen: Reading) -> float:
    require(
        not misreading.is_of_text(model, chosen),
        f"it has {model.n_tokens:,} tokens, like a model of text, and plays no better than chance. "
        f"If some of its tokens are moves, list them with --vocabulary. {TRUST_ADVICE}",
    )
    diagnosis = misreading.diagnose(model, chosen, N_GAMES)
    if diagnosis.rival:
        raise OthelloError(f"{_misreading_message(chosen, diagnosis.rival)} {TRUST_ADVICE}")
    require(
        not diagnosis.shuffled,
        f"{diagnosis.shuffled} Give each square's token with --vocabulary vocab.json. "
        f"{misreading.direction_advice(chosen)}{TRUST_ADVICE}",
    )
    if diagnosis.legality < misreading.TRAINED_LEGALITY:
        notice("It plays little better than chance, so its reading could not be checked")
    return diagnosis.legality


def _in_its_own_tokens(
    found: Found, stated_start: int | None, vocabulary: Vocabulary | None
) -> Foreign:
    """The file's model with no token renumbered, so that each reading need not build its own."""
    state = found.state

    @lru_cache(maxsize=1)
    def model_with(n_heads: int, activation: Any) -> LanguageModel:
        model = LanguageModel(replace(found.config, n_heads=n_heads, activation=activation))
        shared = {key: state[key] for key in model.state_dict() if key not in BY_TOKEN}
        if _POSITIONS in shared:
            shared[_POSITIONS] = _one_for_each_move(shared[_POSITIONS])
        model.load_state_dict(shared, strict=False)
        model.embed = nn.Embedding.from_pretrained(state["embed.weight"])
        return model.eval()

    def run(tokens: Tensor, reading: Reading) -> Tensor:
        model = model_with(reading.n_heads, reading.activation or found.config.activation)
        residual = model.ln_final(model.blocks(model.embeddings(tokens), tokens))
        return F.linear(residual, state["head.weight"], state.get("head.bias"))

    head_counts = []
    if not found.states_heads:
        width = found.config.d_attention
        head_counts = [count for count in range(1, _MAX_HEADS + 1) if width % count == 0]
    activations = []
    if not found.states_activation:
        activations = [
            name for name in _UNGATED if name != found.config.activation.removesuffix("_new")
        ]
    return Foreign(
        run,
        _n_tokens(found),
        CONTEXT - 1,
        head_counts,
        stated_start,
        vocabulary,
        activations,
        found.assumes_heads,
    )


def _misreading_message(chosen: Reading, rival: Rival) -> str:
    """Say how much better the rival reading plays, and how to import the file under it."""
    changes = misreading.changes(chosen, rival.reading)
    to_pass = flags(changes)
    to_drop = " and ".join(f"--{name}" for name, value in changes.items() if _is_unset(value))
    message = f"{rival.evidence} {misreading.explain(chosen, rival.reading)}."
    if not rival.is_better:
        assumed = {name: getattr(chosen, name) or _UNGATED[0] for name in changes}
        return (
            f"{message} That does not settle it, though the two play differently. Pass {to_pass} "
            f"or {flags(assumed)}, as it was trained."
        )
    if rival.reading.shift:
        message += " No numbering has that order: list the tokens in a file for --vocabulary."
    elif to_drop:
        message += f" Leave out {to_drop}."
    if to_pass:
        message += f" Pass {to_pass}."
    return message


def flags(settings: dict[str, Any]) -> str:
    """Settings as they are typed on the command line. Those that are None or False are left out."""
    words = []
    for name, value in settings.items():
        if value is True:
            words.append(f"--{name}")
        elif not _is_unset(value):
            words += [f"--{name}", str(value)]
    return shell_command(words)


def _is_unset(value: Any) -> bool:
    return value is None or value is False


def _note_what_is_left_out(found: Found, reading: Reading) -> None:
    """Say which of the file's tokens the model does without."""
    n_tokens = _n_tokens(found)
    kept = {*reading.token_map(n_tokens).values(), reading.start_token}
    left_out = [token for token in range(n_tokens) if token not in kept]
    if left_out:
        notice(
            f"Leaving out its tokens that are no squares: {len(left_out):,}, from {left_out[0]} "
            "on. If it was trained with one for a pass, it will play worse after a pass: our games "
            "have none."
        )


def _n_tokens(found: Found) -> int:
    """The size of the file's vocabulary."""
    return len(found.state["embed.weight"])


def _n_starts(reading: Reading) -> int:
    """The number of tokens that come before the first move."""
    return 0 if reading.start_token is None else 1
