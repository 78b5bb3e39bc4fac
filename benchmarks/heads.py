"""What `stick_gpt`'s heads attend to, by square, and whether they need their queries."""

from pathlib import Path

import numpy as np
import torch
import tyro
from matplotlib.figure import Figure
from torch import Tensor

from benchmarks.measure import ROOT, print_header, print_row
from models import LanguageModel, evaluate_model, load_model, load_pretrained
from othello import generate_games, replay, square_name, to_xy, unpack
from othello.engine.notation import CONTEXT

_SEED = 1000
_DEVOTED = 0.5
"""A head is counted for a square if it gives that square's move more than this weight."""
_BATCH = 20


def latest_moves(games: np.ndarray, with_flips: bool) -> Tensor:
    """(games, 59, 64): the index of the latest move that played, or also flipped, each square.
    It is -1 where there has been none."""
    touched = games[:, :CONTEXT, None] == np.arange(64)
    if with_flips:
        touched |= unpack(replay(games).flipped)
    indices = np.where(touched, np.arange(CONTEXT)[:, None], -1)
    latest = np.maximum.accumulate(indices, axis=1)
    latest[games[:, :CONTEXT] < 0] = -1
    return torch.from_numpy(latest)


@torch.no_grad()
def attention_by_square(model: LanguageModel, games: np.ndarray) -> Tensor:
    """(2, layers, heads, 64): a head's mean weight on the move that played a square, and on the
    latest that played or flipped it, over the positions that have such a move."""
    sums = torch.zeros(2, model.config.n_layers, model.config.n_heads, 64)
    counts = torch.zeros(2, 1, 1, 64)
    for batch in np.array_split(games, len(games) // _BATCH):
        tokens = torch.from_numpy(to_xy(batch)[0])
        patterns = model.run_with_cache(tokens, lambda name: name.endswith("hook_pattern"))[1]
        for kind, with_flips in enumerate((False, True)):
            latest = latest_moves(batch, with_flips)
            counts[kind] += (latest >= 0).sum(dim=(0, 1))
            is_latest = (latest[:, :, None] == torch.arange(CONTEXT)[:, None]).float()
            for layer, pattern in enumerate(patterns.values()):
                sums[kind, layer] += torch.einsum("bhtu,btus->hs", pattern, is_latest)
    return sums / counts.clamp(min=1)


def draw(trained: Tensor, untrained: Tensor) -> Figure:
    """Each is (layers, heads, 64). Heads are sorted by the square that they weigh most."""
    n_layers = len(trained)
    figure = Figure(figsize=(2.1 * n_layers + 1, 4.8), layout="constrained")
    axes = figure.subplots(2, n_layers, sharex=True, sharey=True, squeeze=False)
    for row, name, layers in zip(axes, ("Trained", "Untrained"), (trained, untrained), strict=True):
        row[0].set_ylabel(f"{name}: heads, sorted")
        for ax, heads in zip(row, layers, strict=True):
            in_order = heads[heads.argmax(dim=1).argsort(stable=True)]
            ax.imshow(in_order, cmap="Reds", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
            ax.set_xticks(range(0, 64, 16), map(square_name, range(0, 64, 16)))
            ax.set_yticks([])
    for layer, ax in enumerate(axes[0], start=1):
        ax.set_title(f"Layer {layer}", fontsize=10)
    figure.supxlabel("Square, row by row", fontsize=10)
    label = "Mean weight on the latest move\nthat played or flipped the square"
    figure.colorbar(axes[0, 0].images[0], ax=axes, label=label, shrink=0.8)
    return figure


@torch.no_grad()
def legal_with_mean_queries(model: LanguageModel, games: np.ndarray) -> float:
    """Mean-ablates every query, so that the keys alone decide the scores."""
    tokens = torch.from_numpy(to_xy(games)[0])
    queries = model.run_with_cache(tokens, lambda name: name.endswith("hook_q"))[1]
    means = {name: q[tokens > 0].mean(dim=0) for name, q in queries.items()}
    with model.hooks([(list(means), lambda q, hook: means[hook.name].expand_as(q))]):
        return evaluate_model(model, games).legal_top1


def main(
    load_dir: Path | None = None,
    n_games: int = 300,
    output: Path = ROOT / "docs/images/stick_heads.png",
) -> None:
    """By default it studies the bundled model, on fresh random games."""
    model = load_model(load_dir) if load_dir else load_pretrained(name="stick_gpt")
    games = generate_games(n_games, _SEED)
    trained = attention_by_square(model, games)
    untrained = attention_by_square(model.untrained(), games)
    draw(trained[1], untrained[1]).savefig(output, dpi=110)

    print(f"With a mean weight over {_DEVOTED}, trained (and untrained):")
    layers = range(model.config.n_layers)
    print_header("Layer", *(str(layer + 1) for layer in layers))
    for kind, move in enumerate(("the move that played", "the latest move that played or flipped")):
        pairs = trained[kind] > _DEVOTED, untrained[kind] > _DEVOTED
        heads = [each.any(dim=2).sum(dim=1) for each in pairs]
        squares = [each.any(dim=1).sum(dim=1) for each in pairs]
        for label, (ours, control) in ((f"Heads on {move} a square", heads), ("Squares", squares)):
            print_row(label, *(f"{ours[i]} ({control[i]})" for i in layers))
    intact = evaluate_model(model, games).legal_top1
    print(f"\nLegal: {intact:.2%}; with mean queries, {legal_with_mean_queries(model, games):.2%}")


if __name__ == "__main__":
    tyro.cli(main)
