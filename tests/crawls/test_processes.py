"""Crawls with several processes, their metrics and their webhook."""

import json
import signal
import threading
from contextlib import ExitStack
from unittest.mock import Mock

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from browsercrawl import api
from browsercrawl.crawl import config
from browsercrawl.crawl.cluster import autoscaler
from tests.support.command import Run
from tests.support.endurance import block_response, get_descendants, is_alive
from tests.support.external_servers import find_free_port
from tests.support.failover import BackgroundCommand, get_page_request_times, serve_site
from tests.support.waiting import wait_until

PAGE_COUNT = 21
TWO_PROCESS_OPTIONS = ("--processes", 2, "--workers", 2, "--per-host", 2, "--delay", 0, "--render", "never")


@pytest.fixture
def start_blocked_crawl(cli, server, tmp_path):
    """A function that starts a crawl and returns when both of its processes wait for a response."""
    urls = serve_site(server, PAGE_COUNT)
    release = block_response(server, "/page/1")
    block_response(server, "/page/2", release)

    def start(*options):
        crawl = BackgroundCommand(
            stack, cli, tmp_path / "run", "crawl", urls[0], "--out", "crawl", *TWO_PROCESS_OPTIONS, *options
        )
        crawl.wait_for(lambda: {"/page/1", "/page/2"} <= set(server.paths))
        (child,) = get_descendants(crawl.process.pid)
        return crawl, child, release

    with ExitStack() as stack:
        yield start
        release.set()


def assert_crawl_complete(directory, server):
    archive = Run.from_directory(directory / "crawl")
    assert len(archive.page_results) == len(archive.pages) == PAGE_COUNT
    assert all(archive.get_payload(url) for url in archive.pages)
    assert not list(directory.rglob("*.open"))
    indexed = (directory / "crawl/index.cdxj").read_text()
    assert all(f'"{url}"' in indexed for url in archive.pages)


def test_processes_share_archive_metrics_and_webhook(start_blocked_crawl, server):
    port, hook, statuses = find_free_port(), server.url("/hook?key=hook-secret"), [200, 503]
    server.routes["/hook"] = lambda handler: handler.reply("", status=statuses.pop())
    crawl, child, release = start_blocked_crawl("--set", f"monitor.port={port}", "--set", f"webhook={hook}")
    assert not any("hook-secret" in word for word in child.cmdline())

    def read_metrics():
        families = text_string_to_metric_families(client.get("/metrics").text)
        return {
            (sample.name, *sample.labels.values()): sample.value
            for family in families
            for sample in family.samples
        }

    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
        assert client.get("/healthz").text == "ok\n"
        wait_until(lambda: read_metrics()["browsercrawl_crawl_in_flight",] == 2)
        wait_until(lambda: read_metrics()["browsercrawl_worker_pages_total", "complete"] == 1)
    release.set()

    assert f"{PAGE_COUNT} pages in " in crawl.wait_for_exit().expect(0).output
    assert len(crawl.pages) == PAGE_COUNT
    assert_crawl_complete(crawl.directory, server)
    payload = json.loads(server.get_requests("/hook")[1].body)
    assert (payload["event"], payload["exit_code"], payload["counts"]["complete"]) == (
        "finished",
        0,
        PAGE_COUNT,
    )
    assert not any(
        b"hook-secret" in path.read_bytes() for path in crawl.directory.rglob("*") if path.is_file()
    )


def test_long_queue_adds_process(server, tmp_path, monkeypatch):
    monkeypatch.setattr(config, "get_max_process_count", lambda: 32)
    seeds = [server.add_response(f"/page/{number}", "page") for number in range(70)]

    def respond_after_scale_up(handler):
        wait_until(lambda: len(get_page_request_times(server)) > 9)
        handler.reply("page")

    server.routes = dict.fromkeys(server.routes, respond_after_scale_up)
    options = {"render": "never", "delay": 0, "per_host": 18, "workers": 18}
    assert api.capture(seeds, out=tmp_path / "crawl", **options).counts.complete == len(seeds)
    assert len(list(tmp_path.glob("crawl/warc/*"))) == 2


def test_cpu_saturation_adds_process(server, tmp_path, monkeypatch):
    monkeypatch.setattr(config, "get_max_process_count", lambda: 3)
    monkeypatch.setattr(psutil.Process, "cpu_percent", lambda _: 100)
    seeds = [server.add_response(f"/page/{number}", "page") for number in range(70)]
    before, has_scaled_up = set(psutil.Process().children()), threading.Event()

    def respond_after_scale_up(handler):
        wait_until(lambda: has_scaled_up.is_set() or set(psutil.Process().children()) - before)
        has_scaled_up.set()
        handler.reply("page")

    server.routes = dict.fromkeys(server.routes, respond_after_scale_up)
    assert api.capture(seeds, out=tmp_path / "crawl", render="never", delay=0).counts.complete == len(seeds)
    assert has_scaled_up.is_set()


@pytest.fixture
def plugin_options(tmp_path, monkeypatch):
    """Options for a processor that is only on this process's `sys.path`. It adds its pid to the notes."""
    (tmp_path / "own-1.dist-info").mkdir()
    (tmp_path / "own-1.dist-info/METADATA").write_text("Name: own\nVersion: 1\n")
    (tmp_path / "own-1.dist-info/entry_points.txt").write_text("[browsercrawl.processors]\npid = own:note\n")
    (tmp_path / "own.py").write_text("import os\ndef note(page, *_): page.notes.append(str(os.getpid()))")
    monkeypatch.syspath_prepend(tmp_path)
    return {"out": tmp_path / "crawl", "render": "never", "delay": 0, "settings": {"processors": ["pid"]}}


def test_child_processes_inherit_plugin_path(server, plugin_options):
    seeds = [server.add_response(f"/page/{number}", "page") for number in range(2)]
    barrier = threading.Barrier(2, timeout=30)

    def respond_after_barrier(handler):
        barrier.wait()
        handler.reply("page")

    server.routes = dict.fromkeys(server.routes, respond_after_barrier)
    summary = api.capture(seeds, processes=2, workers=2, **plugin_options)
    assert len({note for page in summary.pages() for note in page.notes}) == 2


def test_processor_disables_autoscaling(server, plugin_options, monkeypatch):
    monkeypatch.setattr(config, "get_max_process_count", lambda: 3)
    monkeypatch.setattr(psutil.Process, "cpu_percent", lambda _: 100)
    monkeypatch.setattr(autoscaler, "_POLL_INTERVAL", 0.01)
    monkeypatch.setattr(autoscaler.ProcessPool, "spawn_child", spawn_child := Mock())
    seeds = [server.add_response(f"/page/{number}", "page") for number in range(70)]
    assert api.capture(seeds, **plugin_options).counts.complete == len(seeds)
    spawn_child.assert_not_called()


def test_killed_child_pages_are_reassigned(start_blocked_crawl, server):
    crawl, child, release = start_blocked_crawl()
    child.kill()
    crawl.wait_for(lambda: "died" in crawl.output)
    release.set()
    crawl.wait_for_exit().expect(0)
    assert_crawl_complete(crawl.directory, server)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_children_exit_with_parent_and_crawl_resumes(start_blocked_crawl, cli, server, signal_number):
    crawl, child, release = start_blocked_crawl()
    crawl.process.send_signal(signal_number)
    if signal_number is signal.SIGINT:
        crawl.wait_for(lambda: "Finishing" in crawl.output)
        release.set()
        crawl.wait_for_exit().expect(4)
        assert {server.url("/page/1"), server.url("/page/2")} <= crawl.pages
    wait_until(lambda: not is_alive(child))
    release.set()
    cli.run("resume", "crawl", "--processes", 1, cwd=crawl.directory).expect(0)
    assert_crawl_complete(crawl.directory, server)
