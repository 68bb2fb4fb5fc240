"""An app built from React Router, react-window and hls.js (tests/apps), captured and then used in pywb."""

import json
import re
import shlex
import shutil

import pytest
from playwright.sync_api import expect

from tests.support.external_servers import CLIENT_SIDE
from tests.support.external_tools import ROOT, build_cached, run_setup_command
from tests.support.mock_server import HTML, JS, JSON, MockServer

pytestmark = pytest.mark.outside

SOURCE = ROOT / "tests/apps"
EXHIBIT_COUNT, LINKING_EXHIBIT = 80, 41
VIDEO_SECONDS = 6
TIMEOUT_MS = 60_000
MEDIA_TYPES = {".js": JS, ".json": JSON, ".m3u8": "application/vnd.apple.mpegurl", ".ts": "video/mp2t"}
ESBUILD_ARGUMENTS = "main.jsx --bundle --splitting --minify --format=esm --jsx=automatic --outdir=site/assets"
FFMPEG_ARGUMENTS = f"""-f lavfi -i testsrc=duration={VIDEO_SECONDS}:size=320x180:rate=10
    -map 0 -map 0 -s:v:0 160x90 -b:v:0 40k -b:v:1 120k -c:v libx264 -pix_fmt yuv420p -g 10
    -hls_time 1 -hls_playlist_type vod
    -var_stream_map 'v:0,name:small v:1,name:large' -master_pl_name main.m3u8 site/film/%v.m3u8"""


def build_app(directory):
    shutil.copytree(SOURCE, directory, dirs_exist_ok=True)
    run_setup_command("npm", "ci", "--ignore-scripts", cwd=directory)
    run_setup_command(directory / "node_modules/.bin/esbuild", *ESBUILD_ARGUMENTS.split(), cwd=directory)
    (directory / "site/film").mkdir()
    run_setup_command("ffmpeg", *shlex.split(FFMPEG_ARGUMENTS), cwd=directory)


@pytest.fixture(scope="module")
def files():
    """What the app's origin serves, by path."""
    cache_key = (
        ESBUILD_ARGUMENTS
        + FFMPEG_ARGUMENTS
        + "".join(file.read_text() for file in sorted(SOURCE.glob("*.*")))
    )
    site = build_cached("apps", cache_key, build_app) / "site"
    served = {f"/{file.relative_to(site)}": file.read_bytes() for file in site.rglob("*.*")}
    for number in range(EXHIBIT_COUNT):
        exhibit = {"name": f"Exhibit {number}.", "link": "/curator" if number == LINKING_EXHIBIT else None}
        served[f"/exhibits/{number}.json"] = json.dumps(exhibit).encode()
    return served | {"/hours.json": b'"10 to 6"'}


@pytest.fixture(scope="module")
def app_crawl(cli, files):
    """The finished crawl and the app's origin, whose server is no longer running."""
    with MockServer() as server:
        for route in ("/", "/catalogue", "/cinema", "/curator"):
            server.add_response(route, (SOURCE / "index.html").read_bytes(), HTML)
        for path, content in files.items():
            server.add_response(path, content, MEDIA_TYPES[path[path.rindex(".") :]])
        return cli.crawl(server.url()).expect(0), server.origin


@pytest.fixture(scope="module")
def replay_url(app_crawl, pywb):
    run, origin = app_crawl
    with pywb.replay_crawls(run.directory, config=CLIENT_SIDE) as prefix:
        yield f"{prefix}{origin}/"


@pytest.fixture
def app(replay_url, page):
    page.set_default_timeout(TIMEOUT_MS)
    page.goto(replay_url)
    return page.frame_locator("#replay_iframe")


def test_all_files_except_low_bitrate_variant_are_captured(app_crawl, files):
    run, origin = app_crawl
    expected = {path: content for path, content in files.items() if not path.startswith("/film/small")}
    assert [path for path in expected if not run.find_records(origin + path)] == []
    assert all(run.get_payload(origin + path) == content for path, content in expected.items())
    assert len(run.pages) == 4


def test_replay_scrolls_virtual_list_and_follows_link(app):
    app.get_by_role("link", name="Catalogue").click()
    for row in (EXHIBIT_COUNT - 1, LINKING_EXHIBIT):
        app.get_by_role("list").evaluate("(list, row) => list.scrollTo(0, row * 60)", row)
        expect(app.get_by_text(f"Exhibit {row}.")).to_be_visible(timeout=TIMEOUT_MS)
    app.get_by_role("link", name="Ask the curator").click()
    app.get_by_role("button").click()
    expect(app.get_by_text("Older than the town")).to_be_visible(timeout=TIMEOUT_MS)


def test_replay_plays_video_to_end(app):
    app.get_by_role("link", name="Cinema").click()
    video = app.locator("video")
    expect(video).to_have_attribute("src", re.compile("blob:"), timeout=TIMEOUT_MS)  # the player is attached
    video.evaluate("video => { video.playbackRate = 4; video.play() }")
    expect(video).to_have_js_property("ended", True, timeout=TIMEOUT_MS)
    assert video.evaluate("video => [Math.round(video.currentTime), video.videoWidth]") == [
        VIDEO_SECONDS,
        320,
    ]
