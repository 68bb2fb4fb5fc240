"""The demo, run from a wheel, which detects files that are missing from the package."""

import gzip
import shutil
import subprocess
import sys
import zipfile

import pytest

from browsercrawl.demo.checks import check_archive
from browsercrawl.storage.directory import CrawlDirectory
from tests.support.external_tools import ROOT
from tests.support.records import list_warc_files


@pytest.fixture(scope="module")
def wheel_environment(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", directory], cwd=ROOT, check=True
    )
    with zipfile.ZipFile(next(directory.glob("*.whl"))) as wheel:
        wheel.extractall(directory)
    return {"PYTHONPATH": str(directory)}


@pytest.fixture(scope="module")
def run(cli, wheel_environment):
    finished = cli.run("demo", env=wheel_environment).expect(0)
    (finished.directory,) = finished.directory.glob("crawls/demo-*")
    return finished


@pytest.fixture
def origin(run):
    return min(run.pages).removesuffix("/")


def test_demo_passes_checks_and_prints_directory(run):
    assert run.stdout.count("ok  ") == 4
    assert f"The archive is in {run.directory}" in run.stdout
    assert [page["outcome"] for page in run.page_results] == ["complete"] * 5


def test_wheel_contains_profiles(cli, wheel_environment):
    assert "evidence" in cli.run("profiles", env=wheel_environment).expect(0).stdout


def test_nonempty_output_directory_is_rejected(cli, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    cli.run("demo", "--out", tmp_path).expect(2)
    assert [file.name for file in tmp_path.iterdir()] == ["thesis.txt"]


def test_checks_detect_modified_archive(run, origin, tmp_path):
    copy = shutil.copytree(run.directory, tmp_path / "copy")
    (warc,) = list_warc_files(copy)
    warc.write_bytes(gzip.decompress(warc.read_bytes()).replace(b"colour of rust", b"colour of moss"))
    digests, files, texts, screenshots = (
        check.failures for check in check_archive(CrawlDirectory(copy), origin)
    )
    assert f"{origin}/data/mars.json" in digests
    assert (files, texts, screenshots) == (["/data/mars.json"], ["/planets/mars"], [])
