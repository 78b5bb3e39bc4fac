"""The playground on a run that was trained on a mixture of two rule sets."""

import json
import random
import shlex
import shutil
import threading
from contextlib import closing
from fractions import Fraction

import numpy as np
import pytest
import torch
from playwright.sync_api import expect

import analyze
import prepare_data
import train
from models import load_model
from models.last_move import LastMove
from models.runs import Run
from othello import Board, Rules, generate_games, parse_square, to_array, to_transcript
from othello.engine.notation import NAMES, to_squares
from probing.analyses.interventions.cases import Cases
from probing.analyses.interventions.config import Plan
from probing.analyses.interventions.regression import fit_regression
from probing.analyses.interventions.trial import Trial
from probing.analyses.mixture.probe_files import load_mixture_probes
from probing.analyses.mixture.split import split_games
from probing.games import held_out_games
from probing.playground.config import PlayConfig
from probing.playground.mixture import rules_to_show, with_mixture
from probing.playground.position import Position
from probing.playground.server import listen, make_playground_server
from probing.playground.session import Session
from tests.chromium import chromium, discs, marked
from tests.helpers import TINY, flags, read_json
from tests.test_playground import ask, client_of, press, refused, settle, square_probabilities

pytestmark = pytest.mark.xdist_group("playground_mixture")  # they share one run

MIXTURE = Rules.mixture("delete_flanked")
STANDARD, VARIANT = MIXTURE.components
N_GAMES = 60


@pytest.fixture(scope="module")
def mixed_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("playground_mixture")
    data, run = folder / "data", folder / "run"
    prepare_data.main(
        flags(data_dir=data, n_games=200, val_fraction=0.5, mix_with="delete_flanked")
    )
    train.main(flags(data_dir=data, run_dir=run, **TINY))
    few = flags(n_games=N_GAMES, probe_steps=2, probe_batch_size=128, scale=0.6)
    analyze.main(["mixture", "--load_dir", str(run), *few, "--method", "add", "regression"])
    return run


def change_edits(run, change):
    file = run / "results/mixture.json"
    content = read_json(file)
    (row,) = content["results"]
    row["edits"] = change(row["edits"])
    file.write_text(json.dumps(content))


def always_play(monkeypatch, name):
    logits = torch.zeros(1, 65)
    logits[0, 1 + parse_square(name)] = 9
    monkeypatch.setattr(LastMove, "logits", lambda *_: logits)


def game_of_both(mixture):
    """60 moves that are legal under both rule sets, and the exact posterior after each."""
    draw = random.Random(0)
    while True:
        boards = [Board(rules=rules) for rules in mixture.components]
        moves, posterior, odds = [], [0.5], Fraction(1)
        while shared := sorted(set(boards[0].legal_moves()) & set(boards[1].legal_moves())):
            odds *= Fraction(len(boards[1].legal_moves()), len(boards[0].legal_moves()))
            posterior.append(float(odds / (1 + odds)))
            moves.append(draw.choice(shared))
            boards = [board.play(moves[-1]) for board in boards]
        if len(moves) == 60:
            return moves, posterior


def test_the_posterior_is_that_of_the_slow_board_up_to_the_60th_move():
    mixture = Rules.mixture("no_middle_flip")
    moves, expected = game_of_both(mixture)
    side = {"legal": [], "top_move": None}
    for length in 0, 1, 30, 59, 60:
        transcript = to_transcript(moves[:length])
        position = Position(transcript, (), rules_to_show(mixture, transcript, "no_middle_flip"))
        answer = with_mixture(side | {"before": side}, position, mixture)
        assert position.rules.name == "no_middle_flip"
        assert answer["posterior_by_move"]["standard"] == pytest.approx(expected[: length + 1])
        assert answer["posterior"]["no_middle_flip"] == pytest.approx(1 - expected[length])


def test_the_choice_or_the_moves_give_the_board_and_its_probe(mixed_run):
    model = load_model(mixed_run)
    saved = load_mixture_probes(mixed_run)
    with client_of(mixed_run) as client:
        # f5 is one of 4 standard first moves, and one of 16 under delete_flanked.
        assert ask(client, "f5")["posterior"] == {"standard": 0.8, "delete_flanked": 0.2}
        assert ask(client, "f5")["rules"] == "standard"
        for rules, other in (STANDARD, VARIANT), (VARIANT, STANDARD):
            game = to_squares(generate_games(1, rules=rules)[0])
            for moves, chosen in ("f5", rules), (to_transcript(game[:20]), other):
                answer = ask(client, moves, rules=chosen.name)
                board = Board.from_moves(moves, rules)
                assert (answer["rules"], answer["legal"]) == (rules.name, board.legal_moves())
                assert Board.from_diagram(answer["board"]).cells == board.cells
                _, cache = model.run_with_cache(model.to_tokens(moves))
                for layer, probe in saved.probes[rules].items():
                    read = probe.predict(cache[model.point(layer)][0, -1])
                    assert answer["probed"][str(layer)] == read.tolist()

            answer = ask(client, to_transcript(game))
            assert answer["posterior"] == {rules.name: 1, other.name: 0}
            assert list(answer["ruled_out"]) == [other.name]
            scores = answer["checkpoint"]["probe_scores"]
            rows = saved.result["board_probes"]
            (own,) = (row for row in rows if row["games"] == row["probe"] == rules.name)
            assert scores["accuracy"] == {str(saved.result["layer"]): own["accuracy"]}
            assert scores["control_accuracy"] == own["control"]

        reason = refused(client, "b2h1")
        assert "delete_flanked rules, move 2: h1" in reason
        assert "standard rules, move 1: b2" in reason
        assert "standard or delete_flanked" in refused(client, "f5", rules="no_middle_flip")
        assert "at most 60" in refused(client, "f5" * 61)
        assert ask(client, "b2", "saliency")["rules"] == "delete_flanked"
        assert ask(client, "b2", "attention", flips=["b2"])["rules"] == "delete_flanked"


def test_the_top_move_is_judged_under_the_rules_that_are_still_possible(mixed_run, monkeypatch):
    with client_of(mixed_run) as client:
        for moves, rules, top_move, verdict in [
            ("f5", "standard", "f6", "legal"),
            ("f5", "standard", "b7", "legal_under_other"),
            ("f5", "delete_flanked", "b7", "legal"),
            ("f5", "standard", "a1", "illegal"),
            ("f5f6", "standard", "b2", "illegal"),  # f6 has ruled out delete_flanked
        ]:
            always_play(monkeypatch, top_move)
            answer = ask(client, moves, rules=rules)
            assert answer["top_move_verdict"] == answer["before"]["top_move_verdict"] == verdict


def test_a_move_that_a_flip_removes_does_not_pass_as_the_other_rules():
    mixture = Rules.mixture("no_middle_flip")
    position = Position("f5", ["e4"], STANDARD)  # White's f4 flanks e4, under either rule set
    before = {"top_move": parse_square("f4"), "legal": position.board.legal_moves()}
    after = before | {"legal": position.edited_board.legal_moves(), "before": before}
    answer = with_mixture(after, position, mixture)
    assert answer["before"]["top_move_verdict"] == "legal"
    assert answer["top_move_verdict"] == "illegal"


@pytest.mark.parametrize(("method", "index"), [("add", 0), ("regression", 1)])
def test_a_flip_is_the_rule_sets_own_best_calibrated_edit(mixed_run, tmp_path, method, index):
    run = shutil.copytree(mixed_run, tmp_path / "run")
    rules = MIXTURE.components[index]

    def prefer(edits):
        for row in edits:
            is_own = row["probe"] == row["games"] == rules.name
            row["calibration"]["error"] = 1 + (row["method"] != method) if is_own else 0
        return edits

    change_edits(run, prefer)
    saved = load_mixture_probes(run)
    (row,) = (row for row in saved.result["edits"] if row["calibration"]["error"] == 1)
    model = load_model(run).under(rules)
    probes = saved.probes[rules]
    if method == "regression":
        split = split_games(held_out_games(Run.open(run), N_GAMES).with_rules(), MIXTURE)
        probes = fit_regression(model, split.fitting.of(index), list(probes))
    moves = to_squares(generate_games(1, rules=rules)[0])[:9]
    case = Cases(to_array([moves]), np.array(moves[-1:]), "flip", rules)
    expected = square_probabilities(Trial(model, probes, case).edited(Plan.of(row)).logits[0])
    with client_of(run) as client:
        answer = ask(client, to_transcript(moves), flips=[NAMES[moves[-1]]])
    np.testing.assert_allclose(answer["probabilities"], expected, atol=1e-6)
    assert answer["probabilities"] != answer["before"]["probabilities"]
    assert answer["checkpoint"]["edit"]["error"] == row["error"]


def test_without_saved_edits_or_probes_play_works_and_names_the_command(mixed_run, tmp_path):
    run = shutil.copytree(mixed_run, tmp_path / "run")
    change_edits(run, lambda edits: [])
    results = run / "results/mixture.json"
    results.rename(tmp_path / "aside.json")
    with client_of(run) as client:
        answer = ask(client, "b2")
        assert (answer["probed"], answer["posterior"]["delete_flanked"]) == ({}, 1)
        command = answer["checkpoint"]["probe_command"]
        assert shlex.split(command)[1:3] == ["analyze.py", "mixture"]
        assert command in refused(client, "b2", flips=["b2"])

        (tmp_path / "aside.json").rename(results)
        assert not ask(client, "b2", flips=["b2"])["checkpoint"]["edit"]["is_saved"]
        assert ask(client, "b2", step=4)["probed"] == {}


def test_a_data_folder_of_one_rule_set_gives_those_rules_alone(mixed_run, tmp_path):
    prepare_data.main(flags(data_dir=tmp_path / "data", n_games=20, rules="delete_flanked"))
    with client_of(mixed_run, data_dir=tmp_path / "data") as client:
        answer = ask(client, "f5")
        assert answer["legal"] == Board.from_moves("f5", VARIANT).legal_moves()
        assert "posterior" not in answer
        assert "train_probe" in answer["checkpoint"]["probe_command"]
        assert refused(client, "f5f6").startswith("move 2: f6 is illegal")
        assert "must be delete_flanked" in refused(client, "f5", rules="standard")


@pytest.fixture
def page(mixed_run):
    config = PlayConfig(load_dir=mixed_run, device="cpu")
    with listen(0) as listener, closing(Session(config)) as session, chromium() as browser:
        server = make_playground_server(session, listener)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.port}"
        page = browser.new_page(base_url=address, viewport={"width": 390, "height": 800})
        trouble = []
        page.on("pageerror", lambda error: trouble.append(error))
        yield page
        server.shutdown()
    assert trouble == []


def test_the_page_names_its_rules_and_shows_the_posterior(page, monkeypatch):
    always_play(monkeypatch, "b7")
    real = page.locator("#real-board")
    page.goto("/?moves=f5")
    settle(page)
    expect(page.locator("#real .shown-rules")).to_have_text("standard rules")
    expect(page.locator("#posterior-standard")).to_have_text("80%")
    expect(page.get_by_role("img", name="from 50% at the start to 80% now")).to_be_visible()
    expect(page.locator("#verdict")).to_contain_text("legal only under delete_flanked rules")
    assert (marked(real, "top.under-other"), marked(real, "illegal")) == ([parse_square("b7")], [])
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    page.get_by_label("Drawn and played under").select_option("delete_flanked")
    settle(page)
    assert page.url.endswith("/?moves=f5&rules=delete_flanked")
    assert discs(real) == Board.from_moves("f5", VARIANT).cells

    page.go_back()
    expect(page.locator("#real .shown-rules")).to_have_text("standard rules")
    press(page, "b7")
    expect(page.get_by_role("alert")).to_contain_text("the board has switched")
    expect(page.locator("#rules-choice")).to_contain_text("standard rules are ruled out at move 2")
    expect(page.locator("#rules option[value=standard]")).to_have_attribute("disabled", "")
    assert page.url.endswith("/?moves=f5b7&rules=delete_flanked")
    assert discs(real) == Board.from_moves("f5b7", VARIANT).cells
