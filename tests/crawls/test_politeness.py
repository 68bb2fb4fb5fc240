"""Delays, concurrency, Retry-After and robots.txt, measured at the servers."""

import re
import threading
import time
from contextlib import suppress
from datetime import datetime, timedelta
from email.utils import formatdate

import pytest

from tests.support.mock_server import make_link_page, make_page
from tests.support.rate_limit import assert_rate_limited

PAGES = ["/1", "/2", "/3", "/4"]
NO_BROWSER_OPTIONS = ("--render", "never", "--delay", 0)


def serve_site(server, robots="", pages=PAGES):
    server.add_response("/robots.txt", f"User-agent: *\n{robots}", "text/plain")
    server.add_response("/", make_link_page(*pages))
    for page in pages:
        server.add_response(page, make_page())
    return server


def add_retry_after_route(server, header):
    """Respond to the first request for /1 with 429. Return a list that receives the earliest retry time."""
    not_before = []

    def route(handler):
        if not_before:
            return handler.reply("<title>at last</title>")
        second = int(time.time()) + 3
        not_before.append(time.monotonic() + (second - time.time() if header == "date" else 2))
        value = formatdate(second, usegmt=True) if header == "date" else "2"
        return handler.reply("slow down", status=429, headers={"Retry-After": value})

    server.routes["/1"] = route
    return not_before


@pytest.fixture(scope="module")
def hosts(new_server):
    names = ["delay", "crawl-delay", "rate", "seconds", "date", "other", "concurrent"]
    servers = {name: serve_site(new_server(f"127.0.0.{number}")) for number, name in enumerate(names, 2)}
    serve_site(servers["crawl-delay"], "Crawl-delay: 0.5")
    return servers


@pytest.fixture(scope="module")
def throttled_crawl(cli, hosts, tmp_path_factory):
    retry_times = {name: add_retry_after_route(hosts[name], name) for name in ("seconds", "date")}
    in_flight, concurrency_samples, pair_barrier = [], [], threading.Barrier(2)

    def respond_in_pairs(handler):
        in_flight.append(handler)
        concurrency_samples.append(len(in_flight))
        with suppress(threading.BrokenBarrierError):  # a serial crawler fails the assertion on the samples
            pair_barrier.wait(30)
        time.sleep(0.2)  # lets a third request arrive if the limit is not enforced
        in_flight.remove(handler)
        handler.reply(make_page())

    hosts["concurrent"].routes.update(dict.fromkeys(PAGES, respond_in_pairs))
    job = tmp_path_factory.mktemp("job") / "job.yaml"
    job.write_text("""
overrides:
  127.0.0.2: {delay: 0.4}
  127.0.0.4: {pace: {pages_per_minute: 120}}
  127.0.0.5: {per_host: 1}
  127.0.0.6: {per_host: 1}
""")
    seeds = [server.url() for server in hosts.values()]
    return (
        cli.crawl(*seeds, "--job", job, "--workers", 8, *NO_BROWSER_OPTIONS).expect(0),
        retry_times,
        concurrency_samples,
    )


@pytest.mark.parametrize(("host", "min_interval"), [("delay", 0.4), ("crawl-delay", 0.5), ("rate", 0.5)])
def test_page_requests_respect_delay(throttled_crawl, hosts, host, min_interval):
    server = hosts[host]
    request_times = [request.time for request in server.requests if request.path in ["/", *PAGES]]
    assert len(request_times) == 5
    assert_rate_limited(request_times, min_interval, not_before=server.get_requests("/robots.txt")[0].time)


def test_host_concurrency_is_two_by_default(throttled_crawl):
    _, _, concurrency_samples = throttled_crawl
    assert len(concurrency_samples) == 4
    assert max(concurrency_samples) == 2


@pytest.mark.parametrize("header_format", ["seconds", "date"])
def test_retry_after_is_respected(throttled_crawl, hosts, header_format):
    run, retry_times, _ = throttled_crawl
    server = hosts[header_format]
    later = server.requests[server.paths.index("/1") + 1 :]
    assert sorted(request.path for request in later) == PAGES
    assert min(request.time for request in later) >= retry_times[header_format][0] - 0.01
    assert run.pages[server.url("/1")]["status"] == 200
    assert b"at last" in run.get_payload(server.url("/1"))


def test_retry_after_does_not_block_other_hosts(cli, new_server):
    throttled_server, other = new_server(), serve_site(new_server())
    throttled_server.add_response("/", "come back tomorrow", status=429, headers={"Retry-After": "86400"})
    run = cli.crawl(
        throttled_server.url(),
        throttled_server.url("/second"),
        other.url(),
        "--per-host",
        1,
        *NO_BROWSER_OPTIONS,
    ).expect(3)
    assert "/second" not in throttled_server.paths
    assert [run.pages[other.url(page)]["outcome"] for page in PAGES] == ["complete"] * 4
    assert "pace.max_retry_after" in run.output
    until = datetime.fromisoformat(re.search(r"Retry-After until (.{19}) UTC", run.stdout)[1] + "Z")
    assert until >= datetime.fromisoformat(run.pages[throttled_server.url()]["ts"]) + timedelta(days=1)


@pytest.fixture(scope="module")
def servers_by_policy(cli, new_server, tmp_path_factory):
    servers = {}
    for number, policy in enumerate(["obey", "classic", "robotsTxtOnly", "ignore"], 2):
        server = serve_site(
            new_server(f"127.0.0.{number}"), "Disallow: /private", ["/private", "/meta", "/header", "/moved"]
        )
        server.add_response("/meta", "<meta name=robots content=nofollow>" + make_link_page("/behind-meta"))
        server.add_response(
            "/header", make_link_page("/behind-header"), headers={"X-Robots-Tag": "browsercrawl: nofollow"}
        )
        server.redirect("/moved", "/private/target")
        servers[policy] = server
    job = tmp_path_factory.mktemp("job") / "job.yaml"
    job.write_text(
        "overrides:\n" + "".join(f"  127.0.0.{n}: {{robots: {p}}}\n" for n, p in enumerate(servers, 2))
    )
    cli.crawl(*(server.url() for server in servers.values()), "--job", job, *NO_BROWSER_OPTIONS).expect(0)
    return servers


@pytest.mark.parametrize(
    ("policy", "expected_paths"),
    [
        ("obey", set()),
        ("classic", set()),
        ("robotsTxtOnly", {"/behind-meta", "/behind-header"}),
        ("ignore", {"/behind-meta", "/behind-header", "/private", "/private/target"}),
    ],
)
def test_robots_policy_determines_fetched_paths(servers_by_policy, policy, expected_paths):
    paths = set(servers_by_policy[policy].paths) - {"/robots.txt", "/sitemap.xml"}
    assert paths == {"/", "/meta", "/header", "/moved"} | expected_paths


def test_disallowed_seed_fails_with_robots_rule(cli, server):
    run = cli.crawl(serve_site(server, "Disallow: /").url(), *NO_BROWSER_OPTIONS).expect(1)
    assert server.paths == ["/robots.txt"]
    assert '"Disallow: /"' in run.output
    assert "--robots" in run.output


def test_robots_server_error_blocks_crawl(cli, server):
    serve_site(server).add_response("/robots.txt", "down", status=503)
    run = cli.crawl(server.url(), "--set", "pace.retry_delay=0.05", *NO_BROWSER_OPTIONS).expect(1)
    assert set(server.paths) == {"/robots.txt"}
    assert "robots.txt" in run.output


def test_mobile_override_applies_to_all_requests(cli, server, tmp_path):
    job = tmp_path / "job.yaml"
    job.write_text("overrides: {127.0.0.1: {page: {mobile: true}}}")
    cli.capture(server.add_response("/", '<img src=a.png srcset="b.png 1x, c.png 9x">'), "--job", job).expect(
        0
    )
    assert {"/robots.txt", "/a.png", "/b.png", "/c.png"} <= set(server.paths)
    assert {" Mobile Safari/" in request.headers["User-Agent"] for request in server.requests} == {True}
