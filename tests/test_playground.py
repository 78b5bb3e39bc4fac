"""The playground: its API against the engine and the model, and its page in Chromium."""

import json
import shutil
import threading
from contextlib import closing, contextmanager
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from playwright.sync_api import expect
from werkzeug.serving import BaseWSGIServer

import analyze
import train_probe
from models import LanguageModel, ModelConfig, load_model, wrap_model
from othello import (
    BLACK,
    Board,
    Rules,
    generate_games,
    parse_square,
    to_array,
    to_transcript,
    unpack,
)
from othello.engine.notation import NAMES, to_squares
from probing import load_probe, probe_model
from probing.analyses.interventions.cases import Cases
from probing.analyses.interventions.config import VARIANTS, CalibrationConfig, Plan
from probing.analyses.interventions.saved_probes import open_editors
from probing.analyses.interventions.trial import Trial, top_n_error
from probing.playground.config import PlayConfig
from probing.playground.server import listen, make_app, make_playground_server
from probing.playground.session import Session
from probing.subject import Subject
from tests.chromium import chromium, discs, game_with_a_pass, marked
from tests.helpers import ROOT, Recurrent, contents, flags, read_json, refusal

pytestmark = pytest.mark.xdist_group("playground")  # they share one server

OPENING = "f5d6c3d3c4f4"
METHODS = "add", "gradient", "regression"


@contextmanager
def client_of(run, model=None, **settings):
    with closing(Session(PlayConfig(load_dir=run, device="cpu", **settings), model)) as session:
        yield make_app(session).test_client()


def ask(client, moves, name="position", **keys):
    response = client.post(f"/api/{name}", json={"moves": moves, **keys})
    assert response.status_code == 200, response.json
    return response.json


def refused(client, moves, name="position", **keys):
    response = client.post(f"/api/{name}", json={"moves": moves, **keys})
    assert response.status_code == 400
    return response.json["error"]


def square_probabilities(logits):
    return logits.detach().softmax(dim=-1)[1:].numpy()


def prefer(run, method, variant=None):
    """Give a method the lowest calibration error, and the highest error on the scored cases."""
    file = run / "results/interventions.json"
    content = read_json(file)
    for row in content["results"]:
        is_preferred = row["method"] == method
        row["calibration"]["error"] = 1 if is_preferred else 2
        row["error"] = 9 if is_preferred else 0
        row["variant"] = variant if is_preferred else None
    file.write_text(json.dumps(content))
    row = next(row for row in content["results"] if row["method"] == method)
    return Plan(method, tuple(row["layers"]), row["scale"], variant)


@pytest.fixture(scope="module")
def edited_run(probed_run, tmp_path_factory):
    run = shutil.copytree(probed_run, tmp_path_factory.mktemp("playground") / "<b>run")
    few = flags(n_cases=4, n_calibration=4, scale=0.6, edit="flip", method=list(METHODS), layer=1)
    analyze.main(["intervene", "--load_dir", str(run), *few])
    prefer(run, "add")
    return run


@pytest.fixture(scope="module")
def session(edited_run):
    with closing(Session(PlayConfig(load_dir=edited_run, device="cpu"))) as session:
        yield session


@pytest.fixture
def client(session):
    return make_app(session).test_client()


def test_a_position_is_the_engines_the_models_and_the_probes(client, edited_run):
    model = load_model(edited_run)
    moves, before_pass = game_with_a_pass()
    for length in 1, before_pass, before_pass + 1, 59:
        answer = ask(client, to_transcript(moves[:length]))
        board = Board.from_moves(moves[:length])
        assert Board.from_diagram(answer["board"]).cells == board.cells
        assert answer["legal"] == board.legal_moves()
        assert answer["to_play"] in repr(board).lower()
        assert (answer["passes"] > 0) == (length >= before_pass)
        logits, cache = model.run_with_cache(model.to_tokens(moves[:length]))
        expected = square_probabilities(logits[0, -1])
        np.testing.assert_allclose(answer["probabilities"], expected, atol=1e-6)
        assert (answer["why_illegal"] is None) == (expected.argmax() in board.legal_moves())
        for layer in model.layers:
            read = load_probe(edited_run, layer).predict(cache[model.point(layer)][0, -1])
            assert answer["probed"][str(layer)] == read.tolist()


def test_the_model_says_nothing_before_the_first_move_or_after_the_60th(client):
    whole_game = to_transcript(game_with_a_pass()[0])
    for moves, legal in ("", Board().legal_moves()), (whole_game, []):
        answer = ask(client, moves)
        assert (answer["legal"], answer["has_prediction"], answer["probed"]) == (legal, False, {})
        assert answer["top_move"] is None
        assert "1 to 59" in refused(client, moves, flips=["d5"])


def test_a_flip_is_interventions_edit_with_the_lowest_calibration_error(edited_run, tmp_path):
    run = shutil.copytree(edited_run, tmp_path / "run")
    config = CalibrationConfig(load_dir=run, device="cpu")
    editor = open_editors(Subject(config), config, ["add"])["add"]
    case = Cases(to_array([OPENING]), np.array([parse_square("d6")]), "flip")
    with client_of(run) as client:
        for method, variant in [*((method, None) for method in METHODS), *VARIANTS.items()]:
            plan = prefer(run, method, variant)
            answer = ask(client, OPENING, flips=["d6"])
            assert answer["checkpoint"]["edit"]["method"] == method
            trial = Trial(editor.model, editor.through(method), case)
            logits = trial.edited(plan).logits
            expected = square_probabilities(logits[0])
            np.testing.assert_allclose(answer["probabilities"], expected, atol=1e-6)
            assert answer["probabilities"] != answer["before"]["probabilities"]
            legal = unpack(case.edited_legal)
            assert answer["legal"] == np.flatnonzero(legal).tolist() != answer["before"]["legal"]
            assert answer["top_n_error"] == top_n_error(logits, legal)[0]
            assert answer["null_error"] == top_n_error(trial.unedited(), legal)[0]


def test_flips_add_up_and_reach_later_probes_and_heads(client, edited_run):
    model = load_model(edited_run)
    config = CalibrationConfig(load_dir=edited_run, device="cpu")
    weight = Subject(config).probe(1).weight
    # White has just moved, so a black disc is class 1 and a white disc is class 2.
    black, white = parse_square("c4"), parse_square("f4")
    to_white = F.normalize(weight[:, black, 2] - weight[:, black, 1], dim=0)
    to_black = F.normalize(weight[:, white, 1] - weight[:, white, 2], dim=0)

    def flip_both(x, hook):
        x[0, -1] += 0.6 * x[0, -1].norm() * (to_white + to_black)

    with torch.no_grad(), model.hooks([(model.point(1), flip_both)]):
        logits, cache = model.run_with_cache(model.to_tokens(OPENING))
    cells = list(Board.from_moves(OPENING).cells)
    cells[black], cells[white] = cells[white], cells[black]
    expected = square_probabilities(logits[0, -1])
    for flips in ["c4", "f4"], ["F4", "c4"]:
        answer = ask(client, OPENING, flips=flips)
        np.testing.assert_allclose(answer["probabilities"], expected, atol=1e-6)
        assert answer["legal"] == Board(tuple(cells)).legal_moves()
        read = load_probe(edited_run, 2).predict(cache[model.point(2)][0, -1])
        assert answer["probed"]["2"] == read.tolist()
    weights = ask(client, OPENING, "attention", flips=["c4", "f4"], layer=2)["weights"]
    np.testing.assert_allclose(weights, cache["blocks.1.attn.hook_pattern"][0, :, -1], atol=1e-4)


def test_saliency_is_the_centred_fall_in_probability_under_each_flip(client):
    found = ask(client, OPENING, "saliency", move="f3")["saliency"]
    squares = np.flatnonzero(Board.from_moves(OPENING).cells)
    after = [ask(client, OPENING, flips=[NAMES[disc]])["probabilities"] for disc in squares]
    falls = -np.array(after)[:, parse_square("f3")]
    np.testing.assert_allclose([found[disc] for disc in squares], falls - falls.mean(), atol=1e-6)
    assert "not an empty square" in refused(client, OPENING, "saliency", move="f5")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('{"moves": "f5a1"}', "move 2: a1 is illegal"),
        ('{"moves": "f5z9"}', "move 2: 'z9' is not a move"),
        ('{"moves": "f5", "flips": ["a1"]}', "a1 is empty"),
        ('{"moves": "f5", "flips": ["d5", "D5"]}', "twice"),
        ('{"moves": "f5", "flips": "d5"}', "must be a list"),
        ('{"moves": "f5", "flips": [35]}', "must be text"),
        ('{"moves": "f5", "flip": ["d5"]}', "unknown key"),
        ('{"moves": "f5", "step": 5}', "no checkpoint at step 5"),
        ('{"moves": "f5", "step": true}', "whole number"),
        ('{"moves": null}', "must be text"),
        ("{}", 'needs "moves"'),
        ("[]", "must be an object"),
        (b"\xff\xfe\xfd", "not JSON"),
        pytest.param("[" * 4000, "not JSON", id="nested"),
        pytest.param(json.dumps({"moves": "f5" * 61}), "at most 60", id="long"),
        pytest.param(json.dumps({"moves": "f5" * 10**5}), "too large", id="oversized"),
    ],
)
def test_a_mistake_gets_400_and_a_message(client, body, message):
    response = client.post("/api/position", data=body)
    assert response.status_code == 400
    assert message in response.json["error"]


def test_it_serves_only_its_own_files_and_only_to_its_own_host(client):
    assert "<b>run" not in client.get("/").text
    for path in "/", "/board.js", "/static/main.js":
        assert client.get(path, headers={"Host": "127.0.0.1:8060"}).status_code == 200
        assert client.get(path, headers={"Host": "other.invalid"}).status_code == 400
    asked = client.post("/api/position", json={"moves": ""}, headers={"Host": "other.invalid"})
    assert asked.status_code == 400
    for path in "/run.json", "/static/../server.py", "/static/%2e%2e/server.py", "/viewer.js":
        assert client.get(path).status_code == 404


def test_without_probes_play_works_and_new_probes_are_noticed(run_dir):
    with client_of(run_dir) as client:
        answer = ask(client, OPENING)
        assert (answer["probed"], answer["legal"]) == ({}, Board.from_moves(OPENING).legal_moves())
        assert "--stream" in answer["checkpoint"]["probe_command"]
        assert answer["checkpoint"]["probe_command"] in refused(client, OPENING, flips=["d5"])

        few = flags(load_dir=run_dir, total_games=20, probe_steps=2, target="mine_yours", layer=2)
        train_probe.main(["--stream", *few])
        files = contents(run_dir)
        assert not ask(client, OPENING, flips=["d5"])["checkpoint"]["edit"]["is_saved"]
        assert contents(run_dir) == files

        earlier = ask(client, OPENING, step=4)
        assert earlier["probabilities"] != answer["probabilities"]
        assert "--total_games=20" in earlier["checkpoint"]["probe_command"]

        weights = "checkpoints/step_{}/model.safetensors"
        shutil.copy(run_dir / weights.format(4), run_dir / weights.format(12))
        retrained = ask(client, OPENING)
        assert (retrained["probabilities"], retrained["probed"]) == (earlier["probabilities"], {})


def test_an_earlier_releases_probes_give_an_edit_that_is_calibrated_afresh():
    with client_of(ROOT / "tests/fixtures/format_1/studied") as client:
        answer = ask(client, OPENING, flips=["d5"])
        assert answer["checkpoint"]["edit"]["is_saved"] is False
        assert answer["probabilities"] != answer["before"]["probabilities"]


@pytest.mark.parametrize("kind", ["latch", "wrapped"])
def test_other_models_and_rules(kind, tmp_path):
    if kind == "wrapped":
        model = wrap_model(Recurrent(), ["gru"])
    else:
        rules = Rules("delete_flanked", 6)
        model = LanguageModel(ModelConfig(architecture=kind, d_model=32), rules=rules).eval()
    games = generate_games(15, rules=model.rules)
    probe_model(model, games, probe_steps=2).save(tmp_path / "run")
    moves = to_squares(games[0])
    case = Cases(to_array([moves[:9]]), np.array([moves[8]]), "flip", model.rules)
    with client_of(tmp_path / "run", model if kind == "wrapped" else None) as client:
        answer = ask(client, to_transcript(moves[:9]), flips=[NAMES[moves[8]]])
        assert answer["legal"] == np.flatnonzero(unpack(case.edited_legal)).tolist()
        expected = square_probabilities(model(model.to_tokens(moves[:9]))[0, -1])
        np.testing.assert_allclose(answer["before"]["probabilities"], expected, atol=1e-6)
        assert ask(client, to_transcript(moves))["legal"] == []
        assert "no attention" in refused(client, to_transcript(moves[:9]), "attention")


def test_the_command_prints_its_address_and_refuses_a_busy_port(edited_run, monkeypatch, capsys):
    bound = []
    monkeypatch.setattr(
        BaseWSGIServer, "serve_forever", lambda server: bound.append(server.socket.getsockname())
    )
    analyze.main(["play", *flags(load_dir=edited_run, port=0, browser=False, device="cpu")])
    ((host, port),) = bound
    assert host == "127.0.0.1"
    assert f"http://127.0.0.1:{port}/" in capsys.readouterr().out
    with listen(0) as taken:
        assert "is in use" in refusal(analyze, "play", port=taken.getsockname()[1])
    assert "0 to 65535" in refusal(analyze, "play", port=65536)


@pytest.fixture(scope="module")
def tab(session):
    with listen(0) as listener, chromium() as browser:
        server = make_playground_server(session, listener)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.port}"
        yield browser.new_page(base_url=address, viewport={"width": 390, "height": 800})
        server.shutdown()


@pytest.fixture
def page(tab):
    trouble = []
    tab.on("pageerror", lambda error: trouble.append(error))
    yield tab
    assert trouble == []


def settle(page):
    page.wait_for_selector("main[aria-busy=false]")


def press(page, name, board="real"):
    page.locator(f"#{board}-board [data-square={name}]").press("Enter")
    settle(page)


def test_the_address_holds_the_position_and_the_flips(page, client):
    page.goto("/?moves=f5d6&flips=d5")
    settle(page)
    real, flipped = page.locator("#real-board"), page.locator("#flip-board")
    assert discs(real) == Board.from_moves("f5d6").cells
    press(page, "f5", "probe")
    assert page.url.endswith("/?moves=f5d6&flips=d5,f5")
    answer = ask(client, "f5d6", flips=["d5", "f5"])
    assert marked(flipped, "legal") == answer["legal"]
    shown = [int(text or 0) / 100 for text in flipped.locator(".square").all_text_contents()]
    assert shown == pytest.approx(answer["probabilities"], abs=0.0051)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    press(page, "a1")
    expect(page.get_by_role("alert")).to_contain_text("a1 is illegal")
    assert page.url.endswith("/?moves=f5d6&flips=d5,f5")
    press(page, "c3")
    expect(page.get_by_role("alert")).to_contain_text("flips were dropped")
    page.go_back()
    expect(page.locator("#flip-result")).to_contain_text("Flipping d5 and f5")
    page.get_by_role("button", name="Undo d5").press("Enter")
    expect(page.locator("#flip-result")).to_contain_text("Flipping f5")

    page.goto("/?moves=f5d6&flips=a1")
    settle(page)
    expect(page.get_by_role("alert")).to_contain_text("a1 is empty")
    assert discs(real) == Board.from_moves("f5d6").cells


def test_quick_clicks_all_count_and_a_late_answer_is_dropped(page):
    page.goto("/")
    settle(page)
    real = page.locator("#real-board")
    click = "(board, names) => names.map(n => board.querySelector(`[data-square=${n}]`).click())"
    real.evaluate(click, ["f5", "d6", "h8", "c3", "d3"])
    settle(page)
    assert discs(real) == Board.from_moves("f5d6c3d3").cells

    held = []
    page.route("**/api/position", lambda route: held.append(route), times=1)
    with page.expect_request("**/api/position"):
        real.evaluate(click, ["c4"])
    page.go_back()
    held[0].continue_()
    expect(page.locator("#turn")).to_contain_text("Move 3:")
    assert discs(real) == Board.from_moves("f5d6c3").cells
    assert page.url.endswith("/?moves=f5d6c3")


def test_a_pass_the_end_and_the_models_own_moves(page, client):
    moves, before_pass = game_with_a_pass()
    page.goto("/")
    page.get_by_label("Transcript").fill(" ".join(NAMES[move].upper() for move in moves))
    page.keyboard.press("Enter")
    expect(page.locator("#turn")).to_contain_text("The game is over")
    page.locator("#move").fill(str(before_pass))
    expect(page.locator("#turn")).to_contain_text("has no move and passes")

    answers = [ask(client, to_transcript(moves[:length])) for length in range(1, 40)]
    illegal = next(answer for answer in answers if answer["why_illegal"])
    page.goto(f"/?moves={illegal['moves']}")
    settle(page)
    page.get_by_role("button", name="Model's move").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text(illegal["why_illegal"])
    assert marked(page.locator("#real-board"), "top.illegal") == [illegal["top_move"]]
    assert page.url.endswith(illegal["moves"])

    legal = next(answer for answer in answers[1:] if not answer["why_illegal"])
    page.goto(f"/?moves={legal['moves'][:-2]}&you={legal['mover']}")
    settle(page)
    press(page, legal["moves"][-2:])
    assert f"moves={legal['moves']}{NAMES[legal['top_move']]}" in page.url


def open_at(page, query):
    page.goto(f"/?{query}")
    settle(page)


def use(page, name):
    page.get_by_role("button", name=name, exact=True).press("Enter")
    settle(page)


def load(page, transcript):
    page.get_by_label("Transcript").fill(transcript)
    page.keyboard.press("Enter")
    settle(page)


def in_address(page, key):
    return dict(parse_qsl(urlsplit(page.url).query)).get(key, "")


def test_a_layer_that_a_checkpoint_lacks_is_given_up_with_a_word(page, client):
    step, layers = next(
        (step, layers)
        for step in (4, 8)
        if (layers := ask(client, OPENING, step=step)["checkpoint"]["probed_layers"])
    )
    lacking = next(layer for layer in (0, 1, 2) if layer not in layers)
    open_at(page, f"moves={OPENING}&layer={lacking}")
    page.locator("#step").select_option(str(step))
    expect(page.get_by_role("alert")).to_contain_text(f"no probe of layer {lacking}")
    assert in_address(page, "layer") == ""


def test_show_me_a_flip_keeps_a_finished_game_and_the_focus(page):
    game = to_transcript(game_with_a_pass()[0])
    open_at(page, f"moves={game}")
    use(page, "Show me a flip")
    assert in_address(page, "moves") + in_address(page, "later") == game
    assert in_address(page, "flips")
    assert page.evaluate("document.activeElement.closest('.card')?.id") == "flip"


def test_the_model_takes_its_turn_and_the_game_is_kept(page, client):
    open_at(page, f"moves={OPENING}&you=black")
    use(page, "Previous move")
    assert (in_address(page, "moves"), in_address(page, "later")) == ("f5d6c3d3", "c4f4")
    use(page, "Next move")
    assert in_address(page, "moves") == OPENING
    use(page, "Random game")
    assert Board.from_moves(in_address(page, "moves")).to_play == BLACK

    game = game_with_a_pass()[0]
    answers = (ask(client, to_transcript(game[:length])) for length in range(1, 40))
    answer = next(each for each in answers if not each["why_illegal"])
    replied = answer["moves"] + NAMES[answer["top_move"]]
    open_at(page, f"moves={answer['moves']}&you={answer['mover']}")
    assert in_address(page, "moves").startswith(replied)
    load(page, answer["moves"])
    assert in_address(page, "moves").startswith(replied)

    open_at(page, "moves=f5d6c3&later=d3c4&flips=d5&you=black")
    press(page, "d5")
    assert page.url.endswith("/?moves=f5d6c3&later=d3c4&you=black")


def test_a_pasted_game_is_read_as_the_importer_reads_it(page, client):
    moves, before_pass = game_with_a_pass()
    for word in "--", "PA", "pass":
        words = [NAMES[move] for move in moves[: before_pass + 2]]
        words.insert(before_pass, word)
        assert ask(client, " ".join(words))["moves"] == to_transcript(moves[: before_pass + 2])
    open_at(page, f"moves={OPENING}")
    load(page, "1. f5 d6 2. c3")
    assert (in_address(page, "moves"), in_address(page, "later")) == ("f5d6c3", "d3c4f4")


def test_saliency_is_asked_again_once_the_server_is_back(page):
    open_at(page, f"moves={OPENING}")
    page.route("**/api/saliency", lambda route: route.abort(), times=1)
    press(page, "f3", "saliency")
    expect(page.locator("#saliency-result")).to_contain_text("try again")
    press(page, "f3", "saliency")
    expect(page.locator("#saliency-result")).to_contain_text("f3")
    expect(page.locator("#saliency-result")).not_to_contain_text("try again")
    press(page, "f5", "saliency")
    expect(page.get_by_role("alert")).to_contain_text("f5 is not empty")
    assert in_address(page, "explain") == "f3"


def test_on_a_phone_a_message_leaves_the_board_clear_and_can_be_closed(page):
    open_at(page, f"moves={OPENING}")
    for edge in "start", "end":
        page.locator("#real-board").evaluate(f"board => board.scrollIntoView({{block: '{edge}'}})")
        page.locator("#real-board [data-square=a1]").evaluate("square => square.click()")
        expect(page.get_by_role("alert")).to_contain_text("a1 is illegal")
        board, box = (page.locator(each).bounding_box() for each in ("#real-board", ".message"))
        assert box["y"] >= board["y"] + board["height"] or box["y"] + box["height"] <= board["y"]
        page.get_by_label("Close the message").click()
        expect(page.locator("#message")).to_be_empty()


def test_a_double_click_plays_and_does_not_flip(page):
    open_at(page, "moves=f5d6")
    page.locator("#real-board [data-square=c3]").dblclick()
    settle(page)
    assert page.url.endswith("/?moves=f5d6c3")


def test_the_head_menu_forgets_a_position_that_was_left(page):
    open_at(page, "moves=f5")
    expect(page.locator("#head")).to_contain_text("f5")
    use(page, "New game")
    expect(page.locator("#head")).not_to_contain_text("f5")
