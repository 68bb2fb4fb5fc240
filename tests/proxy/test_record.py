import asyncio
import gc
import gzip
import io
import socket
import struct
import threading
import time
from contextlib import suppress

import pytest
from fastwarc.warc import ArchiveIterator, WarcRecordType

from browsercrawl.archive.writer import SpooledBody
from browsercrawl.errors import StorageError
from browsercrawl.model import FetchError
from browsercrawl.proxy.flow import Flow
from browsercrawl.proxy.session import SessionRegistry
from browsercrawl.request_log import RequestLog
from tests.support.records import list_warc_files
from tests.support.waiting import wait_until


def add_raw_response(server, message, path="/raw"):
    server.routes[path] = lambda handler: handler.send_raw(message)
    return server.url(path)


def add_endless_response(server, first=b"data: 1\n\n", media_type="text/event-stream"):
    def send_stream(handler):
        handler.send_headers(200, {"Content-Type": media_type})
        handler.wfile.write(first)
        handler.hang()

    server.routes["/events"] = send_stream
    return server.url("/events")


def test_compressed_body_and_headers_are_recorded_verbatim(harness, server):
    body = gzip.compress(b"<p>hello")
    header_bytes = (
        b"HTTP/1.1 200 Tr\xe8s bien\r\nX-oDd:   padded\t\r\nX-Name: caf\xe9\r\n"
        b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n" % len(body)
    )
    url = add_raw_response(server, header_bytes + body)
    assert harness.load(url) == (200, body)
    assert harness.read_body(harness.fetch(url)) == b"<p>hello"
    assert header_bytes + body in harness.close_and_read_bytes()
    assert b"http-normalisation: Chunked bodies" in harness.close_and_read_bytes()


def test_two_readers_agree_on_a_chunked_body(harness, server):
    chunks = b"3\r\n5\r\n\r\n1\r\na\r\n9;ext=1\r\nbcde\r\nfgh\r\n0\r\n\r\n"
    url = add_raw_response(
        server, b"HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\nContent-Length: 2\r\nA: b\r\n\r\n" + chunks
    )
    assert harness.load(url) == (200, b"5\r\nabcde\r\nfgh")
    (record,) = harness.close_and_read_records()
    assert (record.payload, record.http.headers) == (b"5\r\nabcde\r\nfgh", [("A", "b")])
    stream = io.BytesIO(list_warc_files(harness.directory)[0].read_bytes())
    assert [record.reader.read() for record in ArchiveIterator(stream, WarcRecordType.response)] == [
        record.payload
    ]


def test_each_record_names_the_peer_that_was_contacted(new_harness, server, new_server):
    other = new_server("127.0.0.2")
    harness = new_harness(server.origin, allow_private=["127.0.0.2/32"])
    harness.load(server.add_response("/page", "page"))
    harness.load(other.add_response("/asset", "asset"))
    assert [record.fields["WARC-IP-Address"] for record in harness.close_and_read_records()] == [
        "127.0.0.1",
        "127.0.0.2",
    ]


def test_the_request_is_recorded_as_it_was_sent(new_harness, server):
    harness = new_harness(server.origin, email="desk@library.org")
    offered = {
        "Accept-Encoding": "gzip, br, zstd, dcb, dcz",
        "Available-Dictionary": "x",
    }
    assert harness.load(server.url("/api?a=|b"), "PUT", b"\x00data", offered) == (404, b"not found")
    (sent,), (recorded,) = server.requests, harness.close_and_read_records("request")
    assert (sent.target, sent.body, recorded.payload) == ("/api?a=|b", b"\x00data", b"\x00data")
    assert recorded.http.headers == sent.headers.items()
    assert (sent.headers["Accept-Encoding"], sent.headers["From"]) == ("gzip, br", "desk@library.org")
    assert "Available-Dictionary" not in sent.headers


def test_conditional_headers_are_dropped_only_from_safe_requests(harness, server):
    for method in ("GET", "PUT"):
        harness.load(server.url(), method, headers={"If-None-Match": "*"})
    assert [request.headers["If-None-Match"] for request in server.requests] == [None, "*"]


@pytest.mark.parametrize("name", ["xn--fa-hia", "xn--ls8h", "under_score", "-dash-", "plus+sign"])
def test_nonstandard_host_names_are_reached(new_harness, server, new_server, authority, name):
    origins = [server, new_server(tls=authority.create_ssl_context())]
    harness = new_harness(server.origin, seeds=[origin.origin for origin in origins], insecure=True)
    for origin in origins:
        url = origin.add_response("/", "page").replace("127.0.0.1", f"{name}.localhost")
        assert (harness.load(url), harness.fetch(url).status) == ((200, b"page"), 200)
        assert harness.request_log.exchanges[-2].url == url


def test_aborted_event_stream_is_recorded_as_truncated(harness, server):
    with harness.open(add_endless_response(server)) as response:
        assert response.readline() == b"data: 1\n"
        harness.abort_requests()
    assert harness.request_log.exchanges[0].error is FetchError.ABANDONED
    assert not harness.request_log.pending
    assert harness.load(server.add_response("/late", "late")) is None
    assert harness.fetch(server.add_response("/ours", "ours")).status == 200
    assert [
        (record.payload, record.fields["WARC-Truncated"]) for record in harness.close_and_read_records()
    ] == [
        (b"data: 1\n\n", "time"),
        (b"ours", None),
    ]


@pytest.mark.parametrize(
    "framing", [b"Content-Length: 9\r\n\r\npart", b"Transfer-Encoding: chunked\r\n\r\n4\r\npart\r\n"]
)
def test_interrupted_transfer_is_marked_truncated(harness, server, framing):
    url = add_raw_response(server, b"HTTP/1.1 200 OK\r\n" + framing)
    assert harness.load(url) is None
    assert harness.request_log.exchanges[0].error is FetchError.LOST
    assert not harness.proxy.is_archived(url)
    assert [
        (record.payload, record.fields["WARC-Truncated"]) for record in harness.close_and_read_records()
    ] == [(b"part", "disconnect")]


def test_connection_reset_is_not_end_of_body(harness, server):
    def reset_connection(handler):
        handler.send_raw(b"HTTP/1.0 200 OK\r\n\r\npart")
        wait_until(lambda: harness.request_log.exchanges[0].size)
        handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        socket.close(handler.connection.detach())

    server.routes["/"] = reset_connection
    assert harness.fetch(server.url()).error is FetchError.LOST


def test_only_a_small_body_completes_after_browser_disconnect(harness, server):
    disconnected = threading.Event()

    def send_after_disconnect(handler):
        handler.send_headers(404, {"Content-Length": "4"})
        disconnected.wait()
        handler.wfile.write(b"late")

    server.routes["/late"] = send_after_disconnect
    for url in (server.url("/late"), add_endless_response(server)):
        harness.open(url).close()
    wait_until(lambda: len(harness.request_log.pending) == 1)
    disconnected.set()
    wait_until(lambda: not harness.request_log.pending)
    finished, stream = harness.request_log.exchanges
    assert (finished.size, finished.error, stream.error) == (4, None, FetchError.CANCELLED)


def test_failed_request_has_no_record(new_harness, server):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        dead = f"http://127.0.0.1:{unused.getsockname()[1]}/"
        harness = new_harness(dead, allow_private=["127.0.0.1/32"])
        for url in (
            dead,
            add_raw_response(server, b"", "/empty"),
            add_raw_response(server, b"SSH-2.0-OpenSSH\r\n"),
        ):
            assert harness.load(url) is None
    assert [exchange.error for exchange in harness.request_log.exchanges] == [
        FetchError.CONNECT,
        FetchError.LOST,
        FetchError.PROTOCOL,
    ]
    assert "Connection refused" in harness.request_log.exchanges[0].error_message
    assert harness.close_and_read_records("response", "request") == []


def test_request_on_a_stale_connection_is_resent(harness, server):
    def serve_once_per_connection(handler):
        handler.close_connection = hasattr(handler, "has_responded")
        handler.has_responded = handler.close_connection or handler.reply("fine")

    server.fallback = serve_once_per_connection
    assert [harness.fetch(server.url(path)).status for path in ("/1", "/2")] == [200, 200]
    assert server.paths == ["/1", "/2", "/2"]


def test_size_limit_truncates_the_record(new_harness, server):
    harness = new_harness(server.origin, network={"max_response_bytes": 10})
    sizes = {"/10": 10, "/11": 11, "/robots.txt": 12}
    errors = [harness.fetch(server.add_response(path, "." * size)).error for path, size in sizes.items()]
    assert errors == [None, FetchError.TOO_LARGE, None]
    records = harness.close_and_read_records()
    assert [(len(record.payload), record.fields["WARC-Truncated"]) for record in records] == [
        (10, None),
        (10, "length"),
        (12, None),
    ]


def test_idle_timeout_aborts_a_request_with_no_response(new_harness, server):
    harness = new_harness(server.origin, network={"idle_timeout": 0.1})
    server.routes["/"] = lambda handler: handler.hang()
    exchange = harness.fetch(server.url())
    assert (exchange.error, exchange.error_message) == (FetchError.TIMEOUT, "network.idle_timeout is 0.1 s")
    assert harness.close_and_read_records() == []


def test_idle_timeout_truncates_a_stalled_body(new_harness, server, monkeypatch):
    harness = new_harness(server.origin, network={"idle_timeout": 0.1})
    # Time in a hook is not idle time, so the timeout cannot expire before the body has begun.
    monkeypatch.setattr(Flow, "in_hook", property(lambda flow: not flow.exchange.size, lambda *_: None))
    assert harness.fetch(add_endless_response(server, media_type="text/plain")).error is FetchError.TIMEOUT
    (record,) = harness.close_and_read_records()
    assert (record.payload, record.fields["WARC-Truncated"]) == (b"data: 1\n\n", "time")


def test_total_timeout_truncates_an_endless_body(new_harness, server):
    harness = new_harness(server.origin, network={"total_timeout": 0.2})
    assert harness.fetch(add_endless_response(server)).error_message == "network.total_timeout is 0.2 s"


def test_live_stream_is_truncated_but_a_slow_file_is_not(new_harness, server, monkeypatch):
    monkeypatch.setattr("browsercrawl.proxy.addons.limits.LIVE_STREAM_SECONDS", 0.05)
    harness = new_harness(server.origin, network={"max_unsized_bytes": 100}, page={"timeout": 0.05})

    def send_slow_file(handler):
        handler.send_headers(200, {"Content-Type": "video/mp4", "ETag": '"1"'})
        time.sleep(0.2)
        handler.send_raw(b"film")

    server.routes["/film"] = send_slow_file
    for media_type in ("text/event-stream", "audio/mpeg"):
        assert (
            harness.fetch(add_endless_response(server, media_type=media_type)).error is FetchError.ABANDONED
        )
    assert harness.fetch(server.url("/film")).error is None
    assert (
        harness.fetch(add_endless_response(server, bytes(101), "text/plain")).error_message
        == "network.max_unsized_bytes is 100"
    )
    assert harness.fetch(server.add_response("/sized", bytes(101))).error is None


def test_an_unstored_page_can_be_read_but_is_not_archived(harness, server):
    harness.begin_page(server.url(), should_record=False)
    assert harness.read_body(harness.fetch(server.add_response("/a", "private"))) == b"private"
    with harness.open(server.add_response("/a.css", "a{}", "text/css")) as response:
        assert response.headers["Cache-Control"] == "no-store"
    assert harness.close_and_read_records() == []


def test_nothing_is_sent_between_pages(harness, server):
    harness.end_page()
    assert harness.load(server.url()) is None
    assert server.requests == []


def test_after_a_failed_write_nothing_more_is_fetched(harness, server, monkeypatch):
    def fail_write(_self, _data):
        raise StorageError("The disk is full.")

    monkeypatch.setattr(SpooledBody, "write", fail_write)
    assert harness.load(server.add_response("/1", "one")) is None
    with pytest.raises(StorageError):
        harness.fetch(server.add_response("/2", "two"))
    assert server.paths == ["/1"]
    with pytest.raises(StorageError):
        harness.close()


def test_session_raises_only_the_first_write_error(caplog):
    async def fail_write(index):
        raise StorageError(f"write {index}")

    async def schedule_failing_writes():
        async with SessionRegistry().open_session(RequestLog("http://site.example/")) as session:
            for index in range(3):
                session.schedule_write(fail_write(index))

    with pytest.raises(StorageError, match="write 0"):
        asyncio.run(schedule_failing_writes())
    gc.collect()  # a task logs its unretrieved exception when it is freed
    assert caplog.messages == []


def test_stalled_browser_applies_back_pressure(harness, server):
    def send_large_body(handler):
        handler.send_headers(200, {"Content-Length": "100000000"})
        with suppress(OSError):
            for _ in range(1000):
                handler.wfile.write(bytes(100_000))

    server.fallback = send_large_body
    with harness.open(server.url("/unread")):
        # Without back-pressure, the unread transfer would keep up with this one.
        assert harness.fetch(server.url("/control")).size == 100_000_000
        assert harness.request_log.exchanges[0].size < 50_000_000
