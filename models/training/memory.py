"""Refuses, before any training, a model or a batch that the device's memory cannot hold.

The sizes are lower bounds, from a copy of the model that has only its first few layers.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from models.config import ModelConfig
from models.device import choose_dtype
from models.lm import LanguageModel
from models.recipe import Recipe
from models.training import distributed
from othello.engine.notation import CONTEXT, MAX_MOVES
from othello.support.capacity import in_words, total_memory
from othello.support.errors import OthelloError, require

_BYTES_PER_PARAMETER = 12
"""Its value, its gradient, and at least one state of its optimizer."""
_BYTES_PER_GAME = 2 * 8 * MAX_MOVES
"""A step holds the tokens and the targets of its whole batch."""
_MOST_BYTES_PER_CHANNEL = 2000
"""No usual block keeps more for a move and a channel. A batch that fits even so goes untried."""
_USABLE_SHARE = 0.5
"""Of the memory, for the setting that is suggested. The rest is for what the bounds leave out."""


def require_room_to_train(recipe: Recipe, device: torch.device) -> None:
    memory = total_memory()
    require(
        recipe.batch_size * _BYTES_PER_GAME <= memory,
        f"--batch_size {recipe.batch_size} needs more memory than this machine has",
    )
    if device.type == "cuda":
        memory = torch.cuda.get_device_properties(device).total_memory
    config = ModelConfig.taken_from(recipe)
    available = f"and {device} has {in_words(memory)}"

    of_model = _BYTES_PER_PARAMETER * _at_full_depth(config, _n_parameters)
    if of_model > memory:
        raise OthelloError(
            f"training this model would need {in_words(of_model)} of memory, {available}. "
            f"{_smaller_model(config, _USABLE_SHARE * memory / of_model)}"
        )

    n_games = math.ceil(recipe.batch_size / distributed.world_size())
    n_games = min(n_games, recipe.micro_batch_size or n_games)
    most_per_game = _MOST_BYTES_PER_CHANNEL * CONTEXT * config.d_model * config.n_layers
    if of_model + n_games * most_per_game <= memory:
        return
    per_game = _at_full_depth(config, lambda shallow: _bytes_per_game(shallow, recipe, device))
    needed = of_model + n_games * per_game
    if needed > memory:
        n_fitting = int(_USABLE_SHARE * (memory - of_model) / per_game)
        advice = _smaller_model(config, _USABLE_SHARE * memory / (of_model + per_game))
        if n_fitting:
            size = 2 ** (n_fitting.bit_length() - 1)
            advice = f"Pass --micro_batch_size {size}, which gives the same updates."
        raise OthelloError(
            f"a pass over {n_games:,} games would need {in_words(needed)} of memory, {available}. "
            f"{advice}"
        )


def _smaller_model(config: ModelConfig, share: float) -> str:
    """Advice for a model of this share of the size: fewer layers, or else a narrower one."""
    n_layers = int(config.n_layers * share)
    if n_layers:
        return f"The weights of --n_layers {n_layers} would fit."
    width = 2 ** int(math.log2(max(1, config.d_model * math.sqrt(share))))
    return f"The weights of --d_model {width} would fit."


def _at_full_depth(config: ModelConfig, size_of: Callable[[ModelConfig], int]) -> int:
    """A size that grows evenly with the number of layers, from two shallow models."""
    period = len(config.pattern) if config.uses("pattern") else 1
    if config.n_layers <= 2 * period:
        return size_of(config)
    one, two = (size_of(replace(config, n_layers=count * period)) for count in (1, 2))
    return one + (two - one) * (config.n_layers // period - 1)


def _n_parameters(config: ModelConfig) -> int:
    with torch.device("meta"):  # which allocates nothing
        return LanguageModel(config).n_parameters()


def _bytes_per_game(config: ModelConfig, recipe: Recipe, device: torch.device) -> int:
    """What a forward pass keeps for the backward pass, for each further game."""
    model = LanguageModel(config).to(device)
    model.blocks.recompute = recipe.recompute_activations
    is_bfloat16 = choose_dtype(recipe.dtype, device) == torch.bfloat16

    def kept_for(n_games: int) -> int:
        sizes = {}

        def count(tensor: Tensor) -> Tensor:
            storage = tensor.untyped_storage()
            sizes[storage.data_ptr()] = storage.nbytes()
            return tensor

        with (
            torch.random.fork_rng(devices=[]),
            torch.autocast(device.type, torch.bfloat16, enabled=is_bfloat16),
            torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor),
        ):
            model(torch.ones(n_games, CONTEXT, dtype=torch.long, device=device))
        return sum(sizes.values())

    return max(1, (kept_for(4) - kept_for(2)) // 2)
