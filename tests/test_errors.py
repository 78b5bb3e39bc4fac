"""`analyze.py errors` and `score_positions`, against the `Board` class and plain loops."""

import html
import json
import re
from collections import Counter

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import analyze
import prepare_data
from models import load_model, wrap_model
from models.base import SequenceModel
from models.evaluate import evaluate_model
from models.runs import Run
from othello import (
    Board,
    IllegalMoveError,
    OthelloError,
    Rules,
    generate_games,
    parse_square,
    replay,
    to_transcript,
    unpack,
)
from othello.engine.notation import to_squares
from othello.engine.rules import STANDARD
from probing import load_results, probe_model, score_positions
from probing.analyses.errors import ANALYSIS, search
from probing.analyses.errors.findings import PLAYGROUND
from probing.analyses.errors.positions import facts_of, scores_of
from probing.analyses.errors.prefixes import CachedPrefixes, Prefixes
from probing.analyses.errors.probe_errors import probe_slices
from probing.analyses.errors.rates import error_rates
from probing.analyses.errors.slices import illegal_move_slices, worst_slice
from probing.playground.config import PlayConfig
from probing.report import comparison
from probing.report.groups import group_by_seed
from probing.report.page import write_report
from probing.report.run_report import RunReport
from probing.subject import Subject
from tests.helpers import ARCHITECTURES, flags, read_json, refusal, scrambled

SMALL = {"n_games": 12, "n_searches": 2, "beam_width": 2}


class Knowing(SequenceModel):
    """Knows the legal moves, but adds noise that depends on the last two moves."""

    def __init__(self, noise=0.0, rules=STANDARD, after_pass_only=False):
        super().__init__(rules)
        self.noise = noise * torch.randn(65, 65, 65, generator=torch.Generator().manual_seed(0))
        self.after_pass_only = after_pass_only

    def forward(self, tokens):
        assert not self.training
        states = replay(tokens.numpy() - 1, rules=self.rules)
        length = tokens.shape[1]
        legal = torch.from_numpy(unpack(states.legal[:, :length])).float()
        noise = self.noise[F.pad(tokens, (1, -1)), tokens]
        if self.after_pass_only:
            noise = noise * torch.from_numpy(states.passes[:, :length, None] > 0)
        return F.pad(legal, (1, 0), value=-100) + noise


def games_with_passes(count):
    games = generate_games(200)
    return games[replay(games).passes.any(axis=1)][:count]


def distance(first, second):
    return max(abs(first // 8 - second // 8), abs(first % 8 - second % 8))


def walk(game, rules=STANDARD):
    """The facts of each position at which a move can be played, from the `Board` class."""
    board, passes = Board(rules=rules), 0
    for number, move in enumerate(to_squares(game)[:59], start=1):
        mover, flipped = board.to_play, board.flips(move)
        board = board.play(move)
        if legal := board.legal_moves():
            distances = {square: distance(square, move) for square in flipped}
            yield number, legal, passes, board.to_play == mover, distances
        passes += board.to_play == mover


def test_the_frame_agrees_with_the_board_and_with_evaluation():
    model, games = scrambled(dropout=0.5).train(), games_with_passes(3)
    frame = score_positions(model, [to_transcript(game) for game in games])
    assert model.training
    evaluation = evaluate_model(model, games)
    assert len(frame) == evaluation.n_positions
    assert frame.is_legal.mean() == pytest.approx(evaluation.legal_top1)
    assert frame.loss.mean() == pytest.approx(evaluation.loss)

    with torch.no_grad():
        probabilities = model.eval()(torch.from_numpy(games[:, :59]).long() + 1).softmax(-1)
    expected = [(index, *facts) for index, game in enumerate(games) for facts in walk(game)]
    for row, facts in zip(frame.itertuples(), expected, strict=True):
        game, move, legal, passes, must_pass, distances = facts
        by_token = probabilities[game, move - 1].numpy()
        top = by_token[1:].argmax()
        assert (row.game, row.move, row.top_move, row.is_legal) == (game, move, top, top in legal)
        assert (row.passes, row.must_pass, row.n_legal) == (passes, must_pass, len(legal))
        assert (row.n_flipped, row.flip_distance) == (len(distances), max(distances.values()))
        assert row.legal_mass == pytest.approx(by_token[1:][legal].sum(), rel=1e-4)


def test_an_unfinished_game_has_its_last_position_and_a_tie_counts_its_share():
    frame = score_positions(scrambled().untrained(), ["f5d6c3", [37]])  # all its logits are equal
    assert frame.move.tolist() == [1, 2, 3, 1]
    assert frame.next_move.tolist() == [43, 18, -1, -1]
    assert frame.loss.isna().tolist() == [False, False, True, True]
    assert frame.legal_share.tolist() == pytest.approx(frame.n_legal / 60)


def test_score_positions_explains_mistakes():
    with pytest.raises(IllegalMoveError, match="game 2, move 2"):
        score_positions(scrambled(), ["f5", "f5a1"])
    with pytest.raises(OthelloError, match="no games"):
        score_positions(scrambled(), [])
    with pytest.raises(OthelloError, match="wrap_model"):
        score_positions(torch.nn.Linear(1, 1), ["f5"])
    with pytest.raises(OthelloError, match="not finite"):
        score_positions(Knowing(noise=torch.nan), ["f5"])


def test_slices_find_errors_that_were_planted_after_passes():
    model, games = Knowing(noise=5, after_pass_only=True), generate_games(60)
    states = replay(games)
    slices = illegal_move_slices(facts_of(games, states), scores_of(model, games, states))
    frame = score_positions(model, games)
    masks = {
        "no_pass": frame.passes == 0,
        "after_pass": frame.passes > 0,
        "odd_passes": frame.passes % 2 == 1,
        "must_pass": frame.must_pass,
        "moves_51_to_59": frame.move > 50,
        "legal_moves_3_to_4": frame.n_legal.isin([3, 4]),
        "distance_2": frame.flip_distance == 2,
        "square_b1": frame.top_move == 1,
    }
    for name, mask in masks.items():
        assert slices[name]["n_positions"] == mask.sum() > 0
        assert slices[name]["illegal_top1"] == pytest.approx(1 - frame.is_legal[mask].mean())
    for kind in ("move", "n_legal", "distance", "square"):
        sizes = [scores["n_positions"] for scores in slices.values() if scores["by"] == kind]
        assert sum(sizes) == len(frame)
    assert slices[worst_slice(slices, "share_of_positions")]["by"] == "passes"
    assert slices["after_pass"]["share_of_errors"] == 1
    low, high = slices["no_pass"]["intervals"]["illegal_top1"]
    assert low == 0 < 3 / 60 < high  # the rule of three, over games


def test_probe_slices_count_the_squares_that_a_loop_counts():
    games = games_with_passes(3)
    boards = replay(games).boards
    is_wrong = np.random.default_rng(0).random(boards.shape) < 0.2
    slices = probe_slices(games, boards + is_wrong, boards + 1, STANDARD)
    squares, errors = Counter(), Counter()
    for index, game in enumerate(games):
        for move, _, passes, _, distances in walk(game):
            for square in range(64):
                names = ["after_pass" if passes else "no_pass"]
                if square in distances:
                    names.append(f"distance_{distances[square]}")
                if square == 9:
                    names.append("square_b2")
                squares.update(names)
                if is_wrong[index, move - 1, square]:
                    errors.update(names)
    for name, count in squares.items():
        assert slices[name]["n_squares"] == count
        assert slices[name]["probe_error"] == pytest.approx(errors[name] / count)
        assert slices[name]["control_error"] == 1


@pytest.mark.parametrize("chance", [0.002, 0.02, 0.3, 0.995])
def test_intervals_cover_the_truth_when_errors_come_a_game_at_a_time(chance):
    counts = np.full((200, 150), 10)
    errors = counts * (np.random.default_rng(0).random(counts.shape) < chance)
    intervals = np.array([rate.interval for rate in error_rates(errors, counts)])
    assert ((intervals[:, 0] <= chance) & (chance <= intervals[:, 1])).mean() >= 0.92
    assert np.diff(intervals).mean() < 0.15


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_cached_prefixes_give_the_logits_of_whole_games(architecture):
    model, games = scrambled(architecture=architecture), generate_games(3)[:, :4]
    fast, slow = CachedPrefixes(model, games), Prefixes(model, games)
    with torch.no_grad():
        for parents, chosen in (([0, 0, 0, 2], [3, 0, 2]), ([0, 1, 1, 2], [2]), ([0, 0], [])):
            moves = np.arange(len(parents)) + 8 * len(chosen)
            logits = [each.logits_after(np.array(parents), moves) for each in (fast, slow)]
            torch.testing.assert_close(*logits, atol=1e-4, rtol=1e-4)
            for each in (fast, slow):
                each.keep(np.array(chosen, int))


def plain_search(model, opening, width, max_moves):
    """One search, a game at a time: its example, if any, and the number of positions it tried."""
    candidates, n_tried = [(to_squares(opening), Board.from_moves(opening, model.rules))], 0
    while candidates and len(candidates[0][0]) <= max_moves:
        n_tried += len(candidates)
        logits = model(torch.tensor([moves for moves, _ in candidates]) + 1)[:, -1]
        scored = []
        for (moves, board), row in zip(candidates, logits.double().softmax(-1), strict=True):
            legal = board.legal_moves()
            is_broken = row[1:].argmax() not in legal
            scored.append((float(row[1:][legal].sum()), is_broken, moves, board))
        scored.sort(key=lambda each: each[0])
        for _, is_broken, moves, _ in scored:
            if is_broken:
                return to_transcript(moves), n_tried
        candidates = []
        for _, _, moves, board in scored[:width]:
            for move in board.legal_moves():
                after = board.play(move)
                if after.to_play != board.to_play and not after.is_over():
                    candidates.append(([*moves, move], after))
    return None, n_tried


@pytest.mark.parametrize(("rules", "noise"), [(STANDARD, 0.45), (Rules("delete_flanked", 6), 0.38)])
def test_searches_in_a_batch_find_what_each_finds_alone(rules, noise, monkeypatch):
    monkeypatch.setattr(search, "_BEAM_GAMES_AT_ONCE", 8)
    model = Knowing(noise, rules).eval()
    openings = search.distinct_openings(generate_games(20, rules=rules), 6, rules)
    examples, n_positions = search.beam_searches(model, openings, 2, 11)
    expected, n_tried = zip(*(plain_search(model, each, 2, 11) for each in openings), strict=True)
    assert [example["moves"] for example in examples] == [each for each in expected if each]
    assert n_positions == sum(n_tried)
    assert max(len(example["moves"]) for example in examples) > 2 * 7  # past the first choice


def test_neither_opponent_gains_from_passes():
    found = search.search_for_errors(Knowing(5, after_pass_only=True), 2, 4, 59)
    assert (found["success_rate"], found["random"]["success_rate"]) == (0, 0)
    assert found["examples"] == []
    assert found["intervals"]["success_rate"][1] > 0.5


def test_the_random_opponent_has_the_searchs_limits():
    model, games = Knowing(noise=0.45), generate_games(40)
    frame = score_positions(model, games).query("6 <= move <= 30 and passes == 0 and not must_pass")
    first_errors = frame[~frame.is_legal].groupby("game").move.min()
    found = search.play_randomly(model, games, 30)
    assert 0 < found["n_broken"] == len(first_errors) < 40
    assert found["n_positions"] == (frame.move <= frame.game.map(first_errors).fillna(30)).sum()


def test_searches_are_seeded_and_differ():
    def examples(seed):
        found = search.search_for_errors(scrambled(), 8, 1, 10, seed)
        return {example["moves"] for example in found["examples"]}

    assert len(examples(0)) == 8
    assert examples(0) == examples(0) != examples(1)


def test_the_command_and_its_report(probed, tmp_path, capsys):
    analyze.main(["errors", *flags(load_dir=probed, **SMALL)])
    assert "The slice that holds most errors" in capsys.readouterr().out
    (row,) = read_json(probed / "results/errors.json")["results"]
    subject = Subject(ANALYSIS.settings(load_dir=probed))
    evaluation = evaluate_model(subject.model, subject.games(12).games)
    assert row["slices"]["all"]["n_positions"] == evaluation.n_positions
    assert row["slices"]["all"]["illegal_top1"] == pytest.approx(1 - evaluation.legal_top1)

    # The probes were scored on 10 games, and those are the first that they were not fitted on.
    saved = read_json(probed / "results/probes.json")
    rows = [
        each for each in saved["probes"] if (each["step"], each["target"]) == (12, "mine_yours")
    ]
    best = max(rows, key=lambda each: each["cell_accuracy"])
    config = ANALYSIS.settings(load_dir=probed, n_probe_games=10, **SMALL)
    probe = ANALYSIS.measure(subject, config)[0]["probe"]
    assert probe["layer"] == best["layer"]
    assert 1 - probe["slices"]["all"]["probe_error"] == pytest.approx(best["cell_accuracy"])
    control = saved["neighbourhood"]["mine_yours"]["cell_accuracy"]
    assert 1 - probe["slices"]["all"]["control_error"] == pytest.approx(control, abs=1e-4)

    frame = load_results(probed, "errors").set_index(["measure", "slice"])
    assert frame.n_positions["illegal_moves", "all"] == evaluation.n_positions
    assert frame.probe_error["probe_errors", "all"] == row["probe"]["slices"]["all"]["probe_error"]
    assert set(frame.search_success_rate) == {row["search"]["success_rate"]}

    (probed / "results/probes.json").unlink()  # its figures are slow to draw
    report = RunReport(Run(probed))
    write_report([report], tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    (data,) = re.findall(r'<script type="application/json">(.*?)</script>', page)
    assert len(row["search"]["examples"]) == 2
    for example, game in zip(row["search"]["examples"], json.loads(data), strict=True):
        position = game["positions"][game["start"] - 1]
        assert to_transcript(game["moves"]) == example["moves"]
        assert position["legal"] == Board.from_moves(example["moves"]).legal_moves()
        assert position["top_move"] == parse_square(example["top_move"]) not in position["legal"]
        assert f"{PLAYGROUND}/?moves={example['moves']}" in html.unescape(page)
    assert PLAYGROUND.endswith(f":{PlayConfig.port}")
    assert (tmp_path / "page_tables/probe_errors.csv").exists()
    _, sheet = comparison.comparison_sheets(group_by_seed([report]))
    assert sheet.rows[0]["all_illegal_top1"] == row["slices"]["all"]["illegal_top1"]


def test_a_wrapped_model_with_no_probes_on_games_of_other_rules(run_dir, tmp_path, capsys):
    rules = {"rules": "no_middle_flip", "board_size": 6}
    data = tmp_path / "games"
    prepare_data.main(flags(data_dir=data, n_games=9, val_fraction=1, policy="greedy", **rules))
    model = wrap_model(load_model(run_dir), layers=["blocks.1"])
    probe_model(model, generate_games(5), "to_play", probe_steps=1).save(tmp_path / "wrapped")
    analyze.main(["errors", *flags(load_dir=tmp_path / "wrapped", data_dir=data, **SMALL)], model)
    assert re.search(r"train_probe.*--stream.*--data_dir", capsys.readouterr().out)
    (row,) = read_json(tmp_path / "wrapped/results/errors.json")["results"]
    assert (row["probe"], row["search"]["max_moves"]) == (None, 31)
    assert row["search"]["examples"]
    for example in row["search"]["examples"]:
        board = Board.from_moves(example["moves"], Rules.of(rules))
        assert parse_square(example["top_move"]) not in board.legal_moves()


def test_a_mixture_is_refused_and_is_not_listed_as_missing(run_dir, tmp_path):
    data = tmp_path / "mixed"
    prepare_data.main(flags(data_dir=data, n_games=8, val_fraction=1, mix_with="no_middle_flip"))
    assert "analyze.py mixture" in refusal(analyze, "errors", load_dir=run_dir, data_dir=data)
    assert ANALYSIS.missing(RunReport(Run(run_dir), data_dir=data)) == {}
    assert ANALYSIS.missing(RunReport(Run(run_dir)))


@pytest.mark.parametrize(
    "setting", [{"beam_width": 0}, {"n_searches": 10**6}, {"search_moves": 6}, {"n_games": 10**15}]
)
def test_bad_settings_are_refused(setting):
    with pytest.raises(OthelloError, match=f"--{next(iter(setting))}"):
        ANALYSIS.settings(**setting)
