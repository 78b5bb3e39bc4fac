"""`analyze.py figures`, as a user runs it."""

import json
import re
import shutil
import subprocess
from unittest.mock import patch

import pandas as pd
import pytest
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.text import Text

import analyze
import train
import train_probe
from models import wrap_model
from models.pretrained import pretrained_run
from othello import generate_games
from probing import probe_model
from probing.analyses.interventions.editor import Editor
from probing.analyses.probes.board_figures import plot_accuracy_by_square
from probing.analyses.probes.figures import plot_accuracy_by_move, plot_transfer
from probing.paper import command
from probing.paper.drawing import FOR_PRINT
from probing.paper.findings import edit_finding
from probing.paper.items import ITEMS
from probing.paper.measure import probes
from probing.paper.studied import Studied
from tests.chromium import chromium
from tests.helpers import TINY, Recurrent, contents, flags, read_json, really_drawing, refusal

pytestmark = pytest.mark.xdist_group("paper")

SMALL = {
    "total_games": 60,
    "n_cases": 14,
    "n_calibration": 6,
    "probe_steps": 4,
    "probe_seeds": 2,
    "probe_widths": 4,
}
FIGURES = [
    *(f"li_figure_{number}" for number in range(2, 11)),
    *(f"nanda_figure_{number}" for number in (3, 4, 5, 6, 7, 8, 9, 11, 12)),
    *(f"mamba_figure_{name}" for name in ("loss", "training", "layers", "boards", "game")),
]
TABLES = [
    *(f"li_table_{number}" for number in (1, 2, 3)),
    *(f"nanda_table_{number}" for number in (1, 2, 3, 5)),
    "mamba_table_1",
]
ODD_NAME = "_a&b $x^2$ <i>50%#"


def figures(run, **values):
    analyze.main(["figures", *flags(load_dir=run, **SMALL | values)])
    return read_json(run / "paper/items.json")["items"]


def table(run, name):
    return pd.read_csv(run / f"paper/{name}.csv")


@pytest.fixture(scope="module")
def made(finished_run, data_dir, tmp_path_factory):
    """A run with every item, beside a Mamba and a second GPT, and its saved figures."""
    folder = tmp_path_factory.mktemp("paper")
    run = shutil.copytree(finished_run, folder / ODD_NAME)
    for name, changes in {"mamba": {"architecture": "mamba"}, "other": {"seed": 1}}.items():
        train.run(train.TrainConfig(data_dir=data_dir, run_dir=folder / name, **TINY | changes))
    saved = {}
    save = command.save_figure

    def keep(figure, stem, source):
        saved[stem.name] = figure
        save(figure, stem, source)

    others = {"beside": folder / "mamba", "championship": folder / "other"}
    with really_drawing(), patch.object(command, "save_figure", keep):
        figures(run, **others)
    return run, others, saved


def test_every_item_has_its_files_and_its_columns(made):
    run, _, _ = made
    expected = {f"{name}.{suffix}" for name in FIGURES for suffix in ("pdf", "png", "csv")}
    expected |= {f"{name}.{suffix}" for name in TABLES for suffix in ("tex", "csv")}
    assert {path.name for path in (run / "paper").glob("*_*.*")} == expected
    for name in FIGURES + TABLES:
        rows = table(run, name)
        assert [*rows][:8] == ["source", "panel", "series", "metric", "x", "value", "low", "high"]
        assert rows.value.notna().all()
        assert ((rows.source == "measured") == (rows.role != "published")).all()
        bounded = rows.dropna(subset="low")
        assert (bounded.low <= bounded.value + 1e-6).all(), name
        assert (bounded.value <= bounded.high + 1e-6).all(), name
    for name in TABLES:
        assert set(table(run, name).role) == {"model", "control", "published"}


def test_the_shares_of_a_position_add_up_and_published_values_are_fractions(made):
    run, _, _ = made
    rows = table(run, "nanda_figure_5").query("metric == 'share'")
    totals = rows.query("source == 'measured'").groupby("x").value.sum()
    assert totals.to_dict() == pytest.approx(dict.fromkeys(range(59), 1))
    assert rows.query("source != 'measured' and x == 50 and series == 'moves first'").value.item()
    synthetic = table(run, "li_table_2").query("series == 'synthetic'").set_index("x").value
    assert synthetic[7] == 0.017
    game = table(run, "mamba_figure_game")
    assert set(game.metric) == {"board_accuracy"}
    assert {ODD_NAME, "mamba"} <= set(game.series)
    assert "championship" in set(table(run, "li_table_1").query("source == 'measured'").series)


def test_the_probes_are_those_of_train_probe(made, run_dir):
    run, _, _ = made
    config = train_probe.TrainProbeConfig(
        load_dir=run_dir, stream=True, total_games=60, probe_steps=4, layer=(1, 2)
    )
    saved = train_probe.run(config)
    trained = {
        (row["target"], row["layer"]): row for row in saved["probes"] if row["weights"] == "trained"
    }
    errors = table(run, "li_table_1").query("series == @ODD_NAME").value
    expected = [1 - trained["black_white", layer]["cell_accuracy"] for layer in (1, 2)]
    assert errors.tolist() == pytest.approx(expected, abs=1e-4)
    boards = table(run, "mamba_figure_layers").query("series == @ODD_NAME").value
    expected = [trained["mine_yours", layer]["board_accuracy"] for layer in (1, 2)]
    assert boards.tolist() == pytest.approx(expected, abs=2e-3)
    by_position = table(run, "nanda_figure_11").query("series == 'layer 2'").value
    by_layer = table(run, "nanda_table_1").query("source == 'measured' and x == 2")
    assert by_position.mean() == pytest.approx(by_layer.value.iloc[0], abs=2e-3)


def test_lis_edits_go_from_a_layer_onwards(made):
    run, _, _ = made
    rows = table(run, "li_figure_3").query("series == 'edit' and panel == 'reachable'")
    assert dict(zip(rows.x, rows.layers, strict=True)) == {1: "1 2", 2: "2"}
    rows = table(run, "nanda_figure_7").query("x == 1")
    assert dict(zip(rows.series, rows.layers, strict=True)) == {
        "first N layers": "1",
        "last N layers": "2",
    }


def test_a_model_that_learned_nothing_shows_no_finding_about_its_board(made):
    run, _, _ = made
    items = read_json(run / "paper/items.json")["items"]
    shown = {name for name, entry in items.items() if entry["answer"] in ("yes", "in part")}
    assert shown <= {"mamba_figure_loss"}
    assert "too few games" in items["nanda_table_1"]["reason"]


@pytest.mark.parametrize("name", FIGURES)
def test_a_figure_is_fit_to_print(name, made):
    run, _, saved = made
    figure = saved[name]
    assert figure.get_figwidth() == 3.25
    assert figure.get_figheight() < 8.5
    assert b"/Type3" not in (run / f"paper/{name}.pdf").read_bytes()
    assert min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text()) >= 8
    with rc_context(FOR_PRINT):
        drawn = figure.get_tightbbox()
    assert min(drawn.x0, drawn.y0) > -0.02
    assert max(drawn.x1 - figure.get_figwidth(), drawn.y1 - figure.get_figheight()) < 0.02
    for ax in figure.axes:
        assert ax.get_legend() is None
        assert not any(each.get_window_extent().overlaps(ax.bbox) for each in figure.legends)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_tables_fit_a_column_of_latex(made, tmp_path):
    run, _, _ = made
    tables = "\n".join((run / f"paper/{name}.tex").read_text() for name in TABLES)
    start = r"\documentclass[twocolumn]{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "a.tex").write_text(rf"{start}{tables}\end{{document}}")
    words = ["pdflatex", "-halt-on-error", "-no-shell-escape", "a.tex"]
    result = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert "Overfull \\hbox" not in result.stdout


def test_a_runs_name_stays_text(made):
    run, _, _ = made
    escaped = r"\_a\&b \$x\textasciicircum{}2\$ \textless{}i\textgreater{}50\%\#"
    assert escaped in (run / "paper/li_table_1.tex").read_text()
    assert "<i>50" not in (run / "paper/index.html").read_text()


@pytest.mark.parametrize("width", [390, 1280])
def test_the_page_lists_every_item_in_order(made, width):
    run, _, _ = made
    with chromium() as browser:
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.goto((run / "paper/index.html").as_uri())
        names = page.locator("section").evaluate_all("all => all.map(e => e.id)")
        assert names == [item.name for items in ITEMS.values() for item in items]
        assert page.locator("img").evaluate_all("all => all.map(e => e.naturalWidth)") == [975] * 23
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        links = page.locator(".files a").evaluate_all("all => all.map(e => e.text)")
    assert all((run / "paper" / name).is_file() for name in links)


def test_a_second_command_measures_nothing_and_can_draw_for_the_page(made, tmp_path):
    original, others, _ = made
    run = shutil.copytree(original, tmp_path / ODD_NAME)
    before = contents(run / "paper")
    widths = []
    with (
        patch.object(probes, "fit_probes", None),
        patch.object(probes, "control_rows", None),
        patch.multiple(Editor, run=None, calibrate=None),
        patch.object(
            command, "save_figure", lambda figure, *_: widths.append(figure.get_figwidth())
        ),
        rc_context({"figure.figsize": (1, 1)}),
    ):
        figures(run, width="page", **others)
    after = contents(run / "paper")
    assert widths == [6.5] * 23
    assert all(after[name] == before[name] for name in before if name.endswith(".csv"))


def test_an_interrupted_command_goes_on_and_another_steps_items_do_not_stay(run_dir):
    real = probes.fit_probes
    calls = []

    def fit(source, *rest):
        calls.append(sorted(source.activations))
        if len(calls) == 2:
            raise KeyboardInterrupt
        return real(source, *rest)

    with patch.object(probes, "fit_probes", fit):
        with pytest.raises(SystemExit):
            figures(run_dir, paper="mamba")
        assert len(figures(run_dir, paper="mamba")) == 6
    assert calls.count([1, 2]) == 3  # the trained model once, and the untrained one twice
    assert "--paper li" in (run_dir / "paper/index.html").read_text()

    assert len(figures(run_dir, paper="li")) == 18
    assert len(figures(run_dir, paper="mamba", step=4)) == 6
    assert not list(run_dir.glob("paper/li_*"))


def test_the_latch_shows_the_board_and_has_no_heads(tmp_path):
    run = pretrained_run(tmp_path / "latch", "latch").path
    for step in (1000, 4000, 12000):
        shutil.rmtree(run / f"checkpoints/step_{step}")
    sizes = {"total_games": 450, "n_cases": 30, "n_calibration": 15}
    config = analyze.FiguresConfig(load_dir=run, paper=("mamba",), **sizes)
    items = analyze.run(config)["items"]
    shown = {name for name, entry in items.items() if entry["answer"] == "yes"}
    assert shown == {"mamba_figure_boards", "mamba_figure_game"}

    studied = Studied("latch", config, None)
    best = studied.edits.calibrated("reachable", "add")[0]
    errors = studied.edits.scored("reachable", [best]).of(best)
    assert edit_finding(errors, studied.probes, "").answer == "yes"

    items = figures(run, paper="nanda")
    assert "the latch has no attention" in items["nanda_figure_3"]["reason"]
    absent = {name for name, entry in items.items() if entry["answer"] == "does not apply"}
    assert absent == {"nanda_figure_3", "nanda_figure_4", "nanda_figure_12"}
    assert not list(run.glob("paper/nanda_figure_3.*"))


def test_a_wrapped_model_gets_what_it_can(tmp_path):
    model = wrap_model(Recurrent(), layers=["gru", "mlp"], trust_reading=True)
    probe_model(model, generate_games(8), probe_steps=1).save(tmp_path)
    settings = SMALL | {"probe_widths": (4,), "paper": ("nanda", "mamba")}
    items = analyze.run(analyze.FiguresConfig(load_dir=tmp_path, **settings), model)["items"]
    assert "no untrained model" in items["nanda_table_1"]["reason"]
    assert items["nanda_table_5"]["answer"] == "does not apply"


def test_a_file_of_cases_takes_the_place_of_the_reachable_ones(run_dir, tmp_path):
    file = tmp_path / "cases.json"
    file.write_text(json.dumps([{"history": [37, 29, 18, 42, 19], "pos_int": 37}]))
    settings = {name: value for name, value in SMALL.items() if name != "n_cases"}
    with patch("probing.paper.measure.edits._DEFAULT_CASES", 14):
        analyze.main(["figures", *flags(load_dir=run_dir, cases=file, paper="nanda", **settings)])
    reason = read_json(run_dir / "paper/items.json")["items"]["nanda_table_2"]["reason"]
    assert re.search(r"Adding, to flip, has an error of \S+ on 1 cases", reason)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"paper": "li", "beside": "{other}"}, "--beside needs mamba"),
        ({"paper": "mamba", "championship": "{other}"}, "--championship needs li"),
        ({"championship": "{run}"}, "another run"),
        ({"beside": "nowhere"}, "no such run folder"),
        ({"cases": "nothing.pkl"}, "no such file of cases"),
        ({"probe_widths": 0}, "--probe_widths"),
        ({"pretrained": "latch"}, "holds another model"),
    ],
)
def test_a_mistake_is_refused_before_any_work(run_dir, finished_run, values, message):
    values = {name: str(x).format(run=run_dir, other=finished_run) for name, x in values.items()}
    assert message in refusal(analyze, "figures", load_dir=run_dir, **values)
    assert not (run_dir / "paper").exists()


def test_the_documented_plots_follow_the_users_style(probed):
    results = read_json(probed / "results/probes.json")
    own = {"font.size": 7, "axes.titlesize": 6, "legend.fontsize": 5, "legend.handlelength": 1}

    def drawn(plot, **style):
        with rc_context(style):
            figure = Figure(figsize=(3.25, 2.6), layout="constrained")
            ax = plot(figure.subplots(), results)
            figure.draw_without_rendering()
        return ax

    for plot in (plot_accuracy_by_move, plot_transfer, plot_accuracy_by_square):
        ax = drawn(plot, **own)
        assert max(text.get_fontsize() for text in ax.findobj(Text) if text.get_text()) == 7
    assert ax.title.get_fontsize() == 6

    usual, thin = (
        drawn(plot_accuracy_by_move, **own, **{"lines.linewidth": x}) for x in (1.5, 0.5)
    )
    for ours, theirs in zip(usual.lines, thin.lines, strict=True):
        assert ours.get_linewidth() == pytest.approx(3 * theirs.get_linewidth())
    legend = thin.get_legend()
    assert (legend.get_texts()[0].get_fontsize(), legend.handlelength) == (5, 1)
    assert legend.get_window_extent().y1 < thin.xaxis.label.get_window_extent().y0
