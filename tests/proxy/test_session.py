"""The lifetime of a capture session, and what its request log allows."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from browsercrawl.model import FetchError
from browsercrawl.request_log import RequestLog
from tests.support.waiting import wait_until


def test_abort_request_ends_only_that_exchange(harness, server):
    server.fallback = lambda handler: handler.hang()
    request_log = harness.request_log

    async def abort_first_request():
        request_log.abort_request(request_log.exchanges[0], "page.timeout")

    with ThreadPoolExecutor(2) as tabs:
        responses = tabs.map(harness.load, [server.url("/1"), server.url("/2")])
        wait_until(lambda: len(server.requests) == 2)
        harness.run(abort_first_request())
        aborted, other = request_log.exchanges
        assert (aborted.error, aborted.error_message) == (FetchError.ABANDONED, "page.timeout")
        assert request_log.pending == {other}
        harness.end_page()
        assert list(responses) == [None, None]


def test_capture_page_records_pending_requests_if_its_block_raises(harness, server):
    def send_partial_body(handler):
        handler.send_headers(200, {"Content-Length": "9"})
        handler.wfile.write(b"part")
        handler.hang()

    async def fail_during_capture():
        request_log = RequestLog(server.url())
        async with harness.listener.capture_page(request_log):
            with await asyncio.to_thread(harness.open, server.url("/file")):
                await asyncio.to_thread(wait_until, lambda: request_log.exchanges[0].size)
                raise RuntimeError("step failed")

    server.fallback = send_partial_body
    harness.end_page()
    with pytest.raises(RuntimeError, match="step failed"):
        harness.run(fail_during_capture())
    assert harness.load(server.url("/late")) is None
    (record,) = harness.close_and_read_records()
    assert (record.payload, record.fields["WARC-Truncated"]) == (b"part", "time")


def test_request_log_without_history_retains_no_exchange(harness, server):
    request_log = harness.begin_page("http://page.test/", keep_history=False)
    assert harness.fetch(server.add_response("/", "page")).status == 200
    assert (request_log.exchanges, request_log.pending) == ([], set())
