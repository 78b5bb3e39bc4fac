"""Other ways to make and to read games, to compare ours with."""

import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from othello.data.shards import SHARD_GAMES


def _rays(square: int) -> list[list[int]]:
    steps = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right]
    lines = (
        [(square // 8 + n * down, square % 8 + n * right) for n in range(1, 8)]
        for down, right in steps
    )
    rays = (
        [8 * row + column for row, column in line if 0 <= row < 8 and 0 <= column < 8]
        for line in lines
    )
    return [ray for ray in rays if len(ray) > 1]


_RAYS = [_rays(square) for square in range(64)]


def _flips(board: list[int], square: int, colour: int) -> list[int]:
    turned: list[int] = []
    for ray in _RAYS[square]:
        for distance, other in enumerate(ray):
            if board[other] != -colour:
                if board[other]:
                    turned += ray[:distance]
                break
    return turned


def plain_python_game() -> list[int]:
    """One game on a list of 64 squares, with the rays from each square worked out beforehand."""
    board, colour, passes = [0] * 64, 1, 0
    board[28] = board[35] = 1
    board[27] = board[36] = -1
    game: list[int] = []
    while passes < 2:
        options = {
            i: turned for i in range(64) if not board[i] and (turned := _flips(board, i, colour))
        }
        passes = 0 if options else passes + 1
        if options:
            game.append(random.choice(list(options)))
            for square in (game[-1], *options[game[-1]]):
                board[square] = colour
        colour = -colour
    return game


class PerGameDataset(Dataset[tuple[torch.Tensor, torch.Tensor]]):
    """The usual way: each index reads one game from a memory map."""

    def __init__(self, folder: Path) -> None:
        paths = sorted(folder.glob("*.bin"))
        self.shards = [np.asarray(np.memmap(path, np.int8, "r")).reshape(-1, 60) for path in paths]

    def __len__(self) -> int:
        return sum(map(len, self.shards))

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        shard, row = divmod(index, SHARD_GAMES)
        tokens = self.shards[shard][row].astype(np.int64) + 1
        return torch.from_numpy(tokens[:-1].astype(np.int32)), torch.from_numpy(tokens[1:])


def pgx_batch(size: int) -> Callable[[], object]:
    """A function that plays `size` games to the end in pgx, as one jitted loop."""
    import jax
    import pgx

    environment = pgx.make("othello")

    def move(carry: Any) -> Any:
        state, key = carry
        key, now = jax.random.split(key)
        action = jax.random.categorical(now, jax.numpy.log(state.legal_action_mask))
        return jax.vmap(environment.step)(state, action), key

    @jax.jit
    def play(key: Any) -> Any:
        start = jax.vmap(environment.init)(jax.random.split(key, size))
        return jax.lax.while_loop(lambda carry: ~carry[0].terminated.all(), move, (start, key))

    return lambda: jax.block_until_ready(play(jax.random.PRNGKey(random.getrandbits(31))))
