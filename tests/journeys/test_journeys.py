"""A subset of the reader journeys, in both replay tools. scripts/journeys runs all of them."""

import json
import subprocess
import sys

import pytest

from tests.journeys.application import APPS_DIRECTORY, Application
from tests.journeys.runner import REPLAY_TOOLS
from tests.support.external_servers import create_loopback_namespace
from tests.support.external_tools import ROOT

pytestmark = pytest.mark.outside

APP = "observatory"
JOURNEYS = ["select-and-radio", "closing-menu", "map-zoom-in", "phone-drawer"]


@pytest.fixture(scope="module")
def errors(pywb, replaywebpage, tmp_path_factory):
    """The error message of each (tool, journey), or None if it passed."""
    # A missing requirement skips the tests here, whereas the script would exit with an error.
    Application(APPS_DIRECTORY / APP).build_copy()
    output_directory = tmp_path_factory.mktemp("journeys")
    options = ["--only", f"^({'|'.join(JOURNEYS)})$", "--timeout", "30", "--out", output_directory]
    with create_loopback_namespace() as command_prefix:
        subprocess.run(
            [*command_prefix, sys.executable, ROOT / "scripts/journeys", APP, *options, "--in-namespace"]
        )
    results = json.loads((output_directory / "results.json").read_text())
    return {(result["tool"], result["journey"]): result["error"] for result in results}


@pytest.mark.parametrize("tool", REPLAY_TOOLS)
@pytest.mark.parametrize("journey", JOURNEYS)
def test_journey_passes(errors, tool, journey):
    assert errors[tool, journey] is None
