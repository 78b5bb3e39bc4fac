"""The probe's penalty, the methods' variants, and the controls that an edit is judged against."""

import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.linear_model import LinearRegression

import analyze
from models import load_model, load_pretrained
from othello import Board, generate_games, replay, to_array, to_transcript, to_xy
from othello.engine.notation import CENTRE, to_squares
from othello.engine.rules import Rules
from probing import load_probe
from probing.analyses.interventions.calibration import calibrate
from probing.analyses.interventions.cases import Cases, arbitrary_cases
from probing.analyses.interventions.config import CONTROLS, InterveneConfig
from probing.analyses.interventions.controls import LogitEdit, wrong_discs
from probing.analyses.interventions.edits import DESCENT_STEPS, descend_plainly
from probing.analyses.interventions.regression import Regression, fit_logit_regression
from probing.analyses.interventions.saved_probes import open_editors
from probing.analyses.interventions.tables import comparison_entry
from probing.analyses.interventions.trial import mean_errors
from probing.analyses.interventions.verdict import LACKS_CONTROLS, findings, verdict
from probing.config import ProbeConfig
from probing.fit import fit_probes
from probing.positions import StreamedPositions
from probing.subject import Subject
from probing.upgrade import upgrade
from tests.helpers import Given, flags, read_json, scrambled
from tests.test_interventions import adding, edited_board, hooked_logits, random_probe


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_a_probe_uses_a_quiet_channel_only_if_it_needs_it(scale):
    """Channel 1 is quiet and is the only source of one target. Channel 2 is quiet and needless."""
    torch.manual_seed(0)
    x = torch.randn(20_000, 8)
    labels = (x[:, :2] + 0.1 * torch.randn(20_000, 2) > 0).long()
    x[:, 1] *= 3e-3
    x[:, 2] = 3e-3 * (x[:, 0] + 0.3 * x[:, 2])
    source = Given(scale * x, mine_yours=labels[:, :1], parity=labels[:, 1:])
    probes = fit_probes(source, ProbeConfig(probe_batch_size=256))
    direction = probes[0, "mine_yours", "linear"].weight[:, 0, 1]
    assert direction[0].abs() > 0.9 * direction.norm()
    batch = next(source.checking())
    predicted = probes[0, "parity", "linear"].predict(batch.activations[0])
    assert (predicted == batch.labels["parity"]).float().mean() > 0.93


def test_the_papers_methods_edit_the_latch_through_a_default_probe():
    model = load_pretrained(name="latch")
    source = StreamedPositions(model, generate_games(400, seed=11), [1], ["mine_yours"], 400, 0)
    config = ProbeConfig()
    (probe,) = fit_probes(source, config).values()
    for edit, method, variant, most in (
        ("flip", "add", None, 0.2),
        ("flip", "gradient", "plain_descent", 0.5),
        ("erase", "add", "new_state_only", 0.5),
    ):
        calibration = arbitrary_cases(generate_games(120, seed=12), edit)
        scored = arbitrary_cases(generate_games(120, seed=13), edit)
        plan = calibrate(model, {1: probe}, calibration, method, (0.2, 0.35)).best
        assert plan.variant == variant
        assert mean_errors(model, {1: probe}, scored, [plan])[0] <= most


@pytest.mark.parametrize("hidden", [0, 24])
def test_plain_descent_takes_equal_steps_down_lis_loss(hidden):
    probe = random_probe(0, hidden)
    x = torch.randn(2, 16)
    squares = torch.tensor([5, 37])
    wanted = torch.tensor([0, 2])
    found = descend_plainly(x, probe, squares, wanted, 0.3)
    for i in range(2):
        board = probe(x[i]).argmax(dim=-1)
        board[squares[i]] = wanted[i]
        weights = torch.full((64,), 0.2)
        weights[squares[i]] = 1
        moved = x[i].clone().requires_grad_()
        for _ in range(DESCENT_STEPS):
            loss = weights @ F.cross_entropy(probe(moved), board, reduction="none")
            (gradient,) = torch.autograd.grad(loss, moved)
            moved = moved - 0.3 * x[i].norm() / DESCENT_STEPS * gradient / gradient.norm()
        torch.testing.assert_close(found[i], moved.detach(), atol=1e-3, rtol=0)


def test_the_wrong_disc_is_another_disc_and_avoids_the_centre_where_it_can():
    games = to_array(["f5", *["f5d6c3d3"] * 40])
    squares = wrong_discs(Cases(games, np.full(41, 37), "flip")).squares
    assert squares[0] in CENTRE
    assert set(squares[1:]) == set(to_squares("d6c3d3"))


def test_the_logit_edit_follows_the_disc_when_the_sides_swap():
    weight = torch.zeros(65, 64, 3)
    weight[5, 37] = torch.tensor([0.0, 1.0, 10.0])
    edit = LogitEdit(Regression(weight), 2.0)
    cases = Cases(to_array(["f5"] * 3), np.full(3, 37), "erase")
    logits = edit.apply(torch.zeros(3, 65), cases, to_array(["f5", "f5d6", "f5d6c3"]))
    assert logits[:, 5].tolist() == [-20, -2, -20]


def test_logits_of_minus_infinity_do_not_spoil_the_logit_edit():
    model = scrambled()
    unembed = model.unembed
    model.unembed = lambda x: unembed(x).index_fill(-1, torch.tensor([0]), -torch.inf)
    assert fit_logit_regression(model, generate_games(20)).weight.isfinite().all()


def test_the_saved_controls_equal_hooks_and_scikit_learn(probed, tmp_path):
    cases = arbitrary_cases(generate_games(14, seed=5), "flip")
    entries = [
        {"history": to_transcript(moves), "pos_int": square}
        for moves, square in zip(cases.games, cases.squares.tolist(), strict=True)
    ]
    (tmp_path / "a.json").write_text(json.dumps(entries))
    settings = {"cases": tmp_path / "a.json", "edit": "flip", "method": "add", "n_calibration": 8}
    analyze.main(["intervene", *flags(load_dir=probed, scale=1, **settings)])
    (row,) = read_json(probed / "results/interventions.json")["results"]

    model = load_model(probed)
    games, _ = Subject(InterveneConfig(load_dir=probed)).probed_games
    boards = replay(games).boards.reshape(-1, 64)
    is_real = boards[:, 0] >= 0
    logits = model(torch.from_numpy(to_xy(games)[0])).detach().flatten(0, 1).double().numpy()
    indicators = np.hstack([boards == 1, boards == 2]) * 1.0
    fitted = LinearRegression().fit(indicators[is_real], logits[is_real]).coef_

    errors = {"wrong_disc_error": [], "logit_edit_error": []}
    for moves, square, wrong in zip(
        cases.games, cases.squares, wrong_discs(cases).squares, strict=True
    ):
        edits = {i: adding(load_probe(probed, i), moves, wrong, "flip", 1) for i in row["layers"]}
        last_mover = Board.from_moves(to_squares(moves)[:-1]).to_play
        to_mine = torch.from_numpy(fitted[:, square] - fitted[:, 64 + square])
        sign = 1 if Board.from_moves(moves).cells[square] == last_mover else -1
        shift = sign * row["logit_edit_scale"] * to_mine
        legal = edited_board(moves, square, "flip").legal_moves()
        for name, edited in (
            ("wrong_disc_error", hooked_logits(model, moves, edits)),
            ("logit_edit_error", hooked_logits(model, moves, {}) + shift),
        ):
            errors[name].append(len({*edited[1:].topk(len(legal)).indices.tolist()} ^ {*legal}))
    for name, expected in errors.items():
        assert row[name] == pytest.approx(np.mean(expected))
        assert row["intervals"][name][0] < row[name] < row["intervals"][name][1]
    assert row["gain"] == pytest.approx(min(row[name] for name in CONTROLS) - row["error"])


@pytest.fixture
def row():
    """An edit that is far better than no edit, and no better than an edit of the logits."""
    errors = {"error": 1.0, "null_error": 2.0, "random_error": 2.5, "unedited_error": 0.5}
    errors |= {"wrong_disc_error": 2.8, "logit_edit_error": 1.05, "gain": 0.05}
    data = {"kind": "random", "n_games": 52, "overlap_with_training": 0}
    return {
        **errors,
        "intervals": {name: [error - 0.1, error + 0.1] for name, error in errors.items()},
        "strongest_control": "logit_edit_error",
        **{"edit": "flip", "method": "add", "layers": [1], "scale": 0.2},
        **{"cases": "arbitrary", "n_cases": 36, "file": None, "data": data, "by_layer": []},
        "calibration": {"n_games": 15, "n_cases": 14, "error": 0.9},
        "settings": {"layers": [1], "scales": [0.2], "n_calibration": 200},
    }


def test_the_verdict_is_against_the_strongest_control(row):
    assert "not clearly further than an edit of the logits alone" in verdict([row])
    row["intervals"]["gain"] = [0.01, 0.09]
    assert "clearly further than any control" in verdict([row])
    assert "does not clearly move" in verdict([row | {"n_cases": 3}])


def test_the_comparison_gives_every_control_and_the_games_that_did_calibrate(row):
    entry = comparison_entry(row)
    assert "52 games, 15 of them to calibrate" in entry.text["protocol"]
    assert {*CONTROLS, "unedited_error", "error_low", "gain_high"} <= entry.figures.keys()


def test_an_older_row_says_which_controls_it_lacks(row):
    for name in ("wrong_disc_error", "logit_edit_error", "gain"):
        del row[name], row["intervals"][name]
    del row["strongest_control"], row["calibration"]["n_games"]
    row = upgrade("interventions", row)
    assert LACKS_CONTROLS in findings([row])[0]
    assert comparison_entry(row).doubt == LACKS_CONTROLS
    assert "200" not in comparison_entry(row).text["protocol"]


def test_a_model_given_under_other_rules_is_edited_under_those_of_its_games(probed):
    config = InterveneConfig(load_dir=probed)
    other_rules = Rules("no_middle_flip")
    subject = Subject(config, load_model(probed).under(other_rules))
    editor = open_editors(subject, config, ["add"])["add"]
    assert list(editor.probes) == [1, 2]
    assert subject.games(5).rules == editor.model.rules != other_rules
