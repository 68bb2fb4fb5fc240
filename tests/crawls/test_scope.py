"""Scope and traps, in end-to-end crawls."""

import json
import threading

import pytest
from click.testing import CliRunner

from browsercrawl.cli.commands import why
from tests.support.mock_server import make_link_page, make_page, make_token

NO_BROWSER_OPTIONS = ("--render", "never", "--delay", 0)


def test_off_site_seed_redirect_captures_target_and_warns(cli, new_server):
    site, unrelated = new_server(), new_server("127.0.0.2")
    landing = unrelated.add_response("/", make_link_page(*(f"/{number}" for number in range(20))))
    run = cli.crawl(
        site.redirect("/", landing), "--allow-private", "127.0.0.2/32", *NO_BROWSER_OPTIONS
    ).expect(0)
    assert set(unrelated.paths) - {"/robots.txt"} == {"/"}
    assert run.pages[landing]["outcome"] == "complete"
    assert any(landing in line and "redirect" in line for line in run.stderr.splitlines())


@pytest.mark.parametrize("delayed_index", [0, 1])
def test_hop_counts_are_independent_of_seed_order(cli, new_server, delayed_index):
    """Each seed reaches the other's deep page at the hop limit, and its own one hop sooner."""
    servers = [new_server(), new_server()]
    crossed = threading.Event()
    for own, other in (servers, servers[::-1]):
        own.add_response("/", make_link_page("/step", "/deep"))
        own.add_response("/step", make_link_page(other.url("/deep")))
        own.add_response("/deep", make_link_page("/deeper"))
        own.add_response("/deeper", make_link_page("/too-deep"))

    def send_delayed_seed(handler):
        crossed.wait(60)
        handler.reply(make_link_page("/step", "/deep"))

    def send_deep_page(handler):
        handler.reply(make_link_page("/deeper"))
        crossed.set()

    servers[delayed_index].routes |= {"/": send_delayed_seed, "/deep": send_deep_page}

    run = cli.crawl(
        *(server.url() for server in servers), "--max-hops", 2, "--workers", 4, *NO_BROWSER_OPTIONS
    ).expect(0)

    hops = {"/": 0, "/step": 1, "/deep": 1, "/deeper": 2}
    assert {url: page["hops"] for url, page in run.pages.items()} == {
        server.url(path): count for server in servers for path, count in hops.items()
    }


@pytest.fixture(scope="module")
def site(new_server):
    server = new_server()
    server.add_response("/robots.txt", "User-agent: *\nDisallow: /site/private", "text/plain")
    server.redirect("/old/", "/site/")
    server.add_response(
        "/site/",
        make_link_page("about", "broken/", "tokens", "private", "/outside", "print?utm_source=a", "print"),
    )
    server.add_response("/site/about", make_link_page("team"))
    server.add_response("/site/team", make_page())
    server.add_response("/site/print", make_page())
    server.routes["/site/tokens"] = lambda handler: handler.reply(
        "<title>Tokens</title>" + "".join(f"<a href=?t=1{make_token()}>again</a>" for _ in range(2))
    )
    server.fallback = lambda handler: handler.reply(
        make_link_page("www.example.test/page"), status=200 if "broken" in handler.path else 404
    )
    return server


@pytest.fixture(scope="module")
def run(cli, site):
    return cli.crawl(site.url("/old/"), "--set", "traps.variants=5", *NO_BROWSER_OPTIONS).expect(0)


def test_seed_redirect_is_stored_and_followed(run, site):
    assert run.find_records(site.url("/old/"))
    assert run.pages[site.url("/site/team")]["hops"] == 2
    assert "/outside" not in site.paths


def test_traps_are_limited_and_reported(run, site):
    assert max(path.count("www.example.test") for path in site.paths) == 3
    assert len(site.get_requests("/site/tokens")) < 20
    assert "traps.repetitions" in run.output
    assert "traps.variants" in run.output


def test_canonical_duplicates_are_fetched_once(run, site):
    assert [request.target for request in site.get_requests("/site/print")] == ["/site/print?utm_source=a"]


@pytest.mark.parametrize(
    ("path", "expected_message"),
    [
        ("/site/private", 'skipped: robots.txt says "Disallow: /site/private"'),
        ("/outside", "refused: outside the scope"),
        ("/site/print", "it counts as the same page as"),
        ("/site/unlinked", "a link to it would be accepted"),
        ("/site/private/unlinked", "a link to it would be refused: robots.txt"),
    ],
)
def test_why_reports_deciding_rule(run, site, path, expected_message):
    assert expected_message in CliRunner().invoke(why.command, [str(run.directory), site.url(path)]).output


def test_why_reports_discovery_path(cli, run, site):
    explanation = json.loads(cli.run("why", run.directory, site.url("/site/team"), "--json").expect(0).stdout)
    assert (explanation["state"], explanation["hop_path"]) == ("complete", "RLL")
    assert explanation["trail"] == [site.url(path) for path in ("/old/", "/site/", "/site/about")]


def test_status_of_a_finished_crawl(cli, run):
    status = json.loads(cli.run("status", run.directory, "--json").expect(0).stdout)
    pages = [line for line in run.page_results if line.get("status") == 200]
    assert (status["state"], status["complete"], status["queued"]) == ("finished", len(pages), 0)
    assert status["skipped"]["outside the scope"] == 1


def test_seed_redirect_to_www_extends_scope(cli, server):
    bare, www = (f"http://{host}.localhost:{server.server_port}/" for host in ("site", "www.site"))

    def serve_home(handler):
        if handler.headers["Host"].startswith("www."):
            return handler.reply(make_link_page("1", "2"))
        return handler.reply("", status=301, headers={"Location": www})

    server.routes["/"] = serve_home
    run = cli.crawl(bare, *NO_BROWSER_OPTIONS).expect(0)
    assert set(run.pages) == {bare, www, www + "1", www + "2"}
    assert run.find_records(bare)
