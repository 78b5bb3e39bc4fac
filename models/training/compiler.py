"""Compiles a language model's blocks where that pays, and falls back to eager mode if it fails."""

import logging

import numpy as np
import torch

from models.layers.block import call_block
from models.layers.layer import layers_of
from models.lm import LanguageModel
from models.training.data import to_device
from models.training.trainer import Trainer
from othello.support.errors import notice

_WORTHWHILE_EXAMPLES = 50_000  # the point at which a CPU has won back half a minute of compiling


def compile_blocks(model: LanguageModel, trainer: Trainer, wanted: bool | None) -> bool:
    """Compile if `wanted`, or with None if it pays. Returns whether the model is now compiled.

    The choice rests on the planned length, not on what is left, so a resumed run repeats it.
    The embeddings stay eager: their compiled gradient is summed in an order that does not repeat.
    """
    layers = list(layers_of(model))
    if not all(layer.compiles for layer in layers):
        if wanted:
            notice(f"The {model.config.architecture} cannot be compiled: training in eager mode")
        wanted = False
    if wanted is None:
        examples = trainer.total_steps * trainer.config.batch_size
        wanted = examples >= _WORTHWHILE_EXAMPLES and trainer.device.type != "mps"
    for layer in layers:
        layer.prepare_to_train(wanted)
    if not wanted:
        return False
    if trainer.rank == 0:
        notice("Compiling the model (half a minute the first time, then cached)")
    logging.getLogger("torch._inductor").setLevel(logging.ERROR)
    model.blocks.call = torch.compile(call_block, dynamic=False)
    share = len(range(trainer.rank, trainer.config.batch_size, trainer.world_size))
    positions = np.arange(min(share, trainer.config.micro_batch_size or share))
    try:
        with torch.random.fork_rng(devices=[]), trainer.autocast():
            batch = to_device(trainer.train_data.batch(positions), trainer.device)
            loss, _ = trainer.loss_fn(model.train(), batch)
        loss.backward()
    except Exception as error:  # what a missing or broken compiler raises depends on the platform
        cause = str(error).strip().splitlines() or [type(error).__name__]
        notice(f"torch.compile failed, so training is in eager mode, which is slower: {cause[0]}")
        model.blocks.call = call_block
    model.zero_grad()
    return model.blocks.call is not call_block
