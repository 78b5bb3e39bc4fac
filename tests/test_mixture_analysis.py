"""`analyze.py mixture`, and what every other command does with a run on a mixture of rule sets."""

import contextlib
import html
import io
import math
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from scipy.linalg import orthogonal_procrustes

import analyze
import convert_model
import create_data_probing
import prepare_data
import probing
import reproduce
import train_probe
from models import LanguageModel, evaluate_model, load_model
from models.evaluate import evaluate_in_depth
from models.runs import Run
from othello import (
    BLACK,
    Board,
    MixedRulesError,
    OthelloError,
    Rules,
    generate_mixture,
    mixture_truth,
    to_array,
    to_xy,
)
from othello.data.folder import DataFolder
from othello.engine.generate import MixedGames
from probing.activations import residuals
from probing.analyses.evaluation import mixed
from probing.analyses.evaluation.figures import plot_loss
from probing.analyses.mixture import boards, cosines, verdict
from probing.analyses.mixture.alpha import alpha_by_position, score_alpha
from probing.analyses.mixture.inputs import control_inputs
from probing.analyses.mixture.other_board import other_boards
from probing.analyses.mixture.probe_files import load_mixture_probes
from probing.analyses.mixture.prober import Prober
from probing.analyses.mixture.rule_probe import score_rule_probe
from probing.analyses.mixture.split import Games, split_games
from probing.analysis import ANALYSES
from probing.games import HeldOut, held_out_games
from probing.report.run_report import RunReport
from probing.subject import Subject
from tests.helpers import TINY, contents, flags, read_json, refusal, scrambled
from tests.test_mixed_games import DELETING, MIXTURES, NO_MIDDLE, slow_truth

REASON = "needs each game's board"
QUICK = {"probe_steps": 4, "probe_batch_size": 256}
REQUIRED_FLAGS = {
    "saliency": {"moves": "f5d6"},
    "patch": {"moves": "f5d6c3", "other_moves": "f5d6c4"},
}
pytestmark = pytest.mark.xdist_group("mixture")


def mixed_games(n_games, rules):
    return Games(rules, *generate_mixture(n_games, 5, rules=rules))


def mixed_model(rules):
    source = scrambled()
    model = LanguageModel(source.config, rules=rules)
    model.load_state_dict(source.state_dict())
    return model.eval()


@pytest.fixture(scope="module")
def reproduced(tmp_path_factory):
    path = tmp_path_factory.mktemp("mixed") / "run"
    settings = TINY | QUICK | {"eval_games": 30, "total_games": 40}
    command = flags(run_dir=path, mix_with="delete_flanked", **settings)
    with contextlib.redirect_stderr(io.StringIO()) as notices:
        reproduce.main(command)
    return SimpleNamespace(path=path, command=command, notices=notices.getvalue())


@pytest.fixture
def mixed_run(reproduced, tmp_path):
    return shutil.copytree(reproduced.path, tmp_path / "run")


@pytest.mark.parametrize("rules", MIXTURES, ids=str)
def test_alpha_is_that_of_the_slow_board_and_masking_earns_nothing(rules):
    games = mixed_games(4, rules)
    model = mixed_model(rules)
    with torch.no_grad():
        guesses = model(torch.from_numpy(to_xy(games.moves)[0])).softmax(dim=-1)[..., 1:].numpy()
    expected = np.zeros((4, 59))
    for i, game in enumerate(games.moves):
        for t, (_, truth) in enumerate(slow_truth(game, rules)):
            if game[t + 1] >= 0:
                legal = np.flatnonzero(truth)
                ours = sum(truth[s] * math.log(truth[s] / guesses[i, t, s]) for s in legal)
                even = sum(truth[s] * math.log(truth[s] * len(rules.possible_moves)) for s in legal)
                expected[i, t] = 1 - ours / even
    assert np.allclose(alpha_by_position(model, games.moves, rules), expected, atol=1e-4)

    row = score_alpha(model, model.untrained(), games, seed=0)
    assert row["alpha"] == pytest.approx(expected[games.moves[:, 1:] >= 0].mean(), abs=1e-4)
    assert -0.06 < row["untrained_alpha"] <= 0


def slow_other_board(game, own_rules, other_rules):
    """Yield the labels after each move, from a search along the 8 directions."""
    real = Board(rules=own_rules)
    black, white = other_rules.start
    discs = {divmod(square, 8): square in black for square in black + white}
    for move in game[:59]:
        place = divmod(int(move), 8)
        if move < 0 or place in discs:
            return
        is_black = real.to_play == BLACK
        real = real.play(int(move))
        for down, right in set(np.ndindex(3, 3)) - {(1, 1)}:
            ray = [(place[0] + k * (down - 1), place[1] + k * (right - 1)) for k in range(1, 9)]
            length = next(k for k, each in enumerate(ray) if discs.get(each) is not (not is_black))
            if length and discs.get(ray[length]) is is_black:
                ends = [ray[0], ray[length - 1]]
                for each in ray[:length] if other_rules.turns_middles else ends:
                    discs[each] = is_black
                    if other_rules.removes_flanked:
                        del discs[each]
        discs[place] = is_black
        labels = np.zeros((8, 8), int)
        for each, colour in discs.items():
            labels[each] = 2 if colour == is_black else 1
        yield labels.ravel()


@pytest.mark.parametrize("rules", MIXTURES, ids=str)
def test_the_other_board_is_that_of_a_slow_search(rules):
    games = mixed_games(8, rules)
    found = other_boards(games)
    for game, index, labels in zip(games.moves, games.rule_indices, found, strict=True):
        own, other = rules.components[index], rules.components[1 - index]
        expected = np.reshape(list(slow_other_board(game, own, other)), (-1, 64))
        assert np.array_equal(labels[: len(expected)], expected)
        assert (labels[len(expected) :] < 0).all()


def test_probes_tell_a_planted_pair_of_boards_from_one_and_find_a_planted_posterior():
    split = split_games(generate_mixture(200, rules=NO_MIDDLE), NO_MIDDLE)
    parts = split.fitting, split.calibration, split.test
    assert [np.bincount(part.rule_indices).tolist() for part in parts] == [
        [70, 70],
        [10, 10],
        [20, 20],
    ]
    assert len(np.unique(split.all_moves, axis=0)) == 200
    games = Games(NO_MIDDLE, split.all_moves, np.concatenate([x.rule_indices for x in parts]))
    is_standard = (games.rule_indices == 0)[:, None, None]
    standard = np.where(is_standard, games.boards, other_boards(games))
    variant = np.where(is_standard, other_boards(games), games.boards)
    planted = {
        "two": [standard == 1, standard == 2, variant == 1, variant == 2, games.truth.posterior],
        "one": [games.boards == 1, games.boards == 2],
    }
    for name, features in planted.items():
        probing.define_control(name, lambda _, features=features: np.concatenate(features, axis=-1))
    inputs = dict(control_inputs(split.all_moves))
    config = probing.ProbeConfig(probe_steps=60, probe_batch_size=256)
    prober = Prober(split, config, 0, torch.device("cpu"))
    two, one = (prober.read_boards(prober.board_probes(inputs[x]), split.test) for x in planted)

    by_input = {"trained": two, "one": one}
    for row in boards.score_differing(by_input, split.test, 0):
        assert row["two_boards"]["control"] < 0.02
        assert row["crossed"]["control"] > 0.95
        assert row["two_boards"]["accuracy"] > row["crossed"]["accuracy"] + 0.3
    own, crossed, *_ = boards.score_boards(by_input, {}, split.test, 0)
    assert (crossed["games"], crossed["probe"]) == ("standard", "no_middle_flip")
    assert crossed["accuracy"] < own["accuracy"] - 0.02 < 0.98 < crossed["control"]

    names = {"trained": "two", "transcript": "transcript"}
    readings = {
        name: prober.read_rules(prober.rule_probe(inputs[source]), split.test)
        for name, source in names.items()
    }
    row = score_rule_probe(readings, split.test, 0)
    assert row["accuracy"] == pytest.approx(row["posterior"], abs=0.05)
    assert row["control"] < 0.65 < row["posterior"]


def test_procrustes_is_scored_on_rows_that_it_was_not_fitted_on():
    def rows(seed, width):
        values = np.random.default_rng(seed).normal(size=(30, 2, width))
        return values / np.linalg.norm(values, axis=-1, keepdims=True)

    def means(source, target):
        return {name: each.mean() for name, each in cosines.cosines(source, target, 0).items()}

    narrow = rows(0, 8)
    expected, _ = orthogonal_procrustes(narrow.reshape(-1, 8), rows(1, 8).reshape(-1, 8))
    assert np.allclose(cosines.procrustes(narrow, rows(1, 8)), expected, atol=1e-4)
    turned = means(narrow, cosines.rotated(narrow, 0))
    assert turned["raw"] < 0.5
    assert turned["held_out"] == pytest.approx(1)

    wide = rows(0, 96)
    assert means(wide, wide)["held_out"] == pytest.approx(1)
    unrelated = means(wide, cosines.shuffled(wide, 0))
    assert unrelated["fitted"] > 0.7
    assert abs(unrelated["held_out"]) < 0.1


def test_evaluation_labels_each_game_by_its_own_rules():
    games = mixed_games(30, DELETING)
    model = mixed_model(DELETING)
    row = mixed.score_games(model, MixedGames(games.moves, games.rule_indices), seed=0)
    apart = [
        evaluate_in_depth(model.under(rules), games.of(index))
        for index, rules in enumerate(DELETING.components)
    ]
    weights = [each["n_positions"] for each in apart]
    for name in ("loss", "legal_top1", "legal_mass", "kl_from_uniform"):
        assert row[name] == pytest.approx(np.average([x[name] for x in apart], weights=weights))
        lens = np.average([x["logit_lens"][1][name] for x in apart], weights=weights)
        assert row["logit_lens"][1][name] == pytest.approx(lens)
    assert row["loss_floor"] == pytest.approx(games.truth.loss_floor)
    assert row["best_possible"]["loss"] == pytest.approx(row["loss_floor"])

    fresh = HeldOut(games.moves, {"dir": None, **DELETING.to_json()}, np.zeros(len(games)))
    assert np.array_equal(fresh.with_rules().rule_indices, games.rule_indices)


def test_a_sampled_game_may_follow_either_rule_set_but_not_both(monkeypatch):
    games = mixed_games(4, DELETING).moves
    standard_then_variant = to_array(["f5d6c3d4"])  # c3 is empty under one, and d4 under the other
    sampled = np.concatenate([games, standard_then_variant])
    monkeypatch.setattr(mixed, "sample_games", lambda *_, **__: sampled)
    row = mixed.play_whole_games(mixed_model(DELETING), 5, 0, games[:, 0])
    assert (row["whole_games_legal"], row["first_illegal_move"]["median"]) == (0.8, 4)


def test_a_mixed_run_goes_through_to_its_report(reproduced, capsys):
    path = reproduced.path
    stages = re.findall(r"^== (\w+)$", reproduced.notices, re.MULTILINE)
    assert stages == ["games", "training", "evaluation", "mixture", "report"]
    assert Run(path).rules == DELETING
    assert not load_model(path).is_impossible.any()
    assert RunReport(Run(path)).missing() == {}

    evaluation = read_json(path / "results/evaluation.json")
    scored = held_out_games(Run(path), 30).games
    assert evaluation["loss_floor"] == pytest.approx(mixture_truth(scored, DELETING).loss_floor)
    floor = mixture_truth(scored[: TINY["eval_iters"] * TINY["batch_size"]], DELETING).loss_floor
    assert re.search(r"loss floor.* (\d\.\d+)", reproduced.notices)[1] == f"{floor:.4f}"
    assert plot_loss(Figure().subplots(), evaluation).lines[-1].get_ydata()[0] == floor

    (row,) = read_json(path / "results/mixture.json")["results"]
    page = html.unescape((path / "report.html").read_text())
    assert f"Alpha is {row['alpha']:.3f}" in page
    assert verdict.answer(row).evidence in page
    assert len({(edit["games"], edit["probe"]) for edit in row["edits"]}) == 4
    assert probing.load_results(path, "mixture").alpha.tolist() == [row["alpha"]]
    named = probing.load_scores(path).query("reads == 'rules' and metric == 'accuracy'")
    rule_probe = row["rule_probe"]
    expected = rule_probe["controls"] | {"trained": rule_probe["accuracy"]}
    del expected["intervals"]
    assert dict(zip(named.weights, named.value, strict=True)) == expected
    crossed = probing.load_scores(path).query("reads == 'board' and games != fitted_on")
    assert crossed.query("metric == 'lead'").value.tolist() == [
        each["over_own_controls"]["lead"] for each in row["board_probes"][1::2]
    ]

    reproduce.main(reproduced.command)
    printed = capsys.readouterr()
    assert not re.search(r"^== \w+$", printed.err, re.MULTILINE)
    assert "Alpha is" in printed.out


def test_the_saved_probes_give_the_saved_scores_and_stay_with_their_result(mixed_run):
    probes, row = load_mixture_probes(mixed_run)
    assert list(probes) == list(DELETING.components)
    data = DataFolder(mixed_run / "data")
    test = split_games(data.with_rules(held_out_games(Run(mixed_run), 100).games), DELETING).test
    layer = row["layer"]
    activations = residuals(load_model(mixed_run), test.moves, [layer])[layer]
    for scores in row["board_probes"]:
        read = probes[Rules(scores["probe"])][layer].predict(activations).numpy()
        chosen = test.is_real & test.groups[scores["games"]]
        assert (read == test.boards)[chosen].mean() == pytest.approx(scores["accuracy"], abs=1e-3)

    analyze.main(["mixture", *flags(load_dir=mixed_run, n_games=12, layer=0, **QUICK)])
    assert list(load_mixture_probes(mixed_run).probes[Rules()]) == [0]
    assert [x["stale"] for x in RunReport(Run(mixed_run)).rows(ANALYSES["mixture"].file)] == [
        ""
    ] * 2
    shutil.rmtree(mixed_run / "mixture_probes")
    with pytest.raises(OthelloError, match=r"analyze\.py mixture"):
        load_mixture_probes(mixed_run)


def test_the_answer_follows_the_leads(reproduced):
    (row,) = read_json(reproduced.path / "results/mixture.json")["results"]

    def answer(own, crossed, two_boards, unconverged=(), n_fitting=3500):
        def set_lead(contrast, lead):
            contrast.update(accuracy=0.6 + lead, control=0.6, lead=lead)
            contrast["intervals"]["lead"] = [lead - 0.01, lead + 0.01]

        row["n_fitting"] = n_fitting
        for each in verdict.own_probes(row):
            set_lead(each, own)
            each["unconverged"] = unconverged
        for each in verdict.crossed_probes(row):
            set_lead(each["over_own_controls"], crossed)
        for each in verdict.differing_squares(row):
            set_lead(each["two_boards"], two_boards)
        return verdict.answer(row).verdict

    assert answer(0.005, 0.3, 0.3).startswith("is not shown")
    assert answer(0.3, 0.3, 0.3, unconverged=["trained"]) == "cannot be judged yet"
    assert answer(0.3, 0.3, 0.3, n_fitting=100) == "cannot be judged yet"
    assert answer(0.05, 0.3, 0.3).startswith("is only a little ahead")
    assert answer(0.3, 0.3, 0.3) == "holds two boards at once"
    assert answer(0.3, 0.3, 0.05) == "appears to hold one board for both rule sets"
    assert answer(0.3, 0.05, 0.05) == "holds the board under each rule set"

    # These scores are a real latch's, on squares that the controls read almost perfectly.
    for each in verdict.differing_squares(row):
        each["two_boards"].update(accuracy=0.999, control=0.995, lead=0.004)
        each["two_boards"]["intervals"]["lead"] = [0.003, 0.005]
    assert verdict.answer(row).verdict == "holds the board under each rule set"


def test_every_command_takes_a_mixture_or_refuses_it_with_the_reason(mixed_run, tmp_path):
    probing.register(probing.Analysis("mine", type("Mine", (probing.AnalysisConfig,), {})))
    before = contents(mixed_run)
    taking = {name for name, analysis in ANALYSES.items() if analysis.applies_to(DELETING)}
    assert taking == {"evaluation", "mixture"}  # each of these has its own test above
    for name in ANALYSES.keys() - taking:
        command = ANALYSES[name].command
        required = REQUIRED_FLAGS.get(command, {})
        assert REASON in refusal(analyze, command, load_dir=mixed_run, **required), name
    assert REASON in refusal(create_data_probing, load_dir=mixed_run)
    assert REASON in refusal(train_probe, load_dir=mixed_run, stream=True)
    assert "mixture" in refusal(convert_model, "export", load_dir=mixed_run, output=tmp_path / "x")
    assert contents(mixed_run) == before


def test_no_function_takes_a_mixed_models_games_for_standard_ones(reproduced):
    model = mixed_model(NO_MIDDLE)
    games = mixed_games(40, NO_MIDDLE).of(0)  # legal under the standard rules, so no other error
    subject = Subject(probing.AnalysisConfig(load_dir=reproduced.path))
    for attempt in (
        lambda: evaluate_model(model, games),
        lambda: probing.probe_model(model, games),
        lambda: probing.score_positions(model, games),
        lambda: probing.score_coherence(model, games),
        lambda: probing.study_neurons(model, games),
        lambda: probing.study_sae(model, games),
        lambda: probing.patch_games(model, "f5d6c3", "f5d6c4"),
        lambda: subject.probe(1),
        subject.probed_layers,
    ):
        with pytest.raises(OthelloError, match=REASON):
            attempt()
    with pytest.raises(MixedRulesError):
        subject.use_games(games)


def test_a_mixed_model_has_tokens_for_a_game_of_either_rule_set():
    model = mixed_model(Rules.mixture("delete_flanked"))
    assert model.to_tokens(["f5f6", "f5b7"]).tolist() == [[38, 46], [38, 50]]
    with pytest.raises(OthelloError, match="move 1: b2"):
        model.to_tokens("b2h1")


def test_a_mixed_model_is_studied_on_games_of_one_rule_set(mixed_run, tmp_path):
    prepare_data.main(flags(data_dir=tmp_path / "one", n_games=600, rules="delete_flanked"))
    place = {"load_dir": mixed_run, "data_dir": tmp_path / "one"}
    train_probe.main(flags(stream=True, total_games=8, target="mine_yours", **place, **QUICK))
    edits = flags(n_cases=4, n_calibration=4, edit="flip", method="add", scale=1)
    analyze.main(["intervene", *flags(**place), *edits])
    (row,) = read_json(mixed_run / "results/interventions.json")["results"]
    assert Rules.of(row["data"]) == Rules("delete_flanked")
    assert "needs games of a mixture" in refusal(analyze, "mixture", **place)
    report = RunReport(Run(mixed_run))
    assert (
        next(x.headline for x in report.parts if x.headline.answer).key_figures[0].name == "Alpha"
    )


def test_a_run_of_one_rule_set_is_told_what_the_analysis_needs(finished_run, reproduced):
    assert "--mix_with" in refusal(analyze, "mixture", load_dir=finished_run)
    assert not any("mixture" in x for x in RunReport(Run(finished_run)).missing().values())
    assert "Raise --n_games" in refusal(analyze, "mixture", load_dir=reproduced.path, n_games=4)
