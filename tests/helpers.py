import json
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure

from models import LanguageModel, ModelConfig
from models.architectures import ARCHITECTURES as DESIGNS
from othello import replay, to_array, unpack
from othello.engine.replay import check_games
from othello.engine.rules import STANDARD
from othello.engine.twins import cut
from probing.positions import Positions, PositionSource

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "records"
TINY = {
    "d_model": 16,
    "n_layers": 2,
    "n_heads": 2,
    "batch_size": 8,
    "max_steps": 12,
    "eval_interval": 4,
    "eval_iters": 2,
    "checkpoint_interval": 4,
    "device": "cpu",
    "dtype": "float32",
}
ARCHITECTURES = list(DESIGNS)
REAL_SAVEFIG = Figure.savefig


def really_drawing():
    """A context in which figures are rendered. In most tests their files are left empty."""
    return patch.object(Figure, "savefig", REAL_SAVEFIG)


def narrow(architecture="transformer", **_):
    """The width of the tests' small models."""
    return max(16, DESIGNS[architecture].width_step)


def flags(**values):
    """Keywords as a command line."""
    words = []
    for name, value in values.items():
        if isinstance(value, bool):
            words.append(f"--{name}" if value else f"--no_{name}")
        else:
            words += [f"--{name}", *map(str, value if isinstance(value, list) else [value])]
    return words


def refusal(script, *command, **values):
    """The one message with which a script turns down these flags."""
    with pytest.raises(SystemExit) as stop:
        script.main([*command, *flags(**values)])
    assert str(stop.value.code).startswith("error: ")
    return stop.value.code


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=400, **{"cwd": ROOT} | options
    )


def read_json(path):
    return json.loads(path.read_text())


def shard_games(folder):
    shards = [np.fromfile(path, np.int8).reshape(-1, 60) for path in sorted(folder.glob("*.bin"))]
    return np.concatenate(shards) if shards else np.empty((0, 60), np.int8)


def contents(folder):
    files = (
        path for path in folder.rglob("*") if path.is_file() and not path.name.endswith("lock")
    )
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def findings(report):
    """The sentences of a `RunReport`'s analyses."""
    return [sentence for part in report.parts for sentence in part.findings]


def scrambled(seed=0, **settings):
    """A small model with no weight at a special value such as 0 or 1, which could hide a fault."""
    sizes = {"d_model": narrow(**settings), "n_layers": 2, "n_heads": 2}
    if settings.get("architecture") == "stick_gpt":
        sizes["n_heads"] = 16  # the fewest that its kernel takes
    model = LanguageModel(ModelConfig(**sizes | settings), seed)
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.15 * torch.randn(parameter.shape, generator=generator)
    return model.eval()


def random(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).requires_grad_() for shape in shapes]


def assert_same_with_gradients(found, expected, inputs):
    (dy,) = random(found.shape)
    torch.testing.assert_close(found, expected.float(), atol=1e-4, rtol=1e-4)
    gradients = (torch.autograd.grad(y, inputs, dy.to(y.dtype)) for y in (found, expected))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


class Recurrent(torch.nn.Module):
    """A model as a user might write it."""

    def __init__(self, seed=0, vocabulary=65, batch_first=True, bidirectional=False):
        super().__init__()
        torch.manual_seed(seed)
        nn = torch.nn
        self.embed = nn.Embedding(vocabulary, 12)
        self.gru = nn.GRU(12, 12, batch_first=batch_first, bidirectional=bidirectional)
        self.mlp = nn.Sequential(nn.Linear(12 + 12 * bidirectional, 20), nn.Dropout(0.5))
        self.head = nn.Linear(20, vocabulary)

    def forward(self, tokens):
        if self.gru.batch_first:
            return self.head(self.mlp(self.gru(self.embed(tokens))[0]))
        return self.head(self.mlp(self.gru(self.embed(tokens.T))[0])).transpose(0, 1)


class Knowing(torch.nn.Module):
    """The engine as a model. `board` holds mine and yours, through `turn` if that is given, and the
    logits are uniform over the legal moves, as `flaw(legal, tokens)` changes them."""

    def __init__(self, flaw=lambda legal, tokens: legal, turn=None, rules=STANDARD):
        super().__init__()
        self.board, self.flaw, self.rules = torch.nn.Identity(), flaw, rules
        self.turn = torch.eye(128) if turn is None else turn

    def forward(self, tokens):
        games = to_array(tokens.numpy() - 1)
        faults = check_games(games, rules=self.rules).faults
        states = replay(cut(games, np.where(faults < 0, 60, faults)), rules=self.rules)
        mine, yours, legal = (
            torch.from_numpy(unpack(each[:, : tokens.shape[1]]))
            for each in (states.mine, states.yours, states.legal)
        )
        self.board(torch.cat([mine, yours], dim=-1).float() @ self.turn)
        return torch.nn.functional.pad(30.0 * self.flaw(legal, tokens), (1, 0), value=15)


class Given(PositionSource):
    """A train split of made-up inputs (n, D) and labels (n, outputs), 50 positions to a game."""

    def __init__(self, inputs, **labels):
        games = np.where(np.arange(60) < 50, 0, -1)[None].repeat(len(inputs) // 50, axis=0)
        super().__init__(games, (), len(games), seed=0)
        self.inputs, self.labels = inputs, labels

    def _batches(self, indices, batch_size):
        for part in torch.from_numpy(indices).split(batch_size):
            rows = part // 59 * 50 + part % 59
            labels = {k: y[rows] for k, y in self.labels.items()}
            yield Positions({0: self.inputs[rows]}, labels, part.numpy())
