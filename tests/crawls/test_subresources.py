"""A page is partial if it lost a subresource that it needs, and the loss can be repaired later."""

import itertools
import time

import pytest

from tests.support.mock_server import CSS, JS, JSON, PIXEL, make_page

NO_DELAY_OPTIONS = ("--delay", 0, "--set", "pace.retry_delay=0.01")
NO_BROWSER_OPTIONS = ("--render", "never", *NO_DELAY_OPTIONS)
HLS = "application/vnd.apple.mpegurl"


def make_playlist(prefix, segment_count):
    return "#EXTM3U\n" + "".join(f"#EXTINF:4,\n{prefix}{index}.ts\n" for index in range(segment_count))


def send_endless_body(headers):
    def respond(handler):
        handler.close_connection = True
        handler.send_headers(200, headers)
        while not handler.server.closing.wait(0.05):
            handler.wfile.write(b"data")

    return respond


@pytest.fixture(scope="module")
def site(new_server):
    server = new_server()
    server.fallback = lambda handler: handler.reply("", status=503 if "busy" in handler.path else 404)
    server.add_response("/broken.css", "", status=500)
    attempts = itertools.count()
    server.routes["/recovering"] = lambda handler: handler.reply("[]", JSON, 200 if next(attempts) else 502)
    third_party = server.third_party
    pages = {
        "/stylesheet": make_page(head="<link rel=stylesheet href=/broken.css>"),
        "/cdn": make_page(f"<script src={third_party}/busy.js></script>"),
        "/api": make_page(script="fetch('/recovering', {method: 'POST', body: '{}'})"),
        "/analytics": make_page(
            f"<script async src={third_party}/busy-tag.js></script><img src=http://gone.invalid/logo.png>",
            f"navigator.sendBeacon('/busy-beacon', 'x'); new Image().src = '{third_party}/busy-pixel?id=1';"
            f"fetch('{third_party}/busy-collect', {{method: 'POST', body: '{{}}'}})",
        ),
    }
    server.seeds = [server.add_response(path, page) for path, page in pages.items()]
    return server


@pytest.fixture(scope="module")
def run(cli, site):
    return cli.capture(*site.seeds, *NO_DELAY_OPTIONS).expect(3)


@pytest.mark.parametrize(("path", "expected"), [("/stylesheet", "/broken.css"), ("/cdn", "/busy.js")])
def test_required_subresource_5xx_makes_page_retryable(run, site, path, expected):
    page = run.pages[site.url(path)]
    assert (page["outcome"], page["retryable"]) == ("partial", True)
    assert expected in page["reason"]


def test_page_is_retried_after_api_5xx(run, site):
    assert run.pages[site.url("/api")]["outcome"] == "complete"
    assert len(site.get_requests("/api")) == 2


def test_failed_analytics_and_nonexistent_hosts_are_notes(run, site):
    page = run.pages[site.url("/analytics")]
    assert (page["outcome"], page["reason"]) == ("complete", "")
    for name in ("busy-tag", "busy-beacon", "busy-pixel", "busy-collect", "gone.invalid"):
        assert name in " ".join(page["notes"])


def test_patch_fetches_a_stylesheet_that_returned_500(cli, server):
    stylesheet = server.add_response("/a.css", "", status=500)
    run = cli.capture(
        server.add_response("/", make_page(head="<link rel=stylesheet href=/a.css>")), *NO_DELAY_OPTIONS
    ).expect(3)
    server.add_response("/a.css", "p{}", CSS)
    cli.run("verify", run.directory, "--patch")
    assert cli.run("cat", run.directory, stylesheet).expect(0).stdout == "p{}"


def test_missing_css_image_marks_every_page_partial(cli, server):
    image = server.add_response("/a.png", "", status=503, headers={"Retry-After": "3600"})
    server.add_response("/a.css", "p{background:url(a.png)}", CSS)
    server.redirect("/old.css", "/a.css")
    seeds = [
        server.add_response(f"/{index}", make_page(head="<link rel=stylesheet href=/old.css>"))
        for index in range(3)
    ]
    run = cli.capture(*seeds, *NO_BROWSER_OPTIONS, "--workers", 1).expect(3)
    assert [image in run.pages[seed]["reason"] for seed in seeds] == [True] * 3
    server.add_response("/a.png", PIXEL, "image/png")
    cli.run("resume", run.directory, "--retry").expect(0)


def test_private_script_is_fetched_per_page_without_browser(cli, server):
    server.add_response("/data.js", "1", JS, headers={"Cache-Control": "private, no-cache"})
    server.add_response("/shared.js", "2", JS)
    scripts = "<script src=/data.js></script><script src=/shared.js></script>"
    cli.capture(
        *(server.add_response(f"/{index}", scripts) for index in range(3)),
        *NO_BROWSER_OPTIONS,
        "--workers",
        1,
    ).expect(0)
    assert (server.paths.count("/data.js"), server.paths.count("/shared.js")) == (3, 1)


def test_import_depth_and_playlist_limits_are_reported(cli, server):
    for index in range(20):
        server.add_response(f"/{index}.css", f"@import '{index + 1}.css';", CSS)
    server.add_response("/dead.m3u8", make_playlist("dead", 5000), HLS)
    server.add_response("/gaps.m3u8", make_playlist("gaps", 100), HLS)
    for index in range(0, 100, 2):
        server.add_response(f"/gaps{index}.ts", "segment", "video/mp2t")
    deep = server.add_response("/deep", "<link rel=stylesheet href=/0.css>")
    dead, gaps = (
        server.add_response(f"/{name}", f"<video src=/{name}.m3u8></video>") for name in ("dead", "gaps")
    )
    run = cli.capture(deep, dead, gaps, *NO_BROWSER_OPTIONS).expect(3)
    assert "more than 12 imports" in run.pages[deep]["reason"]
    assert "segments were skipped" in run.pages[dead]["reason"]
    assert sum(path.startswith("/dead") for path in server.paths) < 50
    assert run.pages[gaps]["outcome"] == "complete"
    assert "/gaps99.ts" in server.paths


@pytest.mark.parametrize("setting", ["page.timeout", "limits.seconds"])
def test_time_limits_end_subresource_fetching(cli, server, setting):
    server.fallback = send_endless_body({"Content-Type": "image/png"})
    server.add_response("/robots.txt", "", "text/plain")
    seed = server.add_response("/", "".join(f"<img src=/{index}.png>" for index in range(50)))
    page = cli.capture(seed, *NO_BROWSER_OPTIONS, "--set", f"{setting}=2").pages[seed]
    assert (page["outcome"], page["retryable"]) == ("partial", True)
    assert f"44 files that the page names were not fetched ({setting})" in page["reason"]


def test_unsized_media_is_complete_only_if_finished_or_live(cli, server):
    def send_slow_file(handler):
        handler.send_headers(200, {"Content-Type": "video/mp4"})
        time.sleep(0.3)
        handler.send_raw(b"film")

    server.routes["/slow.mp4"] = send_slow_file
    server.routes["/endless.mp4"] = send_endless_body({"Content-Type": "video/mp4"})
    server.routes["/radio"] = send_endless_body({"Content-Type": "audio/mpeg", "icy-name": "Radio"})
    server.add_response("/player", make_page("<video src=/endless.mp4></video>"))
    paths = ["/slow.mp4", "/radio", "/endless.mp4", "/player"]
    run = cli.capture(*map(server.url, paths), *NO_BROWSER_OPTIONS, "--set", "page.timeout=3").expect(3)
    assert [run.pages[server.url(path)]["outcome"] for path in paths] == ["complete"] * 2 + ["partial"] * 2
    assert run.get_payload(server.url("/slow.mp4")) == b"film"
