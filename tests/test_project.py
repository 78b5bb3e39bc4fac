"""Promises about the project as a whole: its layout, its names and its wheel."""

import ast
import importlib
import inspect
import re
import shutil
import site
import subprocess
import sysconfig
import tomllib
import venv

import pytest

import train_probe
from tests.helpers import ROOT, python, read_json

PACKAGES = ["othello", "models", "probing"]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
SCRIPTS = PROJECT["tool"]["setuptools"]["py-modules"]
RELEASED = read_json(ROOT / "tests/released_interface.json")


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.split(".")[0]


def test_imports_run_one_way():
    assert sorted(path.stem for path in ROOT.glob("*.py")) == SCRIPTS
    for level, package in enumerate(PACKAGES):
        forbidden = {*PACKAGES[level + 1 :], *SCRIPTS, "benchmarks", "tests"}
        for path in (ROOT / package).rglob("*.py"):
            assert not forbidden.intersection(imported_by(path)), path


def test_importing_othello_and_asking_for_help_do_not_load_torch():
    program = f"""
import contextlib, sys, othello
for name, *command in {[name.split() for name in RELEASED["flags"]]}:
    with contextlib.suppress(SystemExit):
        __import__(name).main([*command, "--help"])
sys.exit("torch" in sys.modules)"""
    result = python("-c", program)
    assert (result.returncode, result.stdout.count("usage:")) == (0, len(RELEASED["flags"]))


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_released_flags_stay(command, capsys):
    script, *subcommand = command.split()
    with pytest.raises(SystemExit):
        importlib.import_module(script).main([*subcommand, "--help"])
    offered = re.findall(r"--(\w+)", capsys.readouterr().out)
    assert set(RELEASED["flags"][command].split()) <= set(offered)


@pytest.mark.parametrize("name", RELEASED["names"])
def test_released_names_keep_their_arguments(name):
    module, attribute = name.split(":")
    found = importlib.import_module(module)
    for part in attribute.split("."):
        found = getattr(found, part)
    arguments = RELEASED["names"][name].split()
    if arguments:
        assert list(inspect.signature(found).parameters)[: len(arguments)] == arguments


def test_every_export_is_frozen():
    for package in PACKAGES:
        for name in importlib.import_module(package).__all__:
            assert f"{package}:{name}" in RELEASED["names"]


def test_the_wheel_runs_the_smoke_preset_from_another_folder(tmp_path):
    source, environment, work = tmp_path / "source", tmp_path / "venv", tmp_path / "work"
    for package in PACKAGES:
        shutil.copytree(
            ROOT / package, source / package, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ["pyproject.toml", "README.md", "LICENSE", *(f"{script}.py" for script in SCRIPTS)]:
        shutil.copy(ROOT / name, source)
    offline = "--no-deps", "--no-index", "--quiet"
    built = python("-m", "pip", "wheel", *offline, "--no-build-isolation", "-w", tmp_path, source)
    assert built.returncode == 0, built.stderr
    shutil.rmtree(source)
    venv.create(environment)
    installed = python(
        "-m",
        "pip",
        "--python",
        environment / "bin/python",
        "install",
        *offline,
        *tmp_path.glob("*.whl"),
    )
    assert installed.returncode == 0, installed.stderr
    # The new environment borrows this one's dependencies, but not its editable install.
    packages = sysconfig.get_path("purelib", "venv", {"base": environment})
    (environment / packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))

    assert all(
        (environment / "bin" / command).exists() for command in PROJECT["project"]["scripts"]
    )
    work.mkdir()
    command = [environment / "bin/othello-reproduce", "--preset", "smoke", "--run_dir", "demo"]
    result = subprocess.run(command, cwd=work, capture_output=True, text=True, timeout=400)
    assert result.returncode == 0, result.stderr
    assert (work / "demo/figures/accuracy_by_layer.png").exists()
    assert read_json(work / "demo/results/evaluation.json")["legal_top1"] > 0.2
    assert (work / "demo/report.html").exists()
    bundled = {path.name for path in (environment / packages / "models/pretrained").iterdir()}
    assert bundled >= {"othello_gpt.safetensors", "othello_latch.safetensors", "README.md"}
    assert list((environment / packages / "othello/engine/__pycache__").glob("*.nbi"))


@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/latch.md", "docs/python.md", "docs/report.md", "docs/walkthrough.md"],
)
def test_the_examples_in_the_docs_run(page, dumped, data_dir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train_probe.main(["--load_dir", str(dumped), "--probe_steps", "2"])
    shutil.copytree(dumped, "runs/demo")
    shutil.copytree(data_dir, "data")
    examples, scope = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL), {}
    assert examples
    for example in examples:
        exec(example, scope)
