"""The everyday helpers, sweeps as frames, and the tutorial."""

import base64
import re
from xml.etree import ElementTree

import nbclient
import nbformat
import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from nbformat.v4 import new_code_cell

import analyze
import train
import train_probe
from models.runs import Run
from othello import Board, OthelloError
from probing import load_results, show_attention, show_boards
from probing.display.boards import plot_board
from probing.report import comparison
from probing.report.groups import group_by_seed
from probing.report.run_report import RunReport
from tests.helpers import ROOT, TINY, flags, read_json, scrambled

BOARD = Board.from_moves("f5d6c3")
TUTORIAL = ROOT / "docs/tutorial.ipynb"


def test_a_typed_game_has_no_padding():
    model = scrambled()
    for game in ("f5d6c3", "F5 d6, c3", [37, 43, 18], np.array([37, 43, 18, -1]), ["f5d6c3"]):
        assert model.to_tokens(game).tolist() == [[38, 44, 19]]
    assert model.to_tokens(["f5", "d6", "c3"]).tolist() == [[38, 44, 19]]
    for game, words in ((["f5d6", "f5"], "padding"), ("f5a1", "illegal"), ("", "1 to 59")):
        with pytest.raises(OthelloError, match=words):
            model.to_tokens(game)


def test_a_board_draws_itself():
    circles = ElementTree.fromstring(BOARD._repr_svg_()).findall(".//{*}circle")
    fills = {
        int(x.get("cy")) // 30 * 8 + int(x.get("cx")) // 30 - 9: x.get("fill") for x in circles
    }
    assert (fills[18], fills[43]) == ("#1A1A1A", "white")
    assert [square for square, fill in fills.items() if fill == "#999"] == BOARD.legal_moves()


def test_plot_board_takes_a_board_or_its_diagram_and_nothing_malformed():
    discs = [(i % 8, i // 8) for i, cell in enumerate(BOARD.cells) if cell]
    for given in (BOARD, BOARD.diagram()):
        ax = plot_board(Figure().subplots(), given, BOARD)
        assert ([disc.center for disc in ax.patches], len(ax.lines[0].get_xdata())) == (discs, 0)
    for given in ("X" * 63, "?" * 64, repr(BOARD), ""):
        with pytest.raises(OthelloError, match="64 symbols"):
            plot_board(Figure().subplots(), given)


def test_any_values_are_drawn_on_one_scale():
    values = torch.zeros(2, 3, 64, requires_grad=True) + 0
    values[1, 2, 37] = -4
    *boards, _ = show_boards(values, board=BOARD).axes
    assert boards[5].images[0].get_array()[4, 5] == -4
    assert [ax.images[0].get_clim() for ax in boards] == [(-4, 4)] * 6
    assert show_boards({"$a_$": np.eye(8)})._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(OthelloError, match=r"logits\[..., 1:\]"):
        show_boards(torch.zeros(65))


def test_attention_has_square_names_and_no_padding():
    pattern = torch.rand(1, 2, 59, 59)
    ax = show_attention(pattern, "f5d6c3").axes[1]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["f5", "d6", "c3"]
    assert np.allclose(ax.images[0].get_array(), pattern[0, 1, :3, :3])
    with pytest.raises(OthelloError, match="one game's"):
        show_attention(torch.rand(2, 2, 3, 3), "f5d6c3")


def test_a_sweep_is_a_frame_and_its_runs_are_named_by_what_differs(data_dir, tmp_path):
    runs = [tmp_path / name for name in "abc"]
    for run, change in zip(runs, ({}, {"d_model": 8}, {"d_model": 8, "seed": 1}), strict=True):
        train.main(flags(**TINY | {"data_dir": data_dir, "run_dir": run, "max_steps": 4} | change))
        few = {"total_games": 10, "probe_steps": 2, "target": "mine_yours", "layer": 1, "seed": 7}
        train_probe.main(flags(load_dir=run, stream=True, **few))
    frame = load_results(runs, "probes").query("weights == 'trained'")
    assert frame[["d_model", "seed", "analysis_seed", "probe_steps"]].values.tolist() == [
        [16, 0, 7, 2],
        [8, 0, 7, 2],
        [8, 1, 7, 2],
    ]
    assert [frame[name].dtype.kind for name in ("d_model", "lr", "cell_accuracy_low")] == [*"iff"]
    stored, row = read_json(runs[1] / "results/probes.json"), frame.iloc[1]
    untrained, trained = (each["cell_accuracy"] for each in stored["probes"])
    assert (row.cell_accuracy, row.untrained_cell_accuracy) == (trained, untrained)
    assert row.transcript_cell_accuracy == stored["transcript"]["mine_yours"]["cell_accuracy"]
    analyze.main(["evaluate", *flags(load_dir=runs[0], n_games=5)])
    assert len(load_results(runs[0], "evaluate")) == 1
    with pytest.raises(OthelloError, match="no analysis 'prob'"):
        load_results(runs, "prob")

    groups = group_by_seed([RunReport(Run(run)) for run in runs])
    legend = next(comparison.comparison_pictures(groups)).figure.axes[0].get_legend()
    labels = [text.get_text() for text in legend.get_texts()]
    assert labels[:2] == ["d_model 16", "d_model 8"]
    assert all(any(x in label for label in labels) for x in ("transcript", "untrained", "common"))


WRONG_ANSWERS = [
    "def to_colours(relative, mover): return relative",
    "coin_toss_score = 0.75",
    "salient_discs = {'c4', 'd4'}",
    "e6_head = (5, 9)",  # the head of f5
    "policy = 'greedy'",
]
"""A plausible mistake in each of the tutorial's exercises."""

CLAIMS = """
def undoing_flips(move):
    square = parse_square(move)
    undoing = set()
    for disc in np.flatnonzero(board.cells):
        cells = list(board.cells)
        cells[disc] = 3 - cells[disc]
        if not Board(tuple(cells), board.to_play).flips(square, board.to_play):
            undoing.add(square_name(disc))
    return undoing

def lead(study):
    return study.cell_accuracy - study.controls["neighbourhood"]["cell_accuracy"]

assert (abs(probabilities[board.legal_moves()] - 1 / 7) < 0.03).all()

# 1. Probes
assert black_white.scores["occupied_accuracy"] < 0.56
assert 0.73 < black_white.cell_accuracy < 0.77
assert mine_yours.scores["occupied_accuracy"] > 0.95
assert abs(one_side.cell_accuracy - mine_yours.cell_accuracy) < 0.015

# 2. Controls
controls = {name: row["cell_accuracy"] for name, row in mine_yours.controls.items()}
assert len(controls) == 5 and max(controls, key=controls.get) == "neighbourhood"
assert 0.895 < controls["neighbourhood"] < 0.905 and controls["untrained"] > 0.8
assert 0.085 < lead(mine_yours) < 0.1
assert "clearly ahead" in mine_yours.verdict and "converged" not in mine_yours.verdict
assert 0.925 < in_gpt.cell_accuracy < 0.935 and 0.025 < lead(in_gpt) < 0.04
assert score_positions(gpt, games[:100]).is_legal.mean() > 0.99
assert lead(in_stick_gpt) > lead(in_gpt)

# 3. Edits
errors = editor.scores().value
no_edit = errors["null_error"]
assert errors["error"] < 0.4 * no_edit and editor.scores().low["gain"] > 0.1
assert 0.4 * no_edit < errors["logit_edit_error"] < 0.6 * no_edit
assert min(errors["random_error"], errors["wrong_disc_error"]) > no_edit
assert board.flips(parse_square("f3")) == [parse_square("e4")]
salient = {square_name(square) for square in np.flatnonzero(saliency_of("f3") > 0.05)}
assert salient == undoing_flips("f3") == {"e4", "d5"}
assert undoing_flips("b4") == {"c4", "f4"}
assert parse_square("b3") in board.legal_moves() and not undoing_flips("b3")

# 4. The circuit
pair = Board.from_moves(with_g5), Board.from_moves(without_g5)
assert np.flatnonzero(np.subtract(pair[0].cells, pair[1].cells)).tolist() == [f5]
assert patched["is_legal"] and not patched["other_is_legal"]
assert (layer, head) == (5, 9) and np.max(patched["parts"]["head"]["restored"]) > 0.9
flipped, played = attention[with_g5], attention[without_g5]
assert (flipped["attends to"], played["attends to"]) == ("f4", "f5")
assert min(flipped["weight"], played["weight"]) > 0.9
assert flipped["first output channel"] > 0 > played["first output channel"]
lost, lost_to_others = losses.values()
assert lost[f5] > 15 and np.delete(lost, f5).max() < 2 and without_head[f5] > 55
assert lost_to_others[f5] < 2 and (lost_to_others > 10).sum() > 10
assert e6_head == (5, 15)
arrived = by_position.query("position == 11").share.tolist()
assert max(arrived[:3]) < 0.05 and 0.2 < arrived[3] < 0.32 and abs(arrived[4] - 1) < 1e-4
for frame in gpt_heads.values():
    best = frame.nlargest(4, "share")
    assert set(zip(best.layer, best["head"])) == {(2, 2), (3, 3), (4, 1), (4, 4)}
    assert best.share.max() < 0.5
assert gpt_mlps.share[:2].min() > gpt_heads["f5"].share.max() and gpt_mlps.high[3] < 0
assert gpt_mlps.share.sum() + gpt_heads["f5"].share.sum() > 1

# 5. The failure
before, after = errors_by_pass(positions).to_dict("records")
assert positions.is_legal.mean() > 0.995 and 0.005 < positions["after a pass"].mean() < 0.015
assert after["illegal"] > before["illegal"] and after["%"] > 50 * before["%"]
assert positions[positions["after a pass"]].move.median() > 50
before, after = errors_by_pass(positions[positions.move > 50]).to_dict("records")
assert after["%"] > 20 * before["%"]
assert accuracy_by_passes[0] > 95 and accuracy_by_passes[1] < 40 and accuracy_by_passes[2] > 70
"""
"""What the tutorial's prose says of its outputs. It runs in the notebook, after the solutions."""


def tagged(notebook, tag):
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", [])]


def hidden_solutions(notebook):
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    return re.findall(r"<details>.*?```python\n(.*?)```.*?</details>", prose, re.DOTALL)


def mark_of(cell):
    """The first words of the last line that a check printed: "Correct", "Wrong" or "Not yet"."""
    printed = "".join(output.text for output in cell.outputs if output.get("name") == "stdout")
    return re.split("[.:]", printed.splitlines()[-1])[0]


def test_the_tutorial_is_stored_with_small_outputs_of_one_run():
    notebook = nbformat.read(TUTORIAL, 4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert TUTORIAL.stat().st_size < 500_000
    assert len(tagged(notebook, "exercise")) == len(hidden_solutions(notebook)) >= 3


def test_the_tutorial_runs_marks_its_exercises_and_says_what_is_true(tmp_path):
    notebook = nbformat.read(TUTORIAL, 4)
    lesson = [cell for cell in notebook.cells if cell.cell_type == "code"]
    checks = tagged(notebook, "check")

    def attempts(answers):
        pairs = zip(answers, checks, strict=True)
        return [new_code_cell(f"{answer}\n{check.source}") for answer, check in pairs]

    # All share one kernel, since the lesson's fits are too slow to repeat.
    wrong = attempts(WRONG_ANSWERS)
    solved = attempts(hidden_solutions(notebook))
    notebook.cells += [*wrong, *solved, new_code_cell(CLAIMS)]
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()

    for cells, mark in ((checks, "Not yet"), (wrong, "Wrong"), (solved, "Correct")):
        assert [mark_of(cell) for cell in cells] == [mark] * len(checks)
    shown = [output.get("data", {}) for cell in lesson for output in cell.outputs]
    assert sum(len(base64.b64decode(data.get("image/png", ""))) > 5000 for data in shown) == 6
    assert sum("image/svg+xml" in data for data in shown) == 3
