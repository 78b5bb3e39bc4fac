"""Other rules and the smaller board: the kernels, and the whole pipeline."""

import html
import re
import shlex

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

import analyze
import convert_model
import create_data_probing
import prepare_data
import reproduce
import train
import train_probe
from models import evaluate_model, load_model, sample_games, wrap_model
from models.runs import Run
from othello import BLACK, WHITE, Board, OthelloError, Rules, generate_games, replay, unpack
from othello.data.split import distinct
from othello.engine.notation import SQUARES, to_squares
from othello.engine.replay import check_games, moves_of
from othello.engine.symmetry import game_hashes, transform
from probing import define_target, load_results, probe_model, score_coherence
from probing.analyses.evaluation.figures import plot_loss
from probing.analyses.interventions.cases import arbitrary_cases, reachable_cases
from probing.analyses.interventions.play_on import play_on
from probing.report import comparison
from probing.report.groups import group_by_seed
from probing.report.run_report import RunReport
from probing.targets import target_named
from probing.transcript import transcript_features
from tests.helpers import TINY, Knowing, flags, read_json, refusal, shard_games

pytestmark = pytest.mark.usefixtures("short_fits")

NO_MIDDLE, DELETE, SMALL = Rules("no_middle_flip"), Rules("delete_flanked"), Rules(board_size=6)
VARIANTS = [NO_MIDDLE, DELETE, SMALL, Rules("no_middle_flip", 6), Rules("delete_flanked", 6)]
every_variant = pytest.mark.parametrize("rules", VARIANTS, ids=str)


def names(squares):
    return " ".join(name for name, square in SQUARES.items() if square in squares)


def where(bits):
    return np.flatnonzero(unpack(bits)).tolist()


def test_positions_drawn_by_hand():
    before = """. O O O O X . .
                O O . . . . . .
                X . O . . . . .
                . . . O . . . .
                . . . . X . . ."""
    before += " ." * 24
    turned = Board.from_diagram(before, rules=NO_MIDDLE).play("a1")
    assert turned.diagram().split("\n")[:4] == [
        "X X O O X X . .",
        "X X . . . . . .",
        "X . O . . . . .",
        ". . . X . . . .",
    ]
    removed = Board.from_diagram("X O O . . . . . . . . . X" + " ." * 51, rules=DELETE).play("d1")
    assert names(np.flatnonzero(removed.cells)) == "a1 d1 e2"
    start = Board(rules=DELETE)
    assert [names(np.flatnonzero(np.equal(start.cells, x))) for x in (BLACK, WHITE)] == [
        "c3 f6",
        "f3 c6",
    ]
    assert names(start.legal_moves()) == "b2 c2 d2 b3 d3 b4 c4 d4 e5 f5 g5 e6 g6 e7 f7 g7"
    board = Board.from_moves("d3e3d4b6e4b5f4b7g4c7h3d7g3", DELETE)
    assert [board.cells[SQUARES[x]] for x in ("d3", "e3", "f3", "g3")] == [BLACK, 0, 0, BLACK]
    states = replay(["d3e3d4b6e4b5f4b7g4c7h3d7g3"], rules=DELETE)
    assert names(where(states.flipped[0, 12])) == "e3 f3"
    assert "h4" in names(Board.from_moves("f5f6e6f4g5").legal_moves())
    with pytest.raises(OthelloError, match="off the 6 x 6 board"):
        Board.from_moves("f5f6e6f4g5h4", SMALL)


@every_variant
@settings(max_examples=6)
@given(seed=st.integers(0, 2**32))
def test_the_kernels_agree_with_a_slow_board(rules, seed):
    (game,) = games = generate_games(1, seed, rules=rules)
    states, board = replay(games, rules=rules), Board(rules=rules)
    for t, move in enumerate(to_squares(game)[:59]):
        mover, changed, board = board.to_play, board.flips(move), board.play(move)
        assert (states.mover[0, t], where(states.flipped[0, t])) == (mover, changed)
        assert states.boards[0, t].tolist() == [x and 1 + (x == mover) for x in board.cells]
        assert where(states.legal[0, t]) == board.legal_moves()
        assert states.to_play[0, t] == board.to_play * (not board.is_over())
    assert board.is_over() or game[-1] >= 0
    assert Board.from_diagram(board.diagram(), board.to_play, rules) == board


@every_variant
@settings(max_examples=15)
@given(cells=st.lists(st.integers(0, 2), min_size=64, max_size=64))
def test_the_moves_agree_on_boards_that_no_game_reaches(rules, cells):
    board = Board(tuple((cells * rules.on_board).tolist()), BLACK, rules)
    me, opponent = (
        np.packbits(np.equal(board.cells, x), bitorder="little").view("<u8")
        for x in (board.to_play, 3 - board.to_play)
    )
    assert where(moves_of(me, opponent, rules)) == board.legal_moves()


@every_variant
def test_a_games_four_forms_are_legal_and_are_one_game(rules):
    games = generate_games(300, rules=rules)
    for symmetry in range(len(rules.symmetries)):
        turned = transform(games, symmetry)
        assert (check_games(turned, rules=rules).faults < 0).all()
        assert (game_hashes(turned) == game_hashes(games)).all()
        assert len(distinct(np.concatenate([games, turned]))) == 300
    assert set(games[games >= 0].tolist()) == set(rules.possible_moves)
    assert set(games[:, 0].tolist()) == set(Board(rules=rules).legal_moves())


@every_variant
def test_cases_follow_the_rules(rules):
    games = generate_games(25, rules=rules)
    cases = arbitrary_cases(games, "flip", rules=rules)
    assert len(cases) > 12
    for game, square, legal in zip(cases.games, cases.squares, cases.edited_legal, strict=True):
        moves = to_squares(game)
        cells = list(Board.from_moves(moves, rules).cells)
        assert cells[square]
        cells[square] = 3 - cells[square]
        mover = Board.from_moves(moves[:-1], rules).to_play
        assert where(legal) == Board(tuple(cells), 3 - mover, rules).legal_moves()
    assert not play_on(cases, 2).legal[:, ~rules.on_board].any()
    cases, witnesses = reachable_cases(games, rules=rules)
    for witness, legal in zip(witnesses, cases.edited_legal, strict=True):
        assert Board.from_moves(witness, rules).legal_moves() == where(legal)


@pytest.mark.parametrize("rules", [DELETE, SMALL], ids=str)
def test_the_engine_as_a_model_is_perfect_under_its_own_rules(rules):
    model, games = (
        wrap_model(Knowing(rules=rules), ["board"], rules=rules),
        generate_games(12, rules=rules),
    )
    found = evaluate_model(model, games)
    assert (found.legal_top1, found.loss) == (1, pytest.approx(found.loss_floor, abs=1e-4))
    played = sample_games(model, 4)
    assert (check_games(played, rules=rules).faults < 0).all()
    scores = score_coherence(model, games, n_suffixes=2)
    assert [scores[key] for key in scores["intervals"]] == [1, 1, 1]


def test_squares_off_the_board_count_for_nothing():
    games = generate_games(30, rules=SMALL)
    model = wrap_model(Knowing(rules=SMALL), ["board"], rules=SMALL)
    found = probe_model(model, games, probe_steps=2).controls["most_common"]
    fitting, scored = (
        replay(x, rules=SMALL).boards[:, :32, SMALL.on_board] for x in np.split(games, [24])
    )
    guess = np.argmax([(fitting == state).sum(axis=0) for state in range(3)], axis=0)
    assert found["cell_accuracy"] == pytest.approx((scored == guess)[scored >= 0].mean())
    assert [x is not None for x in found["by_square"]["mean"]] == SMALL.on_board.tolist()
    full = replay(games[games[:, 31] >= 0], rules=SMALL)
    assert not target_named("frontier").labels(full)[:, 31].any()


def test_a_custom_target_is_checked_on_its_own_rules_games():
    define_target("discs", range(37), lambda s: unpack(s.mine | s.yours).sum(-1))
    define_target("inner", range(3), lambda s: s.boards[..., list(s.rules.squares)])
    model = wrap_model(Knowing(rules=SMALL), ["board"], rules=SMALL)
    games = generate_games(30, rules=SMALL)
    for name in ("discs", "inner"):
        found = probe_model(model, games, target=name, probe_steps=2).controls["most_common"]
        assert found["cell_accuracy"] > (0.99 if name == "discs" else 0.5)


def test_the_transcript_control_goes_by_a_squares_latest_move():
    game = np.array([[19, 20, 27, 19] + [-1] * 56])
    assert transcript_features(game, np.array([3]))[0, 19::64].tolist() == [1, 1, 1]


@pytest.fixture(scope="module")
def small_run(tmp_path_factory):
    run = tmp_path_factory.mktemp("rules") / "run"
    sizes = {
        "eval_games": 20,
        "total_games": 30,
        "probe_steps": 5,
        "n_cases": 12,
        "n_calibration": 8,
    }
    both = {"rules": "delete_flanked", "board_size": 6, "checkpoints": 0, "target": "mine_yours"}
    reproduce.main(flags(run_dir=run, augment=True, **TINY | sizes | both))
    return run


@pytest.mark.xdist_group("rules")
def test_the_whole_pipeline_follows_the_datas_rules(small_run):
    rules, few = Rules("delete_flanked", 6), {"neurons": {"n_games": 25}, "patch": {}}
    few |= {"sae": {"n_games": 4, "sae_steps": 1}, "coherence": {"n_trials": 2, "n_suffixes": 1}}
    for command in RunReport(Run(small_run)).missing().values():
        if (words := shlex.split(command)[2:])[0] in few:
            analyze.main(words + flags(**few[words[0]]))
    analyze.main(["report", *flags(load_dir=small_run)])
    assert Rules.of(read_json(small_run / "data/manifest.json")) == Run(small_run).rules == rules
    for name in (
        "evaluation",
        "probes",
        "interventions",
        "saliency",
        "patching",
        *few.keys() - {"patch"},
    ):
        frame = load_results(small_run, name)
        assert set(zip(frame.data_rules, frame.data_board_size, strict=True)) == {
            ("delete_flanked", 6)
        }
    logits = load_model(small_run)(torch.tensor([[20]]))[0, 0, 1:]
    assert (logits > -100).tolist() == rules.on_board.tolist()
    games = np.load(small_run / "data_probing/games/batch_0000_games.npy")
    boards = np.load(small_run / "data_probing/batch_0000_boards.npy")
    assert (boards == replay(games, rules=rules).boards).all()
    page = html.unescape((small_run / "report.html").read_text())
    assert "random games under delete_flanked rules on 6 x 6" in page
    assert not re.search(
        r'class="published"|\(published\)|Published:|Nanda et al.\'s published', page
    )
    assert not any(
        "True" in x.read_text().split("\n")[-2].split(",")[:2]
        for x in small_run.glob("report_tables/*")
    )


@pytest.mark.xdist_group("rules")
def test_other_rules_games_can_be_scored_but_are_never_mixed(small_run, probed, capsys):
    other = {"load_dir": probed, "data_dir": small_run / "data"}
    analyze.main(["evaluate", *flags(load_dir=probed, n_games=9)])
    own = comparison.comparison_sheets(
        group_by_seed([RunReport(Run(x)) for x in (probed, small_run)])
    )
    compared = [x for x in own if "prediction" in x.name or "probes" in x.name]
    assert [sum("published" not in row for row in x.rows) for x in compared] == [1] * 4
    assert [len(x.rows) > 1 for x in compared] == [True, False] * 2  # only standard games have them
    assert own[0].rows[1]["model"].startswith("rules delete_flanked")
    analyze.main(["evaluate", *flags(**other, n_games=9)])
    printed = capsys.readouterr().out
    assert "the model was trained under standard rules" in printed
    assert "The loss means little" in printed
    for games in ({"load_dir": probed}, other):
        analyze.main(["coherence", *flags(**games, n_trials=1, n_suffixes=1)])
    kept = read_json(probed / "results/coherence.json")["results"]
    assert [Rules.of(x["data"]).is_standard for x in kept] == [True, False]
    assert "fit them with train_probe.py" in refusal(analyze, "intervene", **other).lower()
    create_data_probing.main(flags(**other, total_games=10, layer=1))
    train_probe.main(flags(load_dir=probed, probe_steps=2, checkpoints=1))
    (beside,) = (probed / "analyses").iterdir()
    rows = read_json(beside / "results/probes.json")["probes"]
    assert {row["by_square"]["mean"][0] for row in rows} == {None}
    analyze.main(["intervene", *flags(**other, layer=1, n_cases=6, n_calibration=4, method="add")])
    edit = read_json(probed / "results/interventions.json")["results"][0]
    assert all(name.startswith(f"analyses/{beside.name}/") for name in edit["probe_files"])
    analyze.main(["report", *flags(load_dir=probed)])
    page = (probed / "report.html").read_text()
    table = (probed / "report_tables/prediction.csv").read_text().splitlines()
    assert "rules,board_size,data_rules,data_board_size" in table[0]
    assert "standard,8,delete_flanked,6" in table[1]
    assert "studied under delete_flanked rules on 6 x 6; 9 games of its own" in page
    ax = plot_loss(Figure().subplots(), read_json(probed / "results/evaluation.json"))
    assert [line.get_label() for line in ax.lines] == ["training games", "validation games"]
    assert "The loss means little" in page
    assert not [row for row in table if ",True," in row]  # none is published


@pytest.mark.xdist_group("rules")
def test_what_cannot_express_the_game_is_refused(small_run, data_dir, tmp_path):
    assert "cannot express" in refusal(
        convert_model, "export", load_dir=small_run, output=tmp_path / "x"
    )
    assert "no centre squares" in refusal(
        prepare_data, data_dir=small_run / "data", export=tmp_path / "x.npy"
    )
    assert "standard games only" in refusal(prepare_data, source=tmp_path, board_size=6)
    assert "8 or 6" in refusal(prepare_data, data_dir=tmp_path / "d", board_size=7)
    assert "it has standard rules" in refusal(
        reproduce, run_dir=tmp_path / "r", data_dir=data_dir, rules="no_middle_flip"
    )
    assert "it has delete_flanked rules" in refusal(
        reproduce, run_dir=tmp_path / "r", data_dir=small_run / "data", rules="standard"
    )
    assert "never played" in refusal(
        analyze, "patch", load_dir=small_run, moves="b2", other_moves="b3", move="a1"
    )
    with pytest.raises(OthelloError, match="rules must be such as"):
        generate_games(2, rules="delete_flanked")
    with pytest.raises(OthelloError, match="no centre squares"):
        wrap_model(Knowing(), ["board"], tokens="li", rules=DELETE)


def test_an_export_of_no_middle_flip_comes_back_with_its_rules(tmp_path):
    data, run, out, back = (tmp_path / name for name in ("data", "run", "out", "back"))
    prepare_data.main(flags(data_dir=data, n_games=200, rules="no_middle_flip"))
    assert (check_games(shard_games(data / "train")).faults >= 0).mean() > 0.9
    train.main(flags(data_dir=data, run_dir=run, targets="legal_moves", **TINY))
    convert_model.main(["export", *flags(load_dir=run, output=out)])
    convert_model.main(["import", *flags(source=out, run_dir=back)])
    assert load_model(back).rules == NO_MIDDLE
