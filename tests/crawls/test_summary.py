"""The summary, the report, `status` and the webhook name everything that a crawl has missed."""

import gzip
import json

import pytest

from tests.support.mock_server import make_link_page, make_page

NO_BROWSER_OPTIONS = ("--render", "never", "--delay", 0, "--set", "pace.retry_delay=0.01")


def make_sitemap(*urls):
    return "<urlset>" + "".join(f"<url><loc>{url}</loc></url>" for url in urls) + "</urlset>"


def fail_once(fail, body, media_type):
    requests = []

    def respond(handler):
        requests.append(handler)
        handler.reply(body, media_type) if requests[1:] else fail(handler)

    return respond


def reply_429(handler):
    handler.reply("", status=429, headers={"Retry-After": "0"})


def test_unavailable_robots_and_sitemaps_are_retried_then_reported(cli, server):
    names = ["429", "reset", "503", "damaged", "absent"]
    sitemaps = {name: make_sitemap(server.add_response(f"/from-{name}", make_page())) for name in names}
    robots = "User-agent: *\nDisallow: /private\n" + "".join(f"Sitemap: /{name}.xml\n" for name in names)
    server.routes["/robots.txt"] = fail_once(reply_429, robots, "text/plain")
    server.routes["/429.xml"] = fail_once(reply_429, sitemaps["429"], "text/xml")
    server.routes["/reset.xml"] = fail_once(
        lambda handler: handler.send_raw(b""), sitemaps["reset"], "text/xml"
    )
    unread_urls = [
        server.add_response("/503.xml", "Busy", status=503),
        server.add_response(
            "/damaged.xml", gzip.compress(sitemaps["damaged"].encode())[:30], "application/gzip"
        ),
    ]
    run = cli.crawl(server.add_response("/", make_link_page("/private")), *NO_BROWSER_OPTIONS).expect(3)
    assert set(run.pages) == {server.url(path) for path in ("/", "/from-429", "/from-reset")}
    assert not server.get_requests("/private")
    report = (run.directory / "reports/index.html").read_text()
    assert all(url in run.stdout and url in report for url in unread_urls)
    assert (
        list(json.loads(cli.run("status", run.directory, "--json").stdout)["unread_sitemaps"]) == unread_urls
    )

    for name in ("503", "damaged"):
        server.add_response(f"/{name}.xml", sitemaps[name], "text/xml")
    summary = json.loads(cli.run("resume", run.directory, "--retry", "--json").expect(0).stdout)
    assert (summary["counts"]["complete"], summary["unread_sitemaps"]) == (5, {})


@pytest.fixture(scope="module")
def limited_crawl(cli, new_server):
    site, large_site = new_server(), new_server()
    site.add_response("/robots.txt", "#\n" * 600_000, "text/plain")
    site.add_response("/a", make_link_page("/b", "/" + "x" * 200))
    site.add_response("/b", make_link_page("/c"))
    forbidden_url = site.add_response("/no", "No", status=403)
    seeds = site.add_response("/", make_link_page("/a", "/a?2", "/a?3")), forbidden_url, large_site.url()
    limits = ["limits.links_per_page=2", "traps.url_length=100", "limits.host_pages=6"]
    large_site.fallback = lambda handler: handler.reply(
        make_link_page(f"{handler.path}1", f"{handler.path}2")
    )
    options = [word for limit in limits for word in ("--set", limit)]
    return site, cli.crawl(*seeds, *NO_BROWSER_OPTIONS, "--max-hops", 2, *options).expect(0)


LIMIT_CODES = {"limits.links_per_page", "traps.url_length", "limits.host_pages", "max_hops", "built-in limit"}


def test_every_limit_is_in_the_terminal_summary_and_the_report(limited_crawl):
    _, run = limited_crawl
    for text in (run.stdout, (run.directory / "reports/index.html").read_text()):
        section = text.partition("Limits reached")[2]
        assert [code for code in LIMIT_CODES if f"({code})" not in section] == []


def test_limits_and_seed_errors_are_in_the_json_summary(cli, limited_crawl):
    site, run = limited_crawl
    summary = json.loads(cli.run("resume", run.directory, "--json").expect(0).stdout)
    assert {entry["limit"] for entry in summary["limits"]} == LIMIT_CODES
    assert summary["seed_errors"] == {site.url("/no"): 403}
    assert f"403, so only its error page is archived: {site.url('/no')}" in run.stdout


def test_status_names_the_limit_that_stopped_the_crawl(cli, limited_crawl):
    _, run = limited_crawl
    status = json.loads(cli.run("status", run.directory, "--json").stdout)
    assert (status["state"], status["limit"]) == ("stopped", "limits.host_pages")


def test_the_webhook_gets_the_json_summary_with_the_verification(cli, server):
    webhook = f"webhook={server.add_response('/hook', '')}"
    run = cli.capture(
        server.add_response("/", make_page()), "--set", "verify=true", "--set", webhook, "--json"
    )
    summary = json.loads(run.expect(0).stdout)
    (request,) = server.get_requests("/hook")
    assert summary["verification"]["pages"]
    assert json.loads(request.body) == summary | {"event": "finished", "out": str(run.directory)}


def test_batch_retry_repeats_job_with_401(cli, server, tmp_path):
    (tmp_path / "list.txt").write_text(server.add_response("/", "Who are you?", status=401))
    command = ("batch", "list.txt", "--out", "out", *NO_BROWSER_OPTIONS)
    cli.run(*command, cwd=tmp_path).expect(0)
    server.add_response("/", make_page())
    cli.run(*command, "--retry", cwd=tmp_path).expect(0)
    (pages_path,) = tmp_path.glob("out/*/pages.jsonl")
    assert json.loads(pages_path.read_text().splitlines()[-1])["status"] == 200


def test_retry_refetches_page_with_failed_subresource(cli, server):
    server.add_response("/site.css", "Busy", status=503)
    run = cli.capture(
        server.add_response("/", "<link rel=stylesheet href=/site.css>Text"), *NO_BROWSER_OPTIONS
    ).expect(3)
    assert "--retry " in run.stdout
    stylesheet_url = server.add_response("/site.css", "p {}", "text/css")
    cli.run("resume", run.directory, "--retry").expect(0)
    assert run.get_payload(stylesheet_url) == b"p {}"
