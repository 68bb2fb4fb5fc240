"""Requests that no page made obey robots.txt, the host's delay and their limits, and are never losses."""

from collections import Counter
from itertools import pairwise, product

import pytest

from tests.support.mock_server import PIXEL, make_page

DEEP_ZOOM = '<Image Format="png" TileSize="256"><Size Width="{0}" Height="{0}"/></Image>'


def make_map_page(prefix):
    return make_page("".join(f"<img src={prefix}/6/{x}/{y}.png>" for x, y in product((10, 11), (20, 21))))


def create_tile_server(new_server):
    def respond(handler):
        if "/busy/7" in handler.path or "/busy/5" in handler.path:
            return handler.reply("", status=429)
        is_missing = ("/map/7/" in handler.path) or ("inline_files/11" in handler.path)
        is_tile = handler.path.endswith(".png") and not is_missing
        return handler.reply(PIXEL, "image/png", 200 if is_tile else 404, {"Cache-Control": "no-store"})

    server = new_server()
    server.fallback = respond
    return server


@pytest.fixture(scope="module")
def site(new_server):
    server = create_tile_server(new_server)
    server.add_response("/robots.txt", "User-agent: *\nDisallow: /map/5/", "text/plain")
    server.add_response("/small.dzi", DEEP_ZOOM.format(1024), "application/xml")
    server.add_response("/huge.dzi", DEEP_ZOOM.format(100_000), "application/xml")
    server.busy_server = create_tile_server(new_server)
    pages = {
        "/first": make_map_page("/map"),
        "/second": make_map_page("/map"),
        "/small": make_page(script="fetch('/small.dzi')"),
        "/huge": make_page(script="fetch('/huge.dzi')"),
        "/inline": make_page("<img src=/inline_files/8/0_0.png>"),
        "/overloaded": make_map_page(server.busy_server.url("/busy")),
    }
    server.seeds = [server.add_response(path, page) for path, page in pages.items()]
    return server


@pytest.fixture(scope="module")
def run(cli, site):
    options = ("--delay", 0, "--set", "tiles.max_per_image=60", "--allow-private", "127.0.0.1/32")
    return cli.capture(*site.seeds, *options).expect(0)


def test_missing_tiles_and_limits_leave_pages_complete(run):
    assert {page["outcome"] for page in run.pages.values()} == {"complete"}


def test_each_tile_is_requested_once_for_all_pages(run, site):
    counts = Counter(path for path in site.paths if path.startswith("/map/"))
    assert sorted(Counter(counts.values()).items()) == [(1, 32 + 16), (2, 4)]  # both pages load the view
    assert run.get_payload(site.url("/map/6/8/18.png")) == PIXEL


def test_robots_txt_is_obeyed_and_reported(run, site):
    assert not [path for path in site.paths if path.startswith("/map/5/")]
    assert (
        "9 map tiles that the page did not request were not fetched (robots.txt)"
        in (run.pages[site.url("/first")]["notes"])
    )


@pytest.mark.parametrize("name", ["small", "inline"])
def test_image_is_archived_to_full_resolution(run, site, name):
    for column, row in product(range(4), repeat=2):
        assert run.get_payload(site.url(f"/{name}_files/10/{column}_{row}.png")) == PIXEL


def test_tile_limit_is_reported(run, site):
    assert sum(path.startswith("/huge_files/") for path in site.paths) == 60
    assert "(tiles.max_per_image)" in " ".join(run.pages[site.url("/huge")]["notes"])


def test_overloaded_host_gets_no_further_requests(run, site):
    assert 0 < sum(path.startswith(("/busy/5", "/busy/7")) for path in site.busy_server.paths) <= 4
    assert "overloaded" in " ".join(run.pages[site.url("/overloaded")]["notes"])


def test_pages_share_the_delay_and_stop_at_their_timeout(cli, new_server):
    server, delay = create_tile_server(new_server), 0.2
    seeds = [server.add_response(f"/{name}", make_map_page(f"/{name}")) for name in ("one", "two")]
    options = ("--render", "never", "--delay", delay, "--set", "page.timeout=3")
    run = cli.capture(*seeds, *options).expect(0)
    view_paths = {f"/6/{x}/{y}.png" for x, y in product((10, 11), (20, 21))}
    times = [
        request.time
        for request in server.requests
        if request.path.endswith(".png") and request.path[4:] not in view_paths
    ]
    assert len(times) > 2
    assert sum(later - earlier for earlier, later in pairwise(times)) > delay * (len(times) - 2)
    assert all("(page.timeout)" in " ".join(page["notes"]) for page in run.pages.values())
