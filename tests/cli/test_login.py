"""`browsercrawl login` in a real window, with xdotool sending the user's input."""

import json
import os
import subprocess
import threading

import pytest

from tests.support.external_tools import find_program


@pytest.fixture
def display():
    with subprocess.Popen(
        [find_program("Xvfb"), "-displayfd", "1", "-nolisten", "tcp"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield {"DISPLAY": f":{server.stdout.readline().strip()}"}
        finally:
            server.terminate()


@pytest.mark.outside
@pytest.mark.parametrize("ending", ["enter", "close"])
def test_interactive_login_is_saved_with_mode_600(cli, server, display, tmp_path, ending):
    form_focused, signed_in = threading.Event(), threading.Event()
    server.add_response("/", "<form action=/in><input name=word autofocus onfocus=fetch('/shown')></form>")
    server.routes["/shown"] = lambda handler: (handler.reply(""), form_focused.set())
    server.routes["/done"] = lambda handler: (handler.reply(""), signed_in.set())
    script = "<script>localStorage.word = location.search; fetch('/done')</script>"
    server.add_response("/in", script, headers={"Set-Cookie": "sid=by-hand; HttpOnly"})
    browser = tmp_path / "chromium"
    loopback_only = "--host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'"
    browser.write_text(f'#!/bin/sh\nexec {find_program("chromium")} {loopback_only} "$@"\n')
    browser.chmod(0o755)

    def run_xdotool(*actions):
        subprocess.run([find_program("xdotool"), *actions], env=os.environ | display, check=True)

    with cli.start("login", server.url(), "--browser", browser, cwd=tmp_path, env=display) as process:
        try:
            assert form_focused.wait(120)
            while not signed_in.is_set() and process.poll() is None:  # a new window may drop the first keys
                run_xdotool("mousemove", "400", "400", "key", "ctrl+a", "a", "n", "n", "Return")
                signed_in.wait(2)
            if ending == "close":
                run_xdotool("key", "ctrl+w")
            output, errors = process.communicate("\n" if ending == "enter" else "", 120)
        finally:
            process.kill()
    assert process.returncode == 0, errors
    login_path = tmp_path / "login.json"
    state = json.loads(login_path.read_text())
    assert [(cookie["name"], cookie["value"]) for cookie in state["cookies"]] == [("sid", "by-hand")]
    assert state["origins"][0]["localStorage"][0]["value"].startswith("?word=")
    assert login_path.stat().st_mode & 0o777 == 0o600
    assert "storage_state=login.json" in output


def test_unrelated_file_is_not_overwritten(cli, server, tmp_path):
    (tmp_path / "login.json").write_text("my notes")
    run = cli.run("login", server.url(), cwd=tmp_path).expect(2)
    assert "Choose another --out" in run.stderr
    assert (tmp_path / "login.json").read_text() == "my notes"
