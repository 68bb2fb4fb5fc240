import gzip
import io
import random
import tracemalloc
import zlib

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st

from browsercrawl.warc.decoding import DecodingError, decode_chunks, decode_stream, remove_chunk_framing, zstd
from browsercrawl.warc.streams import CHUNK_SIZE

ENCODERS = [
    ("gzip", gzip.compress),
    ("X-GZip", lambda data: gzip.compress(data[:5]) + gzip.compress(data[5:])),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("br", lambda data: brotli.compress(data, quality=1)),
    ("zstd", zstd.compress),
    ("zstd", lambda data: zstd.compress(data[:5]) + zstd.compress(data[5:])),
    ("gzip, br", lambda data: brotli.compress(gzip.compress(data), quality=1)),
]
for_all_codings = pytest.mark.parametrize(("coding", "encode"), ENCODERS)


@given(st.sampled_from(ENCODERS), st.binary(), st.integers(1, 40))
def test_decoding_is_independent_of_chunk_size(encoder, data, size):
    coding, encode = encoder
    encoded = encode(data)
    chunks = [encoded[start : start + size] for start in range(0, len(encoded), size)]
    assert b"".join(decode_chunks(chunks, coding)) == data


@for_all_codings
def test_a_large_body_decodes(coding, encode):
    data = random.Random(3).randbytes(200_000) + bytes(5_000_000)
    assert decode_stream(io.BytesIO(encode(data)), coding).read() == data


@for_all_codings
def test_truncated_or_mislabeled_body_raises(coding, encode):
    for encoded in (
        encode(random.Random(4).randbytes(500))[:-20],
        b"<!doctype html><p>Not compressed at all",
    ):
        with pytest.raises(DecodingError):
            decode_stream(io.BytesIO(encoded), coding).read()


@pytest.mark.parametrize(("coding", "encode"), [ENCODERS[0], ENCODERS[4], ENCODERS[5]])
def test_decompression_bomb_uses_bounded_memory(coding, encode):
    bomb = io.BytesIO(encode(bytes(40_000_000)))
    tracemalloc.start()
    try:
        assert decode_stream(bomb, coding).read(100) == bytes(100)
        assert tracemalloc.get_traced_memory()[1] < 8_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("coding", ["compress", "gzip," * 6])
def test_unsupported_codings_raise(coding):
    with pytest.raises(DecodingError):
        decode_stream(io.BytesIO(b"data"), coding).read()


def test_empty_body_decodes_to_empty():
    assert decode_stream(io.BytesIO(), "gzip").read() == b""


chunk_lists = st.lists(st.binary(min_size=1, max_size=40), max_size=5)
trailers = st.sampled_from([b"", b"Expires: 0\r\n", b"Server-Timing: db;dur=53\r\nDigest: x\r\n"])


def add_framing(chunks, trailer=b"", extension=b""):
    sized = (b"%X%s\r\n%s\r\n" % (len(chunk), extension, chunk) for chunk in chunks)
    return b"%s0\r\n%s\r\n" % (b"".join(sized), trailer)


def remove_framing(stored):
    return b"".join(remove_chunk_framing([stored]))


@given(chunk_lists, trailers, st.sampled_from([b"", b" ", b";name=value"]))
def test_framing_and_trailers_are_removed(chunks, trailer, extension):
    assert remove_framing(add_framing(chunks, trailer, extension)) == b"".join(chunks)


def test_a_chunk_may_be_of_any_size():
    chunks = [b"a" * (2 * CHUNK_SIZE + 1), b"b" * CHUNK_SIZE]
    assert remove_framing(add_framing(chunks)) == b"".join(chunks)


@pytest.mark.parametrize("end", [b"wor", b"wor\r", b"wor\r\n", b"wor\r\n0\r\n"])
def test_truncated_body_yields_available_data(end):
    assert remove_framing(b"6\r\nhello \r\n3\r\n" + end) == b"hello wor"


@pytest.mark.parametrize("body", [b"", b"<p>text\r\n", b"0\r\n1\r\n", b"1\r\n22\r\n333\r\n", b"x" * 10_000])
def test_unframed_body_is_unchanged(body):
    assert remove_framing(body) == body
