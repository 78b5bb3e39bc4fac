"""What a training step asks of a device, counted with no device, and the CPU's attention timed."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import tyro
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.measure import print_header, print_row
from models import LanguageModel
from models.config import ModelConfig
from models.device import keep_freed_memory
from models.layers.attention import Attention
from models.layers.block import call_block
from models.losses import next_move_loss
from models.recipe import Recipe
from models.training.optimizers import make_optimizers


class Operations(TorchDispatchMode):
    """Notes each operation that is no view. On a GPU, each is at least one launch."""

    def __init__(self) -> None:
        super().__init__()
        self.names: list[str] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.names += [func.__name__] * (not func.is_view)
        return func(*args, **kwargs or {})


def count_operations(architecture: str) -> tuple[int, int]:
    """Those of the forward and backward passes, on the meta device, and those of Muon."""
    model = LanguageModel(ModelConfig(architecture=architecture)).to("meta")
    muon = make_optimizers(LanguageModel(model.config), Recipe())[0]
    x = torch.ones(8, 59, dtype=torch.long, device="meta")
    with Operations() as passes:
        next_move_loss(model, (x, x))[0].backward()
    for matrix in muon.param_groups[0]["params"]:
        matrix.grad = torch.ones_like(matrix)
    muon.step()
    with Operations() as update:
        muon.step()
    return len(passes.names), len(update.names)


def _step(attend: Callable[..., torch.Tensor]) -> Callable[[], float]:
    model, kind = LanguageModel(ModelConfig()), type("Timed", (Attention,), {"attend": attend})
    for part in model.modules():
        if isinstance(part, Attention):
            part.__class__, part.fused = kind, True
    model.blocks.call = torch.compile(call_block, dynamic=False)
    optimizers, x = make_optimizers(model, Recipe()), torch.randint(1, 20, (Recipe.batch_size, 59))

    def step() -> float:
        start = time.perf_counter()
        model.zero_grad()
        next_move_loss(model, (x, x))[0].backward()
        for optimizer in optimizers:
            optimizer.step()
        return time.perf_counter() - start

    return step


def main(rounds: int = 60) -> None:
    """The steps are the default recipe's, compiled, in float32, and take turns."""
    print_header("Architecture", "Forward and backward", "Muon")
    for architecture in ("transformer", "mamba"):
        print_row(architecture, *count_operations(architecture))
    keep_freed_memory()
    steps = [_step(Attention.attend), _step(Attention.attend_in_one_call)]
    seconds = [[step() for step in steps] for _ in range(rounds)]
    ours, theirs = (1000 * statistics.median(each) for each in zip(*seconds, strict=True))
    print(
        f"\nA step: {ours:.0f} ms with our kernel, {theirs:.0f} with scaled_dot_product_attention"
    )


if __name__ == "__main__":
    tyro.cli(main)
