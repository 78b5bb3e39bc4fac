"""Promises about the project as a whole: its layout, its names and its wheel."""

import importlib
import re
import shutil
import site
import subprocess
import sysconfig
import tomllib
import venv
from typing import get_args

import pytest

import train_probe
from benchmarks import results
from models.recipe import Bundled
from tests.helpers import ROOT, python, read_json
from tests.signatures import breaks, parameters, resolve

PACKAGES = ["othello", "models", "probing"]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
SCRIPTS = PROJECT["tool"]["setuptools"]["py-modules"]
PAGES = [ROOT / "README.md", ROOT / "models/pretrained/README.md", *sorted(ROOT.glob("docs/*.md"))]
LINK = re.compile(r"\]\(([\w./]*)#?([\w-]*)\)")
RELEASED = read_json(ROOT / "tests/released_interface.json")


def test_every_script_is_packaged():
    assert sorted(path.stem for path in ROOT.glob("*.py")) == SCRIPTS


def test_importing_othello_and_asking_for_help_do_not_load_torch():
    program = f"""
import contextlib, sys, othello
for name, *command in {[name.split() for name in RELEASED["commands"]]}:
    with contextlib.suppress(SystemExit):
        __import__(name).main([*command, "--help"])
sys.exit("torch" in sys.modules)"""
    result = python("-c", program)
    assert (result.returncode, result.stdout.count("usage:")) == (0, len(RELEASED["commands"]))


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_each_command_takes_a_flag_for_each_of_its_settings(command, monkeypatch):
    script, *subcommand = command.split()
    settings = resolve(RELEASED["commands"][command])

    def parser(flags, **_):
        assert issubclass(flags, settings)  # tyro makes a flag of each field
        raise SystemExit("parsed")

    monkeypatch.setattr("tyro.cli", parser)
    with pytest.raises(SystemExit, match="parsed"):
        importlib.import_module(script).main(subcommand)


def test_released_names_and_settings_keep_their_arguments():
    found = {
        name: breaks(released.split(), parameters(resolve(name)))
        for name, released in RELEASED["names"].items()
    }
    assert {name: words for name, words in found.items() if words} == {}


@pytest.mark.parametrize("now", ["b a *c=1", "a b *c=2", "a b", "a b d *c=1", "a *b *c=1"])
def test_the_freeze_notices_a_break(now):
    assert breaks(["a", "b", "*c=1"], now.split())
    assert not breaks(["a", "b", "*c=1"], ["a", "b", "d=0", "*c=1", "*e="])


def test_every_name_that_the_docs_import_or_plot_with_is_frozen():
    text = "\n".join(page.read_text() for page in [*PAGES, ROOT / "docs/tutorial.ipynb"])
    imports = re.findall(rf"from ((?:{'|'.join(PACKAGES)})[\w.]*) import ([\w, ]+)", text)
    used = {f"{module}:{name}" for module, names in imports for name in names.split(", ")}
    for module, name in re.findall(r"`([\w.]+)\.(plot_\w+)", text):
        package = "probing" if module.startswith("display.") else "probing.analyses"
        used.add(f"{package}.{module}:{name}")
    assert len(used) > 40
    frozen = [resolve(name) for name in RELEASED["names"]]
    assert [name for name in used if not any(resolve(name) is each for each in frozen)] == []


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
    command += ["--target", "mine_yours", "--probe_steps", "20", "--checkpoints", "0"]
    result = subprocess.run(command, cwd=work, capture_output=True, text=True, timeout=400)
    assert result.returncode == 0, result.stderr
    assert (work / "demo/figures/accuracy_by_layer.png").exists()
    assert read_json(work / "demo/results/evaluation.json")["legal_top1"] > 0.2
    assert (work / "demo/report.html").exists()
    bundled = {path.name for path in (environment / packages / "models/pretrained").iterdir()}
    assert bundled >= {"README.md", *(f"othello_{name}.safetensors" for name in get_args(Bundled))}
    assert list((environment / packages / "othello/engine/__pycache__").glob("*.nbi"))


@pytest.mark.parametrize("page", ["games", "models", "analyses", "python", "files"])
def test_the_examples_in_the_docs_run(page, dumped, data_dir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train_probe.main(["--load_dir", str(dumped), "--probe_steps", "2"])
    shutil.copytree(dumped, "runs/demo")
    shutil.copytree(data_dir, "data")
    examples, scope = (
        re.findall(r"```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL),
        {},
    )
    assert examples
    for example in examples:
        exec(example, scope)


def test_every_link_in_the_manual_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}

    pages = [*PAGES, ROOT / "CHANGELOG.md", ROOT / "docs/tutorial.ipynb"]
    links = [(page, *link) for page in pages for link in LINK.findall(page.read_text())]
    assert len(links) > 50
    for page, file, anchor in links:
        target = page.parent / file if file else page
        assert target.exists(), (page.name, file)
        assert not anchor or anchor in anchors(target), (page.name, file, anchor)


def test_the_results_page_has_a_filled_place_for_each_table(tmp_path):
    page = results.PAGE.read_text()
    for name in results.tables(tmp_path, None):
        assert re.search(rf"<!-- {name} -->\n\n\|", page), name
    changed = results.with_table(page, "sae", "| new |")
    assert "<!-- sae -->\n\n| new |\n\n<!-- end -->" in changed
    assert changed.count("<!-- end -->") == page.count("<!-- end -->")
