import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.data import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
LOADED_BY_STDLIB = {"zoneinfo": "tzdata"}


def imported():
    for package in PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]:
        for path in (ROOT / package).rglob("*.py"):
            if path.parent.name not in ("template", "testing"):  # pytest is the user's own.
                for node in ast.walk(ast.parse(path.read_text())):
                    if isinstance(node, ast.Import):
                        yield from (alias.name for alias in node.names)
                    elif isinstance(node, ast.ImportFrom) and not node.level:
                        yield node.module


def test_what_is_imported_is_declared_and_what_is_declared_is_imported():
    project = PYPROJECT["project"]
    extras = [line for name, lines in project["optional-dependencies"].items() if name != "dev" for line in lines]
    declared = {canonicalize_name(Requirement(line).name) for line in project["dependencies"] + extras}
    declared.remove(project["name"])  # One extra includes another.
    modules = {name.partition(".")[0] for name in imported() if not name.startswith("jitney")}
    modules = {LOADED_BY_STDLIB.get(module, module) for module in modules} - sys.stdlib_module_names
    known = packages_distributions()
    providers = {module: set(map(canonicalize_name, known.get(module, ()))) for module in modules}

    assert [module for module, names in providers.items() if not names & declared] == []
    assert declared - set().union(*providers.values()) == set()
