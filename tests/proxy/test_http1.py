import h11
import pytest
from h11._receivebuffer import ReceiveBuffer
from hypothesis import given
from hypothesis import strategies as st

from browsercrawl.model import FetchError
from browsercrawl.proxy.mitm.http1 import ChunkReader, parse_response_headers
from tests.proxy.malformed_responses import MALFORMED_RESPONSES


def test_malformed_responses_are_recorded_completely(new_harness, server):
    harness = new_harness(server.origin, dedup=False)
    for name, message in MALFORMED_RESPONSES.items():
        server.routes[f"/{name}"] = lambda handler, message=message: handler.send_raw(message)
        assert (name, harness.load(server.url(f"/{name}"))) == (name, (200, b"body"))
    harness.wait_for_writes()
    assert [(exchange.error, harness.read_body(exchange)) for exchange in harness.request_log.exchanges] == [
        (None, b"body")
    ] * len(MALFORMED_RESPONSES)
    assert MALFORMED_RESPONSES["bare-lf"] in harness.close_and_read_bytes()
    assert b"Early Hints" not in harness.close_and_read_bytes()


@pytest.mark.parametrize(
    "message",
    [
        b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\nContent-Length: 5\r\n\r\nbody",
        b"HTTP/1.1 200 OK\r\nX: " + b"x" * 300_000,
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nxyz\r\n",
        b"HTTP/1.1 101 Switching\r\nUpgrade: ssh\r\n\r\n",
    ],
    ids=["two lengths", "oversized headers", "bad chunk", "another protocol"],
)
def test_response_that_chromium_rejects_is_a_protocol_error(harness, server, message):
    server.routes["/"] = lambda handler: handler.send_raw(message)
    assert harness.fetch(server.url()).error is FetchError.PROTOCOL


@given(st.lists(st.binary(min_size=1)), st.sampled_from([b"\n", b"\r\n"]), st.integers(1, 20))
def test_chunk_reader_is_independent_of_packet_boundaries(chunks, newline, step):
    wire = b"".join(b"%x%s%s%s" % (len(chunk), newline, chunk, newline) for chunk in chunks)
    wire += newline.join([b"0", b"Trailer: 1", b"", b""])
    reader, buffer, events = ChunkReader(), ReceiveBuffer(), []
    for start in range(0, len(wire), step):
        buffer += wire[start : start + step]
        events += iter(lambda: reader(buffer), None)  # noqa: B023
    assert events.pop() == h11.EndOfMessage()
    assert b"".join(event.data for event in events) == b"".join(chunks)


@given(st.binary())
def test_parsed_headers_cannot_split_a_message(rest):
    headers = parse_response_headers(b"HTTP" + rest + b"\n\n").headers
    assert not any(b"\n" in name + value or b"\r" in name + value for name, value in headers.fields)
