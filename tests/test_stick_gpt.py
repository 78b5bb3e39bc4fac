"""What is particular to `stick_gpt`. `test_models.py` has what it shares with the others."""

import numpy as np
import pytest
import torch

import analyze
import convert_model
import reproduce
import train
from models import LanguageModel, ModelConfig, OptimizerConfig, load_model
from models.kernels import stick
from models.neurons import neuron_sets
from models.recipe import Recipe
from models.training.optimizers import make_optimizers
from othello import OthelloError, generate_games, to_xy
from othello.data.vocabulary import LI_TO_TOKEN
from probing import study_neurons
from tests.helpers import (
    TINY,
    assert_same_with_gradients,
    flags,
    random,
    read_json,
    refusal,
    scrambled,
)

X = torch.from_numpy(to_xy(generate_games(3, seed=6))[0])
SMALL = TINY | {"architecture": "stick_gpt", "n_heads": 16, "n_head_detectors": 2}
both_kinds = pytest.mark.parametrize("kind", ["stick_breaking", "softmax"])


def small(**settings):
    return scrambled(architecture="stick_gpt", n_head_detectors=3, **settings)


@both_kinds
@pytest.mark.parametrize(("B", "T", "H", "size"), [(1, 1, 16, 1), (7, 59, 48, 1), (2, 20, 16, 6)])
def test_the_fused_attention_is_the_plain_one(threads, kind, B, T, H, size):
    inputs = random(*[(B, T, 2 * H)] * 3)
    q, k, v = size * inputs[0], size * inputs[1], inputs[2]  # at size 6, most scores saturate
    exact = stick.weighted_values(stick.plain_pattern(q.double(), k.double(), H, kind), v.double())
    found = stick.fused_attention(1 * q, 1 * k, v, H, kind)
    assert_same_with_gradients(found, exact, [q, k, v])


@both_kinds
def test_the_kernel_refuses_what_it_cannot_hold_and_spreads_nan(kind):
    q, k, v = (x.detach() for x in random(*[(1, 5, 32)] * 3))
    for arguments in ((q, k[:, :4], v, 16), (q, k, v, 8), (q.double(), k, v, 16)):
        with pytest.raises(OthelloError, match="multiple of 16 heads of width 2"):
            stick.fused_attention(*arguments, kind)
    k[0, 3, 0] = torch.nan
    found = stick.fused_attention(q, k, v, 16, kind)[0, :, 0]
    assert found.isnan().tolist() == [False, False, False, True, True]


def by_the_equations(model, tokens):
    """`docs/models.md`, one move and one earlier move at a time."""
    config = model.config
    weights = {name: x.double().numpy() for name, x in model.state_dict().items()}

    def linear(name, x):
        return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    def norm(x):
        return x / np.sqrt(np.mean(x**2, axis=-1, keepdims=True) + 1e-5)

    h = weights["embed.weight"][tokens] + weights["pos_embed.weight"][: len(tokens)]
    for i in range(config.n_layers):
        q, k, v = (
            linear(f"blocks.{i}.attn.{name}", norm(h)).reshape(len(h), -1, config.n_heads)
            for name in ("query", "key", "value")
        )
        z = np.zeros_like(v)
        for t in range(len(h)):
            scores = (q[t] * k[: t + 1]).sum(axis=1)
            beta = 1 / (1 + np.exp(-scores))
            for u in range(t + 1):
                if config.attention == "softmax":
                    weight = np.exp(scores[u]) / np.exp(scores).sum(axis=0)
                else:
                    weight = beta[u] * np.prod(1 - beta[u + 1 :], axis=0)
                value = v[u].copy()
                if config.alternating_values:
                    value[0] *= (-1) ** (t - u)
                z[t] += weight * value
        h = h + linear(f"blocks.{i}.attn.out", z.reshape(len(h), -1))
        if i < config.n_layers - 1:
            neurons = np.maximum(linear(f"blocks.{i}.mlp.up", norm(h)), 0) ** 2
            h = h + linear(f"blocks.{i}.mlp.out", neurons)
    detectors = linear("head.detectors", norm(h)).reshape(len(h), -1, 64)
    score = np.logaddexp.reduce(detectors, axis=1) + linear("head.direct", norm(h)) - 2
    return -np.logaddexp(0, -score)


@both_kinds
@pytest.mark.parametrize("form", [{}, {"alternating_values": False}, {"n_heads": 3, "d_head": 4}])
def test_the_model_follows_its_equations(kind, form):
    model, tokens = small(attention=kind, **form), X[:1, :14]
    playable = LI_TO_TOKEN[1:]
    expected = by_the_equations(model, tokens[0].numpy())[:, playable - 1]
    for logits in (model(tokens), model.run_with_cache(tokens)[0]):  # fused, and plain
        assert logits[0, :, playable].detach().numpy() == pytest.approx(expected, abs=1e-4)


def test_the_kernel_runs_unless_the_pattern_has_a_hook(monkeypatch):
    model, calls, fused = small(), [], stick.fused_attention
    monkeypatch.setattr(stick, "fused_attention", lambda *x: calls.append(1) or fused(*x))
    model.run_with_cache(X, lambda name: "pattern" not in name)
    assert len(calls) == 2
    model.run_with_cache(X, "blocks.0.attn.hook_pattern")
    assert len(calls) == 3


def test_its_hook_points_have_the_transformers_shapes_and_meanings():
    _, cache = small().run_with_cache(X)
    q, k, v, z, pattern = (cache[f"blocks.1.attn.hook_{x}"] for x in [*"qkvz", "pattern"])
    assert q.shape == k.shape == v.shape == z.shape == (3, 59, 16, 2)
    assert pattern.shape == (3, 16, 59, 59)
    assert not pattern.triu(1).any()
    assert pattern.sum(dim=-1).max() <= 1 + 1e-5
    torch.testing.assert_close(pattern.diagonal(dim1=2, dim2=3).mT, (q * k).sum(dim=-1).sigmoid())
    torch.testing.assert_close(z[..., 1], torch.einsum("bhtu,buh->bth", pattern, v[..., 1]))


@pytest.mark.parametrize("name", ["q", "k", "v", "z", "pattern"])
def test_an_edit_at_a_hook_point_counts_however_it_is_attached(name):
    model, point = small(), f"blocks.0.attn.hook_{name}"
    edited = model.run_with_hooks(X, [(point, lambda x, hook: 0.5 * x)])
    assert not torch.allclose(edited, model(X), atol=1e-2)
    model.hook_points[point].register_forward_hook(lambda module, inputs, x: 0.5 * x)
    torch.testing.assert_close(model(X), edited)


def test_renumbering_the_tokens_only_renumbers_the_outputs():
    model, twin = small(), small()
    old, playable = torch.arange(65), torch.from_numpy(LI_TO_TOKEN[1:])
    old[playable] = playable[torch.randperm(60, generator=torch.Generator().manual_seed(0))]
    weights = model.state_dict()
    weights["embed.weight"] = weights["embed.weight"][old]
    for name in ("head.detectors.weight", "head.detectors.bias", "head.direct.weight"):
        weights[name] = weights[name].unflatten(0, (-1, 64))[:, old[1:] - 1].flatten(0, 1)
    twin.load_state_dict(weights)
    torch.testing.assert_close(twin(old.argsort()[X]), model(X)[..., old])


def test_its_start_is_its_own_and_says_nothing_of_the_board():
    model = LanguageModel(ModelConfig(architecture="stick_gpt"))
    _, cache = model.run_with_cache(X, ["blocks.2.attn.hook_q", "blocks.2.hook_mlp_out"])
    assert (cache["blocks.2.attn.hook_q"] == torch.tensor([1, 0])).all()
    assert not cache["blocks.2.hook_mlp_out"].any()
    assert not model.pos_embed.weight.any()
    assert not model.head.direct.weight.any()
    for rows in (model.embed.weight, model.head.detectors.weight):
        assert torch.corrcoef(rows).fill_diagonal_(0).abs().max() < 5.5 / rows.shape[1] ** 0.5


def test_its_defaults_are_its_own_and_its_flags_rename_no_other_run():
    config = train.configure(architecture="stick_gpt")
    assert (config.d_model, config.n_heads, config.d_head, config.d_mlp) == (192, 64, 2, 256)
    assert config.to_saved()["alternating_values"] is True
    assert not {"attention", "alternating_values"} & Recipe().to_saved().keys()


@pytest.mark.parametrize("optimizer", ["muon", "adamw"])
@pytest.mark.parametrize("form", [{}, {"activation": "swiglu", "norm": "layer"}, {"n_layers": 1}])
def test_every_parameter_is_trained_once(optimizer, form):
    model = small(**form)
    optimizers = make_optimizers(model, OptimizerConfig(optimizer=optimizer))
    trained = [p for each in optimizers for group in each.param_groups for p in group["params"]]
    assert sorted(map(id, trained)) == sorted(map(id, model.parameters()))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_it_resumes_bit_for_bit(threads, dtype, data_dir, tmp_path):
    shared = SMALL | {"data_dir": data_dir, "schedule": "constant", "dtype": dtype}
    shared["warmup_steps"] = 0
    train.main(flags(**shared, run_dir=tmp_path / "whole"))
    train.main(flags(**shared | {"max_steps": 5}, run_dir=tmp_path / "split"))
    train.main(flags(run_dir=tmp_path / "split", resume=True, max_steps=12))
    weights = (load_model(tmp_path / name).state_dict() for name in ("whole", "split"))
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_a_head_detectors_activation_is_read_through_the_final_norm():
    model = scrambled(architecture="stick_gpt", n_head_detectors=1)
    (detectors,) = neuron_sets(model, layer=2)
    playable = LI_TO_TOKEN[1:]
    alone = detectors.read(X)[0][..., playable - 1]
    torch.testing.assert_close(alone, model(X)[..., playable].exp())
    assert study_neurons(model, generate_games(30), layer=1).neurons


def test_every_command_takes_it_under_other_rules_and_no_export_does(tmp_path):
    run = tmp_path / "run"
    sizes = {"eval_games": 9, "total_games": 30, "probe_steps": 2, "n_cases": 3, "n_calibration": 3}
    form = {"attention": "softmax", "alternating_values": False, "rules": "no_middle_flip"}
    reproduce.main(flags(**SMALL, **sizes, **form, run_dir=run))
    config = load_model(run).config
    assert (config.attention, config.alternating_values) == ("softmax", False)
    analyze.main(["patch", *flags(load_dir=run, moves="f5d6c3", other_moves="f5d6c4")])
    analyze.main(["neurons", *flags(load_dir=run, layer=1, n_games=30)])
    analyze.main(["report", *flags(load_dir=run)])
    (patched,) = read_json(run / "results/patching.json")["results"]
    assert np.shape(patched["parts"]["head"]["restored"]) == (2, 16)
    page = (run / "report.html").read_text()
    assert "GPT-2 form" in page
    assert "with --preset gpt" in page  # so short a run is behind its controls
    for format in ("mingpt", "transformer_lens"):
        message = refusal(convert_model, "export", load_dir=run, format=format, output=run / "out")
        assert "cannot express its stick-breaking attention" in message
    assert not (run / "out").exists()
