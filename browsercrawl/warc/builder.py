"""Builds WARC records and writes them with warcio, one gzip member per record.

warcio serializes the record. It is overridden in three places, each covered by tests/warc/test_builder.py:
HTTP headers are stored byte for byte, digests are SHA-256, and compression is faster.
"""

import hashlib
import re
import struct
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Protocol
from urllib.parse import quote

from isal import isal_zlib
from warcio.recordloader import ArcWarcRecord
from warcio.statusandheaders import StatusAndHeaders, StatusAndHeadersParser
from warcio.warcwriter import WARCWriter

from browsercrawl.model import Headers
from browsercrawl.util.dates import format_date
from browsercrawl.warc.headers import HeaderBlock
from browsercrawl.warc.streams import chunks_to_stream

GZIP_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
HTTP_RESPONSE_TYPE = "application/http; msgtype=response"
COMPUTED_HEADERS = ("warc-type", "warc-record-id", "warc-block-digest", "content-type", "content-length")
"""The WARC headers that `RecordBuilder` adds. Omit them when copying a record's headers."""

_RAW_DEFLATE = -zlib.MAX_WBITS
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")
_SAMPLE_BYTES = 4096
_SMALL_PAYLOAD_BYTES = 2048  # up to this size, a second compressor costs more than it saves


class Writable(Protocol):
    def write(self, data: bytes, /) -> object: ...


class _Compressor(Protocol):
    def compress(self, data: bytes, /) -> bytes: ...
    def flush(self, mode: int = ..., /) -> bytes: ...


def make_record_id() -> str:
    return str(StatusAndHeadersParser.make_warc_id())


def make_warc_headers(uri: str, date: datetime) -> Headers:
    return [("WARC-Target-URI", uri.replace(" ", "%20")), ("WARC-Date", format_date(date))]


@dataclass
class RecordBuilder:
    """A record to be written. `payload` must be re-iterable.

    The constructor computes the digests, because deduplication needs them before the record is written.
    """

    type: str
    warc_headers: Headers
    content_type: str
    http_header_bytes: bytes = b""
    payload: Iterable[bytes] = ()
    record_id: str = field(default_factory=make_record_id)

    def __post_init__(self) -> None:
        if self.type == "revisit":  # warcio writes no payload for a revisit
            self.http_header_bytes, self.payload = b"".join([self.http_header_bytes, *self.payload]), ()
        block_hash, payload_hash = hashlib.sha256(self.http_header_bytes), hashlib.sha256()
        self.payload_size, self._sample = 0, b""
        for chunk in self.payload:
            block_hash.update(chunk)
            if self.http_header_bytes:
                payload_hash.update(chunk)
            self.payload_size += len(chunk)
            self._sample = self._sample or chunk[len(chunk) // 2 : len(chunk) // 2 + _SAMPLE_BYTES]
        self.block_digest = f"sha256:{block_hash.hexdigest()}"
        self.payload_digest = f"sha256:{(payload_hash if self.http_header_bytes else block_hash).hexdigest()}"

    def write_to(self, output: Writable) -> HeaderBlock:
        """Append the record to `output`. Returns its WARC headers as written."""
        member = _GzipMember(output)
        record = ArcWarcRecord(
            "warc",
            self.type,
            self._build_warc_headers(),
            chunks_to_stream(self._iter_payload(member)),
            _RawHttpHeaders(self.http_header_bytes) if self.http_header_bytes else None,
            _escape_control_characters(self.content_type) or None,
            self.payload_size,
            payload_length=self.payload_size,
        )
        _WarcWriter(member, gzip=False).write_record(record)
        return HeaderBlock(record.rec_headers.to_bytes())

    def _build_warc_headers(self) -> StatusAndHeaders:
        headers = [("WARC-Type", self.type), ("WARC-Record-ID", self.record_id), *self.warc_headers]
        if self.type == "response" or (self.type == "request" and self.payload_size):
            headers.append(("WARC-Payload-Digest", self.payload_digest))
        headers.append(("WARC-Block-Digest", self.block_digest))
        escaped_headers = [(name, _escape_control_characters(value)) for name, value in headers]
        return StatusAndHeaders("", escaped_headers, protocol=WARCWriter.WARC_1_1)

    def _iter_payload(self, member: _GzipMember) -> Iterator[bytes]:
        """warcio starts to read this after it has written the headers."""
        if self.payload_size > _SMALL_PAYLOAD_BYTES:
            member.switch_compressor(_select_compressor(self._sample))
        yield from self.payload


def build_warcinfo(filename: str, fields: dict[str, str]) -> RecordBuilder:
    block = "".join(f"{name}: {_escape_control_characters(value)}\r\n" for name, value in fields.items())
    warc_headers = [("WARC-Date", format_date(datetime.now(UTC))), ("WARC-Filename", filename)]
    return RecordBuilder("warcinfo", warc_headers, "application/warc-fields", payload=[block.encode()])


def _escape_control_characters(value: str) -> str:
    """Prevents header injection: warcio writes a CRLF in a value unchanged."""
    return _CONTROL_CHARACTERS.sub(lambda match: quote(match[0], errors="surrogatepass"), value)


class _RawHttpHeaders(StatusAndHeaders):  # type: ignore[misc]
    """warcio's own serialization normalizes whitespace and percent-encodes non-ASCII values."""

    def __init__(self, header_bytes: bytes) -> None:
        super().__init__("unparsed", [])  # warcio skips headers that have no status line
        self.headers_buff = header_bytes

    def compute_headers_buffer(self, header_filter: object = None) -> None:
        pass


class _WarcWriter(WARCWriter):  # type: ignore[misc]
    # For other types, warcio adds a SHA-1 payload digest if there is none. The standard forbids one on
    # metadata records, and FastWARC rejects one on a record that is not an HTTP message.
    NO_PAYLOAD_DIGEST_TYPES = (*WARCWriter.NO_PAYLOAD_DIGEST_TYPES, "metadata", "resource", "request")


def _select_compressor(sample: bytes) -> _Compressor:
    """Compressing `sample` detects already compressed data more reliably than the media type does."""
    if len(isal_zlib.compress(sample, 1)) < 0.9 * len(sample):
        return isal_zlib.compressobj(2, wbits=_RAW_DEFLATE)
    return zlib.compressobj(0, wbits=_RAW_DEFLATE)


class _GzipMember:
    """A gzip member whose headers and payload use different compressors.

    warcio always uses zlib level 9, which takes 4 to 15 times the CPU time.
    """

    def __init__(self, output: Writable) -> None:
        self._output = output
        self._compressor: _Compressor = zlib.compressobj(6, wbits=_RAW_DEFLATE, memLevel=5)
        self._size = self._crc = 0
        output.write(GZIP_HEADER)

    def switch_compressor(self, compressor: _Compressor) -> None:
        self._output.write(self._compressor.flush(zlib.Z_SYNC_FLUSH))
        self._compressor = compressor

    def write(self, data: bytes) -> None:
        self._size += len(data)
        self._crc = isal_zlib.crc32(data, self._crc)
        self._output.write(self._compressor.compress(data))

    def flush(self) -> None:
        """End the member. warcio calls this once, after the record."""
        self._output.write(self._compressor.flush() + struct.pack("<II", self._crc, self._size & 0xFFFFFFFF))
