"""Targets, studies in memory and analyses of a user's own."""

import re
import shutil
from dataclasses import dataclass

import numpy as np
import pytest
import torch

import analyze
import reproduce
import train_probe
from models import load_model, load_pretrained, wrap_model
from models.runs import Run
from othello import EMPTY, Board, OthelloError, generate_games, replay, to_xy, unpack
from othello.engine.symmetry import transform
from probing import Analysis, AnalysisConfig, define_target, load_probe, probe_model, register
from probing.dump import Dump
from probing.report.run_report import RunReport
from probing.targets import TARGETS
from tests.helpers import ROOT, TINY, Recurrent, findings, flags, python, read_json, scrambled

GAMES = generate_games(40, seed=5)


def test_frontier_and_to_play_against_the_board():
    games = generate_games(25, seed=2)
    states = replay(games)
    frontier, to_play = (TARGETS[name].labels(states) for name in ("frontier", "to_play"))
    passes = 0
    for game, discs, sides in zip(games, frontier, to_play, strict=True):
        board = Board()
        for i, move in enumerate(game[game >= 0][:59]):
            before, board = board, board.play(int(move))
            empty = [divmod(square, 8) for square in range(64) if board.cells[square] == EMPTY]
            gaps = [min(max(abs(x // 8 - r), abs(x % 8 - c)) for r, c in empty) for x in range(64)]
            assert discs[i].tolist() == [gap == 1 for gap in gaps]
            assert sides[i].tolist() == [0 if board.is_over() else board.to_play]
            passes += before.to_play == board.to_play
    assert passes


def test_a_study_in_memory_equals_the_scripts(dumped):
    settings = {"target": "mine_yours", "probe_steps": 20}
    saved = train_probe.run(
        train_probe.TrainProbeConfig.load(load_dir=dumped, stream=True, total_games=50, **settings)
    )
    found = probe_model(load_model(dumped), Dump(dumped / "data_probing").games(), **settings)

    def scores(results):
        rows = {(row["weights"], row["layer"]): row["by_game"] for row in results["probes"]}
        return rows, [results[key]["mine_yours"]["by_game"] for key in ("transcript", "baselines")]

    assert scores(found.results) == scores(saved)
    assert set(found.controls) == {
        "neighbourhood",
        "transcript",
        "untrained",
        "most_common",
        "shuffled",
    }


@pytest.mark.parametrize(
    ("classes", "function", "shape"),
    [
        (("empty", "taken"), lambda states: unpack(states.mine | states.yours), (64, 2)),
        (range(300), lambda states: 4 * unpack(states.mine).sum(axis=-1), (1, 300)),
        (("empty", "mine", "yours"), lambda states: states.boards[..., [0, 7, 56, 63]], (4, 3)),
    ],
)
def test_a_target_of_any_shape_is_scored_saved_and_reported(classes, function, shape, tmp_path):
    model, target = scrambled(), define_target("custom", classes, function)
    found = probe_model(model, GAMES, target, hook="mlp.hook_post", probe_steps=20)
    run = found.save(tmp_path / "run")
    probe = load_probe(run, found.layer, "custom", hook="mlp.hook_post")
    assert probe.weight.shape == (model.config.d_mlp, *shape)

    x = torch.from_numpy(to_xy(GAMES[32:])[0])
    neurons = model.run_with_cache(x)[1][f"blocks.{found.layer - 1}.mlp.hook_post"]
    labels = np.asarray(function(replay(GAMES[32:]))).reshape(8, 59, -1)
    right = probe(neurons).argmax(dim=-1).numpy() == labels
    assert found.cell_accuracy == pytest.approx(right[x > 0].mean())

    del TARGETS["custom"]  # the report needs no definition
    analyze.main(["report", *flags(load_dir=run)])
    assert f"{found.scores.get('f1', found.cell_accuracy):.1%}" in (run / "report.html").read_text()


def test_the_bundled_gpt_knows_occupied_squares_and_so_does_the_transcript():
    taken = define_target("taken", ("no", "yes"), lambda states: unpack(states.mine | states.yours))
    found = probe_model(load_pretrained(), generate_games(150), taken, 1, probe_steps=100)
    assert 0.97 < found.cell_accuracy <= found.controls["transcript"]["cell_accuracy"]
    assert "clearly behind" in found.verdict


def test_two_meanings_of_one_name_are_not_mixed(tmp_path):
    model = scrambled()
    for layer, part in enumerate(("legal", "flipped"), start=1):
        target = define_target("mine", ("no", "yes"), lambda x, part=part: unpack(getattr(x, part)))
        probe_model(model, GAMES, target, layer, probe_steps=1).save(tmp_path)
    assert {row["layer"] for row in read_json(tmp_path / "results/probes.json")["probes"]} == {2}
    assert len([*tmp_path.glob("analyses/earlier_*/results/probes.json")]) == 1


def test_repeated_games_stay_on_one_side(capsys):
    cut = transform(np.where(np.arange(60) < 50, GAMES, -1), 1)
    found = probe_model(scrambled(), np.concatenate([cut, GAMES, GAMES]), layer=1, probe_steps=1)
    assert np.array_equal(found.games, GAMES)
    assert "Leaving out 80 games" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": torch.nn.Linear(2, 2)}, "use wrap_model"),
        ({"games": ["f5d6", "f5f5"]}, "f5"),
        ({"layer": 3}, "layers are 0 to 2"),
        ({"hook": "mlp.hook_pots"}, "hook_post"),
        ({"hook": "blocks.0.attn.hook_pattern"}, "hook_pattern"),
        ({"target": "fronteir"}, "Did you mean 'frontier'"),
        ({"target": lambda states: states.boards}, "define_target"),
    ],
)
def test_mistakes_in_a_study(arguments, message):
    with pytest.raises(OthelloError, match=message):
        probe_model(**{"model": scrambled(), "games": GAMES, "probe_steps": 1} | arguments)


@pytest.mark.parametrize(
    ("name", "classes", "function", "message"),
    [
        ("mine", len, range(2), "then the classes"),
        ("legal", range(2), len, "built-in"),
        ("../up", range(2), len, "a letter and then"),
        ("mine", 3, len, "two or more different names"),
        ("mine", range(2), lambda states: states.boards, "labels from 0 to 2"),
        ("mine", range(3), lambda states: states.boards / 2, "whole numbers"),
        ("mine", range(3), lambda states: states.boards[:, 0], "of shape"),
    ],
)
def test_mistakes_in_a_target(name, classes, function, message):
    with pytest.raises(OthelloError, match=message):
        probe_model(scrambled(), GAMES, define_target(name, classes, function))


def test_a_registered_analysis_gets_a_stage_a_command_and_a_table(tmp_path, capsys):
    @dataclass(frozen=True, kw_only=True)
    class Lengths(AnalysisConfig):
        n_games: int = 3

    def measure(subject, config):
        return [{"moves": (subject.games(config.n_games).games >= 0).sum()}]

    register(Analysis("lengths", Lengths, measure, stage=lambda config: {"n_games": 1}))
    few = {"eval_games": 5, "total_games": 9, "probe_steps": 1, "n_cases": 3, "n_calibration": 3}
    reproduce.main(flags(run_dir=tmp_path, **TINY, **few))
    assert "== lengths" in capsys.readouterr().err
    assert (tmp_path / "report_tables/lengths.csv").read_text().split()[1] == "60,12,"
    analyze.main(["lengths", *flags(load_dir=tmp_path, n_games=2)])
    _, row = read_json(tmp_path / "results/lengths.json")["results"]
    assert (row["moves"], row["settings"]) == (120, {"n_games": 2})
    shutil.copy(Run(tmp_path).weights(8), Run(tmp_path).weights(12))
    assert "analyze.py lengths" in RunReport(Run(tmp_path)).missing()["Lengths"]
    assert len(findings(RunReport(Run(tmp_path)))) == 0


def test_an_analysis_of_another_process_is_shown_until_its_weights_go(run_dir):
    row = {"layer": 1, "weights": "trained", "score": float("nan"), "size": torch.tensor(0.25)}
    config, table = AnalysisConfig(load_dir=run_dir), run_dir / "report_tables/odd.csv"
    Analysis("odd", AnalysisConfig, lambda *_: [row]).run(config)
    with pytest.raises(OthelloError, match="'step' is the run's"):
        Analysis("odd", AnalysisConfig, lambda *_: [{"step": 5}]).run(config)
    (run_dir / "results/notes.json").write_text("[1]")
    analyze.main(["report", *flags(load_dir=run_dir)])
    assert table.read_text().split()[1] == "1,trained,0.25,12,"
    shutil.copy(Run(run_dir).weights(8), Run(run_dir).weights(12))
    analyze.main(["report", *flags(load_dir=run_dir)])
    assert not table.exists()


def test_a_point_outside_the_layers_goes_by_its_name():
    model = wrap_model(Recurrent(), ["gru"])
    text = str(probe_model(model, GAMES, hook="head", probe_steps=1)).lower()
    assert ("head" in text, "layer 0" in text, "at step" in text) == (True, False, False)


def test_the_manuals_architecture_is_one_file_and_one_line(data_dir, tmp_path):
    page = (ROOT / "docs/python.md").read_text()
    name, source = re.search(r"```python\n# (models/\S+)\n(.*?)```", page, re.DOTALL).groups()
    before, line = re.search(r"```diff\n (.*\n)\+(.*\n)```", page).groups()
    shutil.copytree(ROOT / "models", tmp_path / "models", ignore=shutil.ignore_patterns("*.safet*"))
    shutil.copy(ROOT / "train.py", tmp_path)
    (tmp_path / name).write_text(source)
    table = tmp_path / "models/architectures.py"
    table.write_text(table.read_text().replace(before, before + line))
    words = flags(**TINY, architecture="gru", data_dir=data_dir, run_dir="run", lr=0.02)
    result = python("train.py", *words, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    first, *_, last = (row["val_loss"] for row in Run(tmp_path / "run").metrics())
    assert last < first
