"""What is particular to the latch. `test_models.py` has what it shares with the others."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import train
from models import LanguageModel, ModelConfig, OptimizerConfig, load_model
from models.kernels.latch import Weights, fused_latch, plain_latch
from models.kernels.pool import fused_pool, plain_pool
from models.recipe import Recipe
from models.training.optimizers import make_optimizers
from othello import OthelloError, generate_games, to_xy
from othello.data.vocabulary import LI_TO_TOKEN
from tests.helpers import TINY, assert_same_with_gradients, flags, random, refusal, scrambled

X = torch.from_numpy(to_xy(generate_games(3, seed=6))[0])


@pytest.mark.parametrize(("B", "T", "K", "D"), [(1, 1, 1, 32), (11, 9, 5, 64)])
def test_the_fused_recurrence_is_the_plain_one(threads, B, T, K, D):
    values, *weights = random((B, T, D), (D,), (7, K, D), (7, K), (7, K, D), (7, D))
    tokens = torch.randint(7, (B, T), generator=torch.Generator().manual_seed(0))
    exact = plain_latch(tokens, values.double(), Weights(*(each.double() for each in weights)))
    found = fused_latch(tokens, values, Weights(*weights))
    assert_same_with_gradients(found, exact, [values, *weights])
    with pytest.raises(OthelloError, match="tokens from 0 to 6"):
        fused_latch(tokens + 7, values, Weights(*weights))


def test_the_fused_pooling_is_the_plain_one(threads):
    h, U, a = random((7, 59, 32), (3 * 64, 32), (3 * 64,))
    exact = plain_pool(F.linear(h.double(), U.double(), a.double()).unflatten(-1, (3, 64)))
    assert_same_with_gradients(fused_pool(h, U, a), exact, [h, U, a])


def test_rounded_gradients_are_sparse_and_right_on_average():
    h, U, a, dy = random((1, 32), (3 * 64, 32), (3 * 64,), (1, 64))
    dy = 0.01 * dy
    (exact,) = torch.autograd.grad(fused_pool(h, U, a), a, dy)
    torch.manual_seed(0)
    (once,) = torch.autograd.grad(fused_pool(h, U, a, 0.02), a, dy)
    assert (once != 0).float().mean() < 0.2
    (many,) = torch.autograd.grad(
        fused_pool(h.expand(40_000, -1), U, a, 0.02), a, dy.expand(40_000, -1)
    )
    torch.testing.assert_close(many / 40_000, exact, atol=2.5e-4, rtol=1e-3)


def test_the_model_follows_its_equations():
    model = scrambled(architecture="latch", n_head_detectors=3)
    p = {
        name.split(".", 1)[1].removeprefix("0.latch."): x.double().numpy()
        for name, x in model.state_dict().items()
    }
    h, sign, expected = p["h0"], np.repeat([-1, 1], 16), []
    for m in X[0].tolist():
        u = np.maximum(p["W"][m] @ h + p["b"][m], 0)
        z = 1 / (1 + np.exp(-(u @ p["O"][m] + p["e"][m] + p["e0"])))
        h = (1 - z) * sign * h + z * np.tanh(p["v"][m] + p["v0"])
        f = np.logaddexp.reduce((p["detectors.weight"] @ h + p["detectors.bias"]).reshape(3, 64))
        expected.append(-np.logaddexp(0, -(f + p["direct.weight"] @ h - 2)))
    playable = LI_TO_TOKEN[1:]
    for logits in (model(X), model.run_with_cache(X)[0]):  # fused, and plain
        found = logits[0].detach().numpy()
        assert found[:, playable] == pytest.approx(np.array(expected)[:, playable - 1], abs=1e-4)
        assert (found[:, 0] == -1e4).all()


def test_renumbering_the_tokens_only_renumbers_the_outputs():
    model, twin = (scrambled(architecture="latch") for _ in range(2))
    old, playable = torch.arange(65), torch.from_numpy(LI_TO_TOKEN[1:])
    old[playable] = playable[torch.randperm(60, generator=torch.Generator().manual_seed(0))]
    weights = model.state_dict()
    for name, x in weights.items():
        if len(x) == 65:
            weights[name] = x[old]
        elif name.startswith("head."):
            weights[name] = x.unflatten(0, (-1, 64))[:, old[1:] - 1].flatten(0, 1)
    twin.load_state_dict(weights)
    torch.testing.assert_close(twin(old.argsort()[X]), model(X)[..., old])


def test_its_start_is_its_own_and_says_nothing_of_the_board():
    model = LanguageModel(ModelConfig(architecture="latch"))
    latch, U = model.blocks[0].latch, model.head.detectors.weight
    assert (latch.e.mean().item(), latch.e.std().item()) == pytest.approx((-4.5, 1.5), abs=0.05)
    assert U.abs().max().item() == pytest.approx(3 / 192**0.5, rel=0.01)
    assert not model.head.direct.weight.any()
    by_token = latch.e, latch.W.flatten(1), model.embed.v, U.view(-1, 64, 192)[0]
    for rows in by_token:  # no token starts nearer to one than to another, beyond chance
        assert torch.corrcoef(rows).fill_diagonal_(0).abs().max() < 5 / rows.shape[1] ** 0.5


@pytest.mark.parametrize("name", ["detectors", "gate", "state"])
@pytest.mark.parametrize("in_place", [False, True])
def test_an_edit_inside_the_recurrence_feeds_back(name, in_place):
    model = scrambled(architecture="latch")
    latch, factors = model.blocks[0].latch, torch.ones(59, 1)
    factors[[5, 9, 10]] = 0.5
    weights = Weights(latch.h0, latch.W, latch.b, latch.O, latch.e + latch.e0)
    expected = plain_latch(
        X, model.embed(X), weights, lambda at, t, x: x * factors[t] if at == name else x
    )

    def scale(x, hook):
        return None if in_place and x.mul_(factors) is x else x * factors

    with model.hooks([(f"blocks.0.latch.hook_{name}", scale)]):
        _, cache = model.run_with_cache(X)
    for point in ("blocks.0.hook_resid_post", "blocks.0.latch.hook_state"):
        torch.testing.assert_close(cache[point], expected)
    assert not torch.allclose(expected[:, 20], latch(model.embed(X), X)[:, 20])


def test_a_gradient_inside_the_recurrence_is_that_of_an_added_tensor():
    model, point = scrambled(architecture="latch").double(), "blocks.0.latch.hook_state"

    def logit(change):
        return model.run_with_hooks(X[:1, :4], [(point, lambda h, hook: h + change)])[0, -1, 20]

    assert torch.autograd.gradcheck(
        logit, torch.zeros(4, 32).double().requires_grad_(), fast_mode=True
    )


def test_a_hook_that_only_reads_is_called_once_with_whole_games():
    shapes = []
    scrambled(architecture="latch", n_detectors=5, n_head_detectors=3).run_with_hooks(
        X, [(lambda name: "detectors" in name, lambda x, hook: shapes.append(x.shape))]
    )
    assert shapes == [(3, 59, 5), (3, 59, 3, 64)]


def test_its_defaults_are_its_own_however_it_is_asked_for():
    for config in (Recipe(architecture="latch"), train.configure(architecture="latch")):
        assert (config.d_model, config.n_layers, config.lr, config.beta2) == (192, 1, 0.015, 0.99)
    given = Recipe(architecture="latch", d_model=96, beta2=0.95)  # the transformer's defaults
    assert (given.d_model, given.beta2, ModelConfig().d_model) == (96, 0.95, 96)
    assert "multiple of 32" in refusal(train, architecture="latch", d_model=100)


@pytest.mark.parametrize("optimizer", ["muon", "adamw"])
def test_every_parameter_is_trained_once(optimizer):
    model = scrambled(architecture="latch")
    optimizers = make_optimizers(model, OptimizerConfig(optimizer=optimizer, l1_decay=0))
    trained = [p for each in optimizers for group in each.param_groups for p in group["params"]]
    assert sorted(map(id, trained)) == sorted(map(id, model.parameters()))


def test_l1_decay_shrinks_the_detectors_weights_and_stops_at_zero():
    model = scrambled(architecture="latch")
    before = {name: x.clone() for name, x in model.state_dict().items()}
    make_optimizers(model, OptimizerConfig(lr=0.1, l1_decay=0.5))[-1].step()
    for name, x in model.state_dict().items():
        by = {"W": 0.05, "O": 0.04}.get(name.split(".")[-1], 0)
        torch.testing.assert_close(x, before[name].sign() * (before[name].abs() - by).relu())


def test_it_resumes_bit_for_bit(threads, data_dir, tmp_path):
    shared = TINY | {"architecture": "latch", "d_model": 32, "data_dir": data_dir}
    shared["schedule"] = "constant"
    train.main(flags(**shared, run_dir=tmp_path / "whole"))
    train.main(flags(**shared | {"max_steps": 5}, run_dir=tmp_path / "split"))
    train.main(flags(run_dir=tmp_path / "split", resume=True, max_steps=12))
    weights = (load_model(tmp_path / name).state_dict() for name in ("whole", "split"))
    torch.testing.assert_close(*weights, atol=0, rtol=0)
