"""Compiles a language model's blocks if that saves time. Falls back to eager mode on failure."""

import logging

import numpy as np
import torch

from models.layers.block import call_block
from models.layers.layer import layers_of
from models.lm import LanguageModel
from models.training.data import to_device
from models.training.trainer import Trainer
from othello.support.errors import is_out_of_memory, notice

_WORTHWHILE_EXAMPLES = 50_000
"""After this many training examples, a CPU has won back the half minute that compiling takes."""
_WORTHWHILE_MINUTES = 3
"""The same, for a run whose length is a time."""


def compile_blocks(model: LanguageModel, trainer: Trainer, wanted: bool | None) -> bool:
    """Prepare the layers for training, compile the blocks, and return whether they are compiled.

    `wanted` says whether to compile. With None, the blocks are compiled if that saves time.
    The embeddings stay eager, because their compiled gradient is summed in an order that varies
    from run to run.
    """
    should_compile = _should_compile(model, trainer, wanted)
    for layer in layers_of(model):
        layer.prepare_to_train(should_compile)
    if not should_compile:
        return False

    if trainer.rank == 0:
        notice("Compiling the model (half a minute the first time, then cached)")
    logging.getLogger("torch._inductor").setLevel(logging.ERROR)
    model.blocks.call = torch.compile(call_block, dynamic=False)
    stream_indices = np.arange(_first_micro_batch_size(trainer))
    try:
        # torch compiles at the first call, so run one trial batch forwards and backwards.
        with torch.random.fork_rng(devices=[]), trainer.autocast():
            batch = to_device(trainer.train_data.batch(stream_indices), trainer.device)
            loss, _ = trainer.loss_fn(model.train(), batch)
        loss.backward()
    except Exception as error:  # what a missing or broken compiler raises depends on the platform
        if is_out_of_memory(error):
            raise
        cause = _first_line(error)
        notice(f"torch.compile failed, so training is in eager mode, which is slower: {cause}")
        model.blocks.call = call_block
    model.zero_grad()
    return model.blocks.call is not call_block


def _should_compile(model: LanguageModel, trainer: Trainer, wanted: bool | None) -> bool:
    if not all(layer.compiles for layer in layers_of(model)):
        if wanted:
            notice(f"The {model.config.architecture} cannot be compiled: training in eager mode")
        return False
    if wanted is not None:
        return wanted
    if trainer.device.type == "mps":
        return False
    # Count the whole run, not what is left of it, so that a resumed run makes the same choice.
    if trainer.config.max_minutes:
        return trainer.config.max_minutes >= _WORTHWHILE_MINUTES
    return trainer.total_steps * trainer.config.batch_size >= _WORTHWHILE_EXAMPLES


def _first_micro_batch_size(trainer: Trainer) -> int:
    """The number of examples in this process's first forward pass of a step."""
    own_examples = range(trainer.rank, trainer.config.batch_size, trainer.world_size)
    if trainer.config.micro_batch_size is None:
        return len(own_examples)
    return min(len(own_examples), trainer.config.micro_batch_size)


def _first_line(error: Exception) -> str:
    """The first line of the error's message, or the error's type if it has no message."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__
