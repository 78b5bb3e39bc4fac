"""No number is shown as current once what it was made from has changed."""

import csv
import shutil
import tempfile
from pathlib import Path
from unittest.mock import patch

import pytest
import safetensors.torch
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

import analyze
import prepare_data
import reproduce
import train
import train_probe
from models import load_model
from models.runs import Run
from othello import OthelloError
from probing.analyses.interventions import measure
from probing.analysis import ANALYSES
from probing.probe_results import PROBES
from probing.report import comparison
from probing.report.groups import group_by_seed
from probing.report.run_report import RunReport
from probing.result_file import OTHER_PROBES
from probing.store import Store
from tests.helpers import TINY, contents, findings, flags, read_json, refusal

EDITS = {"n_cases": 3, "n_calibration": 3, "scale": 0.5, "method": "add", "edit": "erase"}
STREAM = {"stream": True, "total_games": 50, "target": "mine_yours"}
SMALL = {"eval_games": 9, "total_games": 9, "probe_steps": 2, "n_cases": 3, "n_calibration": 3}


def run_analysis(command, folder, **values):
    analyze.main([command, *flags(load_dir=folder, **values)])


def retrain(run, **changes):
    """The run gets other weights, and its analyses stay."""
    data = Run(run).training_data().path
    other = Path(tempfile.mkdtemp(dir=run.parent)) / "run"
    train.main(flags(**TINY | changes, data_dir=data, run_dir=other))
    shutil.copytree(other / "checkpoints", run / "checkpoints", dirs_exist_ok=True)


def compared(*runs):
    return comparison.comparison_sheets(group_by_seed([RunReport(Run(x)) for x in runs]))


def test_probes_of_earlier_weights_are_neither_edited_through_nor_shown(probed):
    retrain(probed, seed=1)
    assert "has no linear mine_yours probes" in refusal(analyze, "intervene", load_dir=probed)
    train_probe.main(flags(load_dir=probed, layer=1, probe_steps=1, **STREAM))
    rows = Store(Run(probed)).rows(PROBES)
    assert {row["layer"] for row in rows if row["weights"] == "trained"} == {1}
    assert "linear probe on layer 1 reads" in " ".join(findings(RunReport(Run(probed))))


def test_probing_another_step_weakly_leaves_the_controls(probed):
    def controls():
        results = read_json(probed / "results/probes.json")
        return results["transcript"], [row for row in results["probes"] if row["step"] == 0]

    before = controls()
    train_probe.main(flags(load_dir=probed, step=4, probe_steps=1, **STREAM))
    assert controls() == before


def test_reproduce_notices_other_games_and_deleted_probes(tmp_path, capsys):
    data, run = tmp_path / "data", tmp_path / "run"

    def skipped(seed=None):
        if seed is not None:
            sizes = {"n_games": 30, "val_fraction": 1}
            prepare_data.main(flags(data_dir=data, seed=seed, overwrite=True, **sizes))
        values = {"layer": 1, "target": "mine_yours", "checkpoints": 0}
        reproduce.main(flags(pretrained=True, run_dir=run, data_dir=data, **values, **SMALL))
        lines = capsys.readouterr().err.splitlines()
        return {line.split()[1].strip(":") for line in lines if "skipped, done" in line}

    skipped(seed=0)
    first = read_json(run / "results/evaluation.json")["loss"]
    assert skipped(seed=1) == set()
    assert read_json(run / "results/evaluation.json")["loss"] != first
    train_probe.main(flags(load_dir=run, target="parity", probe_steps=1))
    shutil.rmtree(run / "probes")
    assert {"evaluation", "activations", "probes"} - skipped() == {"probes"}
    assert "Out of date" not in (run / "report.html").read_text()
    assert any("parity" in x.read_text() for x in run.glob("analyses/*/results/probes.json"))


def test_damaged_weights_are_refused_and_those_with_no_checksum_load(run_dir):
    path = Run(run_dir).weights(12)
    whole, weights = path.read_bytes(), load_model(run_dir).state_dict()
    path.write_bytes(whole[:-2000] + bytes(2000))
    assert "is damaged" in refusal(analyze, "evaluate", load_dir=run_dir)
    safetensors.torch.save_file(weights, path)
    assert all(x.equal(weights[name]) for name, x in load_model(run_dir).state_dict().items())


def test_a_refit_during_an_edit_marks_it_in_the_tables_and_the_comparison(probed, monkeypatch):
    def refit_first(*arguments, score=measure._score):
        train_probe.main(flags(load_dir=probed, probe_steps=1, target="mine_yours"))
        return score(*arguments)

    monkeypatch.setattr(measure, "_score", refit_first)
    run_analysis("intervene", probed, **EDITS)
    run_analysis("report", probed)
    with (probed / "report_tables/interventions_1.csv").open(encoding="utf-8-sig") as file:
        assert next(csv.DictReader(file))["stale"] == OTHER_PROBES
    assert OTHER_PROBES in compared(probed)[-1].rows[0]["warning"]


@pytest.mark.parametrize(
    ("n_games", "is_extended", "n_runs"), [(9, False, [2]), (2, False, [1, 1]), (9, True, [1, 1])]
)
def test_unlike_things_are_not_averaged(run_dir, data_dir, tmp_path, n_games, is_extended, n_runs):
    other, first = tmp_path / "other", {"max_steps": 8} if is_extended else {}
    train.main(flags(**TINY | first, data_dir=data_dir, run_dir=other, seed=1))
    if is_extended:
        train.main(flags(run_dir=other, resume=True, max_steps=12))
    run_analysis("evaluate", run_dir, n_games=9)
    run_analysis("evaluate", other, n_games=n_games)
    rows = compared(run_dir, other)[1].rows
    assert [row["n_runs"] for row in rows if not row.get("published")] == n_runs


def test_a_report_elsewhere_writes_nothing_in_the_run(probed, tmp_path):
    def written():
        return {path: path.stat().st_mtime_ns for path in [probed, *probed.rglob("*")]}

    before = written()
    run_analysis("report", probed, step=4, output=tmp_path / "other.html")
    assert written() == before
    assert (tmp_path / "other_figures/accuracy_by_layer.png").exists()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"n_games": 500, "val_fraction": 0.0001}, "fewer than two validation games"),
        ({"batch_size": 10**12}, "memory"),
        ({"step": 5}, "checkpoints are saved every 4"),
        ({"run_dir": "file/run"}, "cannot write to file/run"),
    ],
)
def test_reproduce_refuses_before_any_work(values, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("file").touch()
    assert message in refusal(reproduce, **TINY | {"run_dir": "run"} | values)
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


@pytest.mark.parametrize("killed_in", ["write_bytes", "replace"])
def test_a_study_is_saved_whole_or_not_at_all(probed, tmp_path, killed_in):
    words = flags(probe_steps=3, target="mine_yours")
    finished = shutil.copytree(probed, tmp_path / "finished")
    train_probe.main([*flags(load_dir=finished), *words])
    expected = contents(probed if killed_in == "write_bytes" else finished)
    calls, original = [], getattr(Path, killed_in)

    def dies_on_the_third_probe(path, *arguments):
        calls.extend([path] * (path.suffix == ".safetensors"))
        if len(calls) == 3:
            raise KeyboardInterrupt
        return original(path, *arguments)

    with patch.object(Path, killed_in, dies_on_the_third_probe), pytest.raises(SystemExit):
        train_probe.main([*flags(load_dir=probed), *words])
    assert not any(row["stale"] for row in Store(Run(probed)).rows(PROBES))
    differing = {name for name, _ in contents(probed).items() ^ expected.items()}
    assert all(name.startswith("figures/") for name in differing)  # they are drawn afterwards


def test_whatever_happens_a_number_is_fresh_or_marked(data_dir, finished_run, tmp_path):
    retrained = shutil.copytree(finished_run, tmp_path / "retrained")
    retrain(retrained, seed=1)
    for seed in (1, 2):
        prepare_data.main(
            flags(data_dir=tmp_path / f"games{seed}", n_games=40, val_fraction=1, seed=seed)
        )
    figures = {"evaluation": "loss", "probes": "by_game", "interventions": "example"}
    verdicts = set()

    def measure(name, run, data, **values):
        fixed = {
            "evaluation": {"n_games": 4, "n_sampled": 1},
            "probes": STREAM | {"total_games": 8},
            "interventions": EDITS,
        }
        analysis = ANALYSES[name]
        config = analysis.settings.load(load_dir=run, data_dir=data, **fixed[name], **values)
        return analysis.run(config)

    class Research(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.root = Path(tempfile.mkdtemp(dir=tmp_path))
            self.run = shutil.copytree(finished_run, self.root / "run")
            self.data = shutil.copytree(tmp_path / "games1", self.root / "data")
            self.fit(layer=[1, 2], steps=1)
            self.analyse("evaluation")
            self.analyse("interventions")

        @rule(source=st.sampled_from([finished_run, retrained]))
        def replace_weights(self, source):
            shutil.copytree(source / "checkpoints", self.run / "checkpoints", dirs_exist_ok=True)

        @rule(seed=st.sampled_from([1, 2]))
        def replace_games(self, seed):
            shutil.copytree(tmp_path / f"games{seed}", self.data, dirs_exist_ok=True)

        @rule(layer=st.sampled_from([1, 2]), steps=st.sampled_from([1, 3]))
        def fit(self, layer, steps):
            measure("probes", self.run, self.data, layer=layer, probe_steps=steps)

        @rule(name=st.sampled_from(["evaluation", "interventions"]))
        def analyse(self, name):
            try:
                measure(name, self.run, self.data)
            except OthelloError as error:
                assert "has no linear mine_yours probes" in str(error)  # noqa: PT017

        @rule(pattern=st.sampled_from(["probes/*/layer_1*", "probes/*.npy", "results/probes.json"]))
        def delete(self, pattern):
            for path in self.run.glob(pattern):
                path.unlink()

        def teardown(self):
            """Each row that the report shows unmarked is measured again, in a copy."""
            for part in RunReport(Run(self.run)).parts:
                verdicts.add(bool(part.stale))
                for row in () if part.stale else part.rows:
                    self.check(row)

        def check(self, row):
            copy = shutil.copytree(self.run, Path(tempfile.mkdtemp(dir=self.root)) / "run")
            if "loss" in row:
                name, values = "evaluation", {}
            elif "edit" in row and (copy / PROBES.path).exists():  # which names the probes' games
                name, values = "interventions", {"layer": row["settings"]["layers"]}
            elif row.get("weights") == "trained":
                name = "probes"
                values = {"layer": row["layer"], "probe_steps": row["settings"]["probe_steps"]}
            else:
                return
            fresh = measure(name, copy, self.data, **values)[0]
            assert fresh[figures[name]] == row[figures[name]]

    limits = settings(
        max_examples=12,
        stateful_step_count=4,
        phases=[Phase.generate],
        suppress_health_check=[*HealthCheck],
    )
    run_state_machine_as_test(Research, settings=limits)
    assert verdicts == {True, False}


def test_a_rerun_parses_the_old_probes_once(probed, monkeypatch):
    parsed = []

    def counting(path):
        parsed.append(path.name)
        return read_json(path)

    monkeypatch.setattr("probing.store.read_json", counting)
    returned = train_probe.run(train_probe.TrainProbeConfig(load_dir=probed, probe_steps=2))
    assert parsed.count("probes.json") == 1
    assert returned == read_json(probed / "results/probes.json")


def test_rows_that_a_caller_changes_are_not_saved(probed):
    store = Store(Run(probed))
    before = store.read(PROBES)
    store.read(PROBES)[0]["cell_accuracy"] = 2.0
    store.rows(PROBES)[0]["settings"]["probe_steps"] = -1
    store.save(PROBES, before[-1:])
    assert store.read(PROBES) == before
