import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from browsercrawl.archive.reader import Archive
from tests.support.mock_server import CSS, JS, JSON
from tests.support.waiting import wait_until

FRESH = {"Cache-Control": "max-age=600"}
OLD_FILE = {"Last-Modified": "Sat, 01 Jan 2000 00:00:00 GMT"}
ANN, BOB = {"Cookie": "user=ann"}, {"Cookie": "user=bob"}
CASES = {  # media type, response headers, the two requests' headers, whether the second reaches the origin
    "file": (CSS, OLD_FILE, ANN, BOB, False),
    "no-freshness": (CSS, {}, {}, {}, True),
    "no-cache": (CSS, OLD_FILE | {"Cache-Control": "no-cache, max-age=600"}, {}, {}, True),
    "no-store": (CSS, OLD_FILE | {"Cache-Control": "no-store"}, {}, {}, True),
    "private-same-user": (CSS, OLD_FILE | {"Cache-Control": "private"}, ANN, ANN, False),
    "private-other-user": (CSS, OLD_FILE | {"Cache-Control": "private"}, ANN, BOB, True),
    "range": (CSS, FRESH, {}, {"Range": "bytes=1-"}, True),
    "vary-same": (CSS, FRESH | {"Vary": "Accept, Accept-Encoding"}, {"Accept": "a"}, {"Accept": "a"}, False),
    "vary-differs": (CSS, FRESH | {"Vary": "Accept"}, {"Accept": "a"}, {"Accept": "b"}, True),
    "vary-cookie": (CSS, {"Cache-Control": "public, max-age=600", "Vary": "Cookie"}, ANN, BOB, True),
    "vary-all": (CSS, FRESH | {"Vary": "*"}, {}, {}, True),
    "cors": (CSS, FRESH, {}, {"Origin": "http://other.test"}, True),
    "authorization": (CSS, OLD_FILE, {"Authorization": "Bearer 1"}, {}, True),
    "data-file": (JSON, OLD_FILE, {}, {}, True),
    "fresh": (JSON, FRESH, {}, {}, False),
    "aged": (JSON, FRESH | {"Age": "600"}, {}, {}, True),
    "shared-stale": (JSON, {"Cache-Control": "max-age=600, s-maxage=0"}, {}, {}, True),
    "expired": (CSS, OLD_FILE | {"Expires": "-1"}, {}, {}, True),
    "other-user": (JS, FRESH, ANN, BOB, True),
    "public": (JSON, {"Cache-Control": "public, max-age=600"}, ANN, BOB, False),
    "sets-cookie": (CSS, FRESH | OLD_FILE | {"Set-Cookie": "a=b"}, {}, {}, True),
    "request-no-cache": (CSS, FRESH, {}, {"Cache-Control": "no-cache"}, True),
    "request-pragma": (CSS, FRESH, {}, {"Pragma": "no-cache"}, True),
    "request-max-age": (CSS, FRESH, {}, {"Cache-Control": "max-age=0"}, True),
    "request-min-fresh": (CSS, FRESH, {}, {"Cache-Control": "min-fresh=601"}, True),
    "request-no-store": (CSS, FRESH, {"Cache-Control": "no-store"}, {}, True),
}


def serve_with_etag(server, path, headers, not_modified_headers=None):
    """The body is the request's cookie. Any conditional request gets a 304."""

    def respond(handler):
        if handler.headers["If-None-Match"]:
            handler.send_headers(304, {"ETag": '"1"'} | (not_modified_headers or {}))
        else:
            handler.reply(f"for {handler.headers['Cookie']}", JS, headers={"ETag": '"1"'} | headers)

    server.routes[path] = respond
    return server.url(path)


def get_conditions(server, path):
    return [request.headers["If-None-Match"] for request in server.get_requests(path)]


def test_which_requests_reach_the_origin(harness, server):
    for name, (media_type, headers, first, second, _) in CASES.items():
        url = server.add_response(f"/{name}", name, media_type, headers=headers)
        assert harness.load(url, headers=first) == (200, name.encode())
        harness.wait_for_writes()
        assert harness.load(url, headers=second) == (200, name.encode())
    assert {name: len(server.get_requests(f"/{name}")) == 2 for name in CASES} == {
        name: case[-1] for name, case in CASES.items()
    }


def test_a_cache_hit_has_an_age_and_no_record(harness, server):
    url = server.add_response("/a.css", "a{}", CSS, headers=FRESH | {"Age": "100"})
    assert not harness.proxy.is_archived(url)
    first, second = harness.fetch(url), harness.fetch(url)
    assert harness.proxy.is_archived(url)
    assert (second.from_cache, second.status, second.size, second.location) == (True, 200, 3, first.location)
    assert int(second.get_header("age")) >= 100
    assert len(harness.close_and_read_records("response", "revisit")) == 1


def test_each_variant_is_cached(harness, server):
    url = serve_with_etag(server, "/a.js", FRESH)
    bodies = [harness.read_body(harness.fetch(url, headers=user.items())) for user in (ANN, BOB, ANN, BOB)]
    assert bodies == [b"for user=ann", b"for user=bob"] * 2
    assert get_conditions(server, "/a.js") == [None, None]


@pytest.mark.parametrize("dedup", [True, False])
def test_a_stale_response_is_revalidated_with_a_revisit_record(new_harness, server, dedup):
    harness = new_harness(server.origin, dedup=dedup)
    url = serve_with_etag(server, "/a.js", {"Cache-Control": "no-cache"})
    assert [harness.read_body(harness.fetch(url)) for _ in range(3)] == [b"for None"] * 3
    assert harness.load(url, headers={"Accept-Encoding": "gzip"}) == (200, b"for None")
    assert get_conditions(server, "/a.js") == [None, '"1"', '"1"', '"1"']
    harness.finish_as_crawl()
    captures = list(Archive(harness.directory).responses())
    assert [(capture.is_revisit, capture.body()) for capture in captures] == [(False, b"for None")] + [
        (True, b"for None")
    ] * 3


def test_a_304_updates_headers_and_freshness(harness, server):
    url = serve_with_etag(
        server, "/a.js", {"Cache-Control": "max-age=0", "X-Version": "1"}, FRESH | {"X-Version": "2"}
    )
    assert [harness.fetch(url).get_header("x-version") for _ in range(3)] == ["1", "2", "2"]
    assert get_conditions(server, "/a.js") == [None, '"1"']


def test_a_304_for_another_representation_is_not_used(harness, server):
    url = serve_with_etag(server, "/a.js", {}, {"ETag": '"2"'})
    assert [harness.fetch(url).status for _ in range(2)] == [200, 200]
    assert get_conditions(server, "/a.js") == [None, '"1"', None]


@pytest.mark.parametrize(
    ("status", "path", "headers", "request_count"),
    [
        (200, "/list", {}, 2),
        (303, "/add", {"Location": "list"}, 2),
        (403, "/list", {}, 1),
        (200, "/add", {}, 1),
    ],
)
def test_an_unsafe_method_invalidates(harness, server, status, path, headers, request_count):
    server.fallback = lambda handler: (
        handler.reply("[]", JSON, headers=FRESH)
        if handler.command == "GET"
        else handler.reply("", JSON, status, headers)
    )
    harness.fetch(server.url("/list"))
    assert harness.fetch(server.url(path), method="POST").status == status
    harness.fetch(server.url("/list"))
    assert [request.method for request in server.requests].count("GET") == request_count


@pytest.mark.parametrize(("headers", "request_count"), [(FRESH, 1), ({}, 2)])
def test_hash_routes_share_a_document_only_while_it_is_fresh(harness, server, headers, request_count):
    url = server.add_response("/", "app", headers=headers)
    for route in ("#/one", "#/two"):
        harness.begin_page(url + route)
        assert harness.load(url) == (200, b"app")
    assert len(server.requests) == request_count


def test_the_tab_caches_only_what_any_page_could_be_served(harness, server):
    cases = [
        (OLD_FILE, "max-age=600"),
        ({"Cache-Control": "public, max-age=5, stale-while-revalidate=999"}, "max-age=5"),
        (FRESH, "no-cache"),
        (OLD_FILE | {"Cache-Control": "private, max-age=600"}, "no-cache"),
        (OLD_FILE | {"Set-Cookie": "a=b"}, "no-store"),
    ]
    for index, (headers, expected) in enumerate(cases):
        with harness.open(server.add_response(f"/{index}.js", "", JS, headers=headers)) as response:
            assert response.headers["Cache-Control"] == expected


def test_a_client_specific_response_does_not_count_as_archived_for_other_pages(harness, server):
    url = server.add_response("/a.js", "1", JS, headers={"Cache-Control": "private, no-cache"})
    harness.fetch(url)
    assert not harness.proxy.is_archived(url)


def test_concurrent_requests_are_collapsed(harness, server, monkeypatch):
    monkeypatch.setattr("browsercrawl.proxy.addons.cache._COLLAPSE_TIMEOUT", 20)
    all_requested = threading.Event()
    server.routes["/a.css"] = lambda handler: (
        all_requested.wait() and handler.reply("a{}", CSS, headers=FRESH)
    )
    with ThreadPoolExecutor(4) as tabs:
        responses = tabs.map(harness.load, [server.url("/a.css")] * 4)
        wait_until(lambda: len(harness.request_log.pending) == 4)
        all_requested.set()
        assert list(responses) == [(200, b"a{}")] * 4
    assert server.paths == ["/a.css"]


def test_a_recrawl_serves_the_previous_capture_after_a_304(new_harness, server):
    url = serve_with_etag(server, "/", {})
    first = new_harness(server.origin)
    first.fetch(url)
    first.finish_as_crawl()
    second = new_harness(server.origin, since=str(first.directory))
    assert second.load(url) == (200, b"for None")
    exchange = second.fetch(url)
    assert (exchange.status, second.read_body(exchange)) == (200, b"for None")
    assert get_conditions(server, "/") == [None, '"1"', '"1"']
    assert [record.type for record in second.close_and_read_records("response", "revisit")] == ["revisit"] * 2


def test_a_recrawl_revalidates_only_for_a_matching_request(new_harness, server):
    public, german = {"Cache-Control": "public"}, {"X-Language": "de"}
    cases = {  # response headers, the headers of each crawl's request, whether the second is conditional
        "/same-cookie": ({"Cache-Control": "private"}, ANN, ANN, True),
        "/private": ({"Cache-Control": "private"}, ANN, {}, False),
        "/undeclared": ({}, {}, BOB, False),
        "/public": (public, ANN, BOB, True),
        "/vary-same": ({"Vary": "X-Language"}, german, german, True),
        "/vary-differs": ({"Vary": "X-Language"}, german, {}, False),
        "/no-store": ({"Cache-Control": "no-store"}, {}, {}, False),
        "/logged-in": (public, {"X-Token": "0f3a9c1e77b2"}, {}, False),
    }
    first = new_harness(server.origin, dedup=False)
    first.secrets.add("0f3a9c1e77b2")
    for path, (headers, request_headers, _, _) in cases.items():
        first.fetch(serve_with_etag(server, path, headers), headers=request_headers.items())
    first.finish_as_crawl()
    second = new_harness(server.origin, since=str(first.directory))
    for path, (_, _, request_headers, _) in cases.items():
        second.fetch(server.url(path), headers=request_headers.items())
    assert {path: bool(get_conditions(server, path)[1]) for path in cases} == {
        path: case[-1] for path, case in cases.items()
    }
