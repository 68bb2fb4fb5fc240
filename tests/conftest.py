"""Fixtures that every test may use."""

import os
from contextlib import ExitStack
from pathlib import Path

import hypothesis
import pytest
from pytest_playwright import pytest_playwright

pytest.register_assert_rewrite("tests.support")

from browsercrawl.browser.launch import find_chromium  # noqa: E402
from tests.support import services  # noqa: E402
from tests.support.certificates import CertificateAuthority  # noqa: E402
from tests.support.command import CommandLine  # noqa: E402
from tests.support.corpus import Corpus  # noqa: E402
from tests.support.external_servers import Pywb  # noqa: E402
from tests.support.external_tools import install_python_tool  # noqa: E402
from tests.support.mock_server import MockServer  # noqa: E402
from tests.support.replay import download_replaywebpage  # noqa: E402

hypothesis.settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    max_examples=60,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("quick")


@pytest.fixture
def server():
    with MockServer() as mock_server:
        yield mock_server


@pytest.fixture(scope="module")
def new_server():
    """A factory that takes `MockServer`'s arguments. Its servers stop after the module's last test."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(MockServer(*arguments, **options))


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return CertificateAuthority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="session")
def cli(tmp_path_factory):
    return CommandLine(lambda: tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="session")
def chromium():
    browser_path = os.environ.get("BROWSERCRAWL_BROWSER")
    return find_chromium(Path(browser_path) if browser_path else None)


@pytest.fixture(scope="session")
def browser_type_launch_args(browser_type_launch_args, chromium):
    """Make pytest-playwright launch the crawler's Chromium, with name resolution limited to loopback."""
    loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.*, EXCLUDE localhost"
    return {**browser_type_launch_args, "executable_path": chromium, "args": [loopback_only]}


@pytest.fixture(scope="session")
def corpus(cli, authority):
    return Corpus(cli, authority)


@pytest.fixture(scope="session")
def postgres():
    with services.run_postgres() as database:
        yield database


@pytest.fixture(scope="session")
def s3():
    with services.run_s3() as storage:
        yield storage


@pytest.fixture(scope="session")
def pywb():
    return Pywb(install_python_tool("pywb"))


@pytest.fixture(scope="session")
def wacz():
    """The path of Webrecorder's `wacz` command."""
    return install_python_tool("wacz") / "wacz"


@pytest.fixture(scope="session")
def replaywebpage():
    return download_replaywebpage()


def pytest_itemcollected(item):
    if {"corpus", "postgres", "s3", "pywb", "wacz", "replaywebpage"} & set(item.fixturenames):
        item.add_marker("outside")


# `asyncio.run` fails in this thread while Playwright's sync API is running, so stop it after each module.
for _name in ("playwright", "browser_type", "launch_browser", "browser", "browser_context_args"):
    globals()[_name] = pytest.fixture(getattr(pytest_playwright, _name).__wrapped__, scope="module")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """pytest groups tests by browser, which would split a module and run its crawl twice."""
    items.sort(key=lambda item: item.path)
