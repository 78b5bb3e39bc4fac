"""The report's text, tables and figures, and its page in a browser."""

import csv
import html
import json
import os
import re
import shlex
import shutil
import statistics

import numpy as np
import pytest
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright

import analyze
import prepare_data
import train
import train_probe
from models.runs import Run
from othello import Board, generate_games, to_transcript
from othello.engine.notation import NAMES
from probing.analyses.evaluation import figures as model_figures
from probing.analyses.probes import figures
from probing.analyses.probes.board_figures import plot_accuracy_by_square
from probing.analyses.probes.probed import ProbeCurves
from probing.display.boards import plot_board
from probing.report import comparison
from probing.report.findings import findings
from probing.report.groups import group_by_seed
from probing.report.run_report import RunReport
from tests.helpers import ROOT, TINY, flags, read_json, really_drawing, refusal

pytestmark = pytest.mark.xdist_group("report")  # they share one slow fixture

NAME = "=1+1 <img src=x onerror=alert(1)> $x_$ é"


def run_analysis(command, folder, **values):
    analyze.main([command, *flags(load_dir=folder, **values)])


def table(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@pytest.fixture(scope="module")
def studied(probed_run, tmp_path_factory):
    run = shutil.copytree(probed_run, tmp_path_factory.mktemp("report") / NAME)
    cases = run / "@<b>cases.json"
    cases.write_text(json.dumps([{"history": "f5d6c3", "pos_int": at} for at in ("f5", "c3")]))
    few = {"n_calibration": 6, "scale": 0.5}
    run_analysis("evaluate", run, n_games=20)
    run_analysis("intervene", run, n_cases=6, **few)
    run_analysis("intervene", run, cases=cases, **few)
    run_analysis("saliency", run, moves="f5d6c3", move="d3", **few)
    with really_drawing():
        run_analysis("report", run)
    return run


def test_the_findings_and_tables_give_the_results(studied):
    page, tables = html.unescape((studied / "report.html").read_text()), studied / "report_tables"
    evaluation = read_json(studied / "results/evaluation.json")
    best = max(
        row["cell_accuracy"]
        for row in read_json(studied / "results/probes.json")["probes"]
        if (row["step"], row["target"]) == (12, "mine_yours")
    )
    assert f"top move is legal {evaluation['legal_top1']:.2%}" in page
    assert f"reads {best:.1%}" in page
    assert "does not clearly move its predictions" in page  # twelve steps teach no board
    ours, *theirs = table(tables / "prediction.csv")
    assert (float(ours["legal_top1"]), ours["published"]) == (evaluation["legal_top1"], "False")
    assert {row["published"] for row in theirs} == {"True"}
    assert float(table(tables / "best_probes.csv")[0]["score"]) == best
    sources = [{row["file"] for row in table(tables / f"interventions_{i}.csv")} for i in (1, 2)]
    assert sources == [{"'@<b>cases.json", ""}, {""}]
    assert ours["run"] == f"'{NAME}"


def test_the_findings_give_each_set_of_cases_with_its_controls(studied):
    text = " ".join(findings(RunReport(Run(studied))))
    rows = read_json(studied / "results/interventions.json")["results"]
    flips = [row for row in rows if row["edit"] == "flip" and not row["file"]]
    best = min(flips, key=lambda row: row["calibration"]["error"])["method"]
    leading = [row for row in flips if row["method"] == best]
    assert [row["cases"] for row in leading] == ["reachable", "arbitrary"]
    for row in leading:
        assert (
            f"{row['cases']} boards, the top-N error is {row['error']:.2f} (no edit "
            f"{row['null_error']:.2f}; a random direction {row['random_error']:.2f}; unedited, "
            f"against the real board, {row['unedited_error']:.2f})"
        ) in text
    assert "games that it plays by itself, 0.0% (95% interval 0.0% to 16.1%) are legal" in text


def test_every_figure_is_a_png_and_a_pdf(studied):
    stems = {path.stem for path in (studied / "figures").glob("*.png")}
    assert stems == {path.stem for path in (studied / "figures").glob("*.pdf")}
    assert stems >= {
        *("loss", "legality_by_move", "logit_lens", "accuracy_by_layer", "accuracy_by_move"),
        *("accuracy_by_square", "accuracy_through_training", "probe_transfer", "probe_board"),
        *(
            "whole_games",
            "error_by_method",
            "probe_directions",
            "edit_example",
            "error_by_layer",
            "saliency_f5d6c3_d3",
        ),
    }


def test_a_figures_source_is_in_its_caption_and_metadata_and_its_fonts_are_truetype(studied):
    source, stem = "transformer at step 12; 20 random games", studied / "figures/legality_by_move"
    assert f"through the game. ({source}.)" in (studied / "report.html").read_text()
    png, pdf = (stem.with_suffix(suffix).read_bytes() for suffix in (".png", ".pdf"))
    assert source.encode() in png
    assert (source.encode() in pdf, b"/FontFile2" in pdf, b"/Type3" in pdf) == (True, True, False)


def test_plots_put_values_where_they_belong(studied):
    results = read_json(studied / "results/probes.json")
    best = ProbeCurves(RunReport(Run(studied))).curve().best
    ax = plot_accuracy_by_square(Figure().subplots(), results)
    assert ax.images[0].get_array()[4, 5] == pytest.approx(100 * best["by_square"]["mean"][37])
    assert (ax.get_xticklabels()[5].get_text(), ax.get_yticklabels()[4].get_text()) == ("f", "5")
    ax = figures.plot_transfer(Figure().subplots(), results)
    for row in (row for row in results["transfer"] if row["target"] == "mine_yours"):
        shown = ax.images[0].get_array()[row["layer"], row["on_layer"]]
        assert shown == pytest.approx(100 * row["cell_accuracy"])
    ax = plot_board(Figure().subplots(), "." * 37 + "X" + "." * 26, "." * 64)
    assert ax.lines[0].get_xydata().tolist() == [[5, 4]] == [list(ax.patches[0].center)]


def test_the_floor_is_drawn_for_random_games_only(studied):
    evaluation = read_json(studied / "results/evaluation.json")
    for kind, expected in (("random", 1), ("records", 0)):
        evaluation["training_games"]["kind"] = kind
        lines = model_figures.plot_loss(Figure().subplots(), evaluation).lines
        assert sum(line.get_ydata()[0] == evaluation["loss_floor"] for line in lines) == expected


def test_the_commands_for_what_is_missing_add_it(run_dir):
    train_probe.main(
        flags(
            load_dir=run_dir,
            stream=True,
            total_games=9,
            seed=4,
            probe_steps=1,
            target="legal",
            tag="a b",
        )
    )
    small = {
        "evaluate": {"n_games": 3},
        "intervene": {"n_cases": 3, "n_calibration": 3, "scale": 1, "method": "add"},
        "saliency": {"n_calibration": 3, "scale": 1},
        "patch": {},
        "sae": {"n_games": 4, "sae_steps": 1},
        "coherence": {"n_trials": 1, "n_suffixes": 1},
        "neurons": {"n_games": 25},
        "--stream": {"probe_steps": 1, "layer": 1},
    }
    missing = RunReport(Run(run_dir), tag="a b").missing()
    assert len(missing) == 11
    for command in missing.values():
        _, script, *words = shlex.split(command)
        {"analyze.py": analyze, "train_probe.py": train_probe}[script].main(
            words + flags(**small[words[0]])
        )
    assert RunReport(Run(run_dir), tag="a b").missing() == {}
    assert [path.name for path in (run_dir / "analyses").iterdir()] == ["a b"]  # none set aside


def test_results_of_other_steps_games_or_weights_are_left_out(studied, tmp_path):
    assert len(findings(RunReport(Run(studied)))) == 9
    assert len(findings(RunReport(Run(studied), step=0))) == 2
    prepare_data.main(flags(data_dir=tmp_path / "other", n_games=20))
    assert len(findings(RunReport(Run(studied), data_dir=tmp_path / "other"))) == 2
    changed = Run(shutil.copytree(studied, tmp_path / "changed"))
    shutil.copy(changed.weights(8), changed.weights(12))
    assert len(findings(RunReport(changed))) == 2


def test_figures_of_replaced_weights_are_removed(studied, tmp_path):
    run = Run(shutil.copytree(studied, tmp_path / "run"))
    (run.path / "figures/mine.png").touch()
    shutil.copy(run.weights(8), run.weights(12))
    run_analysis("report", run.path)
    assert [path.name for path in (run.path / "figures").iterdir()] == ["mine.png"]


def test_a_run_of_the_first_format_gets_a_report(tmp_path, drawing):
    run = shutil.copytree(ROOT / "tests/fixtures/format_1/run", tmp_path / "run")
    run_analysis("report", run)
    page = (run / "report.html").read_text()
    assert "legal 20.34% of the time" in page
    assert "python analyze.py evaluate" in page


def test_only_runs_that_differ_in_seed_alone_are_averaged(data_dir, tmp_path):
    (tmp_path / "a.txt").write_text("\n".join(map(to_transcript, generate_games(30, seed=9))))
    prepare_data.main(
        flags(data_dir=tmp_path / "recorded", source=tmp_path / "a.txt", val_fraction=0.5)
    )
    changes = [
        {},
        {"seed": 1},
        {"seed": 2, "targets": "legal_moves"},
        {},
        {"data_dir": tmp_path / "recorded"},
    ]
    runs = [tmp_path / f"run{i}" for i in range(len(changes))]
    for run, change in zip(runs, changes, strict=True):
        train.main(flags(**TINY | {"data_dir": data_dir, "run_dir": run} | change))
        run_analysis("evaluate", run, n_games=10)
    groups = group_by_seed([RunReport(Run(run)) for run in runs])
    names = [[each.name for each in group.members] for group in groups]
    assert names == [["run0", "run1"], ["run2"], ["run3"], ["run4"]]  # a repeat is no new seed
    _, random, recorded = comparison.comparison_sheets(groups)
    losses = [read_json(run / "results/evaluation.json")["loss"] for run in runs]
    assert [(row["loss"], row.get("loss_sd")) for row in random.rows] == [
        (pytest.approx(np.mean(losses[:2])), pytest.approx(statistics.stdev(losses[:2]))),
        (losses[2], None),
        (losses[3], None),
    ]
    assert "legal_moves" in random.rows[1]["model"]
    assert [row["loss"] for row in recorded.rows] == losses[4:]


def test_edits_through_replaced_probes_are_marked(studied, tmp_path):
    run = Run(shutil.copytree(studied, tmp_path / "run"))
    assert "replaced" not in " ".join(findings(RunReport(run)))
    train_probe.main(flags(load_dir=run.path, probe_steps=1, target="mine_yours"))
    assert "probes that were used have since been replaced" in " ".join(findings(RunReport(run)))
    assert {"Interventions", "A saliency map"} <= RunReport(run).missing().keys()


def test_earlier_checkpoints_keep_their_own_studies_and_get_reports(probed, capsys):
    settings = {"load_dir": probed, "stream": True, "total_games": 50, "probe_steps": 20}
    best = ProbeCurves(RunReport(Run(probed))).curve().best["layer"]
    train_probe.main(flags(**settings, step=4, target="mine_yours"))
    before = ProbeCurves(RunReport(Run(probed), 4)).curve().trained[best]
    train_probe.main(flags(load_dir=probed, probe_steps=20, checkpoints=2))
    assert ProbeCurves(RunReport(Run(probed), 4)).curve().trained[best] == before
    (probed / "report_tables").mkdir()
    for name in ("probe_notes", "interventions_1"):
        (probed / f"report_tables/{name}.csv").touch()
    run_analysis("report", probed, step=8)
    assert not (probed / "figures/probe_transfer.png").exists()
    left = {path.stem for path in (probed / "report_tables").iterdir()}
    assert left & {"probe_notes", "interventions_1"} == {"probe_notes"}
    assert "same settings" not in capsys.readouterr().out


def test_a_comparison_warns_of_training_games(run_dir, data_dir, tmp_path):
    shutil.copytree(data_dir / "train", tmp_path / "seen/val")
    run_analysis("evaluate", run_dir, data_dir=tmp_path / "seen", n_games=7)
    groups = group_by_seed([RunReport(Run(run_dir))])
    text = " ".join(comparison.comparison_findings(groups))
    assert "7 of its 7 games are training games" in text
    assert "recorded" not in text


def test_mistakes(run_dir):
    assert "ends in .html" in refusal(
        analyze, "report", load_dir=run_dir, output=run_dir / "run.json"
    )
    assert "no analysis with the tag" in refusal(analyze, "report", load_dir=run_dir, tag="x")


@pytest.fixture(scope="module")
def browser():
    names = os.environ.get("CHROMIUM"), "chromium", "chromium-browser", "google-chrome"
    path = next(filter(None, map(shutil.which, filter(None, names))), None)
    if path is None and "CHROMIUM" not in os.environ:
        pytest.skip("no Chromium on the PATH; set CHROMIUM to name one")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


def visit(browser, file, width):
    page, trouble = browser.new_page(viewport={"width": width, "height": 800}, offline=True), []
    for event in ("pageerror", "console", "dialog"):
        page.on(event, lambda what: trouble.append(what))
    page.on("request", lambda asked: re.match("file:|data:", asked.url) or trouble.append(asked))
    page.goto(file.as_uri())
    return page, trouble


def squares(page, board, mark):
    titles = page.locator(f"[data-show={board}] .{mark}").evaluate_all(
        "all => all.map(e => e.title)"
    )
    return [NAMES.index(title[:2]) for title in titles]


@pytest.mark.parametrize("width", [1200, 360])
def test_the_page_in_chromium(browser, studied, width):
    page, trouble = visit(browser, studied / "report.html", width)
    assert page.locator("h1").inner_text() == NAME
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 500)")

    page.keyboard.press("ArrowRight")
    assert page.locator(".status").inner_text().startswith("Move 21:")
    page.select_option("[name=game]", index=1)
    page.select_option("[name=layer]", "2")
    page.locator("[name=move]").fill("31")
    page.locator("[name=move]").press("ArrowLeft")
    game = read_json(studied / "results/examples.json")["results"][0]["games"][1]
    board, position = Board.from_moves(game["moves"][:30]), game["positions"][29]
    read = Board.from_diagram(position["probed"]["2"])
    assert squares(page, "true", "black") == [i for i in range(64) if board.cells[i] == 1]
    assert squares(page, "true", "last") == [game["moves"][29]]
    assert squares(page, "probed", "wrong") == [
        i for i in range(64) if board.cells[i] != read.cells[i]
    ]
    assert squares(page, "moves", "legal") == board.legal_moves()
    shown = page.locator("[data-show=moves] .square").all_text_contents()
    assert [int(text or 0) / 100 for text in shown] == pytest.approx(
        position["probabilities"], abs=0.0051
    )
    assert trouble == []


def test_a_comparison_in_chromium(browser, studied, run_dir, tmp_path, drawing):
    run_analysis("report", [studied, run_dir], output=tmp_path / "both.html")
    page, trouble = visit(browser, tmp_path / "both.html", 360)
    assert NAME in page.locator("table").first.inner_text()
    for summary in page.locator("summary").all():
        summary.click()
    assert "python analyze.py evaluate" in page.locator(".missing").last.inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert table(tmp_path / "both_tables/comparison_models.csv")[0]["runs"] == f"'{NAME}"
    assert trouble == []
