"""Results of different games, seeds or settings stand side by side, each labelled."""

import html
import shutil
from dataclasses import dataclass

import pytest

import analyze
import prepare_data
from models import load_model
from models.runs import Run
from othello import Rules, generate_games
from probing import Analysis, AnalysisConfig, load_results
from probing.analyses.evaluation.config import EvaluateConfig
from probing.analyses.evaluation.measure import measure as evaluate
from probing.analysis import ANALYSES
from probing.display import results
from probing.display.parts import Part
from probing.display.results import RunResults
from probing.display.sheets import Sheet
from probing.report import comparison
from probing.report.groups import group_by_seed
from probing.report.run_report import RunReport
from probing.result_file import ResultFile
from probing.store import Store
from probing.subject import Subject
from tests.helpers import ROOT, flags, refusal

pytestmark = pytest.mark.usefixtures("short_fits")

SMALL = {
    "evaluation": {"n_games": 4, "n_sampled": 1},
    "interventions": {"n_cases": 3, "n_calibration": 3, "scale": 0.5, "method": "add"},
    "saliency": {"moves": "f5d6c3", "n_calibration": 3, "scale": 0.5, "method": "add"},
    "neurons": {"n_games": 25, "hook": "hook_resid_post"},
    "sae": {"n_games": 4, "sae_steps": 1, "n_features": 32},
    "coherence": {"n_trials": 1, "n_suffixes": 1},
}


@dataclass(frozen=True, kw_only=True)
class CountConfig(AnalysisConfig):
    n_games: int = 3


def count_moves(subject, config):
    games = subject.games(config.n_games).games
    return [{"move": move, "total": int(games[:, move].sum())} for move in (10, 20)]


def saved(run, name):
    file = ANALYSES[name].file if name in ANALYSES else ResultFile(name)
    return Store(Run(run)).read(file)


def measure(name, run, **values):
    """Measure and save, but draw no figure."""
    analysis = ANALYSES[name]
    config = analysis.settings.load(load_dir=run, **SMALL[name] | values)
    subject = Subject(config)
    rows = [subject.stamp(row) for row in analysis.measure(subject, config)]
    subject.store.save(analysis.file, rows)
    return saved(run, name)


def parts_of(run, name, **options):
    found = RunResults(Run(run), **options)
    return list(ANALYSES[name].present(found.rows(ANALYSES[name].file), found))


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    path = tmp_path_factory.mktemp("games") / "other"
    prepare_data.main(flags(data_dir=path, n_games=40, val_fraction=1, seed=7))
    return path


@pytest.mark.parametrize("name", SMALL)
def test_other_games_add_rows_and_the_same_games_replace_theirs(name, probed, other, tmp_path):
    own = measure(name, probed)
    both = measure(name, probed, data_dir=other)
    assert both[: len(own)] == own
    assert len(both) > len(own)
    moved = shutil.copytree(other, tmp_path / "moved")
    assert len(measure(name, probed, data_dir=moved)) == len(both)
    assert not (probed / "analyses").exists()

    if name not in ("interventions", "saliency"):
        parts = parts_of(probed, name)
        latest, first = (finding for part in parts for finding in part.findings)
        assert ("folder moved" in latest, "folder data" in first) == (True, True)
        names = [sheet.name for part in parts for sheet in part.sheets]
        assert len(set(names)) == len(names)


def test_the_comparison_has_every_result_of_a_run(run_dir, other):
    for change in ({}, {"data_dir": other}, {"seed": 1}, {"epsilon": 0.5}):
        rows = measure("coherence", run_dir, **change)
    _, sheet = comparison.comparison_sheets(group_by_seed([RunReport(Run(run_dir))]))
    assert [row["n_runs"] for row in sheet.rows] == [1] * 4
    recalls = [[row["distinction_recall"] for row in each] for each in (sheet.rows, rows)]
    assert sorted(recalls[0]) == sorted(recalls[1])


def test_each_evaluation_stands_beside_step_0_of_its_own_games(run_dir, other):
    measure("evaluation", run_dir, step=0)
    measure("evaluation", run_dir)
    untrained, own, on_other = measure("evaluation", run_dir, data_dir=other)
    (part,) = parts_of(run_dir, "evaluation")
    table = [row for row in next(iter(part.sheets)).rows if not row["published"]]
    assert [row["loss"] for row in table] == [on_other["loss"], own["loss"], untrained["loss"]]
    assert table[0]["games"] != table[1]["games"] == table[2]["games"]
    names = [picture.name for picture in part.pictures]
    assert {"whole_games", "whole_games_2"} < set(names)
    assert len(set(names)) == len(names)


def test_neurons_that_are_plotted_later_join_their_study(run_dir):
    for name in ("1", "2"):
        measure("neurons", run_dir, neuron=name)
    (part,) = parts_of(run_dir, "neurons")
    assert [details["name"] for details in part.rows[0]["details"]] == ["1", "2"]


def test_an_old_row_is_replaced_by_its_command_though_it_lacks_a_newer_setting(tmp_path):
    run = shutil.copytree(ROOT / "tests/fixtures/format_1/studied", tmp_path / "run")
    (row,) = measure("evaluation", run, n_games=3)
    assert "whole_games_legal" in row


def test_a_users_analysis_keeps_each_seed_setting_and_set_of_games(run_dir, other):
    counts = Analysis("counts", CountConfig, count_moves)
    changes = [{}, {"seed": 1}, {"n_games": 2}, {"data_dir": other}]
    for change in changes * 2:
        counts.run(CountConfig(load_dir=run_dir, **change))
    rows = saved(run_dir, "counts")
    assert len(rows) == len(load_results(run_dir, "counts")) == 8
    assert not (run_dir / "analyses").exists()
    found = RunResults(Run(run_dir))
    (part,) = counts.present(found.rows(counts.file), found)
    assert len({row["measured_with"] for row in part.sheets[0].rows}) == 4

    def present(rows, run):
        return [Part(rows, [f"{len(rows)} rows."], sheets=[Sheet.of(rows)])]

    parts = Analysis("counts", CountConfig, count_moves, present).present(rows, found)
    assert [part.findings[0][:7] for part in parts] == ["2 rows."] * 4
    assert len({part.sheets[0].name for part in parts}) == 4


def test_games_from_python_are_in_the_key(run_dir):
    for seed in (1, 2, 1):

        def total(subject, config, seed=seed):
            return [{"total": subject.use_games(generate_games(2, seed)).games.sum()}]

        Analysis("given", AnalysisConfig, total).run(AnalysisConfig(load_dir=run_dir))
    totals = [generate_games(2, seed).sum() for seed in (2, 1)]
    assert [row["total"] for row in saved(run_dir, "given")] == totals


def test_a_result_that_changes_for_no_recorded_reason_is_copied_first(run_dir, capsys):
    values = iter([0.5, 0.5000001, 0.6])  # the second differs only as rounding may make it
    analysis = Analysis("count", AnalysisConfig, lambda *_: [{"value": next(values)}])
    for _ in range(3):
        analysis.run(AnalysisConfig(load_dir=run_dir))
    (copy,) = (run_dir / "analyses").iterdir()
    assert str(copy) in capsys.readouterr().err
    assert [row["value"] for row in Store(Run(run_dir), copy.name).read(analysis.file)] == [
        0.5000001
    ]
    assert [row["value"] for row in saved(run_dir, "count")] == [0.6]


def test_a_users_keys_do_not_pass_for_the_stores(run_dir):
    row = {"checkpoint": "the good one", "data": "train", "score": 0.25}
    Analysis("odd", AnalysisConfig, lambda *_: [row]).run(AnalysisConfig(load_dir=run_dir))
    (run_dir / "results/older.json").write_text(
        '{"format_version": 1, "results": [{"checkpoint": "best", "score": 1}]}'
    )
    analyze.main(["report", *flags(load_dir=run_dir)])
    assert "the good one" in html.unescape((run_dir / "report.html").read_text())
    (stored,) = saved(run_dir, "odd")
    assert stored["checkpoint"] == Run(run_dir).describe_model(12)["checkpoint"]


def test_patching_needs_no_games_and_so_shows_with_any_folder_of_its_rules(
    run_dir, other, tmp_path
):
    games = {"load_dir": run_dir, "moves": "f5d6c3", "other_moves": "f5d6c4", "part": "layer"}
    for folder in ({}, {"data_dir": other}):
        analyze.main(["patch", *flags(**games, **folder)])
        assert len(parts_of(run_dir, "patching", data_dir=other)) == 1
        assert "Patching" not in RunReport(Run(run_dir), data_dir=other).missing()
    prepare_data.main(flags(data_dir=tmp_path / "six", n_games=9, board_size=6))
    assert not parts_of(run_dir, "patching", data_dir=tmp_path / "six")


def test_the_rules_of_an_evaluation_are_those_of_its_games(run_dir):
    config = EvaluateConfig(load_dir=run_dir, **SMALL["evaluation"])
    model = load_model(run_dir)
    elsewhere = model.under(Rules("no_middle_flip"))
    assert evaluate(Subject(config, elsewhere), config) == evaluate(Subject(config, model), config)


@pytest.mark.parametrize(
    ("command", "names"),
    [
        ("evaluate", ["n_games"]),
        ("evaluate", ["n_games", "n_sampled"]),
        ("neurons", ["n_games"]),
        ("sae", ["n_games"]),
        ("sae", ["n_features"]),
        ("sae", ["sae_steps"]),
        ("coherence", ["n_trials"]),
        ("coherence", ["n_suffixes"]),
    ],
)
def test_an_absurd_size_gets_one_message(command, names, finished_run):
    assert ",000,000" in refusal(
        analyze, command, load_dir=finished_run, **dict.fromkeys(names, 10**20)
    )


def test_commands_are_spelt_as_the_toolkit_was_installed(finished_run, monkeypatch):
    found = RunResults(Run(finished_run))
    assert found.command("analyze", "sae").startswith("python analyze.py sae ")
    with monkeypatch.context() as started:
        started.setattr("sys.argv", ["/env/bin/othello-analyze"])
        assert found.command("analyze", "sae").startswith("othello-analyze sae ")
    monkeypatch.setattr(results, "__file__", "/env/lib/site-packages/probing/display/results.py")
    assert found.command("train_probe", "--stream").startswith("othello-train-probe --stream ")
