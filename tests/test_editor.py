"""`load_editor`, and the editor of a study in memory."""

import json

import numpy as np
import pytest
import torch

import analyze
import prepare_data
from models import load_model, load_pretrained
from othello import Board, OthelloError, generate_games, parse_square, to_array
from probing import load_editor, load_probe, probe_activations, probe_model
from probing.analyses.interventions import chosen
from probing.analyses.interventions.cases import Cases
from probing.analyses.interventions.config import Plan
from probing.analyses.interventions.trial import Trial
from tests.helpers import contents, flags, read_json, scrambled

MOVES = "f5d6c3d3c4f4f6"
GAMES = generate_games(40, seed=5)


def test_a_runs_editor_makes_its_best_saved_edit(probed):
    analyze.main(
        ["intervene", *flags(load_dir=probed, n_cases=12, n_calibration=8, scale=[0.3, 1])]
    )
    rows = read_json(probed / "results/interventions.json")["results"]
    before = contents(probed)
    editor, model = load_editor(probed), load_model(probed)
    probes = {layer: load_probe(probed, layer) for layer in (1, 2)}
    for edit in ("flip", "erase"):
        arbitrary = [row for row in rows if row["edit"] == edit and row["cases"] == "arbitrary"]
        best = min(arbitrary, key=lambda row: row["calibration"]["error"])
        case = Cases(to_array([MOVES]), np.array([parse_square("d5")]), edit)
        expected = Trial(model, probes, case).edited(Plan.of(best)).logits[0]
        for squares in (["d5"], "D5", 35, np.array([35]), torch.tensor(35), {"d5"}):
            torch.testing.assert_close(getattr(editor, edit)(MOVES, squares), expected)
        scores = editor.scores(edit)
        assert scores.value[["error", "gain"]].tolist() == [best["error"], best["gain"]]
    torch.testing.assert_close(editor.flip(MOVES, []), model(model.to_tokens(MOVES))[0, -1])
    assert load_editor(probed, method="gradient").chosen().plan.method == "gradient"
    assert contents(probed) == before


def test_a_small_calibration_or_one_on_other_games_does_not_displace_the_runs_own(probed, tmp_path):
    greedy = tmp_path / "greedy"
    prepare_data.main(flags(data_dir=greedy, policy="greedy", n_games=80, val_fraction=0.5))
    few = {"load_dir": probed, "edit": "flip", "method": "add", "n_cases": 12}
    analyze.main(["intervene", *flags(**few, n_calibration=8, scale=0.3)])
    assert not load_editor(probed, data_dir=greedy, method="add").chosen().is_saved
    analyze.main(["intervene", *flags(**few, n_calibration=2, scale=0.4)])
    analyze.main(["intervene", *flags(**few, n_calibration=9, scale=0.5, data_dir=greedy)])
    file = probed / "results/interventions.json"
    saved = read_json(file)
    for row in saved["results"]:
        row["calibration"]["error"] = 1 - row["scale"]
    file.write_text(json.dumps(saved))
    for data_dir, scale, words in ((None, 0.3, "random"), (greedy, 0.5, "greedy")):
        editor = load_editor(probed, data_dir=data_dir)
        assert editor.chosen().plan.scale == scale
        assert words in editor.scores().cases["error"]


def test_the_latch_plays_on_the_edited_board():
    study = probe_model(
        load_pretrained(name="latch"), generate_games(300, 1), layer=1, probe_steps=30
    )
    editor = study.editor(method="regression")
    board = Board.from_moves(MOVES)
    for edit, squares in (("flip", ["e4"]), ("flip", ["e4", "c4"]), ("erase", ["c4"])):
        cells = list(board.cells)
        for square in map(parse_square, squares):
            cells[square] = 3 - cells[square] if edit == "flip" else 0
        legal = Board(tuple(cells), board.to_play).legal_moves()
        likeliest = getattr(editor, edit)(MOVES, squares)[1:].topk(len(legal)).indices
        assert sorted(likeliest.tolist()) == legal != board.legal_moves()
    assert editor.scores().low["gain"] > 0


def test_an_edit_is_scored_on_games_that_chose_nothing(monkeypatch, capsys):
    study = probe_model(scrambled(), GAMES[:20], probe_steps=2)
    used = {}

    def spy(name, real):
        def method(self, first, cases, *rest):
            used[name] = {game.tobytes() for game in cases.games}
            return real(self, first, cases, *rest)

        monkeypatch.setattr(chosen.Editor, name, method)

    spy("calibrate", chosen.Editor.calibrate)
    spy("score", chosen.Editor.score)
    editor = study.editor(GAMES, method="add")
    assert used["calibrate"].isdisjoint(used["score"])
    assert 16 < len(used["calibrate"] | used["score"]) <= 24
    assert editor.chosen().scores["n_cases"] == len(used["score"])
    notices = capsys.readouterr().err
    assert "Leaving out 16 games" in notices
    assert "does not clearly beat its strongest control" in notices


def test_mistakes_are_named(probed):
    editor = load_editor(probed, method="add")
    for moves, squares, words in (
        (MOVES, "a1", "a1 is empty"),
        (MOVES, "d5 d5", "twice"),
        (MOVES, None, "names or numbers"),
        (MOVES, "z9", "not a square"),
        ("f5f5", "f5", "illegal"),
        ("", "d5", "1 to 59"),
    ):
        with pytest.raises(OthelloError, match=words):
            editor.flip(moves, squares)
    with (
        editor.model.hooks([("blocks.0.hook_resid_post", lambda x, hook: 0 * x)]),
        pytest.raises(OthelloError, match="hooks would change"),
    ):
        editor.erase(MOVES, "d5")
    with pytest.raises(OthelloError, match="method is add or"):
        load_editor(probed, method="nanda")


def test_what_cannot_edit_says_why(finished_run):
    with pytest.raises(OthelloError, match=r"train_probe\.py"):
        load_editor(finished_run)
    quick = {"layer": 1, "probe_steps": 2}
    for settings in ({"target": "black_white"}, {"hook": "mlp.hook_post"}):
        with pytest.raises(OthelloError, match="mine_yours probes of whole layers"):
            probe_model(scrambled(), GAMES, **quick, **settings).editor()
    with pytest.raises(OthelloError, match="no model to edit"):
        probe_activations(np.ones((40, 59, 2)), GAMES, **quick).editor()
