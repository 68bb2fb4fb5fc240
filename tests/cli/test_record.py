"""`record` in a real window, driven by X input events."""

import gzip
import os
import signal
import subprocess
import threading
import zipfile
from contextlib import contextmanager

import pytest

from tests.cli.test_login import display  # noqa: F401
from tests.support.command import Run
from tests.support.external_tools import find_program

PASSWORD, SESSION_ID = "correct7horse", "9f8e7d6c5b4a39281706f5e4d3c2b1a0"
FULL_VIEWPORT = "position:fixed;inset:0;width:100%;height:100%"


@pytest.fixture
def run_xdotool(display):  # noqa: F811
    def run(*actions):
        subprocess.run([find_program("xdotool"), *actions], env=os.environ | display, check=True)

    return run


@pytest.fixture
def start_recording(cli, display):  # noqa: F811
    @contextmanager
    def start(*arguments):
        with cli.start("record", *arguments, env=display, start_new_session=True) as process:
            watchdog = threading.Timer(150, process.kill)
            watchdog.start()
            try:
                yield process
                _, errors = process.communicate()
                assert (process.returncode, "Traceback" in errors) == (0, False), errors
            finally:
                watchdog.cancel()
                process.kill()

    return start


def wait_for_page(process, url):
    lines = []
    while not (lines and url in lines[-1].split()):
        lines.append(process.stderr.readline())
        assert lines[-1], "".join(lines)


def click_until(run_xdotool, event, process):
    while not event.is_set() and process.poll() is None:  # a new window may drop the first events
        run_xdotool("mousemove", "400", "400", "click", "1")
        event.wait(2)


@pytest.mark.outside
def test_new_directory_with_a_typed_password(cli, server, start_recording, run_xdotool, tmp_path):
    is_focused = threading.Event()
    field = f"<input name=word type=password onclick=fetch('/focused') style='{FULL_VIEWPORT}'>"
    server.add_response("/", f"<title>Sign in</title><form method=post action=/in>{field}</form>")
    server.routes["/focused"] = lambda handler: (handler.reply(""), is_focused.set())
    headers = {"Set-Cookie": f"sid={SESSION_ID}; HttpOnly", "Location": "/home"}
    server.routes["/in"] = lambda handler: handler.reply(f"{len(handler.body)}", status=303, headers=headers)
    server.add_response("/home", "<title>Home</title><p>Welcome, member</p>")
    with start_recording(tmp_path / "new", server.url()) as process:
        wait_for_page(process, server.url())
        click_until(run_xdotool, is_focused, process)
        run_xdotool("type", "--delay", "0", f"{PASSWORD}\n")
        wait_for_page(process, server.url("/home"))
        run_xdotool("key", "ctrl+w")

    run = Run.from_directory(tmp_path / "new")
    assert [page["title"] for page in run.page_results] == ["Sign in", "Home"]
    home = run.pages[server.url("/home")]
    assert (run.directory / home["text"]).read_text() == "Welcome, member"
    assert (run.directory / home["screenshot"]).read_bytes().startswith(b"\x89PNG")
    assert run.find_records(server.url("/in"), "request")[0].payload == b"word=REDACTED"
    assert run.get_payload(server.url("/in")) == str(len(f"word={PASSWORD}")).encode()
    assert run.directory.stat().st_mode & 0o777 == 0o700
    cli.run("export", run.directory).expect(0)
    assert "pages/pages.jsonl" in zipfile.ZipFile(run.directory / "new.wacz").namelist()
    for path in filter(os.path.isfile, run.directory.rglob("*")):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert not any(secret.encode() in data for secret in (PASSWORD, SESSION_ID)), path
    cli.run("verify", run.directory).expect(0)


@pytest.mark.outside
def test_existing_crawl_is_patched_until_ctrl_c(
    cli, server, new_server, start_recording, run_xdotool, tmp_path
):
    is_clicked, private_server = threading.Event(), new_server("127.0.0.2")
    server.add_response("/", f"<title>Start</title><a href=/next style='{FULL_VIEWPORT}'>Next</a>")
    server.routes["/next"] = lambda handler: handler.reply("down", status=500)
    crawl = cli.crawl(server.url(), "--render=never", "--delay=0", "--set=pace.attempts=1")
    assert crawl.pages[server.url("/next")]["outcome"] == "failed"
    job = (crawl.directory / "job.yaml").read_bytes()
    markup = f"<title>Repaired</title><img src={private_server.url('/private.png')}>"
    server.routes["/next"] = lambda handler: (handler.reply(markup), is_clicked.set())
    with start_recording(crawl.directory) as process:
        wait_for_page(process, server.url())
        click_until(run_xdotool, is_clicked, process)
        wait_for_page(process, server.url("/next"))
        os.killpg(process.pid, signal.SIGINT)

    run = Run.from_directory(crawl.directory)
    assert run.pages[server.url()] == crawl.pages[server.url()]
    repaired = run.pages[server.url("/next")]
    assert (repaired["status"], repaired["title"], repaired["hops"]) == (200, "Repaired", 1)
    assert not private_server.requests
    assert (crawl.directory / "job.yaml").read_bytes() == job
    assert len(list(crawl.directory.rglob("*.warc.gz"))) == 2
    cli.run("verify", crawl.directory, "--fixity-only").expect(0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "give a URL"), (["http://127.0.0.1/"], "no display"), (["ftp://x"], "ftp")],
)
def test_invalid_invocation_writes_nothing(cli, tmp_path, arguments, message):
    run = cli.run("record", tmp_path / "new", *arguments, env={"DISPLAY": "", "WAYLAND_DISPLAY": ""}).expect(
        2
    )
    assert message in run.stderr
    assert not (tmp_path / "new").exists()
