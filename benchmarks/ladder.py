"""From the plain GPT to `stick_gpt`, one change at a time, in equal time on the CPU."""

import tempfile
import time
from pathlib import Path
from typing import Any

import tyro

from benchmarks.measure import print_header, print_row, run_python
from benchmarks.quality import TITLES, model_free_controls, quality
from models import Callback, LanguageModel, ModelConfig, Trainer
from models.device import choose_dtype, keep_freed_memory
from models.losses import next_move_loss
from models.recipe import Recipe
from models.training.compiler import compile_blocks
from models.training.optimizers import make_optimizers
from othello import generate_games
from othello.data.batches import GameBatches
from othello.data.folder import DataFolder
from probing.config import DEFAULT_GAMES

_STICK = {"architecture": "stick_gpt"}
RUNGS: dict[str, dict[str, Any]] = {
    "The plain GPT": {},
    "Softmax, no alternating values": _STICK
    | {"attention": "softmax", "alternating_values": False},
    "Softmax": _STICK | {"attention": "softmax"},
    "No alternating values": _STICK | {"alternating_values": False},
    "stick_gpt": _STICK,
}
_ENDLESS: dict[str, Any] = {"max_steps": 10**7, "eval_interval": 10**7, "eval_iters": 1}
_SCORED_SEED = 1000


class ByTheClock(Callback):
    """Decays the learning rate by the share of the time that is left, and stops when none is."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    def on_eval(self, trainer: Trainer, metrics: object) -> None:
        if trainer.step == 0:
            self.end = time.perf_counter() + self.seconds

    def on_step(self, trainer: Trainer) -> None:
        left = (self.end - time.perf_counter()) / self.seconds
        if left <= 0:
            trainer.stop("the time is up")
        warm_up = min(1.0, (trainer.step + 1) / trainer.config.warmup_steps)
        decay = min(1.0, left / trainer.config.decay_fraction)
        trainer.schedule = lambda step: warm_up * decay  # type: ignore[assignment]


def train_for(seconds: float, recipe: Recipe, data: DataFolder) -> tuple[LanguageModel, int]:
    """The model, and the number of games that it saw. Compiling is not on the clock."""
    model = LanguageModel(ModelConfig.taken_from(recipe), recipe.seed)
    trainer = Trainer(
        model,
        make_optimizers(model, recipe, choose_dtype(recipe.dtype, model.device)),
        next_move_loss,
        GameBatches(data.train, recipe.seed),
        config=recipe,
        callbacks=[ByTheClock(seconds)],
    )
    compile_blocks(model, trainer, wanted=True)
    trainer.fit()
    trained = model.untrained()  # a copy that is not compiled
    trained.load_state_dict(model.state_dict())
    return trained, trainer.step * recipe.batch_size


def main(seconds: float = 120, seeds: tuple[int, ...] = (1, 2)) -> None:
    """Each rung has its architecture's default recipe."""
    keep_freed_memory()
    games = generate_games(DEFAULT_GAMES, _SCORED_SEED)
    print_header("Model", "Seed", "Games", *TITLES)
    for seed in seeds:
        with tempfile.TemporaryDirectory() as scratch:
            data = Path(scratch) / "data"
            run_python("prepare_data.py", "--data_dir", data, "--seed", seed)
            for name, settings in RUNGS.items():
                recipe = Recipe.load(**settings, **_ENDLESS, seed=seed, device="cpu")
                model, n_games = train_for(seconds, recipe, DataFolder(data))
                print_row(name, seed, f"{n_games:,}", *quality(model, games).cells())
    print(f"\nControls: {model_free_controls(games)}")


if __name__ == "__main__":
    tyro.cli(main)
