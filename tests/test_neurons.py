"""Neurons' rules, on a model in which they were planted."""

import numpy as np
import pytest
import torch
from torch import nn

import analyze
from models import load_pretrained, wrap_model
from models.neurons import neuron_sets
from othello import Board, OthelloError, generate_games, parse_square, replay, to_array, unpack
from probing import probe_model, study_neurons
from probing.analyses.neurons.lines import all_lines
from probing.analyses.neurons.rules import board_features
from probing.analyses.neurons.study import NeuronStudy
from tests.helpers import flags, read_json, refusal, scrambled


class Planted(nn.Module):
    """Neuron 0 is one flanking line and 1 is either of two facts. 2 is noise, and 3 is dead but
    for a huge value at move 1, as a transformer's can be."""

    def __init__(self):
        super().__init__()
        self.neurons = nn.Identity()

    def forward(self, tokens):
        boards = torch.from_numpy(replay(tokens.numpy() - 1).boards)[:, : tokens.shape[1]]

        def has(name, state):
            return boards[..., parse_square(name)] == state

        line = has("c1", 0) & has("d2", 2) & has("e3", 1)
        either = has("a1", 1) | (has("h8", 2) & has("g5", 1))
        noise = (tokens.cumsum(dim=1) * 7919 % 101) / 101
        sink = 0 * noise + 1e5 * (torch.arange(tokens.shape[1]) == 0)
        x = self.neurons(torch.stack([3.0 * line, 1.0 * either, noise, sink], dim=-1))
        return x[..., :1] * (torch.arange(65) == 1 + parse_square("c1"))


@pytest.fixture(scope="module")
def planted():
    return study_neurons(wrap_model(Planted(), ["neurons"]), generate_games(300), hook="neurons")


def test_planted_rules_are_found_and_noise_has_none(planted):
    line, either, noise = sorted(planted.neurons, key=lambda each: each["name"])
    assert (line["rule"], line["line"]) == ("c1 empty, d2 yours, e3 mine", "c1 to e3")
    assert (either["rule"], either["line"]) == ("a1 mine; or h8 yours, g5 mine", None)
    assert [line["r2"], line["rule_r2"], either["rule_r2"]] == pytest.approx([1, 1, 1])
    assert max(noise["r2"], noise["rule_r2"]) < 0.05
    assert (planted.summary["n_explained"], planted.summary["n_lines"]) == (2, 1)
    assert (planted.untrained, planted.summary["n_left_out"]) == (None, 1)


def test_the_top_positions_are_those_of_the_rule(planted):
    details = planted.details(0)
    assert [details["mean_board"][x][square] for x, square in ((0, 2), (2, 11), (1, 20))] == [1] * 3
    assert all(11 in Board.from_moves(each["moves"]).flips(2) for each in details["top"])
    with pytest.raises(OthelloError, match="named '3'"):
        planted.details(3)


def test_holding_a_neuron_at_its_mean_costs_only_if_the_model_uses_it(planted):
    games = generate_games(100, seed=5)
    intact, *held = (planted._play_without(each, games)["loss"] for each in ([], [0], [1]))
    assert held[0] > intact == held[1]


def test_the_lines_together_are_the_legal_moves():
    games = generate_games(20)
    states, features = replay(games), board_features(games).reshape(-1, 320)
    found = np.zeros((len(features), 64), bool)
    for line in all_lines():
        found[:, line.move] |= line.holds(features)
    no_pass = (states.to_play == 3 - states.mover).ravel()
    assert (found == unpack(states.legal).reshape(-1, 64))[no_pass].all()


@pytest.mark.parametrize("form", [{}, {"norm": "layer"}, {"architecture": "reformer"}], ids=str)
def test_a_neurons_weights_are_those_that_it_reads_and_writes_with(form):
    model = scrambled(**form)
    (neurons,), block = neuron_sets(model, 2), model.blocks[1]
    mid, post = torch.randn(50, 16), torch.zeros(50, 16)
    width = block.mlp.up.in_features
    spread = (
        mid[:, :width].std(1, correction=0)
        if "norm" in form
        else mid[:, :width].norm(dim=1) / width**0.5
    )
    read = block.mlp.up(block.ln2(mid[:, :width])) - block.mlp.up(block.ln2(0 * mid[:, :width]))
    torch.testing.assert_close(mid @ neurons.reads(3) / spread, read[:, 3], atol=1e-3, rtol=0)
    post[:, -width:] = 100 * block.mlp.out.weight[:, 3]
    written = model.ln_final(post[0]) - model.ln_final(0 * post[0])
    assert torch.cosine_similarity(written, neurons.writes(3), dim=0) > 0.9999


def test_the_bundled_latchs_detectors_follow_lines_and_read_their_squares():
    model, games = load_pretrained(name="latch"), generate_games(150, seed=3)
    probe = probe_model(model, games, layer=1, probe_steps=100).probe
    study = type(study_neurons(scrambled(), games[:30]))(neuron_sets(model)[0], games, probe, 0, 60)
    assert study.summary["n_lines"] > 15 > 2 > study.untrained.summary["n_lines"]
    best = next(x for x in study.neurons if x["rule"].count(",") == 2 and "not" not in x["rule"])
    _, yours, mine = (parse_square(part[:2]) for part in best["rule"].split(", "))
    reads = study.details(best["name"])["weights"]["reads_mine"]
    assert (np.argmin(reads), np.argmax(reads)) == (yours, mine)


def test_a_gate_detector_is_set_against_the_board_before_its_move():
    model = scrambled(architecture="latch")
    gates, tokens = neuron_sets(model)[1], torch.from_numpy(to_array(["f5d6c3"])[:, :5] + 1).long()
    activations, _, owners = gates.read(tokens)
    assert owners.tolist() == [[43, 18, -1, -1, -1]]
    state = model.run_with_cache(tokens)[1][model.point(1)][0, 1]
    neuron = 32 * 18 + (k := int(activations[0, 1].argmax()))
    assert gates.name(neuron) == f"c3.{k}"
    wanted = state @ gates.reads(neuron) + model.blocks[0].latch.b[19, k]
    torch.testing.assert_close(activations[0, 1, k], wanted)
    values = torch.full((64 * 32,), torch.nan).index_fill(0, torch.tensor(neuron), 7)
    assert gates.replaced(torch.zeros(1, 5, 32), tokens, values).nonzero().tolist() == [[0, 2, k]]


def test_the_command_saves_and_refuses(probed):
    analyze.main(["neurons", *flags(load_dir=probed, n_games=30, neuron=5)])
    (row,) = read_json(probed / "results/neurons.json")["results"]
    assert (row["layer"], len(row["ablation"]["random"]), len(row["probe_files"])) == (2, 5, 1)
    assert [(each["name"], len(each["weights"])) for each in row["details"]] == [("5", 5)]
    analyze.main(["report", *flags(load_dir=probed)])
    assert "match a true flanking line" in (probed / "report.html").read_text()
    assert "layers are 0 to 2" in refusal(analyze, "neurons", load_dir=probed, layer=3)
    with pytest.raises(OthelloError, match="mamba has no MLP neurons"):
        study_neurons(scrambled(architecture="mamba"), generate_games(30))
    with pytest.raises(OthelloError, match="give more games"):
        study_neurons(
            scrambled(architecture="latch"), generate_games(30), hook="latch.hook_detectors"
        )


def test_a_wrong_name_is_refused_before_any_rule_is_fitted(finished_run, monkeypatch):
    monkeypatch.setattr("probing.analyses.neurons.study.fit_rules", None)
    assert "'999': they are 0 to" in refusal(analyze, "neurons", load_dir=finished_run, neuron=999)
    (neurons,) = neuron_sets(wrap_model(Planted(), ["neurons"]), hook="neurons")
    with pytest.raises(OthelloError, match="that vary is named '3'"):
        NeuronStudy(neurons, generate_games(25), None, 0, wanted=["3"])
