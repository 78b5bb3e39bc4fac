"""Which parts of the code may import which. Imports for annotations or in functions count too."""

import ast
import graphlib

import pytest

from tests.helpers import ROOT

FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for pattern in ("*.py", "othello/**/*.py", "models/**/*.py", "probing/**/*.py")
    for path in ROOT.glob(pattern)
}
SCRIPTS = [path.stem for path in ROOT.glob("*.py")]
SAVED_RESULTS = [
    "probing.store",
    "probing.subject",
    "probing.probe_results",
    "probing.probe_files",
    "probing.scores",
]
LEVELS = [
    ["othello.support"],
    ["othello"],
    ["models"],
    ["probing"],  # the probe library: any module that is not named below
    SAVED_RESULTS,
    ["probing.display"],
    ["probing.analysis", "probing.built_in"],
    ["probing.analyses"],
    ["probing.report", "probing.frame"],
    ["probing.playground", "probing.paper"],
    SCRIPTS,
    ["benchmarks", "tests"],
]
"""A module imports only from its own level and from those that come before it."""


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in FILES else node.module


IMPORTS = {module: set(imports_of(path)) for module, path in FILES.items()}


def level_of(module):
    """That of the longest prefix that is named. Other projects' modules come before all of ours."""
    while module:
        for level, prefixes in enumerate(LEVELS):
            if module in prefixes:
                return level
        module = module.rpartition(".")[0]
    return -1


def upward_imports(imports):
    return [
        (module, imported)
        for module in imports
        for imported in imports[module]
        if module != "probing" and level_of(imported) > level_of(module)  # it exports every level
    ]


def test_imports_run_one_way():
    assert upward_imports(IMPORTS) == []
    assert upward_imports({"probing.fit": {"probing.display.style"}})


def test_there_is_no_import_circle():
    graphlib.TopologicalSorter(IMPORTS).prepare()  # its error names the circle
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(IMPORTS | {"probing.store": {"probing.subject"}}).prepare()


def test_only_scripts_import_from_the_probing_package_itself():
    assert {module for module in IMPORTS if "probing" in IMPORTS[module]} <= set(SCRIPTS)


def test_analyses_do_not_import_each_other_except_to_make_edits_and_fit_controls():
    def analysis(module):
        return module.split(".")[2] if module.startswith("probing.analyses.") else None

    pairs = {(analysis(module), analysis(other)) for module in IMPORTS for other in IMPORTS[module]}
    crossing = {(one, other) for one, other in pairs if one and other and one != other}
    assert crossing == {
        ("saliency", "interventions"),
        ("mixture", "interventions"),
        ("mixture", "probes"),
        ("probes", "interventions"),
    }


def test_measuring_imports_nothing_that_draws():
    measuring = [module for module in IMPORTS if module.endswith(".measure")]
    assert len(measuring) >= 8
    for module in measuring:
        assert not [each for each in IMPORTS[module] if each.startswith("probing.display")], module
