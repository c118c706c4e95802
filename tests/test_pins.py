import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.data import ROOT


def test_every_dependency_has_a_pin_that_satisfies_it():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for extra in project["optional-dependencies"].values() for line in extra]
    pins = [Requirement(line) for line in (ROOT / "constraints.txt").read_text().splitlines()]
    versions = {pin.name: str(pin.specifier).removeprefix("==") for pin in pins}

    for wanted in map(Requirement, project["dependencies"] + extras):
        name = canonicalize_name(wanted.name)
        if name != project["name"]:
            assert name in versions and versions[name] in wanted.specifier, f"{wanted} is not pinned. Run: make pins"


def test_every_dependency_that_users_install_has_a_lower_bound():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for name, extra in project["optional-dependencies"].items() if name != "dev" for line in extra]

    for wanted in map(Requirement, project["dependencies"] + extras):
        bounded = wanted.name == project["name"] or any(bound.operator == ">=" for bound in wanted.specifier)
        assert bounded, f"{wanted} has no lower bound. Give it one, and run: make lowest"
