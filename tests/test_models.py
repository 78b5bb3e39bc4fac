"""What every architecture must do."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from models import (
    LanguageModel,
    ModelConfig,
    OptimizerConfig,
    Trainer,
    TrainerConfig,
    evaluate_model,
    sample_games,
)
from models.config import LI_FORM
from models.evaluate import evaluate_in_depth
from models.hooks import residual_name
from models.last_move import LastMove
from models.losses import legal_moves_loss, next_move_loss
from models.training.data import ShuffledTensors
from models.training.optimizers import make_optimizers
from othello import Board, OthelloError, generate_games, replay, to_array, to_xy, unpack
from tests.helpers import ARCHITECTURES, scrambled

GAMES = generate_games(4, seed=6)
X, Y = map(torch.from_numpy, to_xy(GAMES))
every_architecture = pytest.mark.parametrize("architecture", ARCHITECTURES)


@every_architecture
def test_logits_are_causal_at_any_length(architecture):
    model = scrambled(architecture=architecture)
    logits = model(X)
    assert logits.shape == (4, 59, 65)
    assert logits.isfinite().all()
    assert (logits.softmax(dim=-1)[..., [28, 29, 36, 37]] == 0).all()
    for length in (1, 2, 30):
        torch.testing.assert_close(model(X[:, :length]), logits[:, :length], atol=1e-4, rtol=1e-4)
    changed = X.clone()
    changed[:, 30] = 1 + (changed[:, 30] % 20)
    assert torch.equal(model(changed)[:, :30], logits[:, :30])
    assert not torch.allclose(model(changed)[:, 31], logits[:, 31])


@every_architecture
def test_a_layer_is_the_whole_state(architecture):
    model = scrambled(architecture=architecture)
    logits, cache = model.run_with_cache(X)
    assert set(cache) == set(model.hook_points)
    torch.testing.assert_close(model.unembed(cache[residual_name(len(model.blocks))]), logits)
    # A block that reads the tokens makes its input no whole state, though its output still is.
    for layer in range(model.blocks[0].reads_tokens, len(model.blocks) + 1):
        name = residual_name(layer)
        assert cache[name].shape == (4, 59, model.config.d_model)
        patched = model.run_with_hooks(X.flip(0), [(name, lambda _, hook: cache[hook.name])])
        torch.testing.assert_close(patched, logits)
    torch.testing.assert_close(model(X), logits)


def test_hooks_take_transformer_lens_forms_and_are_always_removed():
    def zero(activation, position, hook):
        activation[:, position] = 0

    model = scrambled()
    before = model(X)
    edited = model.run_with_hooks(
        X, [(lambda name: "pos_embed" in name, partial(zero, position=3))]
    )
    assert torch.equal(edited[:, :3], before[:, :3])
    assert not torch.allclose(edited[:, 3], before[:, 3])
    with pytest.raises(ZeroDivisionError):
        model.run_with_hooks(X, [("hook_embed", lambda a, h: 1 / 0)])
    with pytest.raises(OthelloError, match=r"Did you mean 'blocks\.0\.hook_resid_post'"):
        model.run_with_hooks(X, [("blocks.0.resid_post", print)])
    assert torch.equal(model(X), before)


@every_architecture
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_it_learns(architecture, dtype):
    model = LanguageModel(ModelConfig(architecture=architecture, d_model=32, n_layers=2))
    config = TrainerConfig(max_steps=40, batch_size=4, warmup_steps=2, device="cpu", dtype=dtype)
    optimizers = make_optimizers(model, OptimizerConfig(lr=0.03, head_lr_scale=1))
    data = ShuffledTensors(X[:, :20], Y[:, :20])
    first, last = Trainer(model, optimizers, next_move_loss, data, config=config).fit()
    assert first["train_loss"] > 4
    assert last["train_loss"] < 0.3


@every_architecture
def test_recomputation_changes_no_gradient(architecture):
    gradients = []
    for recompute in (False, True):
        model = scrambled(architecture=architecture, dropout=0.2).train()
        model.blocks.recompute = recompute
        torch.manual_seed(0)
        gradients.append(
            torch.autograd.grad(next_move_loss(model, (X, Y))[0], list(model.parameters()))
        )
    torch.testing.assert_close(*gradients)


def test_weights_follow_the_seed_alone():
    state = torch.get_rng_state()
    first, same, other = (LanguageModel(ModelConfig(), seed).embed.weight for seed in (0, 0, 1))
    assert torch.equal(first, same)
    assert not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), state)


def test_lis_model_has_its_published_size():
    model = LanguageModel(ModelConfig(**LI_FORM, d_model=512, n_layers=8, n_heads=8))
    assert round(model.n_parameters() / 1e6, 1) == 25.3


def test_jambas_pattern():
    model = LanguageModel(ModelConfig(architecture="jamba", pattern="MMA", n_layers=4, d_model=16))
    assert [block.mixer_name for block in model.blocks] == ["mamba", "mamba", "attn", "mamba"]


def test_padding_is_masked_in_the_loss():
    model, (x, y) = scrambled(), map(torch.from_numpy, to_xy(to_array(["f5d6c3"])))
    total, count = next_move_loss(model, (x, y))
    assert count == 2
    torch.testing.assert_close(
        total, F.cross_entropy(model(x[:, :2])[0], torch.tensor([44, 19]), reduction="sum")
    )


def test_legal_move_targets_are_the_mean_over_next_moves():
    model, legal = scrambled(), Board.from_moves("f5").legal_moves()
    x, y = (
        torch.from_numpy(each[:, :1]) for each in to_xy(to_array([[37, move] for move in legal]))
    )
    targets = torch.from_numpy(unpack(replay(["f5"]).legal)[:, :1])
    torch.testing.assert_close(
        legal_moves_loss(model, (x[:1], targets))[0], next_move_loss(model, (x, y))[0] / 3
    )


def test_evaluation_matches_a_loop_over_boards():
    model = scrambled()
    games = to_array(
        [*GAMES, "d3c3b3b2f5a3a1c1e3", "f5"]
    )  # one has a pass, and one nothing to score
    rows = []
    for game in games:
        probabilities = (
            model(torch.from_numpy(to_xy(game[None])[0]))[0].softmax(dim=-1).detach().numpy()
        )
        board = Board()
        for p, move, following in zip(probabilities, game, game[1:], strict=False):
            if following >= 0:
                board = board.play(move)
                legal = [square + 1 for square in board.legal_moves()]
                rows.append(
                    [
                        -np.log(p[following + 1]),
                        np.log(len(legal)),
                        1 + p[1:].argmax() in legal,
                        p[legal].sum(),
                    ]
                )
    scores = evaluate_model(model, games, batch_size=4)
    assert scores[:2] == (6, len(rows))
    assert scores[2:] == pytest.approx(np.mean(rows, axis=0), abs=1e-5)


def train_loss(model):
    optimizer = torch.optim.SGD(model.parameters())
    config = TrainerConfig(batch_size=4, device="cpu", dtype="float32")
    trainer = Trainer(model, optimizer, next_move_loss, ShuffledTensors(X, Y), config=config)
    return trainer.evaluate()


@pytest.mark.parametrize(
    "score",
    [
        lambda model: evaluate_model(model, GAMES),
        lambda model: evaluate_in_depth(model, GAMES)["loss"],
        lambda model: sample_games(model, 2).tolist(),
        lambda model: LastMove(model, to_array(["f5d6c3"])).logits([0]).tolist(),
        train_loss,
    ],
)
def test_scoring_turns_dropout_off_and_restores_every_modules_mode(score):
    model = scrambled(dropout=0.5)
    expected = score(model)
    model.train().blocks[1].eval()
    modes = [module.training for module in model.modules()]
    assert score(model) == expected
    assert [module.training for module in model.modules()] == modes
    model.head.register_forward_hook(lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        score(model)
    assert [module.training for module in model.modules()] == modes
