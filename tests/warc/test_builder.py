"""Each test covers one place where `RecordBuilder` overrides warcio."""

import gzip
import hashlib
import io
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from browsercrawl.warc.builder import HTTP_RESPONSE_TYPE, RecordBuilder

RANDOM_BYTES = random.Random(1).randbytes(100_000)
HEADER_BYTES = b"HTTP/1.1 200 OK\r\n\r\n"


def write_record(record_type, header_bytes=b"", payload=b"", content_type=HTTP_RESPONSE_TYPE):
    output = io.BytesIO()
    warc_headers = RecordBuilder(record_type, [], content_type, header_bytes, [payload]).write_to(output)
    return warc_headers, output.getvalue()


@given(
    st.sampled_from(["response", "request", "revisit"]),
    st.binary(max_size=100),
    st.integers(0, 40_000),
    st.booleans(),
)
def test_block_is_stored_exactly(record_type, header_bytes, payload_size, is_compressible):
    payload = b"a" * payload_size if is_compressible else RANDOM_BYTES[:payload_size]
    warc_headers, member = write_record(record_type, header_bytes, payload)
    block = header_bytes + payload
    assert gzip.decompress(member) == warc_headers.raw + block + b"\r\n\r\n"
    assert warc_headers.get("content-length") == str(len(block))
    assert warc_headers.get("warc-block-digest") == f"sha256:{hashlib.sha256(block).hexdigest()}"


@pytest.mark.parametrize(
    ("record_type", "header_bytes", "payload", "has_payload_digest"),
    [
        ("response", HEADER_BYTES, b"", True),
        ("request", b"POST / HTTP/1.1\r\n\r\n", b"body", True),
        ("request", b"GET / HTTP/1.1\r\n\r\n", b"", False),
        ("resource", b"", b"body", False),
        ("metadata", b"", b"body", False),
    ],
)
def test_payload_digest_is_sha256_or_absent(record_type, header_bytes, payload, has_payload_digest):
    warc_headers, _ = write_record(record_type, header_bytes, payload)
    expected = f"sha256:{hashlib.sha256(payload).hexdigest()}" if has_payload_digest else ""
    assert warc_headers.get("warc-payload-digest") == expected


def test_content_type_cannot_inject_a_header():
    warc_headers, _ = write_record("resource", content_type="text/plain\r\nX-Forged: 1")
    assert warc_headers.get("x-forged") == ""


def test_only_compressible_payloads_are_compressed():
    _, text_member = write_record("response", HEADER_BYTES, b"<p>text</p>" * 10_000)
    assert len(text_member) < 2000
    _, random_member = write_record("response", HEADER_BYTES, RANDOM_BYTES)
    assert RANDOM_BYTES[:1000] in random_member
    assert len(random_member) < len(RANDOM_BYTES) + 400
