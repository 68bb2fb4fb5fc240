"""Real sites, crawled from nginx over HTTPS and HTTP/2, and validated with third-party tools."""

import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.wacz.export import export_wacz
from tests.support.corpus import SAMPLE_PAGES, SITES
from tests.support.records import list_warc_files
from tests.support.replay import open_in_replaywebpage, serve_in_pywb

CLIENT_RENDERED = [name for name, site in SITES.items() if site["phrase_absent_from_html"]]
# Their sampled pages are partial, because external hosts do not resolve in the network namespace.
SITES_WITH_EXTERNAL_RESOURCES = {"gentelella", "pino-docs"}


@pytest.mark.parametrize("name", SITES)
def test_the_site_is_captured(corpus, name):
    crawl = corpus.get_sample_crawl(name)
    crawl.run.expect(3 if name in SITES_WITH_EXTERNAL_RESOURCES else 0)
    for page in crawl.run.page_results:
        assert page["outcome"] == "complete" or "name lookup failed" in page["reason"], page
    assert len(crawl.run.pages) >= min(SITES[name]["pages"], SAMPLE_PAGES)
    assert (
        sum(line["media_type"] == "text/html" for line in crawl.run.page_results if line["status"] == 200)
        <= SITES[name]["pages"]
    )
    assert crawl.phrase in crawl.run.get_payload(f"urn:text:{crawl.url}").decode()
    assert ("WARC-Protocol", "h2") in crawl.run.find_records(crawl.url)[0].fields.headers


@pytest.mark.parametrize(
    "checker",
    [["warcio", "check"], ["fastwarc", "check", "--quiet", "--verify-payloads"]],
    ids=lambda command: command[0],
)
@pytest.mark.parametrize("name", SITES)
def test_warc_passes_external_checker(corpus, name, checker):
    program, *options = checker
    (file,) = list_warc_files(corpus.get_sample_crawl(name).run.directory)
    subprocess.run([Path(sys.executable).with_name(program), *options, file], check=True)


@pytest.fixture(scope="module")
def warc_replay_prefix(corpus, pywb):
    with pywb.replay_crawls(
        *(corpus.get_sample_crawl(name).run.directory for name in CLIENT_RENDERED)
    ) as prefix:
        yield prefix


@pytest.mark.parametrize("name", CLIENT_RENDERED)
def test_pywb_replays_a_client_rendered_site(corpus, warc_replay_prefix, page, name):
    crawl = corpus.get_sample_crawl(name)
    page.goto(warc_replay_prefix + crawl.url)
    expect(page.locator("body")).to_contain_text(crawl.phrase, use_inner_text=True, timeout=60_000)


@pytest.fixture(scope="module")
def wacz_paths(corpus, tmp_path_factory):
    directory = tmp_path_factory.mktemp("packages")
    crawls = {name: CrawlDirectory(corpus.get_sample_crawl(name).run.directory) for name in SITES}
    return {name: export_wacz(crawl, directory / f"{name}.wacz").path for name, crawl in crawls.items()}


@pytest.fixture(scope="module")
def wacz_replay_prefix(wacz_paths, pywb):
    with serve_in_pywb(pywb, *wacz_paths.values()) as prefix:
        yield prefix


@pytest.mark.parametrize("name", SITES)
def test_wacz_validates_and_replays(corpus, wacz_paths, wacz, wacz_replay_prefix, replaywebpage, page, name):
    crawl, expect_options = corpus.get_sample_crawl(name), {"use_inner_text": True, "timeout": 60_000}
    subprocess.run([wacz, "validate", "--file", wacz_paths[name]], check=True)
    page.goto(wacz_replay_prefix + crawl.url)
    expect(page.locator("body")).to_contain_text(crawl.phrase, **expect_options)
    with open_in_replaywebpage(replaywebpage, page, wacz_paths[name], crawl.url) as frame:
        expect(frame.locator("body")).to_contain_text(crawl.phrase, **expect_options)
