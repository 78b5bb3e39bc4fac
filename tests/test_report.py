"""The report's text, tables and figures, and its page in a browser."""

import csv
import html
import json
import re
import shlex
import shutil
import statistics
from urllib.request import urlopen

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import analyze
import prepare_data
import train
import train_probe
from models.runs import Run
from othello import Board, Rules, generate_games, to_transcript
from othello.engine.notation import NAMES
from probing.analyses.evaluation import figures as model_figures
from probing.analyses.evaluation.headline import legal_share_beside_discs
from probing.analyses.probes import figures
from probing.analyses.probes.board_figures import plot_accuracy_by_square
from probing.analyses.probes.curves import Curve
from probing.analyses.probes.headline import answer
from probing.analyses.probes.probed import ProbeCurves
from probing.analyses.probes.verdict import judge
from probing.analysis import Analysis, register
from probing.config import AnalysisConfig
from probing.display.boards import plot_board
from probing.display.parts import Comparison, Entry, Part, Picture, save_pictures
from probing.display.plotted import plotted_rows
from probing.display.sheets import Column, Sheet
from probing.display.show import show_boards
from probing.display.style import line, tidy
from probing.report import comparison, opening
from probing.report.groups import group_by_seed
from probing.report.overview import overview_picture
from probing.report.run_report import RunReport
from probing.report.settings import settings_sheet
from tests.chromium import chromium
from tests.firefox import eventually, firefox
from tests.helpers import ROOT, TINY, findings, flags, read_json, really_drawing, refusal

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
        control = row[row["strongest_control"]]
        assert f"boards, the top-N error is {row['error']:.2f}, against {control:.2f} for" in text
    assert "games that it plays by itself, 0.0% (95% interval 0.0% to 16.8%) are legal" in text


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


def test_the_commands_for_what_is_missing_add_it(run_dir, short_fits):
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
        "errors": {"n_games": 2, "n_searches": 1, "beam_width": 1},
        "sae": {"n_games": 4, "sae_steps": 1},
        "coherence": {"n_trials": 1, "n_suffixes": 1},
        "neurons": {"n_games": 25},
        "--stream": {"probe_steps": 1, "layer": 1},
    }
    missing = RunReport(Run(run_dir), tag="a b").missing()
    assert len(missing) == 12
    for command in missing.values():
        _, script, *words = shlex.split(command)
        {"analyze.py": analyze, "train_probe.py": train_probe}[script].main(
            words + flags(**small[words[0]])
        )
    assert RunReport(Run(run_dir), tag="a b").missing() == {}
    assert [path.name for path in (run_dir / "analyses").iterdir()] == ["a b"]  # none set aside


def test_results_of_other_steps_games_or_weights_are_left_out(studied, tmp_path):
    assert len(findings(RunReport(Run(studied)))) == 10
    assert len(findings(RunReport(Run(studied), step=0))) == 0
    prepare_data.main(flags(data_dir=tmp_path / "other", n_games=20))
    assert len(findings(RunReport(Run(studied), data_dir=tmp_path / "other"))) == 0
    changed = Run(shutil.copytree(studied, tmp_path / "changed"))
    shutil.copy(changed.weights(8), changed.weights(12))
    assert len(findings(RunReport(changed))) == 0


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
    assert [(row["loss"], row.get("loss_sd")) for row in random.rows[:3]] == [
        (pytest.approx(np.mean(losses[:2])), pytest.approx(statistics.stdev(losses[:2]))),
        (losses[2], None),
        (losses[3], None),
    ]
    assert "legal_moves" in random.rows[1]["model"]
    assert {row["published"] for row in random.rows[3:]} == {True}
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


def test_a_comparison_warns_of_an_earlier_releases_training_games(run_dir):
    run_analysis("evaluate", run_dir, n_games=7)
    file = run_dir / "results/evaluation.json"
    file.write_text(file.read_text().replace('training": 0', 'training": 7'))
    groups = group_by_seed([RunReport(Run(run_dir))])
    text = " ".join(comparison.comparison_findings(groups))
    assert "7 of its 7 games are training games" in text
    assert "recorded" not in text


def scores(percentages):
    by_game = {"sums": percentages * 10, "counts": [100] * 20}
    return {"layer": 1, "seed": 0, "cell_accuracy": np.mean(percentages) / 100, "by_game": by_game}


@pytest.mark.parametrize(
    ("probe", "controls", "data", "verdict", "words"),
    [
        ([98, 97], {}, {}, "holds the board", "97.5% of squares right, against 90.5% for its"),
        ([92, 91], {}, {}, "is only a little ahead of its control", "removes only 11%"),
        ([99, 84], {}, {}, "is not shown to hold the board", "not a clear lead"),
        ([90, 89], {}, {}, "is not shown to hold the board", "control, the neighbourhood"),
        ([98, 97], {"neighbourhood": None}, {}, "cannot be judged yet", "has not been measured"),
        ([98, 97], {}, {"overlap_with_training": 3}, "cannot be judged yet", "training games"),
        ([98, 97], {}, {"board_size": 6}, "holds the board", "under standard rules on 6 x 6"),
        ([98, 97], {}, {"trained_under": "other rules"}, "holds the board", "under other rules"),
    ],
)
def test_the_answer_never_flatters(probe, controls, data, verdict, words):
    controls = {"transcript": scores([89, 88]), "neighbourhood": scores([91, 90])} | controls
    untrained = {1: scores([70, 70])}
    curve = Curve(
        "mine_yours", "linear", {1: scores(probe)}, untrained, scores([62, 62]), **controls
    )
    data = {"n_games": 20, "overlap_with_training": 0} | data
    found = answer(curve, judge(curve), data)
    assert (found.verdict, words in found.evidence) == (verdict, True)
    unconverged = judge(curve)._replace(unconverged=("the probe's fit",))
    assert answer(curve, unconverged, data).verdict != "holds the board"


def test_results_that_are_out_of_date_or_absent_give_no_answer(probed, finished_run):
    shutil.rmtree(probed / "probes")
    stale = RunReport(Run(probed))
    assert opening.answer(stale).verdict == "cannot be judged yet"
    assert "out of date" in opening.answer(stale).evidence
    assert {figure.is_out_of_date for figure in opening.key_figures(stale)} == {True}
    assert "has not been tested" in opening.answer(RunReport(Run(finished_run))).verdict


def test_each_key_figure_stands_beside_its_strongest_control(studied):
    squares, boards, legal, edit = opening.key_figures(RunReport(Run(studied)))
    results = read_json(studied / "results/probes.json")
    controls = [results[name]["mine_yours"] for name in ("transcript", "neighbourhood")]
    assert squares.control == max(row["cell_accuracy"] for row in controls)
    assert boards.control == max(row["board_accuracy"] for row in controls)
    assert legal.value == read_json(studied / "results/evaluation.json")["legal_top1"]
    rows = read_json(studied / "results/interventions.json")["results"]
    names = "null_error", "random_error", "wrong_disc_error", "logit_edit_error"
    pairs = [(row["error"], min(row[name] for name in names)) for row in rows if row["file"]]
    assert (edit.value, edit.control) in pairs


def test_the_guess_beside_a_disc_is_that_of_the_board_class():
    shares = []
    for game in generate_games(3):
        moves = game[game >= 0].tolist()
        for length in range(1, len(moves)):
            board = Board.from_moves(moves[:length])
            discs = [divmod(square, 8) for square in range(64) if board.cells[square]]
            guesses = [
                square
                for square in range(64)
                if not board.cells[square]
                and any(abs(square // 8 - y) <= 1 and abs(square % 8 - x) <= 1 for y, x in discs)
            ]
            shares.append(len(board.legal_moves()) / len(guesses))
    assert legal_share_beside_discs(Rules(), 3) == pytest.approx(np.mean(shares))


def test_a_figures_csv_file_holds_what_is_plotted(studied):
    results = read_json(studied / "results/probes.json")
    plotted = table(studied / "figures/accuracy_by_layer.csv")

    def series(*words):
        rows = [row for row in plotted if row["y_axis"] == "Squares right (%)"]
        name = ": ".join(["mine / yours, linear probe", *words])
        return [row for row in rows if row["series"] == name]

    untrained_label = figures.CONTROL_STYLES["untrained"]["label"]
    for step, rows in ((12, series()), (0, series(untrained_label))):
        saved = [x for x in results["probes"] if (x["step"], x["target"]) == (step, "mine_yours")]
        expected = [[x["cell_accuracy"], *x["intervals"]["cell_accuracy"]] for x in saved]
        found = [[float(row[key]) / 100 for key in ("y", "low", "high")] for row in rows]
        np.testing.assert_allclose(found, expected)
    controls = {
        name: results[name]["mine_yours"]["cell_accuracy"]
        for name in ("transcript", "neighbourhood")
    }
    strongest = max(controls, key=controls.get)
    (row,) = series(figures.CONTROL_STYLES[strongest]["label"])
    assert float(row["y"]) / 100 == pytest.approx(controls[strongest])

    cells = plotted_rows(show_boards(np.arange(64), board=Board.from_moves("f5")))
    shaded = {cell["x_label"] + cell["y_label"]: cell["value"] for cell in cells[:64]}
    assert shaded == {name: square for square, name in enumerate(NAMES)}
    white = [cell for cell in cells if cell["series"] == "white disc"]
    assert [cell["x_label"] + cell["y_label"] for cell in white] == ["d4"]


def test_one_point_is_a_dot_with_an_error_bar_and_keys_show_their_dashes():
    ax = Figure().subplots()
    line(ax, [1], {"mean": [0.5], "low": [0.4], "high": [0.7]}, label="one layer")
    legend = tidy(ax, "Layer", "Right", legend=True).get_legend()
    (key,) = legend.get_lines()
    assert (key.get_linestyle(), key.get_marker()) == ("None", "o")
    assert [(row["low"], row["high"]) for row in plotted_rows(ax.figure)] == [(40, 70)]
    assert legend.handlelength * legend.get_texts()[0].get_fontsize() > 30


def test_cells_show_no_negative_zero_and_no_range_from_a_value_to_itself():
    assert Column("a", "", ".2f").show({"a": -0.001}) == ("0.00", "")
    assert Column("a", "", ".0%").show({"a": 0.03, "a_low": 0.028, "a_high": 0.032}) == ("3", "")
    lead = {"a": 0.001, "a_low": -0.0001, "a_high": 0.003}
    assert Column("a", "", "+.1%").show(lead) == ("+0.1", "0.0 to +0.3")


def test_a_users_pictures_and_tables_never_overwrite_each_other(run_dir):
    names = ["lr_0.1", "lr_0.2", "same", "Same", "../../out", "<b>" + "long" * 99]

    def present(rows, run):
        for number, name in enumerate(names):
            figure = Figure()
            figure.subplots().plot([number], [number])
            sheet = Sheet.of([{"number": number}])
            yield Part(
                rows,
                pictures=[Picture(name, figure, "", pd.DataFrame({"y": [number]}))],
                sheets=[sheet],
            )

    sweep = Analysis("sweep", AnalysisConfig, lambda *_: [{"score": 1}], present)
    register(sweep).run(AnalysisConfig(load_dir=run_dir))
    run_analysis("report", run_dir)
    drawn = {file.stem: table(file)[0]["y"] for file in (run_dir / "figures").glob("*.csv")}
    assert (drawn["lr_0.1"], drawn["lr_0.2"]) == ("0", "1")
    assert sorted(drawn.values()) == [*"012345"]
    assert {file.stem for file in (run_dir / "figures").glob("*.pdf")} == drawn.keys()
    tables = (run_dir / "report_tables").glob("sweep*.csv")
    assert sorted(table(file)[0]["number"] for file in tables) == [*"012345"]


def test_other_steps_figures_move_aside_and_a_users_files_stay(studied, tmp_path):
    run = Run(shutil.copytree(studied, tmp_path / "run"))
    folder = run.path / "figures"
    drawn = {file.name for file in folder.iterdir()}
    (folder / "mine.png").touch()
    later = {"step": 24, "checkpoint": "0" * 64}
    extended = shutil.copytree(folder, tmp_path / "extended/figures")
    save_pictures([Picture("new", Figure(), "")], extended, later)
    assert {file.name for file in extended.glob("*.png")} == {"mine.png", "new.png"}
    run_analysis("report", run.path, step=0)
    assert {file.name for file in folder.iterdir()} == {"mine.png", "step_12"}
    assert {file.name for file in (folder / "step_12").iterdir()} == drawn
    shutil.copy(run.weights(8), run.weights(12))
    run_analysis("report", run.path, step=0)
    assert [file.name for file in folder.iterdir()] == ["mine.png"]


def test_the_loss_curve_is_that_of_the_latest_training(run_dir):
    run_analysis("evaluate", run_dir, step=0, n_games=3)
    log = [row | {"val_loss": 9 - row["step"]} for row in Run(run_dir).metrics()]
    Run(run_dir).metrics_path.write_text("".join(json.dumps(row) + "\n" for row in log))
    run_analysis("report", run_dir, step=0)
    points = [row for row in table(run_dir / "figures/loss.csv") if "validation" in row["series"]]
    assert [float(row["y"]) for row in points] == [5, 1, -3]


def with_settings(source, folder, **settings):
    """A report on a copy of a run that claims to have been trained with these settings."""
    run = Run(shutil.copytree(source, folder))
    record = run.record()
    model = record["model"] | {name: settings[name] for name in settings.keys() & record["model"]}
    run.update_record(settings=record["settings"] | settings, model=model)
    return RunReport(run)


def test_a_model_is_shown_with_the_settings_that_it_uses(finished_run, tmp_path):
    latch = {"architecture": "latch", "d_model": 32, "n_heads": 1, "mlp_ratio": 3, "n_detectors": 7}
    runs = [
        RunReport(Run(finished_run)),
        with_settings(finished_run, tmp_path / "latch", **latch),
        with_settings(finished_run, tmp_path / "narrow_heads", d_head=4),
    ]
    shown = [row["settings"] for row in comparison.comparison_sheets(group_by_seed(runs))[0].rows]
    assert ("n_heads 2" in shown[0], "n_detectors" in shown[0]) == (True, False)
    assert "n_detectors 7" in shown[1]
    assert not re.search("n_heads|mlp_ratio", shown[1] + str(settings_sheet(runs[1]).rows))
    labels = [group.label for group in group_by_seed([runs[0], runs[2]])]
    assert labels == ["d_head 0", "d_head 4"]


def test_a_sweep_gives_each_run_its_own_place_in_the_order_of_the_setting(probed_run, tmp_path):
    settings = [{"weight_decay": 0.1}, {"weight_decay": 0.02}, {"weight_decay": 0.1, "seed": 1}]
    runs = [with_settings(probed_run, tmp_path / str(i), **x) for i, x in enumerate(settings)]
    groups = group_by_seed(runs)
    plotted = plotted_rows(overview_picture(groups).figure)
    dots = [row for row in plotted if row["series"] == "the model"]
    assert [(row["x_axis"], row["x_label"]) for row in dots] == [
        ("weight_decay", value) for value in ("0.02", "0.1", "0.1")
    ]
    assert [row["x"] for row in dots] == [0, 1, 1]  # though the seeds' dots are drawn apart
    assert not any("low" in row for row in plotted)


def test_a_doubt_is_counted_in_every_run_that_has_it(finished_run, tmp_path):
    compared = Comparison("own", "Own", (Column("score", "Score", ".1f"),))
    doubts = {"0": "not ahead", "1": "not ahead; not converged", "2": "not ahead"}

    def present(rows, run):
        entry = Entry(compared, ("", "games"), {}, {"score": 1}, doubts[run.name])
        return [Part(rows, compared=[entry, entry._replace(figures={"score": 2})])]

    own = register(Analysis("own", AnalysisConfig, lambda *_: [{"score": 1}], present))
    source = shutil.copytree(finished_run, tmp_path / "source")
    own.run(AnalysisConfig(load_dir=source))
    runs = [with_settings(source, tmp_path / name, seed=int(name)) for name in doubts]
    first, second = comparison.comparison_sheets(group_by_seed(runs))[1].rows
    assert first["warning"] == "not ahead; not converged in 1 of the 3 runs"
    assert [(row["score"], row["n_runs"]) for row in (first, second)] == [(1, 3), (2, 3)]


def test_mistakes(run_dir):
    assert "ends in .html" in refusal(
        analyze, "report", load_dir=run_dir, output=run_dir / "run.json"
    )
    assert "no analysis with the tag" in refusal(analyze, "report", load_dir=run_dir, tag="x")


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def visit(browser, file, width):
    page, trouble = browser.new_page(viewport={"width": width, "height": 800}, offline=True), []
    for event in ("pageerror", "console", "dialog"):
        page.on(event, lambda what: trouble.append(what))
    page.on("request", lambda asked: re.match("file:|data:", asked.url) or trouble.append(asked))
    page.goto(file.as_uri())
    return page, trouble


def links(page):
    """The content of each file that the page offers, by its name."""
    pairs = page.locator("a[download]").evaluate_all("all => all.map(a => [a.download, a.href])")
    assert all(address.startswith("data:") for _, address in pairs)
    return {name: urlopen(address).read() for name, address in pairs}


def ends_above(page, selector, height):
    boxes = [each.bounding_box() for each in page.locator(selector).all()]
    return bool(boxes) and all(box["y"] + box["height"] <= height for box in boxes)


def brightness(page, selector, style):
    colour = page.locator(selector).first.evaluate(f"e => getComputedStyle(e).{style}")
    return np.mean([int(number) for number in re.findall(r"\d+", colour)[:3]])


def test_the_first_screen_has_the_answer_its_figures_and_its_terms(browser, studied):
    page, trouble = visit(browser, studied / "report.html", 1280)
    assert page.locator("h1").inner_text() == NAME
    assert page.locator(".answer").inner_text().startswith("This model is not shown to hold")
    assert page.locator(".key-figures .against b").count() == 4
    for selector in (".answer", ".key-figures", ".opening img", ".opening dfn"):
        assert ends_above(page, selector, 800), selector
    assert {"Probe", "Control", "Transcript", "Edit"} <= {
        *page.locator(".opening dfn").all_inner_texts()
    }
    explained = page.locator("dfn").all_inner_texts()
    assert len(explained) == len(set(explained))
    assert page.locator(".play code").inner_text() == RunReport(Run(studied)).command(
        "analyze", "play"
    )
    headings = page.locator("h2").all_inner_texts()
    assert (headings[0], headings[-1]) == ("Contents", "Settings")
    assert "analyze.py sae" in page.locator("nav .missing").inner_text()
    for link in page.locator(".contents a").all():
        heading = page.locator(f"{link.get_attribute('href')} h2").first
        assert heading.inner_text() == link.inner_text()

    on_disk = {
        file.name: file.read_bytes()
        for folder in ("figures", "report_tables")
        for file in (studied / folder).glob("*.*")
    }
    assert {"loss.pdf", "loss.csv", "best_probes.csv"} <= links(page).keys()
    assert links(page).items() <= on_disk.items()
    titles = page.locator(".plot figcaption > b").all_inner_texts()
    assert not [title for title in titles if re.search(r"_|f5d6c3 d3| 2\.$", title)]
    assert "0 is best" in page.locator(".key-figures").inner_text()
    assert page.locator("[data-overflows=true] caption b").all_inner_texts() == []
    assert page.evaluate("[...document.images].every(i => i.naturalWidth > 500 && i.alt)")
    assert page.locator("table:not(:has(caption)), th:not([scope]), thead th:empty").count() == 0

    page.emulate_media(color_scheme="dark")
    assert (
        brightness(page, "body", "backgroundColor") < 60 < 190 < brightness(page, "body", "color")
    )
    page.emulate_media(media="print")
    assert brightness(page, "body", "color") < 60
    assert trouble == []


def test_on_a_phone_what_is_too_wide_scrolls_and_says_so(browser, studied):
    page, trouble = visit(browser, studied / "report.html", 390)
    page.wait_for_selector("[data-overflows]")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert ends_above(page, ".answer, .key-figures", 844)
    boxes = page.locator(".scroll").evaluate_all(
        """all => all.map(box => [
            box.scrollWidth > box.clientWidth + 1,
            box.previousElementSibling.offsetHeight > 0,
            box.tabIndex === 0])"""
    )
    assert {tuple(box) for box in boxes} == {(True, True, True), (False, False, False)}
    scales = page.evaluate("[...document.images].map(image => image.width / image.naturalWidth)")
    assert min(scales) * 160 * 10 / 72 > 9  # text of 10 points, drawn at 160 dots an inch
    name_stays = """box => {
        box.scrollLeft = box.scrollWidth;
        const left = element => element.getBoundingClientRect().left;
        return Math.abs(left(box.querySelector("tbody th")) - left(box)) < 2}"""
    assert page.locator(".sheet [data-overflows=true] .scroll").first.evaluate(name_stays)
    assert trouble == []


def test_a_comparison_in_chromium(browser, studied, run_dir, tmp_path):
    output = tmp_path / "a #1" / "50% b?.html"
    tables = tmp_path / "a #1/50% b?_tables"
    run_analysis("report", [studied, run_dir], output=output)
    page, trouble = visit(browser, output, 390)
    assert NAME in page.locator("table").first.inner_text()
    assert "Has not been tested for the board" in page.locator(".opening").first.inner_text()
    models = [row["model"] for row in table(tables / "comparison_models.csv")]
    for summary, model in zip(page.locator("summary").all(), models, strict=True):
        assert model in summary.inner_text()
    page.locator(".contents a", has_text="2. ").press("Enter")
    assert "python analyze.py evaluate" in page.locator(".missing").last.inner_text()
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("details:not([open])").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    drawn = tmp_path / "a #1/50% b?_figures/comparison_probes_1.pdf"
    assert links(page)[drawn.name] == drawn.read_bytes()
    assert "GPT (transformer)" in models[0]
    assert page.locator("#side-by-side .published").count() > 0
    assert {file.suffix for file in tables.iterdir()} == {".csv"}
    assert table(tables / "comparison_models.csv")[0]["runs"] == f"'{NAME}"
    assert trouble == []


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def tab(request, browser, tmp_path_factory):
    """A tab of each browser, and a function that clicks a link and gives what was downloaded."""
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "firefox":
        with firefox(folder) as page:

            def download(name):
                page.click(f"a[download='{name}']")
                file = folder / "downloads" / name
                eventually(lambda: file.exists() and not [*file.parent.glob("*.part")])
                return eventually(file.read_bytes)

            yield page, download
    else:
        page = browser.new_page()

        def download(name):
            with page.expect_download() as started:
                page.click(f"a[download='{name}']")
            return started.value.path().read_bytes()

        yield page, download


def leave_and_return(page, folder):
    """Yields after a reload, and again after Back."""
    page.reload()
    yield
    (folder / "other.html").write_text("<p>Another page")
    page.goto((folder / "other.html").as_uri())
    page.go_back()
    yield


def test_a_report_that_is_sent_alone_keeps_its_downloads(tab, studied, tmp_path):
    page, download = tab
    address = shutil.copy(studied / "report.html", tmp_path / "sent.html").as_uri()
    page.goto(address)
    for name in "report_tables/best_probes.csv", "figures/loss.pdf":
        assert download((studied / name).name) == (studied / name).read_bytes()
        assert page.evaluate("location.href") == address


def test_the_viewer_keeps_its_place(tab, studied, tmp_path):
    page, _ = tab
    status = "document.querySelector('.viewer .status').textContent"
    page.goto((studied / "report.html").as_uri())
    assert page.evaluate(status).startswith("Move 20:")
    page.click(".viewer [name=next]")
    for _ in leave_and_return(page, tmp_path):
        assert page.evaluate(status).startswith("Move 21:")


def test_a_comparison_keeps_its_open_run_and_its_link_shows_the_name(
    tab, studied, run_dir, tmp_path
):
    page, _ = tab
    run_analysis("report", [run_dir, studied], output=tmp_path / "both.html")
    page.goto((tmp_path / "both.html").as_uri())
    page.click(".contents a[href='#run-2']")
    top = "document.querySelector('#run-2 > summary').getBoundingClientRect().top"
    eventually(lambda: -1 <= page.evaluate(top) < 100)
    page.click("#run-2 > summary")
    page.click("#run-1 > summary")
    is_open = "[...document.querySelectorAll('.runs > details')].map(run => run.open)"
    eventually(lambda: page.evaluate("sessionStorage[location.pathname + ' run-1']") == "true")
    for _ in leave_and_return(page, tmp_path):
        assert page.evaluate(is_open) == [True, False]


def test_no_legend_covers_a_curve(studied):
    pictures = [each for part in RunReport(Run(studied)).parts for each in part.pictures]
    n_checked = 0
    for picture in pictures:
        picture.figure.draw_without_rendering()
        axes = picture.figure.axes
        legends = [*picture.figure.legends, *filter(None, (ax.get_legend() for ax in axes))]
        for box in (legend.get_window_extent() for legend in legends):
            for curve in (each for ax in axes for each in ax.lines):
                path = curve.get_transform().transform_path(curve.get_path())
                assert not path.intersects_bbox(box, filled=False), picture.name
                n_checked += 1
    assert n_checked > 20
