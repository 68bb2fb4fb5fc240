"""`verify --engine replayweb` on a site with defects that differ in how ReplayWeb.page shows them."""

import json

import pytest

from browsercrawl.errors import BrowsercrawlError
from browsercrawl.verify import web_viewer
from browsercrawl.verify.replayweb_engine import load_viewer_files

LOAD_DATA = "async function load(url) { output.textContent = await (await fetch(url)).text(); }"
PAGES = {
    "/": f"<script>{LOAD_DATA} load('/data?region=North&_=' + Date.now())</script>",
    "/near": f"""<script>{LOAD_DATA} load('/data?region=North')</script>
        <button onclick="load('/data?region=South')">South</button>""",
    # `wbinfo` exists only in the viewer.
    "/viewer": f"""<script>{LOAD_DATA} load('/data?framed=' + !!window.wbinfo)</script>""",
}


@pytest.fixture(scope="module")
def results(cli, new_server, replaywebpage):
    server = new_server()
    for path, markup in PAGES.items():
        server.add_response(path, f"<h1>Rainfall</h1><p id=output></p>{markup}")
    server.fallback = lambda handler: handler.reply("42 mm", "text/plain")
    crawl = cli.capture(
        *map(server.url, PAGES), "--delay=0", "--set=page.steps=[settle,screenshot,read]"
    ).expect()
    request_count = len(server.requests)
    run = cli.run(
        "verify", crawl.directory, "--engine=replayweb", "--viewer", replaywebpage, "--json"
    ).expect(3)
    assert len(server.requests) == request_count
    return {page["url"].removeprefix(server.origin): page for page in json.loads(run.stdout)["pages"]}


def test_page_with_a_cache_buster_passes(results):
    assert results["/"]["verdict"] == "good"


def test_near_match_counts_as_missing(results):
    (finding,) = results["/near"]["findings"]
    assert finding["action"] == 'click "South"'
    assert finding["url"].endswith("/data?region=South")
    assert "near match" in finding["reason"]


def test_request_that_only_the_viewer_causes_is_found(results):
    (finding,) = results["/viewer"]["findings"]
    assert finding["url"].endswith("/data?framed=true")


def test_viewer_is_downloaded(server, monkeypatch):
    monkeypatch.setattr(web_viewer, "CDN", server.origin)
    server.add_response("/ui.js", "ui")
    with pytest.raises(BrowsercrawlError, match="--viewer"):
        load_viewer_files(None)
    server.add_response("/sw.js", "worker")
    assert load_viewer_files(None) == {"ui.js": b"ui", "replay/sw.js": b"worker"}
