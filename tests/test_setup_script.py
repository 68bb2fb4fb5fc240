"""The setup logic of scripts/run, with stub installers so that nothing is downloaded."""

import os
import re
import shutil
import subprocess
import sys
import venv

import pytest

from browsercrawl.browser.launch import find_chromium
from tests.support.external_tools import ROOT

# Each stub logs its call. An installer "installs" Chromium only if it is the one named in WORKING.
STUB_SCRIPT = r"""#!/bin/sh
name=${0##*/}
case "$name $1" in
"browsercrawl "*) echo "$PWD: $* $(cat)"; exit ;;
"python "*) test -e "$CHROMIUM" && echo "$CHROMIUM"; exit ;;
"id -u") echo 0; exit ;;
esac
echo "$name $1" | tee -a "$CALLS"
case "$name $1" in
"uv venv")
    test -x "$4" || exit
    mkdir -p "$5/bin"; touch "$5/pyvenv.cfg"
    for program in python playwright browsercrawl; do cp "$0" "$5/bin/$program"; done ;;
"playwright install" | "apt-get install") test "$name" = "$WORKING" && cp "$0" "$CHROMIUM" ;;
esac
"""


class StubEnvironment:
    def __init__(self, directory):
        self.directory = directory
        self.checkout = directory / "my checkout"
        shutil.copytree(ROOT / "scripts", self.checkout / "scripts")
        for name in ("requirements.lock", "pyproject.toml"):
            shutil.copy(ROOT / name, self.checkout)
        for name in ("uv", "apt-get", "id"):
            (directory / name).write_text(STUB_SCRIPT)
            (directory / name).chmod(0o755)

    def run(self, *arguments, working="playwright", python=sys.executable):
        """Return the completed process and the list of installer calls."""
        calls = self.directory / "calls"
        calls.write_text("")
        env = {"PATH": f"{self.directory}:{os.environ['PATH']}", "PYTHON": python, "WORKING": working}
        env |= {"CALLS": calls, "CHROMIUM": self.directory / "chromium"}
        command = [self.checkout / "scripts/run", *arguments]
        result = subprocess.run(
            command, cwd=self.directory, env=env, input="seeds", capture_output=True, text=True
        )
        return result, [call for call in calls.read_text().splitlines() if not call.startswith("chromium")]


@pytest.fixture
def environment(tmp_path):
    return StubEnvironment(tmp_path)


def test_command_inherits_cwd_stdin_and_stdout(environment):
    result, _ = environment.run("crawl", "-")
    assert result.stdout == f"{environment.directory}: crawl - seeds\n"


def test_an_activated_environment_can_be_replaced(environment):
    venv.create(environment.checkout / ".venv", symlinks=True)
    result, _ = environment.run("demo", python=environment.checkout / ".venv/bin/python")
    assert result.returncode == 0, result.stderr


def test_setup_reruns_only_when_lock_changes(environment):
    assert environment.run("demo")[1] == ["uv venv", "uv pip", "playwright install"]
    assert environment.run("demo")[1] == []
    (environment.checkout / "requirements.lock").write_text("click==9")
    assert environment.run("demo")[1] == ["uv venv", "uv pip"]


def test_chromium_probe_finds_the_crawlers_chromium():
    """The stubs replace Python, so only this test runs the code that is embedded in the script."""
    code = re.search(r"-I -c '([^']+)'", (ROOT / "scripts/set-up.sh").read_text())[1]
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stdout.strip()) == (0, str(find_chromium(None))), result.stderr


def test_apt_chromium_is_fallback(environment):
    result, calls = environment.run("demo", working="apt-get")
    assert calls[2:] == ["playwright install", "apt-get update", "apt-get install"]
    assert "could not" not in result.stderr


def test_missing_chromium_error_names_variable(environment):
    result, _ = environment.run("demo", working="nothing")
    assert "BROWSERCRAWL_BROWSER" in result.stderr


@pytest.mark.parametrize("option", [["--browser", "/opt/chromium"], ["--render=never"], ["--help"]])
def test_chromium_is_not_installed_when_unneeded(environment, option):
    assert environment.run("crawl", *option)[1] == ["uv venv", "uv pip"]
