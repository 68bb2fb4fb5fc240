import os

import pytest
from click.testing import CliRunner

from browsercrawl.cli.commands import status, why
from browsercrawl.frontier.database import make_sqlite_url
from browsercrawl.storage.directory import CrawlDirectory, acquire_directory_lock
from browsercrawl.storage.job_file import write_job_file
from tests.frontier.harness import FakeClock, FrontierHarness

SEED_URL = "http://a.test/"


@pytest.fixture
def directory(tmp_path):
    """A running crawl whose only host is paused."""
    directory = CrawlDirectory(tmp_path)
    with FrontierHarness(make_sqlite_url(directory.state_file), FakeClock(), [SEED_URL], {}) as frontier:
        write_job_file(directory, frontier.settings)
        frontier.set_value("state", "running")
        frontier.finish_page(frontier.start_next(), "1", "2", "3", "http://b.test/")
        frontier.start_next()
        frontier.pause_host("a.test", "it shows \x1b[2J challenges")
        yield directory


def invoke_command(module, *arguments):
    return (
        CliRunner()
        .invoke(module.command, list(map(str, arguments)), catch_exceptions=False, color=True)
        .output
    )


def test_status_of_running_crawl(directory):
    with acquire_directory_lock(directory):
        output = invoke_command(status, directory.path)
    for expected in (
        ": running",
        "1 complete",
        "2 waiting, 1 in progress",
        "paused: it shows",
        "1 outside the scope",
    ):
        assert expected in output
    assert "\x1b" not in output


def test_unlocked_crawl_is_reported_as_interrupted(directory):
    directory.log_directory.mkdir()
    (directory.log_directory / "crawl.log").touch()
    os.utime(directory.log_directory / "crawl.log", (0, 1_800_000_000))
    output = invoke_command(status, directory.path)
    assert ": interrupted" in output
    assert "2 waiting, 1 interrupted" in output
    assert "Last active: 2027-01-15 08:00:00 UTC" in output
    assert "browsercrawl resume" in output


def test_why_reports_paused_host(directory):
    assert "its host is paused" in invoke_command(why, directory.path, SEED_URL + "3")
