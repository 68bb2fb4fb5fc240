"""The records from which ReplayWeb.page restores a page's environment, its DOM and its hosted video."""

import json
import shutil
import subprocess

import pytest
from playwright.sync_api import expect

from browsercrawl.archive.reader import Archive
from browsercrawl.archive.replay_metadata import make_metadata_header, select_public_storage
from browsercrawl.util.redaction import Secrets
from tests.support.mock_server import make_page
from tests.support.replay import open_in_replaywebpage

VIDEO = b"\0\0\0\x18ftypmp42" + bytes(2000)
TOKEN = "q8Zr41xKp07LmB92tYw5"
STORAGE_SCRIPT = f"""
document.body.append(`ratio ${{devicePixelRatio}}, theme ${{localStorage.theme}}`);
localStorage.theme = 'sepia'; localStorage.accessToken = '{TOKEN}'; sessionStorage.tab = '2';
"""
STYLE_SCRIPT = """
document.head.appendChild(document.createElement('style')).sheet.insertRule('h1 { color: rgb(1, 2, 3) }');
const root = host.attachShadow({mode: 'open'}), sheet = new CSSStyleSheet();
sheet.replaceSync('b { color: rgb(4, 5, 6) }');
root.adoptedStyleSheets = [sheet];
root.innerHTML = '<b>In a shadow root</b>';
chart.getContext('2d').fillRect(0, 0, 9, 9);
"""


def add_player(server, name, media_path):
    """A player that requests its video only when it is played."""
    script = f"function play() {{ jwplayer('box').setup({{file: '{server.url(media_path)}'}}) }}"
    server.add_response(f"/embed/{name}", make_page("<div id=box></div>", script))
    return server.add_response(f"/{name}", make_page(f"<iframe src=/embed/{name} allowfullscreen></iframe>"))


@pytest.fixture(scope="module")
def site(new_server):
    server = new_server()
    server.add_response("/robots.txt", "User-agent: *\nDisallow: /private/", "text/plain")
    for path in ("/film.mp4", "/private/film.mp4", "/excluded.mp4"):
        server.add_response(path, VIDEO, "video/mp4")
    server.add_response("/embed/form", make_page("No video"))
    server.seeds = [
        server.add_response("/storage", make_page(script=STORAGE_SCRIPT)),
        server.add_response("/styled", make_page("<p id=host></p><canvas id=chart></canvas>", STYLE_SCRIPT)),
        server.add_response("/form", make_page("<iframe src=/embed/form></iframe>")),
        add_player(server, "film", "/film.mp4"),
        add_player(server, "disallowed", "/private/film.mp4"),
        add_player(server, "skipped", "/excluded.mp4"),
    ]
    return server


@pytest.fixture(scope="module")
def run(cli, site):
    return cli.capture(*site.seeds, "--delay", 0, "--wacz", "--exclude", "excluded").expect(0)


def read_metadata(run, url):
    return json.loads(Archive(run.directory).find(url).record.warc_headers.get("warc-json-metadata"))


def test_page_record_has_pixel_ratio_color_scheme_and_public_storage(run, site):
    metadata = read_metadata(run, site.url("/storage"))
    assert json.loads(metadata.pop("storage")) == {"local": [["theme", "sepia"]], "session": [["tab", "2"]]}
    assert metadata == {"pixelRatio": 1, "darkColorScheme": False}
    assert read_metadata(run, site.url("/embed/form")) == metadata


@pytest.mark.parametrize(
    ("key", "value", "is_logged_in"),
    [
        ("note", "the known-secret-1", False),
        ("state", json.dumps({"user": {"refresh_token": TOKEN}}), False),
        ("id", "eyJhbGciOiJIUzI1.eyJzdWIiOiIxMjM0.SflKxwRJSMeKKF2Q", False),
        ("password", "abc", False),
        ("u", TOKEN, True),
        ("cache", "x " * 20_000, False),
    ],
    ids=lambda value: str(value)[:10],
)
def test_storage_omits_secrets_and_large_values(key, value, is_logged_in):
    secrets = Secrets()
    secrets.add("known-secret-1")
    storage = select_public_storage({"local": [(key, value), ("a", "b")]}, secrets, is_logged_in=is_logged_in)
    assert storage["local"] == [("a", "b")]


def test_storage_cannot_end_the_replay_script():
    assert "<" not in make_metadata_header(1, {"local": [("a", "</script>")]})[1]


def test_plain_dom_is_stored_once(run, site):
    archive, url = Archive(run.directory), site.url("/storage")
    snapshot = archive.rendition("domsnapshot", url)
    assert snapshot.record.type == "revisit"
    assert snapshot.body() == archive.rendition("dom", url).body()


def test_snapshot_has_constructed_styles_and_canvas(run, site):
    snapshot = run.get_payload(f"urn:domsnapshot:{site.url('/styled')}").decode()
    for expected in ("rgb(1, 2, 3)", "rgb(4, 5, 6)", "shadowrootmode", "data:image/webp"):
        assert expected in snapshot
    assert "<script" not in snapshot


def test_hosted_video_is_recorded_and_listed(run, site):
    (media,) = json.loads(run.get_payload(f"urn:mediainfo:{site.url('/film')}"))["media"]
    assert (media["mediaType"], media["selector"]) == ("replaceElement", 'iframe[src$="embed/film"]')
    assert run.get_payload(media["url"]) == VIDEO
    (request,) = site.get_requests("/film.mp4")
    assert "browsercrawl" in request.headers["User-Agent"]
    assert len(site.get_requests("/embed/film")) == 1


@pytest.mark.parametrize(
    ("page", "path", "cause"),
    [("/disallowed", "/private/film.mp4", "robots.txt"), ("/skipped", "/excluded.mp4", "excludes")],
)
def test_hosted_video_obeys_the_guards(run, site, page, path, cause):
    assert not site.get_requests(path)
    assert cause in " ".join(run.pages[site.url(page)]["notes"])


def test_frame_without_video_gets_no_note_or_record(run, site):
    assert not run.pages[site.url("/form")].get("notes")
    assert not run.find_records(f"urn:mediainfo:{site.url('/form')}")


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_hosted_stream_is_joined_into_one_file(cli, server, tmp_path):
    source = ("-f", "lavfi", "-i", "testsrc=d=2:s=64x48:r=5", "-g", "5", "-hls_time", "1")
    subprocess.run(["ffmpeg", "-v", "error", *source, tmp_path / "film.m3u8"], check=True)
    for path in tmp_path.iterdir():
        server.add_response(f"/{path.name}", path.read_bytes(), "application/octet-stream")
    run = cli.capture(add_player(server, "stream", "/film.m3u8"), "--delay", 0).expect(0)
    assert not run.pages[server.url("/stream")].get("notes")
    (media,) = json.loads(run.get_payload(f"urn:mediainfo:{server.url('/stream')}"))["media"]
    assert media["url"] == f"urn:media:{server.url('/embed/stream')}"
    assert run.get_payload(media["url"])[4:8] == b"ftyp"


def test_export_has_no_token_from_snapshots_or_storage(cli, server, tmp_path):
    cookies = tmp_path / "cookies.txt"
    cookies.write_text(f"127.0.0.1\tFALSE\t/\tFALSE\t0\tsession\t{TOKEN}\n")
    script = "localStorage.copy = document.cookie; document.body.append(document.cookie)"
    seeds = [
        server.add_response(path, make_page(body, script))
        for path, body in (("/plain", ""), ("/canvas", "<canvas></canvas>"))
    ]
    run = cli.capture(*seeds, "--delay", 0, "--set", f"cookies={cookies}").expect(0)
    cli.run("export", run.directory, "--out", tmp_path / "package.wacz")
    package = Archive(tmp_path / "package.wacz")
    for url in seeds:
        assert TOKEN.encode() in Archive(run.directory).rendition("domsnapshot", url).body()
        assert package.rendition("domsnapshot", url) is None
        assert "storage" not in package.find(url).record.warc_headers.get("warc-json-metadata")


@pytest.mark.parametrize(
    ("prefix", "path", "expected"),
    [
        ("", "/storage", "ratio 1, theme sepia"),
        ("urn:domsnapshot:", "/storage", "ratio 1, theme undefined"),
        ("urn:domsnapshot:", "/styled", "In a shadow root"),
    ],
)
def test_replaywebpage_reads_the_records(run, site, replaywebpage, page, prefix, path, expected):
    wacz = next(run.directory.rglob("*.wacz"))
    with open_in_replaywebpage(replaywebpage, page, wacz, prefix + site.url(path)) as frame:
        expect(frame.get_by_text(expected).locator("visible=true")).to_be_visible(timeout=30_000)
