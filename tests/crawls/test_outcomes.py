"""Page outcomes: complete only if no resource is missing, and blocked if the site rejects the crawler."""

import gzip
import itertools
import threading

import pytest

from tests.support.mock_server import CSS, JS, PIXEL, MockServer, make_image_script, make_link_page, make_page

NO_DELAY_OPTIONS = ("--delay", 0, "--set", "pace.retry_delay=0.01")
NO_BROWSER_OPTIONS = ("--render", "never", *NO_DELAY_OPTIONS)
WINDOW_STOP_PAGE = make_page("<p>Text" * 500, "window.stop()").encode() + b"<p>The rest" * 500
CHALLENGE_PAGE = "<title>Just a moment...</title><p>Verifying you are human. This may take a few seconds."


def make_truncating_handler(body, media_type, failure_count):
    calls = itertools.count()

    def respond(handler):
        handler.close_connection = next(calls) < failure_count
        handler.send_headers(200, {"Content-Type": media_type, "Content-Length": str(len(body))})
        handler.wfile.write(body[: len(body) // 2] if handler.close_connection else body)

    return respond


@pytest.fixture(scope="module")
def site(new_server):
    server, private = new_server(), new_server("127.0.0.9")
    server.routes["/always.png"] = make_truncating_handler(PIXEL * 100, "image/png", failure_count=99)
    server.routes["/once.js"] = make_truncating_handler(
        f"/*{'x' * 999}*/{make_image_script('/after.png')}".encode(), JS, failure_count=1
    )
    server.routes["/poll"] = lambda handler: handler.hang()
    server.add_response("/after.png", PIXEL, "image/png")
    busy = itertools.count()
    server.routes["/busy.png"] = lambda handler: (
        handler.reply(PIXEL, "image/png") if next(busy) else handler.reply("", status=429)
    )
    pages = {
        "/truncated": make_page("<img src=/always.png>"),
        "/retried": make_page("<script src=/once.js></script>"),
        "/busy": make_page("<img src=/busy.png>"),
        "/dead": make_page("<img src=/absent.png><img src=/excluded.png>"),
        "/polling": make_page(script="fetch('/poll')"),
        "/private": make_page(f"<img src={private.url('/a.png')}>"),
    }
    server.seeds = [server.add_response(path, page) for path, page in pages.items()]

    def send_window_stop_page(handler):
        handler.send_headers(200, {"Content-Type": "text/html", "Content-Length": str(len(WINDOW_STOP_PAGE))})
        handler.wfile.write(WINDOW_STOP_PAGE[:-10])
        if len(server.get_requests("/stopping")) > 1:
            handler.wfile.write(WINDOW_STOP_PAGE[-10:])
        else:
            handler.hang()

    server.routes["/stopping"] = send_window_stop_page
    server.seeds.append(server.url("/stopping"))
    return server


@pytest.fixture(scope="module")
def run(cli, site):
    return cli.capture(
        *site.seeds, *NO_DELAY_OPTIONS, "--exclude", "excluded", "--set", "page.answer_timeout=2"
    ).expect(3)


def test_truncated_subresource_makes_page_partial(run, site):
    page = run.pages[site.url("/truncated")]
    assert page["outcome"] == "partial"
    assert "/always.png" in page["reason"]
    assert {record.fields["WARC-Truncated"] for record in run.find_records(site.url("/always.png"))} == {
        "disconnect"
    }


def test_page_with_truncated_script_is_retried(run, site):
    assert run.pages[site.url("/retried")]["outcome"] == "complete"
    assert run.get_payload(site.url("/after.png")) == PIXEL


def test_window_stop_does_not_truncate_document(run, site):
    assert run.get_payload(site.url("/stopping")) == WINDOW_STOP_PAGE


def test_rate_limited_subresource_is_retried(run, site):
    assert run.pages[site.url("/busy")]["outcome"] == "complete"
    assert run.get_payload(site.url("/busy.png")) == PIXEL


@pytest.mark.parametrize(
    ("path", "expected_note"), [("/dead", "absent.png"), ("/dead", "excluded.png"), ("/polling", "/poll")]
)
def test_missing_excluded_and_pending_subresources_are_notes(run, site, path, expected_note):
    page = run.pages[site.url(path)]
    assert page["outcome"] == "complete"
    assert any(expected_note in note for note in page["notes"])


def test_private_address_reason_names_option(run, site):
    assert "--allow-private" in run.pages[site.url("/private")]["reason"]


def serve_pages(server, count, respond):
    """Serve an index and `count` pages. After `server.quota` responses, `respond` handles all requests."""
    paths = [f"/{number}" for number in range(count)]
    server.add_response("/robots.txt", "", "text/plain")

    def send_page(handler):
        server.quota -= 1
        if server.quota < 0:
            respond(handler)
        else:
            handler.reply(make_link_page(*paths) if handler.path == "/" else make_link_page())

    server.fallback = send_page
    return server.url()


@pytest.mark.parametrize(
    "respond",
    [lambda handler: handler.reply("Forbidden", status=403), lambda handler: handler.reply(CHALLENGE_PAGE)],
    ids=["403", "challenge"],
)
def test_blocking_host_is_paused_and_resumable(cli, server, respond):
    server.quota = 12
    run = cli.crawl(serve_pages(server, 40, respond), *NO_BROWSER_OPTIONS).expect(3)
    assert "Paused" in run.stdout
    blocked = [line for line in run.page_results if line["outcome"] == "blocked"]
    assert 3 <= len(blocked) <= 6
    assert all(line["status"] == 200 for line in run.page_results if line["outcome"] == "complete")
    assert all(run.find_records(line["url"]) for line in blocked)

    server.quota = 1000
    resumed = cli.crawl(server.url(), *NO_BROWSER_OPTIONS, out=run.directory).expect(0)
    assert [line["outcome"] for line in resumed.page_results] == ["complete"] * 41


def test_isolated_403_pages_do_not_pause_host(cli, server):
    forbidden = [server.add_response(f"/staff/{number}", "No", status=403) for number in range(12)]
    run = cli.crawl(server.add_response("/", make_link_page(*forbidden)), *NO_BROWSER_OPTIONS).expect(0)
    assert [run.pages[url]["status"] for url in forbidden] == [403] * 12


def test_gzip_bombs_and_redirect_loops_are_bounded(cli):
    bomb, gzip_headers = gzip.compress(bytes(10 << 20)) * 200, {"Content-Encoding": "gzip"}
    with MockServer() as server:
        server.add_response(
            "/robots.txt", gzip.compress(b"Sitemap: /map.gz\n#") + bomb, "text/plain", headers=gzip_headers
        )
        server.add_response("/map.gz", bomb, "application/gzip")
        server.add_response("/bomb", bomb, headers=gzip_headers)
        server.add_response("/bomb.css", bomb, CSS, headers=gzip_headers)
        server.redirect("/ping", "/pong")
        server.redirect("/pong", "/ping")
        seed = server.add_response(
            "/",
            make_link_page("/bomb", "/ping", "/" + "x" * 100_000) + "<link rel=stylesheet href=/bomb.css>",
        )
        run = cli.crawl(seed, *NO_BROWSER_OPTIONS, command_prefix=("prlimit", f"--data={1500 << 20}")).expect(
            3
        )
    assert "/bomb.css: only its first 32 MiB" in run.pages[seed]["reason"]
    assert run.get_payload(server.url("/bomb")) == bomb
    assert any("redirects in a loop" in line["reason"] for line in run.page_results)


def test_redirect_loop_fails_in_browser(cli, server):
    loops = server.redirect("/self", "/self"), server.redirect("/ping", server.redirect("/pong", "/ping"))
    run = cli.capture(server.add_response("/", "Fine"), *loops, "--delay", 0).expect(3)
    failed = {line["url"]: line["reason"] for line in run.page_results if line["outcome"] == "failed"}
    assert failed.keys() == {server.url("/self"), server.url("/pong")}
    assert all("redirects in a loop" in reason for reason in failed.values())


def serve_mutual_redirects(server, respond):
    """Two URLs whose first redirects are sent only once both have been requested."""
    both_requested, seen = threading.Barrier(2), set()

    def route(handler):
        if handler.path not in seen:
            seen.add(handler.path)
            both_requested.wait(60)
        respond(handler, "/pong" if handler.path == "/ping" else "/ping")

    server.routes["/ping"] = server.routes["/pong"] = route
    return server.url("/ping"), server.url("/pong"), "--workers", 2, "--per-host", 2, *NO_BROWSER_OPTIONS


def test_concurrent_redirect_loop_fails(cli, server):
    loop = serve_mutual_redirects(
        server, lambda handler, other: handler.reply("", status=302, headers={"Location": other})
    )
    run = cli.capture(server.add_response("/", "Fine"), *loop).expect(3)
    assert any("redirects in a loop" in line["reason"] for line in run.page_results)


def test_mutual_cookie_redirects_reach_page(cli, server):
    def respond(handler, other):
        if "Cookie" in handler.headers:
            handler.reply(make_page("Welcome"))
        else:
            handler.reply("", status=302, headers={"Location": other, "Set-Cookie": "seen=1"})

    run = cli.capture(*serve_mutual_redirects(server, respond)).expect(0)
    assert 200 in [line["status"] for line in run.page_results]


def test_subresource_redirect_with_utf8_location(cli, server):
    image_url = server.add_response("/caf%C3%A9.png", PIXEL, "image/png")
    server.redirect("/old.png", "/café.png".encode().decode("latin-1"))  # raw UTF-8 on the wire
    run = cli.capture(server.add_response("/", make_page("<img src=/old.png>")), *NO_BROWSER_OPTIONS).expect(
        0
    )
    assert run.get_payload(image_url) == PIXEL
