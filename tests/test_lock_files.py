import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.external_tools import ROOT


def parse_applicable_requirements(lines):
    requirements = map(Requirement, lines)
    return {
        canonicalize_name(requirement.name): requirement
        for requirement in requirements
        if not requirement.marker or requirement.marker.evaluate()
    }


def test_lock_file_satisfies_pyproject():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    extras = [line for extra in project["project"]["optional-dependencies"].values() for line in extra]
    required = parse_applicable_requirements(
        project["project"]["dependencies"] + extras + project["dependency-groups"]["dev"]
    )
    pins = parse_applicable_requirements((ROOT / "requirements.lock").read_text().splitlines())
    versions = {name: str(pin.specifier).removeprefix("==") for name, pin in pins.items()}
    unmet = [
        name
        for name, requirement in required.items()
        if name not in versions or versions[name] not in requirement.specifier
    ]
    assert unmet == [], "run scripts/lock"


@pytest.mark.parametrize("lock", ["requirements.lock", "tests/tools/pywb.lock", "tests/tools/wacz.lock"])
def test_python_lock_has_no_registry_urls(lock):
    assert "://" not in (ROOT / lock).read_text()


@pytest.mark.parametrize("directory", ["apps", "journeys/apps/library", "journeys/apps/observatory"])
def test_npm_lock_has_no_registry_urls(directory):
    assert '"resolved"' not in (ROOT / "tests" / directory / "package-lock.json").read_text()
