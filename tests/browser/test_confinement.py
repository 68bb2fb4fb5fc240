"""No traffic bypasses the proxy, and child processes inherit no secrets and exit with the crawler."""

import os
import shutil
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path

import psutil
import pytest

from browsercrawl.browser.launch import find_chromium
from browsercrawl.errors import BrowsercrawlError
from tests.browser.harness import find_descendants
from tests.support.mock_server import JS, make_image_script, make_page

BUILDS = [name for name in ("chromium-headless-shell", "chromium") if shutil.which(name)]


@pytest.mark.parametrize("build", BUILDS)
def test_no_traffic_bypasses_the_proxy(cli, new_server, authority, tmp_path, build):
    site = new_server(tls=authority.create_ssl_context("valid"))
    (tmp_path / "private.txt").write_text("for nobody's eyes")
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        udp.setblocking(False)
        address = f"127.0.0.1:{udp.getsockname()[1]}"
        site.add_response("/sw.js", "", JS)
        site.add_response("/frame", "<a href=/from-frame>on</a>")
        body = f"""<iframe src="file://{tmp_path}/private.txt"></iframe><iframe src=chrome://version></iframe>
            <iframe src={site.third_party}/frame></iframe><form><input name=email><input name=city></form>"""
        script = f"""const call=new RTCPeerConnection({{iceServers:[{{urls:'stun:{address}'}}]}});
            call.createDataChannel('');call.setLocalDescription();new WebTransport('https://{address}').ready.catch(()=>0);
            navigator.serviceWorker.register('/sw.js').then(()=>{make_image_script("/registered")});
            location='file://{tmp_path}/private.txt'"""
        url = site.add_response("/", make_page(body, script))
        options = ("--browser", build, "--ca-file", authority.ca_file, "--allow-private", "127.0.0.1/32")
        run = cli.capture(url, *options).expect(0)
        with pytest.raises(BlockingIOError):
            udp.recv(1)
    assert {"/sw.js", "/registered", "/frame"} <= set(site.paths)
    assert not any(b"nobody's eyes" in record.payload for record in run.records)
    assert all(f":{site.server_port}/" in record.url for record in run.records if record.type == "request")
    assert [note for note in run.pages[url]["notes"] if f":{site.server_port}/" not in note] == []
    assert b"on" in run.get_payload(f"urn:text:{url}").split()


@pytest.fixture
def blocked_capture(cli, server, tmp_path_factory):
    """A capture whose only page waits for `release`."""
    requested, release = threading.Event(), threading.Event()

    def block_response(handler):
        requested.set()
        release.wait(60)
        handler.reply(b"")

    server.routes["/held"] = block_response
    url = server.add_response(
        "/", make_page(script=f"fetch('/held').then(()=>{make_image_script('/after')})")
    )
    temp_directory = tmp_path_factory.mktemp("t")
    environment = {"TMPDIR": str(temp_directory), "SOME_TOKEN": "hunter2"}
    seed = url.replace("//", "//reader:hunter2@")
    with cli.start("capture", seed, "--out", "out", env=environment, start_new_session=True) as process:
        try:
            assert requested.wait(60)
            yield process, release, temp_directory
        finally:
            release.set()
            process.kill()


def test_children_inherit_no_secrets_and_exit_on_sigkill(blocked_capture):
    process, _, temp_directory = blocked_capture
    children = find_descendants("", process.pid)
    assert len(children) > 3
    assert not any("hunter2" in str((child.cmdline(), child.environ())) for child in children)

    os.killpg(process.pid, signal.SIGKILL)

    def list_leftovers():
        return [child for child in children if _is_alive(child)] + list(temp_directory.iterdir())

    deadline = time.monotonic() + 30
    while list_leftovers() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert list_leftovers() == []


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_sigint_finishes_page_in_flight(blocked_capture, server):
    process, release, temp_directory = blocked_capture
    os.killpg(process.pid, signal.SIGINT)
    release.set()
    process.communicate(timeout=60)
    assert (server.paths.count("/"), server.paths.count("/after")) == (1, 1)
    assert list(temp_directory.iterdir()) == []


def test_sandbox_is_enabled_for_non_root_user(cli, server):
    as_user = ("unshare", "--user", "--map-user=1000", "--map-group=1000")
    if not shutil.which("unshare") or subprocess.call([*as_user, "unshare", "--user", "true"]):
        pytest.skip("this system has no nested user namespaces")
    confined = []

    def inspect_renderers(handler):
        for renderer in find_descendants("--type=renderer"):
            confined.append(
                Path(f"/proc/{renderer.pid}/ns/net").readlink() != Path("/proc/self/ns/net").readlink()
            )
        handler.reply(b"")

    server.routes["/now"] = inspect_renderers
    cli.capture(server.add_response("/", make_page(script="fetch('/now')")), command_prefix=as_user).expect(0)
    assert set(confined) == {True}


def test_launch_error_names_the_cause(cli, server, tmp_path):
    for stderr_line, expected in (
        ("No usable sandbox!", "page.sandbox=false"),
        ("libnss3.so is missing", "libnss3.so"),
    ):
        (broken := tmp_path / "broken").write_text(f"#!/bin/sh\necho '{stderr_line}' >&2; exit 1")
        broken.chmod(0o755)
        message = cli.capture(server.url(), "--browser", broken).expect(1).stderr
        assert expected in message.splitlines()[-1]


def test_find_chromium_search_order(tmp_path, monkeypatch):
    def install(path):
        (file := tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        file.touch(0o755)
        return file

    monkeypatch.delenv("BROWSERCRAWL_BROWSER", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("PLAYWRIGHT_BROWSERS_PATH", str(tmp_path))
    with pytest.raises(BrowsercrawlError, match="apt install"):
        find_chromium(None)
    for path in (
        "chromium_headless_shell-1/linux/chrome-headless-shell",
        "bin/chromium",
        "bin/chromium-headless-shell",
    ):
        assert install(path) == find_chromium(None)
    assert find_chromium(None, headed=True).name == "chromium"
    monkeypatch.setenv("BROWSERCRAWL_BROWSER", str(install("mine")))
    assert find_chromium(None).name == "mine"
    with pytest.raises(BrowsercrawlError, match="not an executable"):
        find_chromium(tmp_path / "none")
