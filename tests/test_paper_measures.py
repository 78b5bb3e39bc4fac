"""The measurements behind the papers' figures, each against a slow reference."""

import numpy as np
import pytest
import torch

from models.runs import Run
from othello import EMPTY, Board, generate_games, replay, to_array, unpack
from othello.engine.notation import to_squares
from othello.engine.rules import STANDARD
from probing.analyses.interventions import batches
from probing.analyses.interventions.cases import Cases, arbitrary_cases, reachable_cases
from probing.analyses.interventions.config import Plan
from probing.analyses.interventions.edits import descend
from probing.analyses.interventions.trial import case_errors, kl_from_uniform, score_plans
from probing.paper.config import FiguresConfig
from probing.paper.findings import Finding, judged, no_worse
from probing.paper.items.nanda_layers import order_of
from probing.paper.measure import heads
from probing.paper.measure.kept import Kept
from probing.paper.measure.moves import moves_are_right
from probing.paper.measure.squares import ages, line_discs
from probing.paper.studied import Studied
from probing.probes import Probe
from tests.helpers import scrambled

GAMES = generate_games(12, seed=4)
DIRECTIONS = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right]


def boards_of(game):
    board = Board()
    for move in to_squares(game)[:59]:
        board = board.play(move)
        yield board


def random_probe(width=16):
    probe = Probe(width, 3).requires_grad_(False)
    probe.weight.normal_(generator=torch.Generator().manual_seed(0))
    return probe


def test_a_squares_age_counts_from_its_last_change():
    found = ages(replay(GAMES))
    for game, by_move in zip(GAMES, found, strict=True):
        expected, earlier = np.zeros(64), Board()
        for board, age in zip(boards_of(game), by_move, strict=False):
            expected = np.where(np.array(board.cells) == earlier.cells, expected + 1, 0)
            earlier = board
            np.testing.assert_array_equal(age, expected)


def test_the_discs_that_matter_are_those_of_the_legal_moves_lines():
    def walked(board):
        found = set()
        for move in board.legal_moves():
            for down, right in DIRECTIONS:
                line = [(move // 8 + k * down, move % 8 + k * right) for k in range(1, 8)]
                line = [8 * row + column for row, column in line if {row, column} <= {*range(8)}]
                colours = [board.cells[square] for square in line]
                if board.to_play in colours[1:]:
                    end = colours.index(board.to_play)
                    if end and EMPTY not in colours[:end]:
                        found |= set(line[: end + 1])
        return found

    games = generate_games(60)
    games = games[replay(games).passes[:, -1].argsort()[-3:]]
    states = replay(games)
    assert states.passes[:, -1].all()
    for game, by_move in zip(games, line_discs(states, unpack(states.legal)), strict=True):
        for board, discs in zip(boards_of(game), by_move, strict=False):
            assert set(np.flatnonzero(discs)) == walked(board)


def test_the_notebooks_case_has_its_published_legal_moves():
    case = Cases(to_array([[37, 29, 18, 42, 19]]), np.array([37]), "flip")
    assert np.flatnonzero(unpack(case.positions.legal)).tolist() == [11, 21, 26, 38, 43, 45]
    assert np.flatnonzero(unpack(case.edited_legal)).tolist() == [10, 11, 21, 26, 43]


def test_cases_can_be_of_given_lengths_or_of_discs_just_flipped():
    lengths = reachable_cases(generate_games(40), lengths=np.arange(5, 31)).cases.lengths
    assert len(set(lengths)) > 8
    assert set(lengths) <= set(range(5, 31))
    cases = arbitrary_cases(generate_games(40), "flip", just_flipped=True)
    assert len(cases) > 10
    for game, square in zip(cases.games, cases.squares, strict=True):
        *earlier, last = to_squares(game)
        assert square in Board.from_moves(earlier).flips(last)


def test_kl_is_from_the_uniform_distribution_and_ignores_padding():
    probabilities = torch.zeros(1, 65)
    probabilities[0, :4] = torch.tensor([5, 0.5, 0.25, 0.25])
    legal = np.arange(64)[None] < 2
    assert kl_from_uniform(probabilities.log(), legal) == pytest.approx([0.5 * np.log(2)])


def test_beta_holds_the_other_squares_in_place():
    probe = random_probe(200)
    x = 0.1 * torch.randn(30, 200, generator=torch.Generator().manual_seed(1))
    squares, before = torch.arange(30), probe.predict(x)
    wanted = (before[range(30), squares] + 1) % 3
    free, held = (probe.predict(descend(x, probe, squares, wanted, 1, beta)) for beta in (0, 0.2))
    assert free[range(30), squares].equal(wanted)
    assert (held != before).sum() < 0.2 * (free != before).sum()


@pytest.mark.parametrize("room", [0, 10**9])
def test_prepared_cases_give_the_same_errors_and_run_the_model_once(room, monkeypatch):
    model, probes = scrambled(), {1: random_probe(), 2: random_probe()}
    cases = arbitrary_cases(GAMES, "flip")
    plans = [Plan("gradient", (1, 2), 1), Plan("add", (1,), 2)]
    expected = case_errors(model, probes, cases, plans)
    made = []
    real = batches.LastMove
    monkeypatch.setattr(batches, "LastMove", lambda *given: made.append(1) or real(*given))
    monkeypatch.setattr(batches, "_MOST_BYTES_KEPT", room)
    prepared = batches.Batches(model, cases)
    for _ in range(2):
        np.testing.assert_array_equal(score_plans(model, probes, prepared, plans).edited, expected)
    assert len(made) == (1 if room else 2)


def test_twins_part_at_the_square_and_then_play_alike_with_no_pass():
    pairs = heads.make_pairs(generate_games(60), 4, 0, STANDARD)
    states = replay(pairs.games), replay(pairs.twins)  # so both are legal
    assert pairs.moves_since.max() == 9
    for game, twin, since in zip(*pairs, strict=True):
        (parted,) = np.flatnonzero(game != twin)
        assert (game[parted], since[parted]) == (4, 0)
        assert 4 not in twin
    is_later = pairs.moves_since[:, 1:] > 0
    for each in states:
        assert (each.mover[:, 1:] != each.mover[:, :-1])[is_later].all()


@pytest.fixture
def studied(run_dir):
    return Studied("run", FiguresConfig(load_dir=run_dir, total_games=60, probe_steps=10), None)


@pytest.mark.parametrize("architecture", ["transformer", "stick_gpt", "reformer"])
@torch.no_grad()
def test_a_heads_part_in_empty_is_that_of_its_output_alone(architecture, studied):
    model = scrambled(architecture=architecture)
    studied.setting.model = model
    with torch.enable_grad():
        found = heads.empty_by_head(studied.probes, studied.step)
        weight = studied.probes.by_layer("parity")[0].weights.weight[:, 4]
    pairs = heads.make_pairs(studied.setting.test_games, 4, 0, STANDARD)

    def keep_second_head(z, hook):
        return z * (torch.arange(z.shape[2]) == 1)[:, None]

    outputs = []
    for games in (pairs.games, pairs.twins):
        with model.hooks([("blocks.0.attn.hook_z", keep_second_head)]):
            _, cache = model.run_with_cache(torch.from_numpy(games[:, :59] + 1).long())
        output = cache["blocks.0.hook_attn_out"][pairs.moves_since >= 0]
        outputs.append(output @ weight[: output.shape[1]])
    mean = torch.cat(outputs).mean(dim=0)
    played, unplayed = ((each - mean).softmax(dim=-1)[:, 0] for each in outputs)
    is_mine = pairs.moves_since[pairs.moves_since >= 0] % 2 == 0
    expected = [(unplayed - played)[side].sum().item() for side in (is_mine, ~is_mine)]
    assert found["sums"][:, :, 1].sum(axis=0) == pytest.approx(expected, abs=1e-3)
    assert max(map(abs, expected)) > 0.01


@torch.no_grad()
def test_the_last_layers_moves_are_right_where_the_models_own_are(studied):
    setting = studied.setting
    found = moves_are_right(setting)[-1]
    expected = np.zeros_like(found)
    for index, game in enumerate(setting.test_games):
        logits = setting.model(setting.model.to_tokens(to_squares(game)[:59]))[0, :, 1:]
        for move, board in enumerate(boards_of(game)):
            legal = board.legal_moves()
            expected[index, move] = set(logits[move].topk(len(legal)).indices.tolist()) == {*legal}
    np.testing.assert_array_equal(found[setting.is_scored], expected[setting.is_scored])


def test_each_position_has_one_order_of_board_and_moves():
    never = np.inf
    orders = order_of(np.array([1, 2, 3, 1, never, never]), np.array([2, 2, 1, never, 1, never]))
    assert {name: np.flatnonzero(found).tolist() for name, found in orders.items()} == {
        "board first": [0],
        "same layer": [1],
        "moves first": [2],
        "moves never": [3],
        "board never": [4, 5],
    }


def test_a_finding_needs_its_premise():
    answers = [judged(parts, "").answer for parts in ([1, 1], [1, 0], [0, 0])]
    assert answers == ["yes", "in part", "no"]
    for premise in ("yes", "in part", "no", "cannot be judged"):
        assert Finding("yes", "").given(Finding(premise, "")).answer == premise
    assert Finding("no", "").given(Finding("in part", "")).answer == "no"


def test_a_measurement_is_kept_for_its_own_inputs_and_made_again_if_damaged(tmp_path, capsys):
    values = iter(range(9))

    def get(seed):
        found = Kept(tmp_path, seed=seed).get("x", lambda: {"n": next(values), "a": np.ones(2)})
        assert found["a"].tolist() == [1, 1]
        return found["n"]

    assert [get(0), get(1), get(0)] == [0, 1, 0]
    for file in tmp_path.glob("*.safetensors"):
        file.write_bytes(file.read_bytes()[:-3])
    assert get(0) == 2
    assert "measured again" in capsys.readouterr().err


def test_probes_of_replaced_weights_are_not_taken_for_the_new_ones(studied):
    def first_score():
        again = Studied("run", studied.setting.config, None)
        return again.probes.by_layer("parity")[0].scores["cell_accuracy"]

    before = first_score()
    run = Run(studied.run.path)
    run.weights(12).write_bytes(run.weights(4).read_bytes())
    assert first_score() != before


def test_one_edit_is_as_good_as_another_only_if_the_cases_can_tell():
    noise = np.tile([0.0, 2.0], 1000)
    pairs = (noise, noise[::-1]), (noise + 0.5, noise[::-1]), (noise[:20], noise[::-1][:20])
    assert [no_worse([pair], "").answer for pair in pairs] == ["yes", "no", "cannot be judged"]
