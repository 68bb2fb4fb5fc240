"""A tab gives each page its inherited cookies and the login's storage, and nothing of earlier pages."""

import json

import pytest

from browsercrawl.model import Cookie
from tests.support.mock_server import make_page

WRITE_STATE = """
localStorage.a = sessionStorage.a = window.name = 'x'; document.cookie = 'a=x';
const opening = indexedDB.open('a'); opening.onupgradeneeded = () => opening.result.createObjectStore('s');
opening.onsuccess = () => caches.open('a').then(() => fetch('/written'));
for (const type of ['beforeunload', 'visibilitychange', 'pagehide', 'unload'])
  addEventListener(type, () => {
    localStorage[type] = sessionStorage[type] = 1; document.cookie = type + '=1' }, true);
"""
REPORT_STATE = """
Promise.all([indexedDB.databases(), caches.keys()]).then(([databases, cacheNames]) => fetch('/state', {
  method: 'POST',
  body: JSON.stringify([{...localStorage}, {...sessionStorage}, window.name, document.cookie,
    databases.map((it) => it.name), cacheNames]),
}))"""
EMPTY_STATE = [{}, {}, "", "", [], []]


@pytest.fixture
def server(server, harness):
    harness.run(harness.proxy.allow_seed_addresses([server.url()]))
    return server


def read_state(harness, server):
    server.requests.clear()
    server.add_response("/state", "")
    harness.visit(server.add_response("/report", make_page(script=REPORT_STATE)))
    (request,) = server.get_requests("/state")
    return json.loads(request.body)


def test_page_leaves_no_state_and_its_window_is_reused(harness, server):
    window = harness.run(harness.tab.ensure_open())
    harness.visit(server.add_response("/write", make_page(script=WRITE_STATE)))
    assert server.get_requests("/written")
    assert read_state(harness, server) == EMPTY_STATE
    assert harness.run(harness.tab.ensure_open()) is window


@pytest.mark.parametrize("script", ["", "onmessage = () => document.querySelector('iframe').remove()"])
def test_frame_of_another_origin_leaves_no_state(harness, site, server, script):
    notify = WRITE_STATE.replace(
        "fetch('/written')", "fetch('/written').then(() => parent.postMessage(1, '*'))"
    )
    frame_url = server.add_response("/write", make_page(script=notify))
    harness.visit(site.add_response("/framing", make_page(f"<iframe src={frame_url}></iframe>", script)))
    assert server.get_requests("/written")
    assert read_state(harness, server) == EMPTY_STATE


def test_login_storage_is_restored(harness, server, monkeypatch):
    stored = {
        "origin": server.origin,
        "localStorage": [{"name": "a", "value": "login"}],
        "indexedDB": [{"name": "login", "version": 1, "stores": []}],
    }
    monkeypatch.setattr(harness.browser, "_storage_state", {"cookies": [], "origins": [stored]})
    harness.visit(server.add_response("/write", make_page(script=WRITE_STATE)))
    assert server.get_requests("/written")
    assert read_state(harness, server) == [{"a": "login"}, {}, "", "", ["login"], []]


def test_cookies_keep_their_attributes_and_invalid_ones_are_dropped(harness, server):
    valid = Cookie("id", "1", "127.0.0.1", "/", False, False, None, http_only=True, same_site="Strict")
    invalid = valid._replace(name="__Host-insecure", path="/a")
    harness.visit(server.add_response("/page", make_page()), cookies=[invalid, valid])
    assert server.get_requests("/page")[0].headers["Cookie"] == "id=1"
    assert harness.request_log.tab_state.loaded_cookies == [valid]
