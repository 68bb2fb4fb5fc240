"""A command that rebuilds the index leaves what was lost for the next resume."""

import os
import shutil

import pytest

from browsercrawl.archive.reader import Archive
from browsercrawl.storage.directory import CrawlDirectory
from tests.support.mock_server import PIXEL, make_link_page, make_page

PATHS = [f"/p{index}" for index in range(6)]


@pytest.fixture(scope="module")
def site(new_server):
    server = new_server()
    server.add_response("/", make_link_page(*PATHS))
    for path in PATHS:
        server.add_response(path, make_page(f"<img src={path}.png>"))
        server.add_response(f"{path}.png", PIXEL + path.encode(), "image/png")
    return server


@pytest.fixture(scope="module")
def original(cli, site):
    return cli.crawl(site.url(), "--render=never", "--delay=0").expect(0).directory


@pytest.fixture
def directory(original, tmp_path):
    return CrawlDirectory(shutil.copytree(original, tmp_path / "copy"))


def truncate_warc(directory):
    (path,) = directory.list_warc_files()
    os.truncate(path, path.stat().st_size // 2)


def corrupt_warc(directory):
    (path,) = directory.list_warc_files()
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(b"\xff" * 64)


def truncate_warc_and_delete_index(directory):
    truncate_warc(directory)
    directory.index_file.unlink()


def find_missing_paths(directory, site, paths):
    archive = Archive(directory.path)
    return [path for path in paths if not ((capture := archive.find(site.url(path))) and capture.body())]


@pytest.mark.parametrize("damage", [truncate_warc, corrupt_warc, truncate_warc_and_delete_index])
def test_reindex_reports_lost_records_and_resume_refetches_them(cli, site, directory, damage):
    damage(directory)
    for _ in range(2):
        output = cli.run("reindex", directory.path).expect(0).stderr
        assert "records are lost" in output
    missing_paths = find_missing_paths(directory, site, PATHS)
    assert missing_paths
    assert all(site.url(path) in output for path in missing_paths)
    cli.run("resume", directory.path).expect(0)
    assert find_missing_paths(directory, site, PATHS + [f"{path}.png" for path in PATHS]) == []
    assert not (directory.path / "lost.jsonl").exists()


def test_resume_refetches_lost_but_not_pruned_records(cli, site, directory):
    truncate_warc(directory)
    cli.run("prune", directory.path, "--match=/p5", "--yes").expect(0)
    assert "/p5" not in (directory.path / "lost.jsonl").read_text()
    cli.run("resume", directory.path).expect(0)
    assert find_missing_paths(directory, site, PATHS) == ["/p5"]


def test_renamed_warc_is_not_reported_lost(cli, directory):
    (path,) = directory.list_warc_files()
    path.rename(path.with_name("renamed.warc.gz"))
    assert "lost" not in cli.run("reindex", directory.path).expect(0).stderr
    assert not (directory.path / "lost.jsonl").exists()
