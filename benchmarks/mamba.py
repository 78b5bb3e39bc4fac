"""Training steps of our Mamba and of mambapy's, at 4 layers of width 128, on the CPU."""

from collections.abc import Sequence

import torch
import tyro
from mambapy.mamba import Mamba, MambaConfig
from torch.optim import Optimizer

from benchmarks.measure import calls_per_second, print_header, print_row
from models import LanguageModel, ModelConfig, OptimizerConfig
from models.device import keep_freed_memory
from models.layers.block import call_block
from models.losses import next_move_loss
from models.training.optimizers import make_optimizers
from othello import generate_games, to_xy


def games_per_second(
    model: LanguageModel, optimizers: Sequence[Optimizer], size: int, seconds: float
) -> float:
    batch = [torch.from_numpy(each) for each in to_xy(generate_games(size))]

    def step() -> None:
        total, count = next_move_loss(model, batch)
        (total / count).backward()
        for optimizer in optimizers:
            optimizer.step()
        model.zero_grad()

    return size * calls_per_second(step, seconds, warm_up=2)


def main(batch_size: int = 48, seconds: float = 4) -> None:
    """All in float32. Ours pays for Muon, and mambapy has the cheaper AdamW."""
    keep_freed_memory()
    config = ModelConfig(architecture="mamba", n_layers=4, d_model=128)
    peer, ours = LanguageModel(config), LanguageModel(config)
    peer.blocks = Mamba(MambaConfig(d_model=128, n_layers=4))
    optimizers = [torch.optim.AdamW(peer.parameters())]
    theirs, best = max(
        (games_per_second(peer, optimizers, n, seconds), n) for n in (4, 8, 16, batch_size)
    )
    print_header("Mamba, 4 x 128", "Games/s", "Ratio")
    print_row(f"mambapy, at its best batch size ({best})", f"{theirs:.0f}", "")
    for name, call in (("ours, eager", call_block), ("ours, compiled", torch.compile(call_block))):
        ours.blocks.call = call
        rate = games_per_second(ours, make_optimizers(ours, OptimizerConfig()), batch_size, seconds)
        print_row(name, f"{rate:.0f}", f"{rate / theirs:.1f}x")


if __name__ == "__main__":
    tyro.cli(main)
