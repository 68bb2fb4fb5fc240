"""Programs written for the released version keep working, and the directories that it wrote keep opening.

Outputs may gain keys. No expected value here may change without an upgrade step in CHANGELOG.md.
"""

import json
import tarfile
import time

import pytest

from browsercrawl import api
from tests.contracts import snapshots
from tests.contracts.snapshots import run_cli
from tests.contracts.website import ORIGIN, serve_website

GOLDEN = json.loads(snapshots.GOLDEN_FILE.read_text())
PLUGINS = """
from browsercrawl.browser.visit import Visit
from browsercrawl.model import Candidate, Rendering, Verdict

def reject_suffix(suffix):
    def rule(candidate: Candidate):
        if candidate.url.endswith(suffix):
            return Verdict(False, f"{candidate.hops} hop, {candidate.hop_path}, via {candidate.via}")
    return rule

async def count_paragraphs(visit: Visit):
    await visit.show()
    visit.note(f"{await visit.window.page.locator('p').count()} paragraphs")

def count_words(page, rendering: Rendering, folder):
    page.notes.append(f"{len(rendering.text.split())} words in {folder.name}")
"""
ENTRY_POINTS = """
[browsercrawl.rules]
reject-suffix = plugins:reject_suffix
[browsercrawl.steps]
count-paragraphs = plugins:count_paragraphs
[browsercrawl.processors]
count-words = plugins:count_words
"""


@pytest.fixture(scope="module")
def server():
    with serve_website() as server:
        yield server


@pytest.fixture
def stored_directory(tmp_path):
    with tarfile.open(snapshots.STORED_DIRECTORIES) as archive:
        archive.extractall(tmp_path, filter="tar")
    return tmp_path


@pytest.fixture(scope="module")
def new_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("new")


@pytest.fixture(scope="module")
def json_shapes(new_directory, server):
    return snapshots.collect_json_shapes(new_directory, server)


@pytest.mark.parametrize("name", GOLDEN["json_shapes"])
def test_json_output_keeps_its_keys(json_shapes, name):
    assert set(GOLDEN["json_shapes"][name]) - set(json_shapes[name]) == set()


@pytest.mark.usefixtures("json_shapes")
def test_settings_keep_their_names(new_directory):
    assert set(GOLDEN["settings"]) - set(snapshots.list_setting_names(new_directory)) == set()


@pytest.mark.usefixtures("json_shapes")
def test_batch_directories_keep_their_names(new_directory):
    assert snapshots.list_batch_directories(new_directory) == GOLDEN["batch_directories"]


@pytest.mark.parametrize("name", GOLDEN["crawls"])
def test_stored_crawl_is_read(stored_directory, name):
    crawl, expected = snapshots.read_stored_crawl(stored_directory, name), GOLDEN["crawls"][name]
    keys = expected["captures"][0]
    crawl["captures"] = [{key: capture[key] for key in keys} for capture in crawl["captures"]]
    assert crawl == expected


@pytest.mark.parametrize("name", GOLDEN["verdicts"])
def test_stored_crawl_is_verified(stored_directory, name):
    assert snapshots.read_replay_verdicts(stored_directory, name) == GOLDEN["verdicts"][name]


def test_stored_crawls_are_compared(stored_directory):
    assert snapshots.read_changes(stored_directory) == GOLDEN["changes"]


def test_stored_killed_crawl_is_resumed(stored_directory, server):
    server.paths.clear()
    run_cli(stored_directory, "resume", "killed")
    assert "/last" in server.paths
    assert "/" not in server.paths
    assert snapshots.read_page_outcomes(stored_directory / "killed") == GOLDEN["page_outcomes"]
    run_cli(stored_directory, "verify", "killed", "--fixity-only", exit_codes=[0])


def test_stored_nofollow_note_is_recognized(stored_directory, server):
    server.paths.clear()
    run_cli(stored_directory, "resume", "finished", "--set=robots=robotsTxtOnly")
    assert "/behind-nofollow" in server.paths


def test_stored_crawl_is_the_base_of_a_recrawl(stored_directory, server):
    run_cli(stored_directory, *snapshots.CRAWL, "--out=third", "--since=finished", "--render=never")
    assert api.Archive(stored_directory / "third").find(f"{ORIGIN}/news").is_revisit


def test_stored_batch_is_not_crawled_again(stored_directory, server):
    server.paths.clear()
    run_cli(stored_directory, *snapshots.BATCH, exit_codes=[0])
    assert server.paths == []
    assert snapshots.list_batch_directories(stored_directory) == GOLDEN["batch_directories"]


@pytest.mark.usefixtures("server")
def test_stored_console_queue_continues(stored_directory):
    with snapshots.open_console(stored_directory) as client:
        assert snapshots.read_console_jobs(client) == GOLDEN["console_jobs"]
        (job,) = client.get("/queue").json()["pending"]
        client.put("/queue", json={"is_held": False}).raise_for_status()
        deadline = time.monotonic() + 120
        while (status := client.get(f"/jobs/{job}").json())["exit_code"] is None:
            assert time.monotonic() < deadline, status
            time.sleep(0.2)
    assert (status["state"], status["exit_code"]) == ("finished", 0)


@pytest.mark.usefixtures("server")
def test_three_plugin_types_run(tmp_path):
    (tmp_path / "plugins.py").write_text(PLUGINS)
    (tmp_path / "plugins-1.dist-info").mkdir()
    (tmp_path / "plugins-1.dist-info/METADATA").write_text("Name: plugins\nVersion: 1\n")
    (tmp_path / "plugins-1.dist-info/entry_points.txt").write_text(ENTRY_POINTS)
    options = [
        "--set=rules=[{plugin: reject-suffix, options: {suffix: behind-nofollow}}]",
        "--set=page.steps=[settle, screenshot, count-paragraphs, read]",
        "--set=processors=[count-words]",
    ]
    crawl = ["crawl", f"{ORIGIN}/nofollow", "--robots=ignore", "--out=out", *options]
    environment = {"PYTHONPATH": str(tmp_path)}
    run_cli(tmp_path, *crawl, exit_codes=[0], environment=environment)
    (page,) = snapshots.read_json_lines(tmp_path / "out/pages.jsonl")
    assert page["notes"] == ["2 paragraphs", "5 words in out"]
    explanation = run_cli(tmp_path, "why", "out", f"{ORIGIN}/behind-nofollow", environment=environment)
    assert f"1 hop, L, via {ORIGIN}/nofollow" in explanation


@pytest.mark.usefixtures("server")
def test_python_api_keeps_its_names(tmp_path):
    names = "Archive BrowsercrawlError Capture CrawlSummary DamagedArchiveError DecodingError Event Observer "
    names += "Options Outcome PageResult StorageError UsageError capture capture_async crawl crawl_async "
    names += "resume resume_async"
    assert [name for name in names.split() if not hasattr(api, name)] == []

    class TitleCollector(api.Observer):
        def on_page(self, page):
            titles.append(page.title)

    titles, url = [], f"{ORIGIN}/news"
    summary = api.capture(url, out=tmp_path / "out", render="never", observer=TitleCollector())
    assert (summary.exit_code, summary.counts.complete, summary.problems, titles) == (0, 1, [], ["News"])
    assert (summary.error_pages, summary.skipped) == (0, {})
    assert [page.outcome for page in summary.pages()] == [api.Outcome.COMPLETE]
    assert api.resume(folder=summary.folder, retry=True).exit_code == 0

    archive = api.Archive(summary.folder)
    capture = archive.find(url, at=None, method="GET")
    assert (capture.url, capture.method, capture.status, capture.media_type) == (url, "GET", 200, "text/html")
    assert (capture.is_revisit, capture.is_truncated, capture.header("etag")) == (False, False, '"version-1"')
    assert capture.body() == capture.text().encode() == capture.open(raw=False).read()
    assert archive.capture(*archive.history(url)).date == capture.date
    assert [response.url for response in archive.responses(media_type="text/html", status=200)] == [url]
    assert len(list(archive.entries())) == len(list(archive))
    assert "The text of News" in archive.rendition(kind="text", url=url).text()
    assert [page.url for page in archive.pages()] == [url]
