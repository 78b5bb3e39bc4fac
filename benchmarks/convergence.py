"""Checks that each default fit scores what an exact or a much longer one does.

It also shows how a probe's lead depends on the number of games that it is fitted on.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
import tyro

from benchmarks.measure import print_header, print_row
from models import load_pretrained
from othello import Replay, generate_games, unpack
from probing import ProbeConfig, define_target
from probing.fit import fit_probes
from probing.metrics import new_tally
from probing.neighbourhood import NEIGHBOURHOOD, TRANSCRIPT, NeighbourhoodPositions
from probing.neighbourhood_probe import fit_neighbourhood
from probing.positions import Positions, PositionSource, StreamedPositions
from probing.probe_results import headline
from probing.transcript import TranscriptPositions

_LAYER = 4
_N_SCORED = 400
_LONGER = {"linear": 8, "mlp": 4}
"""The reference for classes takes this many times the steps."""


def _lead(states: Replay) -> np.ndarray:
    return unpack(states.mine).sum(axis=-1) - unpack(states.yours).sum(axis=-1)


def _sources(target: str, n_fitting: int) -> dict[str, PositionSource]:
    model = load_pretrained()
    untrained = model.untrained()
    assert untrained is not None
    games = generate_games(_N_SCORED + n_fitting)[::-1].copy()  # the same test games for any size
    split = [target], n_fitting, 0
    return {
        "the GPT": StreamedPositions(model, games, [_LAYER], *split),
        "neighbourhood": NeighbourhoodPositions(games, *split),
        "transcript": TranscriptPositions(games, *split),
        "untrained": StreamedPositions(untrained, games, [_LAYER], *split),
    }


def _score(source: PositionSource, predict: Callable[[Positions], torch.Tensor]) -> float:
    tally = None
    for batch in source.scoring():
        ((target, labels),) = batch.labels.items()
        tally = tally or new_tally(target)
        tally.add(predict(batch), labels, batch.rows, batch.occupied)
    assert tally is not None
    return 100 * headline(tally.scores(breakdown=False))


def _fit(source: PositionSource, config: ProbeConfig) -> tuple[float, int]:
    """The score, and the number of steps."""
    if isinstance(source, NeighbourhoodPositions):
        (control,) = fit_neighbourhood(source, config).values()
        return _score(source, control.predict), control.convergence.n_steps
    (((layer, _, _), probe),) = fit_probes(source, config).items()
    score = _score(source, lambda batch: probe.predict(batch.activations[layer]))
    return score, probe.convergence.n_steps


def _least_squares(source: PositionSource) -> float:
    """By LAPACK, with no penalty. The neighbourhood's features are summed over the board."""

    def features(batch: Positions) -> torch.Tensor:
        parts = list(batch.activations.values())
        if isinstance(source, NeighbourhoodPositions):
            parts = [batch.activations[TRANSCRIPT], batch.activations[NEIGHBOURHOOD].sum(dim=0).T]
        return torch.cat([*parts, torch.ones(len(parts[0]), 1)], dim=1).double()

    pairs = [
        (features(each), each.labels["lead"]) for each in source.in_order(range(source.n_fitting))
    ]
    x, y = (torch.cat(part).double() for part in zip(*pairs, strict=True))
    weight = torch.linalg.lstsq(x, y, driver="gelsd").solution
    return _score(source, lambda batch: features(batch) @ weight)


def against_longer_fits() -> None:
    define_target("lead", None, _lead)
    define_target("ahead", range(3), lambda states: np.sign(_lead(states)) + 1)
    print_header("Target, probe", *_sources("lead", 2))
    for target, kind in (
        ("mine_yours", "linear"),
        ("black_white", "mlp"),
        ("ahead", "linear"),
        ("lead", "linear"),
    ):
        config = ProbeConfig.load(probe=kind)
        cells = []
        for source in _sources(target, 1600).values():
            if kind == "mlp" and isinstance(source, NeighbourhoodPositions):
                cells.append("")
                continue
            score, n_steps = _fit(source, config)
            if n_steps:
                longer = replace(config, probe_steps=_LONGER[kind] * n_steps)
                cells.append(f"{score:.2f} ({_fit(source, longer)[0]:.2f})")
            else:
                cells.append(f"{score:.2f} ({_least_squares(source):.2f})")
        print_row(f"`{target}`, {kind}", *cells)


def lead_by_games(sizes: tuple[int, ...] = (40, 100, 340, 1600)) -> None:
    print_header("Games to fit on", *(f"{size:,}" for size in sizes))
    scores = {
        name: [_fit(_sources("mine_yours", size)[name], ProbeConfig())[0] for size in sizes]
        for name in ("the GPT", "neighbourhood")
    }
    for name, row in scores.items():
        print_row(name, *(f"{score:.2f}" for score in row))


def main() -> None:
    """Each cell has the default fit's score in percent, and the reference's in brackets."""
    against_longer_fits()
    print()
    lead_by_games()


if __name__ == "__main__":
    tyro.cli(main)
