"""A crawl directory of each format version, written by the release that introduced it, stays readable."""

import json
import shutil
from pathlib import Path

import pytest

from browsercrawl.storage.directory import FORMAT_VERSION


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_stored_crawl_is_readable_verifiable_and_resumable(cli, tmp_path, version):
    directory = shutil.copytree(Path(__file__).with_name(str(version)), tmp_path / "crawl")
    status = json.loads(cli.run("status", directory, "--json").expect(0).stdout)
    assert (status["complete"], status["queued"]) == (2, 1)
    text = cli.run("cat", directory, "http://127.0.0.1:8000/second.html", "--text").expect(0).stdout
    assert "The second page" in text
    cli.run("verify", directory, "--fixity-only").expect(0)

    # It is at its page limit, so nothing is requested.
    resumed = cli.run("resume", directory, "--wacz", "--set", "render=never").expect(0)
    resumed.directory = directory
    assert [line["title"] for line in resumed.page_results] == ["First", "Second"]
    assert (directory / "crawl.wacz").exists()
