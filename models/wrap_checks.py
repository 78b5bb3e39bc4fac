"""Checks that a user's module gives next-move logits, and that its tokens are read rightly."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from models.exchange import misreading
from models.exchange.misreading import Foreign, Rival
from models.exchange.tokens import TEXT_SIZE, Reading
from othello.support.errors import OthelloError, notice, require

_TRUST_ADVICE = "To wrap it as it is, pass trust_reading=True."
_PROBABILITY_SUM_TOLERANCE = 0.02
"""How far from 1 the sum of probabilities can be, in half precision."""
_USUAL_SIZE = 128
"""A vocabulary of moves, with its special tokens, has no more tokens than this."""
_MIN_SHARE_OF_SQUARES = 0.5
_N_GAMES = 64
_N_MOVES = 30
"""A reading is checked on this many first moves, which even a model of the 6 x 6 board takes."""


def require_logits(output: Tensor, trust_reading: bool = False) -> None:
    """Refuse an output (B, T, V) that cannot be logits. Log-probabilities are logits too."""
    require(output.is_floating_point(), f"the module gives {output.dtype}, not logits")
    output = output.float()
    # A logit of -inf rules a move out, but at least one move must remain.
    require(
        output.amax(dim=-1).isfinite().all(),
        "the module's logits are not finite: it gives NaN or infinity on legal games",
    )
    if output.min() < 0 or output.max() > 1:
        return
    require(
        (output.sum(dim=-1) - 1).abs().max() > _PROBABILITY_SUM_TOLERANCE,
        "the module gives probabilities, not logits: return its output before the softmax, or the "
        "log of it",
    )
    require(
        trust_reading or output.max() == output.min(),
        "the module's outputs all lie between 0 and 1, like a sigmoid's: return its logits. "
        f"{_TRUST_ADVICE}",
    )


def require_moves(logits: Tensor, reading: Reading) -> None:
    """Refuse, or warn of, logits (B, T, V) over a vocabulary that is not of moves."""
    n_tokens = logits.shape[-1]
    if n_tokens <= _USUAL_SIZE:
        return
    squares = list(reading.token_of_square().values())
    share = logits.float().softmax(dim=-1)[..., squares].sum(dim=-1).mean()
    facts = (
        f"module has {n_tokens:,} tokens, like a model of text, and those that are read as squares "
        f"get {share:.1%} of its probability"
    )
    require(
        share >= _MIN_SHARE_OF_SQUARES or n_tokens <= TEXT_SIZE or reading.vocabulary,
        f"the {facts}. If some of its tokens are moves, give its vocabulary with vocabulary=. "
        f"{_TRUST_ADVICE}",
    )
    notice(f"The {facts}. All its other tokens count as padding.")


def require_right_reading(
    run: Callable[[Tensor], Tensor], n_tokens: int, reading: Reading, stated_start: int | None
) -> None:
    """Refuse a module that plays clearly better under another reading, or seems shuffled.

    `run` takes the module's own tokens (B, T) to its logits.
    """

    def run_or_guess(tokens: Tensor, _: Reading) -> Tensor:
        try:
            return run(tokens)
        except Exception:  # a wrong reading makes illegal games, which a module is free to refuse
            return torch.zeros(*tokens.shape, n_tokens)

    model = Foreign(run_or_guess, n_tokens, _N_MOVES, stated_start=stated_start)
    require(
        not misreading.is_of_text(model, reading),
        f"the module has {n_tokens:,} tokens, like a model of text, and plays no better than "
        f"chance. If some of its tokens are moves, give them as vocabulary=. {_TRUST_ADVICE}",
    )
    diagnosis = misreading.diagnose(model, reading, _N_GAMES)
    if diagnosis.rival:
        raise OthelloError(f"{_misreading_message(reading, diagnosis.rival)} {_TRUST_ADVICE}")
    require(
        not diagnosis.shuffled,
        f"{diagnosis.shuffled} Give each square's token with vocabulary=. "
        f"{misreading.direction_advice(reading)}{_TRUST_ADVICE}",
    )


def _misreading_message(chosen: Reading, rival: Rival) -> str:
    arguments: dict[str, Any] = misreading.changes(chosen, rival.reading)
    if arguments.pop("board_size", None):
        arguments["rules"] = rival.reading.rules
    if rival.reading.shift:
        arguments.pop("vocabulary", None)
    advice = [f"{name}={value!r}" for name, value in arguments.items()]
    if rival.reading.shift:
        advice.append("its tokens as vocabulary=")
    return (
        f"The module seems misread: {rival.evidence} {misreading.explain(chosen, rival.reading)}. "
        f"Pass {', '.join(advice)} to wrap_model."
    )
