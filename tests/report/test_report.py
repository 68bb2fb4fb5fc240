"""The report, opened from the disk in Chromium."""

import json
import shutil
import subprocess
import sys

import pytest
from PIL import Image
from playwright.sync_api import expect

from browsercrawl.report.html_report import write_report
from browsercrawl.report.verification import (
    Fixity,
    MissingResource,
    PageReplay,
    ReplayStatus,
    Verification,
    write_verification,
)
from browsercrawl.storage.directory import CrawlDirectory
from tests.support.mock_server import make_link_page

MARKUP = "</script><img src=x onerror=alert(1)><!-- {{ 7*7 }}"


@pytest.fixture(scope="module")
def finished_crawl(cli, new_server):
    server = new_server()
    server.add_response(
        "/site/", make_link_page("hostile", "gone", "broken", "moved", "/outside", "caf%C3%A9")
    )
    server.add_response("/site/hostile", f"<title>{MARKUP}</title>")
    server.add_response("/site/caf%C3%A9", "<title>Menu</title>")
    server.add_response("/site/broken", "", status=500)
    server.redirect("/site/moved", "/site/")
    run = cli.crawl(server.url("/site/"), "--render", "never", "--delay", "0", "--set", "pace.attempts=1")
    return run.expect(3).directory, server


@pytest.fixture
def directory(finished_crawl, tmp_path):
    return CrawlDirectory(shutil.copytree(finished_crawl[0], tmp_path / "crawl"))


@pytest.fixture
def open_report(page):
    unexpected_events = []
    page.on("pageerror", unexpected_events.append)
    page.on("dialog", unexpected_events.append)
    page.on(
        "request",
        lambda request: request.url.startswith(("file:", "data:")) or unexpected_events.append(request),
    )
    yield lambda path: page.goto(path.as_uri()) and page
    assert unexpected_events == []


def write_image(directory, name):
    Image.new("RGB", (40, 30), "teal").save(directory.path / name)
    return name


def test_crawl_writes_searchable_report(finished_crawl, open_report):
    directory, server = finished_crawl
    page = open_report(directory / "reports" / "index.html")
    expect(page.locator(".card")).to_have_count(5)
    expect(page.locator("#outcomes details")).to_contain_text("the server returned HTTP 500")
    expect(page.locator("#skipped details")).to_contain_text(server.url("/outside"))
    expect(page.locator("#contents")).to_contain_text("text/html")
    page.get_by_role("searchbox").fill("CAFÉ menu")
    expect(page.locator(".card .title")).to_have_text(["Menu"])
    page.get_by_role("searchbox").fill("")
    page.get_by_role("button", name="Redirects").click()
    page.locator(".card").click()
    expect(page.get_by_role("dialog")).to_contain_text(f"Redirects to{server.url('/site/')}")


def test_title_markup_is_escaped_on_narrow_viewport(finished_crawl, open_report, page):
    page.set_viewport_size({"width": 360, "height": 700})
    open_report(finished_crawl[0] / "reports" / "index.html").get_by_role("button", name=MARKUP).click()
    expect(page.locator("#details-title")).to_have_text(MARKUP)
    assert page.locator("img, a[href^=http]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_standalone_report_lists_worst_replay_first(finished_crawl, directory, open_report, tmp_path):
    site = finished_crawl[1].url("/site/")
    images = {
        image_type: write_image(directory, f"{image_type}.jpg")
        for image_type in ("capture", "replay", "difference")
    }
    missing = [MissingResource(site + "app.js", "it is not in the archive")]
    replays = [
        PageReplay(site + "hostile", ReplayStatus.BAD, MARKUP, missing, [], 0.5, [MARKUP], 0.4, **images),
        PageReplay(site, ReplayStatus.GOOD, "it is animated", visual_difference=0.1, **images),
        PageReplay(site + "gone", ReplayStatus.GOOD),
    ]
    write_verification(directory, Verification("2026-01-01T00:00:00Z", Fixity(9), replays, 5))
    standalone_copy = shutil.copy(write_report(directory), tmp_path / "mailed.html")
    shutil.rmtree(directory.path)
    page = open_report(standalone_copy)
    expect(page.locator("article .badge")).to_have_text(["replay failed", "replay passed"])
    worst = page.locator("article").first
    expect(worst).to_contain_text(site + "app.js")
    expect(worst.locator("figcaption")).to_have_text(["Capture", "Replay", "Difference, 40.0%"])
    worst.scroll_into_view_if_needed()
    for image in worst.locator("img").all():
        expect(image).to_have_js_property("naturalWidth", 40)


def test_large_report_is_paginated_with_linked_thumbnails(directory, open_report, monkeypatch):
    monkeypatch.setattr("browsercrawl.report.html_report._MAX_THUMBNAIL_BYTES", 5000)
    shared = {"ts": "2026-01-01T00:00:00Z", "thumbnail": write_image(directory, "thumb.jpg")}
    lines = (shared | {"url": f"http://site.test/{n}", "title": f"Page {n}."} for n in range(5000))
    directory.pages_file.write_text("".join(json.dumps(line) + "\n" for line in lines) + '{"url": "torn')
    page = open_report(write_report(directory))
    expect(page.get_by_role("status")).to_have_text("Showing 24 of 5,000")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(".card")).to_have_count(48)
    page.get_by_role("searchbox").fill("4999.")
    expect(page.locator(".card img")).to_have_attribute("src", "../thumb.jpg")
    expect(page.locator(".card img")).to_have_js_property("naturalWidth", 40)


def test_file_outside_crawl_directory_is_not_embedded(directory):
    line = {
        "url": "http://site.test/",
        "ts": "2026-01-01T00:00:00Z",
        "thumbnail": write_image(directory, "../own.jpg"),
    }
    directory.pages_file.write_text(json.dumps(line) + "\n")
    assert "data:image" not in write_report(directory).read_text()


def test_report_command_needs_no_browser_proxy_or_frontier(directory):
    directory.state_file.unlink()
    command = [sys.executable, "-X", "importtime", "-m", "browsercrawl", "report", directory.path]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert run.stdout == f"{directory.report_directory / 'index.html'}\n"
    assert "playwright" not in run.stderr
    assert "mitmproxy" not in run.stderr
