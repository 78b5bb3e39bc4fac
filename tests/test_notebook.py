"""The everyday helpers, sweeps as frames, and the tutorial."""

import base64
import json
from xml.etree import ElementTree

import nbclient
import nbformat
import numpy as np
import pytest
import torch
from matplotlib.figure import Figure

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


def test_the_tutorial_is_stored_without_outputs_and_runs(tmp_path):
    notebook = nbformat.read(ROOT / "docs/tutorial.ipynb", 4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [output.get("data", {}) for cell in cells for output in cell.outputs]
    assert sum(len(base64.b64decode(data.get("image/png", ""))) > 5000 for data in shown) >= 6
    assert any("image/svg+xml" in data for data in shown)
    assert " empty, " in json.dumps(shown)
