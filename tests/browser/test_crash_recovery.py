"""Whatever a page does, and whichever process dies, the next page is captured."""

import os
import signal
import threading

import psutil
import pytest

from browsercrawl.browser import cdp_page, pool
from browsercrawl.browser.bundler import bundle_module
from tests.browser.harness import BrowserHarness, find_descendants, get_link_urls
from tests.support.mock_server import make_page


@pytest.fixture(scope="module")
def harness(tmp_path_factory, site):
    limits = {"max_memory": "600MB", "frozen_timeout": 1}
    with BrowserHarness(tmp_path_factory.mktemp("harness"), site.url(), page=limits) as harness:
        yield harness


@pytest.fixture(autouse=True)
def _assert_next_page_succeeds(harness, site):
    yield
    rendering = harness.visit(site.add_response("/healthy", "<title>healthy</title>"))
    assert (rendering.title, rendering.losses) == ("healthy", [])


def test_links_are_extracted_after_frozen_script_is_terminated(harness, site):
    url = site.add_response("/frozen", make_page("<a href=/on>on</a>", "setTimeout(()=>{for(;;);},5000)"))
    rendering = harness.visit(url, {"frozen_timeout": 3})
    assert get_link_urls(rendering) == [site.url("/on")]
    assert "froze" in rendering.losses[0]


def test_second_freeze_aborts_the_visit(harness, site):
    url = site.add_response(
        "/frozen-again", make_page(script="for(let n=0;n<9;n++)setTimeout(()=>{for(;;);})")
    )
    assert "froze" in harness.visit(url, {"frozen_timeout": 0.5}).losses[0]


def test_renderer_over_max_memory_is_killed(harness, site):
    script = "const all=[];for(let n=0;n<10;n++)all.push(new Uint8Array(1e8).fill(1));for(;;);"
    assert harness.visit(site.add_response("/memory-hog", make_page(script=script))).crashed


def test_links_past_the_limit_are_noted(harness, site):
    script = "box.innerHTML=Array.from({length:101000},(_,n)=>`<a href=/${n}></a>`).join('')"
    rendering = harness.visit(site.add_response("/many", make_page("<p hidden id=box>", script)))
    assert len(rendering.links) == 100_000
    assert "100,000 links" in rendering.notes[0]


@pytest.mark.parametrize(
    ("marker", "signal_number"),
    [
        ("--type=renderer", signal.SIGKILL),
        ("--remote-debugging-pipe", signal.SIGKILL),
        ("run-driver", signal.SIGKILL),
        ("--remote-debugging-pipe", signal.SIGSTOP),
        ("run-driver", signal.SIGSTOP),
    ],
)
def test_dead_or_hung_process_is_replaced(harness, site, marker, signal_number):
    processes, signal_sent = [], threading.Event()

    def send_signal(handler):
        processes.extend(find_descendants(marker))
        for process in processes:
            os.kill(process.pid, signal_number)
        signal_sent.set()
        handler.reply(b"")

    site.routes["/signal"] = send_signal
    rendering = harness.visit(site.add_response("/signalled", make_page(script="fetch('/signal')")))
    assert signal_sent.is_set()
    assert rendering.crashed
    harness.run(harness.tab.prepare())
    assert [
        child for child in processes if child.is_running() and child.status() != psutil.STATUS_ZOMBIE
    ] == []


def test_cookies_are_inherited_across_browser_restart(harness, site, monkeypatch):
    harness.visit(site.add_response("/set", make_page(), headers={"Set-Cookie": "kept=1"}))
    old_drivers = find_descendants("run-driver")
    monkeypatch.setattr(pool, "MAX_PAGES_PER_PROCESS", 1)
    harness.run(harness.tab.prepare())
    monkeypatch.undo()
    assert (
        harness.visit(
            site.add_response("/get", make_page(script="document.title=document.cookie")),
            cookies=harness.request_log.tab_state.loaded_cookies,
        ).title
        == "kept=1"
    )
    assert len(new_drivers := find_descendants("run-driver")) == 1
    assert new_drivers != old_drivers


def test_oversized_document_is_fully_archived_but_partly_rendered(harness, site, monkeypatch):
    monkeypatch.setattr(cdp_page, "bundle_module", lambda path: bundle_module(path).replace("250_000", "500"))
    harness.run(harness.tab.close())
    parsed = threading.Event()
    first_part = "<script>document.onreadystatechange=()=>setTimeout(()=>fetch('/parsed'))</script>"
    first_part += "<main><ul>" + "<li><a href=/early>on</a>" * 249 + "<li><a href=/late>on</a>" * 50
    last_part = "<li><a href=/late>on</a></ul></main><a href=/late>on</a>"

    def send_in_two_parts(handler):
        handler.send_raw(f"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n{first_part}".encode())
        parsed.wait(20)
        handler.send_raw(last_part.encode())

    def report_parsed(handler):
        parsed.set()
        handler.reply(b"")

    site.routes["/parsed"] = report_parsed
    site.routes["/huge"] = send_in_two_parts
    rendering = harness.visit(site.url("/huge"))
    assert get_link_urls(rendering) == [site.url("/early")]
    assert "only the first 250,000 elements" in rendering.losses[0]
    assert harness.read_body(harness.request_log.document).endswith(last_part.encode())
