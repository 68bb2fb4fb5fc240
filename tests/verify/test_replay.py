"""Replay of generated archives that have old capture dates and no live site."""

import json
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import pytest

from browsercrawl.wacz.export import export_wacz
from tests.support.archive_builder import ResourceSpec, ResponseSpec, make_page_result, write_crawl
from tests.support.external_tools import find_program
from tests.support.waiting import wait_until

SITE = "https://site.example/"
SCRIPT = """document.body.append('It is ' + new Date().toISOString().slice(0, 13));
    fetch('/digits', {headers: {Range: 'bytes=2-4'}}).then(r => r.text()).then(text => {
      document.body.append(' and we count ' + text);
      document.title = `${location.href} in ${new Date().getFullYear()} ${text}` })"""


def make_rendered_records(url, source, text):
    return [
        ResponseSpec(url, source.encode()),
        ResourceSpec(f"urn:dom:{url}", source.encode(), "text/html"),
        ResourceSpec(f"urn:text:{url}", text.encode()),
    ]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    items = [
        *make_rendered_records(
            SITE, f"<body><script>{SCRIPT}</script>", "It is 2026-05-17T12 and we count 234"
        ),
        *make_rendered_records(
            f"{SITE}members", "<body>Please sign in", "An article that only members were shown"
        ),
        ResponseSpec(f"{SITE}digits", b"0123456789", {"Content-Type": "text/plain"}),
    ]
    return write_crawl(
        tmp_path_factory.mktemp("old") / "crawl",
        items,
        [make_page_result(SITE), make_page_result(f"{SITE}members")],
    )


def test_wacz_replays_at_capture_time_and_reports_lost_text(cli, directory, tmp_path):
    wacz = export_wacz(directory, tmp_path / "a.wacz").path
    bad, good = json.loads(cli.run("verify", wacz, "--json").expect(3).stdout)["pages"]
    assert (good["url"], good["verdict"], good["text_lost"]) == (SITE, "good", 0)
    assert (bad["verdict"], bad["lost_lines"]) == ("bad", ["An article that only members were shown"])
    assert list(tmp_path.iterdir()) == [wacz]
    assert "needs a crawl directory" in cli.run("verify", wacz, "--patch").expect(2).stderr


@contextmanager
def run_replay_command(cli, *arguments, **options):
    """Yields the command's first output line, then checks that it exits with 0 on SIGTERM."""
    with cli.start("replay", *arguments, **options) as process:
        try:
            line = process.stdout.readline().strip()
            assert line, process.stderr.read()
            yield line
            process.terminate()
            assert process.wait(60) == 0
        finally:
            process.kill()


@pytest.fixture
def display():
    with subprocess.Popen(
        [find_program("Xvfb"), "-displayfd", "1", "-noreset"], stdout=subprocess.PIPE, text=True
    ) as server:
        yield {"DISPLAY": f":{server.stdout.readline().strip()}"}
        server.terminate()


def test_window_shows_original_url_at_capture_time(cli, directory, display):
    list_windows, full_chromium = [find_program("xwininfo"), "-root", "-tree"], find_program("chromium")
    with run_replay_command(cli, directory.path, "--browser", full_chromium, env=display) as line:
        assert "as of 2026-05-17" in line
        # xwininfo fails if a window closes while it runs.
        options = {"env": display, "text": True, "capture_output": True}
        wait_until(lambda: f"{SITE} in 2026 234" in subprocess.run(list_windows, **options).stdout)


def test_replay_usage_errors(cli, directory):
    no_display = {"DISPLAY": "", "WAYLAND_DISPLAY": ""}
    assert "--web" in cli.run("replay", directory.path, env=no_display).expect(2).stderr
    assert "is not in" in cli.run("replay", directory.path, "site.example/other").expect(2).stderr


def test_web_viewer_serves_only_package_ranges(cli, directory):
    with run_replay_command(cli, directory.path, "--web") as url, httpx.Client(trust_env=False) as client:
        assert "cdn.jsdelivr.net/npm/replaywebpage" in client.get(url).text
        content = client.get(f"{url}archive.wacz").content
        tail = client.get(f"{url}archive.wacz", headers={"Range": "bytes=-22"})
        assert (content[:2], tail.status_code, tail.content) == (b"PK", 206, content[-22:])
        assert (
            client.get(f"{url}archive.wacz", headers={"Range": f"bytes={len(content)}-"}).status_code == 416
        )
        assert client.get(f"http://{urlsplit(url).netloc}/archive.wacz").status_code == 404
        assert client.get(url, headers={"Host": "rebound.example"}).status_code == 404


def test_web_viewer_waits_for_slow_service_worker(cli, directory, replaywebpage, context, tmp_path):
    install_delay = "addEventListener('install', e => e.waitUntil(new Promise(go => setTimeout(go, 2000))));"
    (tmp_path / "sw.js").write_bytes(install_delay.encode() + (replaywebpage / "sw.js").read_bytes())
    (tmp_path / "ui.js").symlink_to(replaywebpage / "ui.js")
    with run_replay_command(cli, directory.path, f"{SITE}members", "--web", "--viewer", tmp_path) as url:
        tab = context.new_page()
        tab.goto(url)
        tab.frame_locator("iframe").frame_locator("iframe").get_by_text("Please sign in").wait_for()
