import base64
import json

import pytest

from browsercrawl.console.store import ConsoleStore
from tests.support.mock_server import make_link_page
from tests.support.waiting import wait_until

PASSWORD_NAME = "BROWSERCRAWL_SECRET_0123456789ABCDEF"


def find_files_with(text, directory):
    return [path for path in directory.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def test_password_is_stored_outside_root_until_job_finishes(console, server):
    authorization = "Basic " + base64.b64encode(b"me:open-sesame").decode()

    def reply(handler):
        status = 200 if handler.headers["Authorization"] == authorization else 401
        handler.reply(make_link_page(), status=status, headers={"WWW-Authenticate": 'Basic realm="in"'})

    server.routes["/"] = reply
    console.call_api("PUT", "/queue", is_held=True)
    job = console.submit_job("Private", server.url().replace("//", "//me:open-sesame@"))
    (path,) = find_files_with("open-sesame", console.state_home)
    assert path.stat().st_mode & 0o077 == 0
    assert find_files_with("open-sesame", console.root) == []
    console.call_api("PUT", "/queue", is_held=False)
    assert console.wait_for_job(job)["state"] == "finished"
    assert not path.exists()

    (setting,) = console.call_api("GET", f"/jobs/{job}/passwords")
    assert f'name="{setting}"' in console.client.get(f"/jobs/{job}").text
    for body in ({"other": "x"}, {setting: ""}, {setting: "a\0b"}):
        assert console.client.put(f"/api/jobs/{job}/passwords", json=body).status_code == 422
    console.call_api("PUT", f"/jobs/{job}/passwords", **{setting: "open-sesame"})
    console.call_api("DELETE", f"/jobs/{job}/passwords")
    assert not path.exists()
    console.call_api("PUT", f"/jobs/{job}/passwords", **{setting: "open-sesame"})
    console.call_api("POST", f"/jobs/{job}/control", action="resume")
    wait_until(lambda: not path.exists())
    assert console.wait_for_job(job)["exit_code"] == 0


@pytest.fixture
def legacy_root(tmp_path):
    """A console directory of the release that kept passwords in records.json."""
    (directory := tmp_path / "crawls" / ".console" / "jobs").mkdir(parents=True)
    (directory / "news.yaml").write_text(f"credentials: [{{password: {{withheld: {PASSWORD_NAME}}}}}]\n")
    state = {
        "pending": ["news"],
        "labels": {"news": {"name": "News"}},
        "passwords": {PASSWORD_NAME: "open-sesame"},
    }
    (directory.parent / "records.json").write_text(json.dumps(state))
    return tmp_path / "crawls"


def test_legacy_passwords_are_migrated(legacy_root, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    ConsoleStore(legacy_root)
    assert find_files_with("open-sesame", legacy_root) == []
    state = ConsoleStore(legacy_root).state
    assert (state.pending, state.passwords) == (["news"], {PASSWORD_NAME: "open-sesame"})


@pytest.mark.parametrize("state_home", ["crawls/.local/state", "file/state"])
def test_passwords_stay_in_memory_without_safe_directory(
    legacy_root, tmp_path, monkeypatch, caplog, state_home
):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / state_home))
    assert ConsoleStore(legacy_root).state.passwords == {PASSWORD_NAME: "open-sesame"}
    assert find_files_with("open-sesame", tmp_path) == []
    assert "only until the console stops" in caplog.text
