"""Patching, contributions and backward hooks."""

from functools import partial

import pytest
import torch

import analyze
from models import wrap_model
from othello import OthelloError, generate_games, to_transcript
from probing import logit_contributions, patch, patch_games, probe_contributions
from probing.probes import Probe
from tests.helpers import ARCHITECTURES, Recurrent, flags, read_json, refusal, scrambled
from tests.record_writers import LI_SQUARES, li_tokens
from tests.test_exchange import LI_FORM, boot, export

ONE, OTHER = "f5d6c3d3c4f4f6", "f5d6c3d3c4b3c2"
RESIDUAL = [name for name in ARCHITECTURES if name != "latch"]


@pytest.mark.xdist_group("transformer_lens")
def test_patching_agrees_with_transformer_lens(tmp_path):
    model = scrambled(**LI_FORM)
    state, config = export(model, tmp_path, "transformer_lens")
    bridge, found = boot(config, state), patch_games(model, ONE, OTHER, "g5")
    source, target = (
        torch.from_numpy(li_tokens((model.to_tokens(x) - 1).tolist()))[:, :7] for x in (ONE, OTHER)
    )

    def score(logits):
        return logits[0, -1].log_softmax(dim=-1)[1 + LI_SQUARES.index(38)].item()

    def put(x, hook, place, name):
        x = x.clone()
        x[place] = cache[name][place]
        return x

    (logits, cache), base = bridge.run_with_cache(source), score(bridge(target))
    hooks = {"layer": "hook_resid_post", "attn": "hook_attn_out", "mlp": "hook_mlp_out"}
    for part, hook in (hooks | {"head": "attn.hook_z"}).items():
        for block, ours in enumerate(found["parts"][part]["restored"][-2:]):
            name, theirs = f"blocks.{block}.{hook}", []
            for i in range(len(ours)):
                place = (0, slice(None), i) if part == "head" else (0, i)
                edit = partial(put, place=place, name=name)
                theirs.append(score(bridge.run_with_hooks(target, fwd_hooks=[(name, edit)])) - base)
            assert max(map(abs, ours)) > 0.01
            assert ours == pytest.approx([x / (score(logits) - base) for x in theirs], abs=2e-3)


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "wrapped"])
def test_patching_restores_nothing_before_the_games_part_and_all_at_the_end(architecture):
    model = (
        wrap_model(Recurrent(), ["gru", "mlp"])
        if architecture == "wrapped"
        else scrambled(architecture=architecture)
    )
    parts = patch_games(model, ONE, OTHER)["parts"]
    assert parts["layer"]["restored"][-1][-1] == pytest.approx(1, abs=1e-3)
    for grid in (grid for part, grid in parts.items() if part != "head"):
        assert torch.tensor(grid["restored"])[:, :5].abs().max() < 1e-3


def test_the_general_function_goes_by_any_axes():
    model, point = scrambled(), "blocks.0.mlp.hook_post"
    source, target = model.to_tokens(ONE), model.to_tokens(OTHER)
    found = patch(model, source, target, point, lambda logits: logits[:, -1, 9], axes=(1, 2))
    given = model.run_with_cache(source)[1][point]
    move, neuron = divmod(int((found - found[0, 0]).abs().argmax()), given.shape[2])

    def one(x, hook):
        x[0, move, neuron] = given[0, move, neuron]

    assert found.shape == given.shape[1:]
    expected = model.run_with_hooks(target, [(point, one)])[0, -1, 9]
    torch.testing.assert_close(found[move, neuron], expected)
    with pytest.raises(OthelloError, match="one number a game"):
        patch(model, source, target, point, lambda logits: logits[0, -1, 9:10])


def test_the_command_saves_and_refuses(run_dir):
    games = {"load_dir": run_dir, "moves": "f5d6c3", "other_moves": "F5 D6 C4"}
    analyze.main(["patch", *flags(**games)])
    (row,) = read_json(run_dir / "results/patching.json")["results"]
    assert row["is_legal"] != row["other_is_legal"]
    assert list(row["parts"]) == ["layer", "attn", "mlp", "head"]
    long, other = (to_transcript(game[:59]) for game in generate_games(2))
    analyze.main(["patch", *flags(load_dir=run_dir, moves=long, other_moves=other, part="head")])
    analyze.main(["report", *flags(load_dir=run_dir)])
    assert "Each part in turn is patched" in (run_dir / "report.html").read_text()
    assert all(len(path.name) < 120 for path in (run_dir / "figures").iterdir())
    for change, words in (
        ({"other_moves": "f5d6"}, "one length"),
        ({"other_moves": "f5d6c3"}, "the same"),
        ({"other_moves": "f5d6a1"}, "other_moves: move 3"),
        ({"part": "mamba"}, "no mamba to patch"),
        ({"move": "d4"}, "never played"),
    ):
        assert words in refusal(analyze, "patch", **games | change)


@pytest.mark.parametrize(
    "form",
    [*({"architecture": name} for name in RESIDUAL), LI_FORM | {"head_bias": True}],
    ids=str,
)
def test_contributions_add_up_to_the_whole(form):
    model, probe = scrambled(**form), Probe(16, 3).requires_grad_(False)
    probe.weight.normal_(), probe.bias.normal_()
    tokens = model.to_tokens([ONE, OTHER])
    logits, cache = model.run_with_cache(tokens)
    if model.config.architecture == "stick_gpt":
        with pytest.raises(OthelloError, match="needs a norm and a linear head"):
            logit_contributions(model, tokens)
    else:
        parts = logit_contributions(model, tokens)
        wanted = logits.masked_fill(model.is_impossible, torch.nan)[..., 1:]
        torch.testing.assert_close(sum(parts.values()), wanted, atol=1e-4, rtol=0, equal_nan=True)
        assert len(parts) >= 4
    for layer in model.layers:
        whole = sum(probe_contributions(model, tokens, probe, layer).values())
        torch.testing.assert_close(whole, probe(cache[model.point(layer)]), atol=1e-4, rtol=0)


def test_a_silent_part_contributes_nothing():
    model = scrambled()
    model.blocks[1].attn.out.weight.data.zero_()
    parts = logit_contributions(model, model.to_tokens(ONE))
    assert [name for name, x in parts.items() if not x.nan_to_num().any()] == ["attn 2", "bias"]


def test_contributions_that_would_not_add_up_are_refused():
    model = scrambled()
    tokens = model.to_tokens(ONE)
    for other in (scrambled(architecture="latch"), wrap_model(Recurrent(), ["gru"])):
        with pytest.raises(OthelloError, match="no known residual stream"):
            logit_contributions(other, tokens)
    doubled = model.hooks([("blocks.0.hook_resid_mid", lambda x, hook: 2 * x)])
    with doubled, pytest.raises(OthelloError, match="do not add up"):
        logit_contributions(model, tokens)


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "wrapped"])
def test_backward_hooks_get_each_points_gradient(architecture):
    model = (
        wrap_model(Recurrent(), ["gru", "mlp"])
        if architecture == "wrapped"
        else scrambled(architecture=architecture)
    )
    tokens, seen = model.requires_grad_(False).to_tokens(ONE), []
    cache = model.run_with_cache(tokens)[1]
    hooks = [(list(cache), lambda gradient, hook: seen.append((hook.name, gradient)))]
    model.run_with_hooks(tokens, bwd_hooks=hooks)[0, -1, 9].backward()
    assert sorted(name for name, _ in seen) == sorted(cache)
    for name, gradient in seen:
        nudge = torch.zeros_like(cache[name], requires_grad=True)
        logits = model.run_with_hooks(tokens, [(name, lambda x, hook, nudge=nudge: x + nudge)])
        torch.testing.assert_close(gradient, torch.autograd.grad(logits[0, -1, 9], nudge)[0])
    assert not model.has_hooks


def test_a_backward_hook_can_stop_a_gradient_but_not_inside_a_recurrence():
    def backward(model, point):
        stop = [(point, lambda gradient, hook: 0 * gradient)]
        model.run_with_hooks(model.to_tokens(ONE), bwd_hooks=stop)[0, -1, 9].backward()

    backward(model := scrambled(), "blocks.0.hook_resid_post")
    assert not model.embed.weight.grad.any()
    assert model.blocks[1].mlp.up.weight.grad.any()
    with pytest.raises(OthelloError, match="can only read"):
        backward(scrambled(architecture="latch"), "blocks.0.latch.hook_state")


def test_a_move_that_both_games_make_as_likely_has_nothing_to_restore():
    model = scrambled()
    model.head.weight.data.zero_()
    with pytest.raises(OthelloError, match="nothing to restore"):
        patch_games(model, "f5d6c3", "f5d6c4", move=38)
