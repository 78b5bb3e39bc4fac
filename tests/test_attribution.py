"""`attribute`, its pairs of games, and contributions by head."""

import numpy as np
import pytest
import torch

from benchmarks.transformer_lens_peer import as_transformer_lens, patch_heads
from models import load_pretrained, wrap_model
from othello import Board, OthelloError, Rules, game_pairs, generate_games, parse_square, to_xy
from probing import attribute, logit_contributions, probe_contributions, show_attribution
from probing.analyses.patching import passes
from probing.probes import Probe
from tests.helpers import ARCHITECTURES, Recurrent, scrambled

GAMES, OTHER_GAMES = game_pairs("e6", 12, n_moves=8)
TOKENS, OTHER = (torch.from_numpy(each[:, :8]).long() + 1 for each in (GAMES, OTHER_GAMES))
SQUARES = torch.arange(12)


def metric(logits, cache):
    """Another square in each game, and an activation before and after most patches."""
    score = logits[torch.arange(12), -1].log_softmax(dim=-1)[torch.arange(12), 1 + SQUARES]
    return score + cache["blocks.0.hook_resid_post"][:, -1, 3].square()


def by_hand(model, tokens, point, index, values):
    """The metric of a whole forward pass in which one slice is replaced."""

    def replace(x, hook):
        x = x.clone()
        x[index] = values[index]
        return x

    with torch.no_grad(), model.hooks([(point, replace)]):
        return metric(*model.run_with_cache(tokens))


ALL = slice(None)
PARTS = {
    "heads": lambda row: (f"blocks.{row.layer - 1}.attn.hook_z", (ALL, ALL, row.head)),
    "mlps": lambda row: (f"blocks.{row.layer - 1}.hook_mlp_out", ALL),
    "mixers": lambda row: (f"blocks.{row.layer - 1}.hook_attn_out", ALL),
    "neurons": lambda row: (f"blocks.{row.layer - 1}.mlp.hook_post", (ALL, ALL, row.neuron)),
    "attn.hook_v": lambda row: (f"blocks.{row.layer - 1}.attn.hook_v", (ALL, ALL, row.unit)),
}


@pytest.mark.parametrize("moves_in_a_pass", [40, 2048])
@pytest.mark.parametrize("parts", PARTS)
def test_exact_effects_are_those_of_whole_passes(parts, moves_in_a_pass, monkeypatch):
    monkeypatch.setattr(passes, "_MOVES_IN_A_CPU_PASS", moves_in_a_pass)
    model = scrambled(n_layers=3, mlp_ratio=0.25)
    logits, cache = model.run_with_cache(TOKENS)
    plain, other = metric(logits, cache).detach(), metric(*model.run_with_cache(OTHER)).detach()
    patched = attribute(model, TOKENS, OTHER, metric, parts)
    ablated = attribute(model, TOKENS, None, metric, parts)
    for row, lost in zip(patched.itertuples(), ablated.effect, strict=True):
        point, index = PARTS[parts](row)
        effect = by_hand(model, OTHER, point, index, cache[point]) - other
        assert row.effect == pytest.approx(effect.mean().item(), abs=1e-5)
        assert row.low <= row.effect <= row.high
        means = cache[point].mean(dim=0).expand_as(cache[point])
        effect = plain - by_hand(model, TOKENS, point, index, means)
        assert lost == pytest.approx(effect.mean().item(), abs=1e-5)
    assert patched.layer.unique().tolist() == [1, 2, 3]
    assert "share" not in ablated


@pytest.mark.parametrize("architecture", ["stick_gpt", "reformer", "jamba"])
def test_heads_of_other_kinds(architecture):
    model = scrambled(architecture=architecture)
    _, cache = model.run_with_cache(TOKENS)
    other = metric(*model.run_with_cache(OTHER)).detach()
    for row in attribute(model, TOKENS, OTHER, metric).query("head < 2").itertuples():
        point, index = PARTS["heads"](row)
        effect = by_hand(model, OTHER, point, index, cache[point]) - other
        assert row.effect == pytest.approx(effect.mean().item(), abs=1e-4)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_positions_in_every_architecture(architecture):
    model = scrambled(architecture=architecture)
    _, cache = model.run_with_cache(TOKENS)
    other = metric(*model.run_with_cache(OTHER)).detach()
    frame = attribute(model, TOKENS, OTHER, metric, "positions")
    assert len(frame) == 8 * len(model.layers)
    for row in frame.query("position in (4, 7)").itertuples():
        point = model.lasting_point(row.layer)
        effect = by_hand(model, OTHER, point, (ALL, row.position), cache[point]) - other
        assert row.effect == pytest.approx(effect.mean().item(), abs=1e-4)


@pytest.mark.parametrize(
    ("architecture", "parts"),
    [("transformer", "heads"), ("stick_gpt", "mlps"), ("latch", "neurons"), ("mamba", "mixers")],
)
def test_the_gradient_gives_the_slope_of_a_partial_patch(architecture, parts):
    model = scrambled(architecture=architecture).requires_grad_(False)
    hook = {"heads": "attn.hook_z", "mlps": "hook_mlp_out", "mixers": "hook_mamba_out"}
    point = model.point(1, hook.get(parts, "latch.hook_detectors"))
    index = (ALL, ALL, 1) if parts in ("heads", "neurons") else ALL
    source = model.run_with_cache(TOKENS)[1][point]

    def moved_by(share):
        def move(x, hook):
            moved = x.clone()
            moved[index] += share * (source - x)[index]
            return moved

        with model.hooks([(point, move)]):
            return metric(*model.run_with_cache(OTHER)).mean().item()

    with torch.no_grad():
        effects = attribute(model, TOKENS, OTHER, metric, parts, "gradient").effect
    estimated = effects[0 if index == ALL else 1]
    assert estimated == pytest.approx((moved_by(0.02) - moved_by(-0.02)) / 0.04, rel=0.03, abs=2e-5)
    assert abs(estimated) > 2e-4


def test_both_methods_agree_where_the_metric_is_linear_and_the_shares_add_up():
    model = scrambled()

    def linear(logits, cache):
        return cache["blocks.0.hook_resid_mid"][:, -1, 0]

    direction = {"parts": "heads", "by_position": True}
    exact, estimated = (
        attribute(model, TOKENS[:1], OTHER[:1], linear, method=method, **direction)
        for method in ("exact", "gradient")
    )
    np.testing.assert_allclose(exact.effect, estimated.effect, atol=1e-6)
    assert exact.query("layer == 1 and position == 7").share.sum() == pytest.approx(1, abs=1e-3)
    assert not exact.query("layer == 2 or position < 7").effect.any()
    assert exact.low.isna().all()  # one game is too few
    assert all(parameter.grad is None for parameter in model.parameters())
    grid = show_attribution({"a": exact.query("position == 7")}).axes[0].images[0].get_array()
    np.testing.assert_allclose(grid.ravel(), exact.query("position == 7").effect)
    with pytest.raises(OthelloError, match="one position"):
        show_attribution(exact)


@pytest.mark.xdist_group("transformer_lens")
def test_the_bundled_gpts_heads_match_transformer_lens():
    pytest.importorskip("transformer_lens")
    model = load_pretrained()
    move = parse_square("e7")
    ours = attribute(model, TOKENS, OTHER, lambda logits, _: logits[:, -1, 1 + move])
    theirs = patch_heads(as_transformer_lens(model), GAMES, OTHER_GAMES, move)
    np.testing.assert_allclose(ours.effect, theirs.flatten(), atol=2e-4)
    assert ours.effect.abs().max() > 0.05


def test_a_hook_point_may_be_named_in_full():
    model = scrambled()
    one = attribute(model, TOKENS, OTHER, metric, "blocks.1.attn.hook_z")
    assert one.effect.tolist() == attribute(model, TOKENS, OTHER, metric).effect[2:].tolist()


def test_padding_is_no_part_of_a_mean():
    model = scrambled()
    tokens = torch.from_numpy(to_xy(GAMES)[0][:, :8])
    tokens[6:, 5:] = 0

    def of_long_games(logits, _):
        return logits[:, -1, 1] * (torch.arange(len(logits)) < 6)

    settings = {"parts": "mlps", "by_position": True}
    mixed = attribute(model, tokens, None, of_long_games, **settings).query("position > 4")
    alone = attribute(model, tokens[:6], None, of_long_games, **settings).query("position > 4")
    np.testing.assert_allclose(2 * mixed.effect, alone.effect, atol=1e-5)


def test_a_users_hooks_and_modules_are_kept():
    model = scrambled()
    silent = torch.zeros(12, 1, 1)  # it counts on the batch's size
    with model.hooks([("blocks.1.hook_attn_out", lambda x, hook: x * silent)]):
        frame = attribute(model, TOKENS, OTHER, metric)
    assert frame.groupby("layer").effect.any().tolist() == [True, False]

    wrapped = wrap_model(Recurrent(), ["gru", "mlp"])
    for method in ("exact", "gradient"):
        frame = attribute(wrapped, TOKENS, OTHER, lambda x, _: x[:, -1, 1], "positions", method)
        last = frame.query("position == 7").effect
        with torch.no_grad():
            whole = (wrapped(TOKENS) - wrapped(OTHER))[:, -1, 1].mean().item()
        assert last.tolist() == pytest.approx([whole] * 2, abs=1e-6)


@pytest.mark.parametrize("n_pairs", [2, 6])
def test_no_share_is_given_of_a_difference_that_may_be_zero(n_pairs):
    signs = torch.tensor([1, -0.9] * n_pairs)
    twice = [torch.repeat_interleave(each[:n_pairs], 2, dim=0) for each in (TOKENS, OTHER)]
    frame = attribute(scrambled(), *twice, lambda logits, _: signs * logits[:, -1, 1])
    assert frame.share.isna().all()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"other_tokens": OTHER[:, :7]}, "of one length"),
        ({"other_tokens": TOKENS}, "the same"),
        ({"tokens": GAMES}, "model.to_tokens"),
        ({"tokens": TOKENS[:1], "other_tokens": None, "metric": len}, "several different"),
        ({"metric": lambda logits, _: logits.mean()}, "one number for each game"),
        ({"metric": lambda _, cache: cache["blocks.0.resid_post"]}, "Did you mean"),
        ({"metric": lambda logits, _: logits[:, -1, 1] / 0}, "NaN or infinity"),
        ({"metric": lambda x, _: x[:, -1].argmax(-1), "method": "gradient"}, "no gradient"),
        ({"parts": "head"}, "give heads, mlps, neurons"),
        ({"parts": "attn.hook_pattern"}, "each game and move"),
        ({"method": "fast"}, "exact or gradient"),
    ],
)
def test_mistakes_are_named(changes, words):
    arguments = {"tokens": TOKENS, "other_tokens": OTHER, "metric": metric} | changes
    with pytest.raises(OthelloError, match=words):
        attribute(scrambled(), **arguments)


@pytest.mark.parametrize(
    ("square", "n_moves", "rules"),
    [("e6", 8, Rules()), ("d4", 30, Rules()), ("b5", 59, Rules()), ("c3", 12, Rules(board_size=6))],
)
def test_a_pair_differs_in_its_square_alone(square, n_moves, rules):
    games, others = game_pairs(square, 10, n_moves, seed=1, rules=rules)
    assert len({game.tobytes() for game in (*games, *others)}) == 20
    for game, other in zip(games, others, strict=True):
        boards = [Board.from_moves(each, rules) for each in (game, other)]
        mover = Board.from_moves(game[: n_moves - 1], rules).to_play
        (differing,) = np.flatnonzero(np.subtract(boards[0].cells, boards[1].cells))
        assert differing == parse_square(square)
        assert [board.cells[differing] for board in boards] == [3 - mover, mover]
        assert (game >= 0).sum() == n_moves
        assert game[n_moves - 1] == other[n_moves - 1]


def test_pairs_are_seeded_and_too_many_are_refused():
    assert np.array_equal(game_pairs(44, 12, 8)[0], GAMES)
    assert not np.array_equal(game_pairs(44, 12, 8, seed=1)[0], GAMES)
    with pytest.raises(OthelloError, match="only 0 pairs"):
        game_pairs("a1", 1, n_moves=4)


@pytest.mark.parametrize(
    "form", [{"bias": True}, {"architecture": "stick_gpt"}, {"architecture": "reformer"}]
)
def test_a_heads_contribution_is_what_its_removal_takes_away(form):
    model = scrambled(**form)
    tokens = torch.from_numpy(to_xy(generate_games(2))[0])
    probe = Probe(16, 3)
    torch.nn.init.normal_(probe.weight)
    whole = probe_contributions(model, tokens, probe, layer=2)
    by_head = probe_contributions(model, tokens, probe, layer=2, by_head=True)
    torch.testing.assert_close(sum(by_head.values()), sum(whole.values()), atol=1e-3, rtol=1e-4)

    with model.hooks(
        [("blocks.1.attn.hook_z", lambda z, hook: z.index_fill(2, torch.tensor(1), 0))]
    ):
        without = probe_contributions(model, tokens, probe, layer=2)["attn 2"]
    torch.testing.assert_close(
        by_head["attn 2 head 1"], whole["attn 2"] - without, atol=1e-3, rtol=1e-4
    )


def test_logits_split_by_head_too():
    model = scrambled()
    parts = logit_contributions(model, TOKENS, by_head=True)
    assert "attn 1 head 0" in parts
    torch.testing.assert_close(
        sum(parts.values())[..., 0], model(TOKENS)[..., 1], atol=1e-4, rtol=0
    )
    with pytest.raises(OthelloError, match="no attention heads"):
        logit_contributions(scrambled(architecture="mamba"), TOKENS, by_head=True)
