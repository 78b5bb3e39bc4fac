"""`attribute` on all heads for 100 pairs of games, beside TransformerLens's patching."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tyro

from benchmarks.measure import print_header, print_row
from benchmarks.stand_in import stand_in
from benchmarks.transformer_lens_peer import as_transformer_lens, patch_heads
from models import LanguageModel, load_pretrained
from othello import game_pairs, parse_square
from probing import attribute

_MOVE = parse_square("e7")


def main(n_pairs: int = 100, li_shape: bool = True) -> None:
    """Each time is the best of three, or at Li's shape of one. It takes about four minutes."""
    print_header(
        "Model, and moves",
        "TransformerLens, seconds",
        "Exact",
        "Gradient",
        "TransformerLens / exact",
        "TransformerLens / gradient",
        "Exact / gradient",
        "Largest difference from TransformerLens",
        "Correlation of gradient and exact",
    )
    for n_moves in (20, 59):
        _compare("The bundled GPT", load_pretrained(), n_pairs, n_moves, repeats=3)
    if li_shape:
        _compare("Li's shape", stand_in(), n_pairs, 20, repeats=1)


def _compare(name: str, model: LanguageModel, n_pairs: int, n_moves: int, repeats: int) -> None:
    games, other_games = game_pairs("e6", n_pairs, n_moves)
    tokens = model.to_tokens(games), model.to_tokens(other_games)
    ours = partial(attribute, model, *tokens, lambda logits, _: logits[:, -1, 1 + _MOVE])
    theirs = partial(patch_heads, as_transformer_lens(model), games, other_games, _MOVE)

    peer_seconds, of_peer = _timed(theirs, repeats)
    exact_seconds, exact = _timed(ours, repeats)
    gradient_seconds, estimated = _timed(partial(ours, method="gradient"), repeats)
    print_row(
        f"{name}, {n_moves}",
        *(f"{each:.2f}" for each in (peer_seconds, exact_seconds, gradient_seconds)),
        f"{peer_seconds / exact_seconds:.1f}",
        f"{peer_seconds / gradient_seconds:.1f}",
        f"{exact_seconds / gradient_seconds:.1f}",
        f"{np.abs(exact.effect - of_peer.flatten().numpy()).max():.0e}",
        f"{exact.effect.corr(estimated.effect):.2f}",
    )


def _timed(work: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return min(times), result


if __name__ == "__main__":
    tyro.cli(main)
