"""Takes one SGD step on games of very different lengths. Also run as a script, under torchrun."""

import sys

import torch

from models import Trainer, TrainerConfig
from models.losses import next_move_loss
from models.training import distributed
from models.training.data import ShuffledTensors
from othello import generate_games, to_array, to_xy
from tests.helpers import ARCHITECTURES, scrambled

LENGTHS = (60, 3, 41, 1, 9, 60, 2)
GAMES = to_array([game[:n] for game, n in zip(generate_games(7, seed=7), LENGTHS, strict=True)])
BATCH = tuple(map(torch.from_numpy, to_xy(GAMES)))


def gradient(architecture, micro_batch_size):
    model = scrambled(architecture=architecture)
    config = TrainerConfig(
        max_steps=1, batch_size=7, micro_batch_size=micro_batch_size, device="cpu", dtype="float32"
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    history = Trainer(
        model, optimizer, next_move_loss, ShuffledTensors(*BATCH), config=config
    ).fit()
    return [parameter.grad for parameter in model.parameters()], history[0]["train_loss"]


if __name__ == "__main__":
    with distributed.process_group(torch.device("cpu")):
        results = {
            (name, size): gradient(name, size) for name in ARCHITECTURES for size in (None, 3)
        }
        torch.save(results, f"{sys.argv[1]}/rank_{distributed.rank()}.pt")
