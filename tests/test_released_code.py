"""Programs that were written for a release keep working, wherever its code has moved since.

`released_code.json` has each released module's public names, with their parameters.
"""

import importlib
import pickle
import shutil

import pytest

import train_probe
from othello.support.moved import MOVED_MODULES, MOVED_NAMES
from tests.helpers import ROOT, contents, python, read_json
from tests.signatures import breaks, parameters, resolve

RELEASED = read_json(ROOT / "tests/released_code.json")


def test_every_released_name_is_at_its_old_path_and_takes_its_old_arguments():
    faults = {}
    for module, names in RELEASED.items():
        importlib.import_module(module)
        for name, released in names.items():
            try:
                found = resolve(f"{module}:{name}")
            except AttributeError:
                faults[f"{module}:{name}"] = "gone"
                continue
            if released is not None and (words := breaks(released.split(), parameters(found))):
                faults[f"{module}:{name}"] = words
    assert faults == {}


def test_the_table_holds_only_released_modules():
    assert {*MOVED_MODULES, *MOVED_NAMES} <= RELEASED.keys()


def test_a_module_that_moved_whole_is_one_object_so_that_patching_it_works():
    assert importlib.import_module("othello.runs") is importlib.import_module("models.runs")


def test_a_pickle_that_names_an_old_path_loads():
    assert pickle.loads(b"cothello.errors\nOthelloError\n.") is resolve("othello:OthelloError")


def test_an_unknown_name_is_still_an_error():
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("probing.interventions.nothing")
    for module in ("probing.report.board_figures", "models.architectures"):
        with pytest.raises(AttributeError, match="no attribute 'nothing'"):
            resolve(f"{module}:nothing")


def test_every_form_of_import_works_in_a_new_process():
    program = """
from probing.interventions.config import Plan
import probing.report.style
from probing.report import board_figures, published
from probing.report.captions import *
from probing.report.comparison import plot_comparison
from probing.probes import *
import othello

assert probing.interventions.config.Plan is Plan
assert probing.report.style.new_figure and published.LI and describe_probe and describe_model
assert board_figures.plot_board and board_figures.plot_saliency
assert Probe and load_probe
assert othello.errors.OthelloError is othello.OthelloError
"""
    result = python("-c", program)
    assert result.returncode == 0, result.stderr


def test_probes_can_be_measured_saved_and_announced_step_by_step_as_rows(dumped, tmp_path):
    whole = shutil.copytree(dumped, tmp_path / "whole")
    train_probe.run(train_probe.TrainProbeConfig(load_dir=whole, probe_steps=3))

    analysis = resolve("probing.analyses.probes:ANALYSIS")
    config = train_probe.TrainProbeConfig(load_dir=dumped, probe_steps=3)
    subject = resolve("probing.subject:Subject")(config)
    rows = analysis.measure(subject, config)
    for _ in range(2):  # the second time, the rows hold no files
        analysis.save(subject.store, rows)
        for folder in ("probes", "results"):
            assert contents(dumped / folder) == contents(whole / folder)
    assert "transcript alone" in analysis.announce(rows, subject)[0]
