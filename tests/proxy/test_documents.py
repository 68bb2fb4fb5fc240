import threading

from browsercrawl.model import FetchError, Verdict
from browsercrawl.request_log import PagePolicy
from tests.proxy.harness import USER_AGENT
from tests.support.mock_server import CSS
from tests.support.waiting import wait_until


class SpyPolicy(PagePolicy):
    def __init__(self, *, follows_redirects=True):
        self.checked_urls, self.start_count, self._follows_redirects = [], 0, follows_redirects

    async def may_follow(self, url):
        self.checked_urls.append(url)
        return self._follows_redirects

    def on_document_request(self):
        self.start_count += 1


def test_redirect_callback_receives_the_hash_route(harness, server):
    policy = SpyPolicy()
    first, second = server.redirect("/1", "2?q=\xc3\xa9"), server.redirect("/2", "/3", 301)
    last = server.add_response("/3", "page")
    request_log = harness.begin_page(first + "#/route", policy)
    chain = [first, second + "?q=%C3%A9", last]
    assert [harness.load(url)[0] for url in [chain[0], server.url("/other"), *chain[1:], last]] == [
        302,
        404,
        301,
        200,
        200,
    ]
    assert policy.checked_urls == [url + "#/route" for url in chain[1:]]
    assert ([document.url for document in request_log.documents], policy.start_count) == (chain, 1)


def test_rejected_redirect_is_recorded_but_not_followed(harness, server):
    url = server.add_response("/", "moved", status=302, headers={"Location": "/secret"})
    request_log = harness.begin_page(url, SpyPolicy(follows_redirects=False))
    assert harness.load(url) == (204, b"")
    wait_until(lambda: not request_log.pending)
    assert [(record.status, record.payload) for record in harness.close_and_read_records()] == [
        (302, b"moved")
    ]


def test_download_completes_after_the_browser_disconnects(harness, server):
    disconnected = threading.Event()

    def send_after_disconnect(handler):
        handler.send_headers(200, {"Content-Type": "application/pdf", "Content-Length": "2000000"})
        disconnected.wait()
        handler.wfile.write(bytes(2_000_000))

    server.routes["/file"] = send_after_disconnect
    request_log = harness.begin_page(server.url("/file"))
    assert harness.load(request_log.url) == (204, b"")
    assert request_log.pending == {request_log.document}
    disconnected.set()
    wait_until(lambda: not request_log.pending)
    assert [
        (len(record.payload), record.fields["WARC-Truncated"]) for record in harness.close_and_read_records()
    ] == [(2_000_000, None)]


def test_fetch_document_keeps_cookies_across_redirects(harness, server):
    server.add_response("/1", "", status=302, headers={"Location": "/2", "Set-Cookie": "seen=1"})
    server.add_response("/2", "page")
    request_log = harness.begin_page(server.url("/1"))

    harness.fetch_document()
    assert [document.status for document in request_log.documents] == [302, 200]
    assert [server.requests[1].headers[name] for name in ("Cookie", "User-Agent")] == ["seen=1", USER_AGENT]


def test_a_fetch_can_repeat_a_post(harness, server):
    url = server.add_response("/a%7Cb", "answer").replace("%7C", "|")
    exchange = harness.fetch(url, method="POST", headers=[("accept", "text/csv")], body=b"q=1")
    (sent,) = server.requests
    assert (sent.method, sent.body, sent.headers.get_all("Accept")) == ("POST", b"q=1", ["text/csv"])
    assert (harness.read_body(exchange), harness.close_and_read_records("request")[0].payload) == (
        b"answer",
        b"q=1",
    )


def test_a_redirect_loop_ends(harness, server):
    request_log = harness.begin_page(server.redirect("/", "/"))
    harness.fetch_document()
    assert (len(request_log.documents), request_log.document.error) == (20, FetchError.PROTOCOL)


def test_redirect_chain_is_limited(harness, server):
    first, *_ = [server.redirect(f"/{hop}", f"/{hop + 1}") for hop in range(30)]
    request_log = harness.begin_page(first)
    harness.fetch_document()
    assert (len(request_log.documents), request_log.document.error) == (21, FetchError.PROTOCOL)
    assert "redirected more than 20 times" in request_log.document.error_message


def test_only_hash_route_documents_are_served_from_cache(harness, server):
    url = server.add_response("/", "app", headers={"Cache-Control": "max-age=600"})
    for page, requests in [(url, 1), (url + "#/about", 1), (url, 2)]:
        harness.begin_page(page)
        assert harness.load(url) == (200, b"app")
        assert len(server.requests) == requests


def test_request_filter_skips_the_document(harness, server):
    class RejectAll(PagePolicy):
        async def may_load(self, url):
            return Verdict(False, "matches --exclude")

    request_log = harness.begin_page(server.add_response("/", "page"), RejectAll())
    assert [harness.load(url) for url in (request_log.url, server.add_response("/a", "", CSS))] == [
        (200, b"page"),
        None,
    ]
    assert (request_log.exchanges[1].error, request_log.exchanges[1].error_message) == (
        FetchError.EXCLUDED,
        "matches --exclude",
    )
    assert server.paths == ["/"]


def test_cross_origin_referer_is_reduced_to_the_origin(harness, server):
    for referer in (server.url("/page?a#/b"), "http://other.test/page?secret", "https://other.test/"):
        harness.fetch(server.add_response("/", ""), referer=referer)
    assert [request.headers["Referer"] for request in server.requests] == [
        server.url("/page?a"),
        "http://other.test/",
        None,
    ]
