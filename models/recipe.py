"""The settings of a run on Othello games, and the presets."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from models.config import LI_FORM, ModelConfig
from models.runs import Run
from models.training.config import OptimizerConfig, TrainerConfig
from othello.data.batches import TrainingTargets
from othello.support.config import Groups
from othello.support.errors import notice

Bundled = Literal["gpt", "latch", "stick_gpt"]
Pretrained = Literal[Bundled, "li_synthetic", "li_championship"]
_PAPER_STEPS = 250 * 20_000_000 // 4096

_GPT = {"targets": "legal_moves", "d_model": 160, "n_layers": 6, "n_heads": 5, "mlp_ratio": 2.0}

PRESETS: dict[str, dict[str, Any]] = {
    "smoke": {
        "d_model": 32,
        "n_layers": 2,
        "batch_size": 32,
        "max_steps": 60,
        "warmup_steps": 5,
        "eval_interval": 30,
        "eval_iters": 2,
        "checkpoint_interval": 30,
    },
    "quick": {},
    "hour": {
        "d_model": 160,
        "n_layers": 6,
        "mlp_ratio": 2.0,
        "batch_size": 96,
        "lr": 0.01,
        "max_steps": 7_000,
    },
    "gpt": _GPT
    | {
        "batch_size": 96,
        "micro_batch_size": 48,
        "lr": 0.014,
        "weight_decay": 0.03,
        "max_steps": 10_500,
    },
    "gpt_long": _GPT
    | {
        "d_model": 192,
        "n_layers": 8,
        "n_heads": 6,
        "batch_size": 128,
        "micro_batch_size": 64,
        "lr": 0.01,
        "weight_decay": 0.02,
        "max_steps": 36_000,
        "checkpoint_interval": 2_000,
    },
    "latch": {"architecture": "latch", "batch_size": 128, "max_steps": 5_500},
    "latch_hour": {
        "architecture": "latch",
        "batch_size": 160,
        "max_steps": 36_000,
        "lr": 0.012,
        "weight_decay": 0.005,
        "l1_decay": 0.012,
    },
    "stick_gpt": {"architecture": "stick_gpt", "batch_size": 96, "max_steps": 2_700},
    "stick_gpt_long": {
        "architecture": "stick_gpt",
        "n_layers": 6,
        "batch_size": 128,
        "micro_batch_size": 64,
        "max_steps": 14_000,
        "lr": 0.012,
        "weight_decay": 0.02,
    },
    "gpu": LI_FORM
    | {
        "init": "tuned",
        "d_model": 256,
        "n_layers": 8,
        "n_heads": 8,
        "batch_size": 1024,
        "lr": 0.008,
        "weight_decay": 0.03,
        "max_steps": 16_000,
        "checkpoint_interval": 2_000,
    },
    "paper": LI_FORM
    | {
        "d_model": 512,
        "n_layers": 8,
        "n_heads": 8,
        "dropout": 0.1,
        "optimizer": "adamw",
        "lr": 5e-4,
        "weight_decay": 0.1,
        "grad_clip": 1.0,
        "batch_size": 4096,
        "micro_batch_size": 256,
        "max_steps": _PAPER_STEPS,
        "schedule": "constant * linear_warmup * cosine_decay",
        "warmup_steps": _PAPER_STEPS // 50,
        "final_lr_fraction": 0.1,
        "eval_interval": 10_000,
        "eval_iters": 2,
        "checkpoint_interval": 10_000,
    },
}

LENGTH = frozenset({"max_steps", "epochs", "max_minutes", "patience"})
"""The settings that decide when a run ends."""
CHANGEABLE = LENGTH | frozenset(
    {
        *("data_dir", "run_dir", "resume"),
        *("device", "dtype", "compile", "micro_batch_size", "recompute_activations"),
        *("eval_interval", "checkpoint_interval", "tensorboard", "wandb"),
    }
)
"""The settings that may change on a resume. Any other change makes a different experiment."""
INCIDENTAL = CHANGEABLE - LENGTH
"""The settings that decide how training is carried out, and not which model it gives."""
_LATER = {
    *("n_detectors", "n_head_detectors", "l1_decay", "d_head", "inner_norms"),
    *("attention", "alternating_values", "max_minutes"),
}
"""Settings that format 1 began without. They are saved only where they are in use, so that other
runs keep their default folders and still compare as equal to older ones."""


@dataclass(frozen=True, kw_only=True)
class _RunSettings:
    data_dir: Path | None = None
    """The data folder. By default data/, or for a resumed run its own."""
    run_dir: Path | None = None
    """The run folder. By default a new one in runs/."""
    targets: TrainingTargets = "next_move"
    """What to predict: the move that was played, or the exact distribution that it was drawn from,
    which is uniform over the legal moves. legal_moves learns from fewer games, and needs random
    ones."""
    augment: bool = False
    """Turn or mirror each training game at random. Tournament records all open f5."""
    checkpoint_interval: int = 1000
    """Steps between checkpoints. There is also one at step 0 and at the end."""
    patience: int | None = None
    """Stop after this many evaluations with no better validation loss, and save at each best."""
    compile: bool | None = None
    """Use torch.compile. By default it is used where the run is long enough for it to pay."""
    recompute_activations: bool = False
    """Save memory, at a cost in time, by running each block again in the backward pass."""
    tensorboard: bool = False
    """Log to tensorboard/ in the run folder."""
    wandb: bool = False
    """Log to Weights & Biases. WANDB_PROJECT and its other variables apply."""


@dataclass(frozen=True, kw_only=True)
class Recipe(OptimizerConfig, TrainerConfig, ModelConfig, _RunSettings):
    """Everything that decides a training run."""

    PRESETS = PRESETS
    GROUPS: ClassVar[Groups] = {
        "training": ("targets", "augment", "patience"),
        "speed and memory": ("compile", "recompute_activations"),
        "logging": ("checkpoint_interval", "tensorboard", "wandb"),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(1, "checkpoint_interval", "patience")

    def to_saved(self) -> dict[str, Any]:
        """For `config.json`. It names no run folder, so as a `--config` it starts a new run."""
        settings = Recipe.taken_from(self).to_json()
        del settings["run_dir"]
        for name in _LATER:
            is_off_by_default = not settings[name] and not getattr(Recipe, name)
            if is_off_by_default or not self.uses(name):
                del settings[name]
        return settings

    def changes_from(self, run: Run, free: frozenset[str] = CHANGEABLE) -> list[str]:
        """Each setting that differs from what the run was trained with, as "name old -> new".
        The settings in `free`, and those that the architecture ignores, are left out."""
        before = _recipe_of(run).to_json()
        changes = []
        for name, value in Recipe.taken_from(self).to_json().items():
            if name in free or name == "run_dir":
                continue
            if value != before.get(name) and self.uses(name):
                changes.append(f"{name} {before.get(name)} -> {value}")
        return changes

    def note_unused(self, flags: Mapping[str, Any]) -> None:
        """Print a notice for each setting that the user chose and this architecture ignores."""
        from_preset = Recipe.load(flags.get("preset"), architecture=self.architecture)
        for name, default in vars(from_preset).items():
            is_from_file = flags.get("config") and getattr(self, name) != default
            if (name in flags or is_from_file) and not self.uses(name):
                notice(f"Ignoring --{name}: the {self.architecture} architecture has no use for it")


def was_replanned(run: Run) -> bool:
    """Whether the run's length was changed on a resume. Its logged learning rates then differ from
    those of a run that was planned at that length from the start."""
    if run.record().get("replanned"):  # recorded for --max_minutes, whose rates cannot be checked
        return True
    logged = [row for row in run.metrics() if row.get("lr")]
    if len(logged) < 2:
        return False
    recipe = _recipe_of(run)
    if recipe.max_minutes:
        return False
    if recipe.max_steps:
        total_steps = recipe.max_steps
    else:
        n_games = run.training_games()["n_games"]
        total_steps = logged[-1]["step"] if n_games is None else recipe.total_steps(n_games)
    schedule = recipe.make_schedule(total_steps)
    ratios = [schedule(row["step"] - 1) / row["lr"] for row in logged]
    return not np.allclose(ratios, ratios[0], rtol=1e-6, atol=0)


def _recipe_of(run: Run) -> Recipe:
    return Recipe(**Recipe.checked(run.record()["settings"], run.path / "run.json"))
