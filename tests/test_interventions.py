"""Cases, edits, their scores and saliency, against the readable board and plain hooks."""

import json
import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.linear_model import LinearRegression

import analyze
import prepare_data
from models import load_model
from models.hooks import residual_name
from models.last_move import LastMove
from models.runs import Run
from othello import (
    EMPTY,
    Board,
    OthelloError,
    generate_games,
    replay,
    to_array,
    to_transcript,
    unpack,
)
from othello.engine.board import other
from othello.engine.notation import CENTRE, to_squares
from probing import AnalysisConfig, load_probe
from probing.activations import residuals
from probing.analyses.interventions import editor
from probing.analyses.interventions.calibration import calibrate
from probing.analyses.interventions.case_file import read_cases
from probing.analyses.interventions.cases import Cases, arbitrary_cases, reachable_cases
from probing.analyses.interventions.config import Plan
from probing.analyses.interventions.edits import DESCENT_STEPS, descend
from probing.analyses.interventions.play_on import play_on
from probing.analyses.interventions.regression import fit_regression
from probing.analyses.interventions.trial import Trial, score_plans, top_n_error
from probing.analyses.saliency.latent import latent_saliency
from probing.dump import Dump
from probing.games import held_out_games
from probing.probes import Probe
from probing.subject import Subject
from tests.helpers import ARCHITECTURES, contents, flags, read_json, refusal, scrambled

FEW = {"n_calibration": 8, "scale": [0.3, 1.0]}
PASSING = "d3c3b3b2f5a3a1c1"  # Black must now pass


def edited_board(moves, square, edit):
    *earlier, last = to_squares(moves)
    before = Board.from_moves(earlier)
    cells = list(before.play(last).cells)
    cells[square] = other(cells[square]) if edit == "flip" else EMPTY
    return Board(tuple(cells), other(before.to_play))


def random_probe(seed, hidden=0, width=16):
    torch.manual_seed(seed)
    probe = Probe(width, 3, hidden).requires_grad_(False)
    probe.weight.normal_()
    return probe


def hooked_logits(model, moves, edits):
    """One game at a time, with an ordinary hook at each layer."""

    def at_last_move(edit):
        return lambda x, hook: torch.cat([x[:, :-1], edit(x[:, -1])[:, None]], dim=1)

    hooks = [(residual_name(layer), at_last_move(edit)) for layer, edit in edits.items()]
    with torch.no_grad():
        return model.run_with_hooks(torch.tensor([to_squares(moves)]) + 1, hooks)[0, -1]


def adding(probe, moves, square, edit, scale):
    mover = Board.from_moves(to_squares(moves)[:-1]).to_play
    present = 2 if Board.from_moves(moves).cells[square] == mover else 1
    wanted = 3 - present if edit == "flip" else 0
    direction = probe.weight[:, square, wanted] - probe.weight[:, square, present]
    return lambda x: x + scale * x.norm() * direction / direction.norm()


@pytest.mark.parametrize("edit", ["flip", "erase"])
def test_generated_cases_change_the_legal_moves_as_the_board_says(edit):
    cases = arbitrary_cases(generate_games(150, seed=2), edit)
    assert len(cases) > 130
    assert cases.lengths.min() <= 4 < 56 <= cases.lengths.max()
    for moves, square, legal in zip(cases.games, cases.squares, cases.edited_legal, strict=True):
        expected = edited_board(moves, square, edit).legal_moves()
        assert np.flatnonzero(unpack(legal)).tolist() == expected
        assert square not in CENTRE
        assert [] != expected != Board.from_moves(moves).legal_moves()


@pytest.mark.parametrize("edit", ["flip", "erase"])
def test_edits_at_a_pass(edit):
    discs = np.flatnonzero(Board.from_moves(PASSING).cells)
    cases = Cases(to_array([PASSING] * len(discs)), discs, edit)
    boards = [edited_board(PASSING, square, edit) for square in discs]
    assert {board.to_play for board in boards} == {1, 2}
    for board, legal in zip(boards, unpack(cases.edited_legal), strict=True):
        assert np.flatnonzero(legal).tolist() == board.legal_moves()


def test_a_legal_game_reaches_each_reachable_board():
    cases, witnesses = reachable_cases(generate_games(60, seed=3))
    assert len(cases) > 50
    assert cases.lengths.min() <= 15 < 50 <= cases.lengths.max()
    for moves, square, witness in zip(cases.games, cases.squares, witnesses, strict=True):
        assert Board.from_moves(witness) == edited_board(moves, square, "flip")


def test_lis_cases_are_as_published(records):
    cases = read_cases(records / "intervention_benchmark.pkl")
    assert (len(cases), cases.lengths.min(), cases.lengths.max()) == (1001, 5, 30)
    changes = np.bitwise_count(cases.edited_legal ^ cases.positions.legal)
    assert changes.mean() == pytest.approx(2.118, abs=5e-4)


CASE = {"history": [37, 43, 18], "pos_int": 37, "ori_color": 2.0}


@pytest.mark.parametrize(
    "content",
    [
        *(pickle.dumps([CASE, CASE], protocol) for protocol in (0, 2, 4)),
        json.dumps([CASE, {"history": "f5 d6 c3", "pos_int": "F5"}]).encode("utf-16"),
        json.dumps(
            [{"history": ["37", "43", "c3"], "pos_int": "37", "ori_color": "2"}] * 2
        ).encode(),
        f"{json.dumps(CASE)}\r\n{json.dumps(CASE)}\r\n".encode("utf-8-sig"),
    ],
)
def test_forms_of_a_case_file(tmp_path, content):
    (tmp_path / "cases").write_bytes(content)
    cases = read_cases(tmp_path / "cases")
    assert list(map(to_transcript, cases.games)) == ["f5d6c3"] * 2
    assert cases.squares.tolist() == [37, 37]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (CASE | {"pos_int": 0}, "case 2: there is no disc on a1"),
        (CASE | {"pos_int": 37.5}, "case 2: 37.5 is not a square"),
        (CASE | {"pos_int": True}, "case 2: True is not a square"),
        (CASE | {"ori_color": 0.0}, "the disc on f5 is black"),
        (CASE | {"ori_color": "dark"}, "must be 2 for black or 0 for white, not dark"),
        (CASE | {"ori_color": False}, "must be 2 for black or 0 for white, not False"),
        (CASE | {"history": [37, 37]}, "case 2: move 2: f5 is illegal"),
        (CASE | {"history": []}, "has 0 moves"),
        ({"history": [37]}, "case 2: expected a list of cases"),
        (CASE | {"history": np.arange(3)}, "could run code"),
    ],
)
def test_bad_case_files(tmp_path, entry, message):
    (tmp_path / "cases.pkl").write_bytes(pickle.dumps([CASE, entry]))
    with pytest.raises(OthelloError, match=f"cases.pkl.*{message}"):
        read_cases(tmp_path / "cases.pkl")


def test_top_n_error_by_sets():
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(50, 65, generator=generator)
    legal = (logits[:, 1:] + torch.randn(50, 64, generator=generator) > 2).numpy()
    for row, moves, error in zip(logits, legal, top_n_error(logits, legal), strict=True):
        chosen = set(row[1:].topk(moves.sum()).indices.tolist())
        assert error == len(chosen ^ set(np.flatnonzero(moves)))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("edit", ["flip", "erase"])
def test_batched_edits_equal_hooks_on_one_game_at_a_time(architecture, edit):
    model = scrambled(architecture=architecture, n_layers=3, bias=True, norm="layer")
    probes = {i: random_probe(i, width=model.config.d_model) for i in range(len(model.blocks) + 1)}
    cases = arbitrary_cases(generate_games(5), edit)
    trial = Trial(model, probes, cases)
    for span in ((0, 2), (1, 2, 3), (), (2,), (0, 1)):  # each must leave no trace for the next
        layers = tuple(layer for layer in span if layer in probes)
        expected = [
            hooked_logits(
                model, moves, {i: adding(probes[i], moves, at, edit, 0.4) for i in layers}
            )
            for moves, at in zip(cases.games, cases.squares, strict=True)
        ]
        found = trial.edited(Plan("add", layers, 0.4)).logits
        torch.testing.assert_close(found, torch.stack(expected), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("hidden", [0, 24])
def test_descent_follows_lis_loss_for_each_case_alone(hidden):
    probe = random_probe(0, hidden)
    x, squares, wanted = torch.randn(3, 16), torch.tensor([5, 37, 63]), torch.tensor([0, 1, 2])
    found = descend(x, probe, squares, wanted, 0.5)
    for i in range(3):
        board, weights = probe(x[i]).argmax(dim=-1), torch.full((64,), 0.2)
        board[squares[i]], weights[squares[i]] = wanted[i], 1
        moved = x[i].clone().requires_grad_()
        optimizer = torch.optim.Adam([moved], 0.5 * x[i].norm().item() / 4 / DESCENT_STEPS)
        for _ in range(DESCENT_STEPS):
            optimizer.zero_grad()
            (weights * F.cross_entropy(probe(moved), board, reduction="none")).sum().backward()
            optimizer.step()
        torch.testing.assert_close(found[i], moved.detach(), atol=1e-3, rtol=0)


def test_the_regression_edit_is_scikit_learns_difference():
    model, games = scrambled(), generate_games(150, seed=4)
    boards = replay(games).boards.reshape(-1, 64)
    x, real = residuals(model, games, [2])[2].flatten(0, 1).double().numpy(), boards[:, 0] >= 0
    theirs = LinearRegression().fit(np.hstack([boards == 1, boards == 2])[real] * 1.0, x[real])
    by_state = np.stack([np.zeros((64, 16)), *theirs.coef_.T.reshape(2, 64, 16)])
    fitted, model.unembed = fit_regression(model, games, [2]), lambda x: x
    flips = Cases(to_array(["f5d6c3"] * 2), np.array([27, 37]), "flip")  # one is in the centre
    for cases in (flips, arbitrary_cases(games[:5], "erase")):
        trial = Trial(model, fitted, cases)
        change = trial.edited(Plan("regression", (2,), 1.5)).logits - trial.unedited()
        expected = by_state[cases.wanted, cases.squares] - by_state[cases.present, cases.squares]
        assert change.numpy() == pytest.approx(1.5 * expected, abs=1e-4)
    with pytest.raises(OthelloError, match="takes the result of fit_regression"):
        Trial(model, {2: random_probe(0)}, flips).edited(Plan("regression", (2,), 1.0))


@pytest.mark.parametrize("edit", ["flip", "erase"])
def test_games_go_on_legally_from_the_edited_board(edit):
    cases = arbitrary_cases(generate_games(40, seed=8), edit)
    later = play_on(cases, 16)
    assert len(cases) > len(later.cases) >= (cases.lengths <= 35).sum()
    for start, at, game, legal in zip(
        later.cases.games, later.cases.squares, *later[1:], strict=True
    ):
        board, moves = edited_board(start, at, edit), to_squares(game)
        assert moves[:-16] == to_squares(start)
        for move in moves[-16:]:
            board = board.play(move)
        assert np.flatnonzero(legal).tolist() == board.legal_moves() != []


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_playing_on_edits_once_and_the_latch_keeps_the_edit(architecture):
    model = scrambled(architecture=architecture)
    probe = random_probe(0, width=model.config.d_model)
    cases, games, _ = play_on(arbitrary_cases(generate_games(4), "flip"), 2)
    trial = Trial(model, {1: probe}, cases, games)
    found = trial.edited(Plan("add", (1,), 0.6)).logits
    point = "blocks.0.latch.hook_state" if architecture == "latch" else residual_name(1)
    for start, at, game, logits in zip(cases.games, cases.squares, games, found, strict=True):

        def edit(x, hook, change=adding(probe, start, at, "flip", 0.6)):  # noqa: B008
            x[0, -3] = change(x[0, -3])

        with torch.no_grad():
            expected = model.run_with_hooks(torch.tensor([to_squares(game)]) + 1, [(point, edit)])
        torch.testing.assert_close(logits, expected[0, -1], atol=1e-4, rtol=1e-4)
    assert not torch.allclose(found, trial.unedited(), atol=1e-3)


def test_edits_inside_a_block_of_hooks_heed_them():
    model, probe = scrambled(), random_probe(0)
    cases = arbitrary_cases(generate_games(3), "flip")
    with model.hooks([("blocks.1.attn.hook_z", lambda z, hook: 0 * z)]):
        found = Trial(model, {1: probe}, cases).edited(Plan("add", (1,), 0.4)).logits
        expected = [
            hooked_logits(model, moves, {1: adding(probe, moves, at, "flip", 0.4)})
            for moves, at in zip(cases.games, cases.squares, strict=True)
        ]
    torch.testing.assert_close(found, torch.stack(expected), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("has_copy", [True, False])
def test_the_probes_games_are_found_again_and_kept_out_of_any_folder(probed, tmp_path, has_copy):
    if not has_copy:  # as in the first release
        (probed / "probes/games.npy").unlink()
    prepare_data.main(flags(data_dir=tmp_path / "larger", n_games=4000, val_fraction=0.1))
    subject = Subject(AnalysisConfig(load_dir=probed, data_dir=tmp_path / "larger"))
    fitted = subject.probed_games[0]
    assert np.array_equal(fitted, Dump(probed / "data_probing").games()[:40])
    every, apart = (
        {*map(to_transcript, subject.games(999, unprobed=but).games)} for but in (False, True)
    )
    assert every - apart == {*map(to_transcript, fitted)}


def test_the_random_control_is_as_long_as_the_edit(monkeypatch):
    model, cases = scrambled(), arbitrary_cases(generate_games(6), "flip")
    trial, clean = Trial(model, {2: random_probe(0)}, cases), LastMove(model, cases.games)
    monkeypatch.setattr(model, "unembed", lambda x: x)
    outcome = trial.edited(Plan("gradient", (2,), 0.5))
    random = trial.randomised(outcome, torch.Generator().manual_seed(0))
    real, control = outcome.logits - clean.activations[2], random - clean.activations[2]
    torch.testing.assert_close(control.norm(dim=1), real.norm(dim=1))
    assert F.cosine_similarity(control, real).abs().max() < 0.9


def test_calibration_picks_the_lowest_error():
    model, probes = scrambled(), {layer: random_probe(layer) for layer in (1, 2)}
    cases = arbitrary_cases(generate_games(140), "flip")
    plans = [Plan("add", span, size) for span in ((1,), (2,), (1, 2)) for size in (0.1, 2.0)]
    errors = score_plans(model, probes, cases, plans).edited.mean(axis=1)
    found = calibrate(model, probes, cases, "add", (0.1, 2.0))
    assert (found.best, found.error) == (plans[errors.argmin()], pytest.approx(errors.min()))
    assert found.by_layer == [plans[errors[:2].argmin()], plans[2 + errors[2:4].argmin()]]


def test_saliency_by_hooks():
    model, probe = scrambled(), random_probe(0)
    found = latent_saliency(model, {1: probe}, Plan("add", (1,), 0.7), PASSING, "e3")
    before = hooked_logits(model, PASSING, {}).softmax(dim=0)[21]
    falls = {
        at: before
        - hooked_logits(model, PASSING, {1: adding(probe, PASSING, at, "flip", 0.7)}).softmax(0)[21]
        for at in np.flatnonzero(Board.from_moves(PASSING).cells)
    }
    mean = sum(falls.values()) / len(falls)
    assert found["saliency"] == [
        pytest.approx(float(falls[at] - mean), abs=1e-6) if at in falls else None
        for at in range(64)
    ]
    assert (found["move"], found["is_legal"]) == ("e3", True)


def test_reported_errors_are_those_of_the_saved_probes(probed, tmp_path):
    cases = arbitrary_cases(generate_games(12, seed=5), "flip")
    pairs = list(zip(cases.games, cases.squares.tolist(), strict=True))
    entries = [{"history": to_transcript(moves), "pos_int": at} for moves, at in pairs]
    (tmp_path / "a.json").write_text(json.dumps(entries))
    analyze.main(
        ["intervene", *flags(load_dir=probed, cases=tmp_path / "a.json", method="add", **FEW)]
    )
    model = load_model(probed)
    rows = read_json(probed / "results/interventions.json")["results"]
    assert [row["edit"] for row in rows] == ["flip", "erase"]
    for row in rows:
        for name, layers in (("error", row["layers"]), ("null_error", [])):
            errors = []
            for moves, at in pairs:
                how = moves, at, row["edit"], row["scale"]
                logits = hooked_logits(
                    model, moves, {i: adding(load_probe(probed, i), *how) for i in layers}
                )
                if legal := edited_board(moves, at, row["edit"]).legal_moves():
                    errors.append(len({*logits[1:].topk(len(legal)).indices.tolist()} ^ {*legal}))
            assert (row[name], row["n_cases"]) == (pytest.approx(np.mean(errors)), len(errors))


def test_calibration_scoring_and_probes_share_no_game(probed, monkeypatch):
    given = {}

    def spy(module, name):
        real = getattr(module, name)

        def record(model, probes, batches, *rest):
            cases = batches.cases
            given.setdefault(name, []).extend(map(to_transcript, cases.games[cases.lengths > 9]))
            return real(model, probes, batches, *rest)

        monkeypatch.setattr(module, name, record)

    spy(editor, "calibrate")
    spy(editor, "run_plans")
    settings = FEW | {"n_calibration": 60, "n_cases": 60, "method": "add", "seed": 3}
    analyze.main(["intervene", *flags(load_dir=probed, **settings)])
    fitted = map(to_transcript, held_out_games(Run(probed), 40).games)
    openings = [{game[:20] for game in games} for games in (*given.values(), fitted)]
    assert min(map(len, openings)) >= 40
    assert len(set.union(*openings)) == sum(map(len, openings))


def test_a_rerun_replaces_only_its_own_rows(probed):
    def rows(**values):
        analyze.main(["intervene", *flags(load_dir=probed, n_cases=10, **FEW | values)])
        return read_json(probed / "results/interventions.json")["results"]

    first = rows()
    assert len(first) == 6
    again = rows(edit="flip", method="gradient")
    assert sorted(map(json.dumps, again)) == sorted(map(json.dumps, first))
    *kept, other_scale = rows(edit="erase", method="add", scale=0.05)
    assert (kept, other_scale["scale"]) == (again, 0.05)


def test_rows_that_play_on_stand_beside_the_others(probed, drawing):
    shared = FEW | {"load_dir": probed, "n_cases": 10, "edit": "erase", "method": "regression"}
    for moves in ([0], [2, 4], [2]):
        analyze.main(["intervene", *flags(**shared, play_on=moves)])
    rows = read_json(probed / "results/interventions.json")["results"]
    assert [(row["play_on"], "unedited_error" in row) for row in rows] == [
        (0, True),
        (4, False),
        (2, False),
    ]
    assert (probed / "figures/error_playing_on.png").exists()


@pytest.mark.parametrize(
    ("command", "values", "message"),
    [
        ("saliency", {"moves": "f5d6a1"}, "move 3: a1 is illegal: it flips no disc for Black"),
        ("saliency", {"moves": "f5d9"}, "'d9' is not a square"),
        ("saliency", {"moves": "f5d6c5f6e7f4g5e6e3"}, "the game is over after move 9"),
        ("saliency", {"moves": "f5", "move": "d4"}, "--move d4 is occupied"),
        ("saliency", {}, "give --moves"),
        ("intervene", {"step": 0}, "train_probe.py --stream --probe linear --step 0"),
        ("intervene", {"probe": "mlp"}, "has no mlp mine_yours probes"),
        ("intervene", {"play_on": 59}, "lower --play_on"),
        ("intervene", {"play_on": 10**20}, "lower --play_on"),
        ("intervene", {"layer": 7}, "layers are 0 to 2"),
        ("intervene", {"cases": "nowhere.pkl"}, "no such file"),
    ],
)
def test_mistakes_change_nothing(probed, command, values, message):
    before = contents(probed)
    assert message in refusal(analyze, command, load_dir=probed, **values)
    assert contents(probed) == before
