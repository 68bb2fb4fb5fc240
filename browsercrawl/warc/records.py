"""Reads WARC and ARC records by offset or sequentially. Large records are streamed."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from isal import igzip_lib, isal_zlib

from browsercrawl.errors import BrowsercrawlError, UsageError
from browsercrawl.model import RecordLocation
from browsercrawl.util.dates import parse_date
from browsercrawl.warc.arc import parse_arc_header
from browsercrawl.warc.headers import HeaderBlock, find_header_end
from browsercrawl.warc.streams import CHUNK_SIZE, DECOMPRESS_CHUNK_SIZE

OPEN_SUFFIX = ".open"

HOLDS_SECRET_HEADER = "Browsercrawl-Holds-Secret"  # marks a record that `export` withholds
PAYLOAD_DATE_HEADER = "Browsercrawl-Payload-Date"  # date of the original that `prune` copied into a revisit

_INITIAL_READ_BYTES = 1 << 15
_EMPTY_HEADERS = HeaderBlock(b"")


class DamagedArchiveError(BrowsercrawlError):
    """An expected record is missing, truncated or corrupt."""


class TruncatedRecordError(DamagedArchiveError):
    """The file ends in the middle of a record."""


@dataclass(frozen=True, slots=True)
class WarcSource:
    """A WARC file, or a byte range of a WACZ that contains one. It keeps no file descriptor open."""

    path: Path
    name: str
    start: int = 0
    size: int | None = None

    @classmethod
    def from_path(cls, path: Path) -> WarcSource:
        name = path.name.removesuffix(OPEN_SUFFIX)
        return cls(path.with_name(name), name)

    def read(self, offset: int, size: int) -> bytes:
        if self.size is not None:
            size = max(0, min(size, self.size - offset))
        descriptor = self._open_descriptor()
        try:
            return os.pread(descriptor, size, self.start + offset)
        finally:
            os.close(descriptor)

    def _open_descriptor(self) -> int:
        # The closed name is tried twice, because the writer can rename the file between attempts.
        for suffix in ("", OPEN_SUFFIX, ""):
            try:
                return os.open(f"{self.path}{suffix}", os.O_RDONLY)
            except FileNotFoundError:
                continue
        raise DamagedArchiveError(f"{self.path} is missing.")

    def iter_records(self, offset: int = 0) -> Iterator[WarcRecord]:
        while data := self.read(offset, _INITIAL_READ_BYTES):
            if data[0] in b"\r\n":  # record separator in an uncompressed file
                offset += len(data) - len(data.lstrip(b"\r\n"))
                continue
            record = WarcRecord(self, offset, data)
            yield record
            offset += record.length

    def iter_valid_records(self, offset: int = 0) -> Iterator[WarcRecord]:
        """Yield records until one is damaged or still being written."""
        with suppress(DamagedArchiveError):
            for record in self.iter_records(offset):
                record.verify_checksum()
                yield record

    def read_record(self, offset: int, length: int = _INITIAL_READ_BYTES) -> WarcRecord:
        return WarcRecord(self, offset, self.read(offset, min(length, CHUNK_SIZE)))


class WarcRecord:
    """One stored record. `http_headers` is empty unless its block is an HTTP message."""

    def __init__(self, source: WarcSource, offset: int, first_bytes: bytes) -> None:
        self.source, self.offset = source, offset
        self.is_gzipped = first_bytes.startswith(b"\x1f\x8b")
        self._length: int | None = None
        self._data = self._inflate_prefix(first_bytes) if self.is_gzipped else first_bytes
        self._parse_headers()

    def _inflate_prefix(self, first_bytes: bytes) -> bytes:
        chunks, size = [], 0
        for chunk in self._inflate_member(first_bytes):
            chunks.append(chunk)
            size += len(chunk)
            if size >= CHUNK_SIZE:
                break
        return b"".join(chunks)

    def _parse_headers(self) -> None:
        block_start = find_header_end(self._data) if self._data.startswith(b"WARC/") else None
        header_bytes = self._data[: block_start or 0]
        if block_start is None and (arc_header := parse_arc_header(self._data)):
            header_bytes, block_start = arc_header
        self.warc_headers = HeaderBlock(header_bytes)
        size = self.warc_headers.get("content-length")
        if block_start is None or not size.isdecimal():
            raise self._make_damage_error("there is no WARC record")
        self.type = self.warc_headers.get("warc-type")
        self._block_start = self._payload_start = block_start
        self._block_end = block_start + int(size)
        if self.is_gzipped and _starts_with_record(self._data[self._block_end : self._block_end + 4096]):
            raise UsageError(
                f"{self.source.name} is one gzip stream, not one per record. Decompress it with gunzip."
            )
        if not self.is_gzipped:
            self._length = self._block_end
            self._data += self.source.read(
                self.offset + len(self._data), max(0, min(self._block_end, CHUNK_SIZE) - len(self._data))
            )
        self.http_headers = _EMPTY_HEADERS
        if self.type in ("response", "request", "revisit") and self._contains_http_message():
            self._payload_start = find_header_end(self._data, block_start, self._block_end) or self._block_end
            self.http_headers = HeaderBlock(self._data[block_start : self._payload_start])

    def _contains_http_message(self) -> bool:
        prefix = self._data[self._block_start : min(self._block_start + 16, self._block_end)]
        return self.type == "request" or b"http" in prefix.lower()  # browsers allow stray bytes before it

    @property
    def url(self) -> str:
        return self.warc_headers.get("warc-target-uri").strip("<>")  # wget adds angle brackets

    @property
    def date(self) -> datetime:
        try:
            return parse_date(self.warc_headers.get("warc-date"))
        except ValueError:
            raise self._make_damage_error("the record has no valid date") from None

    @property
    def id(self) -> str:
        return self.warc_headers.get("warc-record-id")

    @property
    def digest(self) -> str:
        return get_payload_digest(self.warc_headers)

    @property
    def holds_secret(self) -> bool:
        return bool(self.warc_headers.get(HOLDS_SECRET_HEADER.lower()))

    @property
    def payload_size(self) -> int:
        return self._block_end - self._payload_start

    @property
    def length(self) -> int:
        """The record's size in its file, in bytes."""
        self.verify_checksum()
        assert self._length is not None
        return self._length

    def verify_checksum(self) -> None:
        """Raise `DamagedArchiveError` unless the gzip member is complete and its CRC matches."""
        if self._length is None:
            for _ in self._inflate_member(b""):
                pass

    @property
    def location(self) -> RecordLocation:
        return RecordLocation(self.source.name, self.offset, self.length)

    def iter_block(self) -> Iterator[bytes]:
        return self._iter_block_from(self._block_start)

    def iter_payload(self) -> Iterator[bytes]:
        """Yield the stored bytes that follow the HTTP headers."""
        return self._iter_block_from(self._payload_start)

    def iter_stored_bytes(self) -> Iterator[bytes]:
        """Yield the record exactly as it is in its file, still compressed."""
        end = self.offset + self.length
        for position in range(self.offset, end, CHUNK_SIZE):
            yield self.source.read(position, min(CHUNK_SIZE, end - position))

    def _iter_block_from(self, start: int) -> Iterator[bytes]:
        if self._length is not None and len(self._data) >= self._block_end:
            yield self._data[start : self._block_end]
            return
        position = 0
        for chunk in self._inflate_member(b"") if self.is_gzipped else self.iter_stored_bytes():
            yield chunk[max(0, start - position) : max(0, self._block_end - position)]
            position += len(chunk)
        if position < self._block_end:
            raise self._make_damage_error("the record is shorter than its Content-Length")

    def _inflate_member(self, data: bytes) -> Iterator[bytes]:
        member = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)
        consumed = len(data)
        while True:
            try:
                chunk = member.decompress(data, DECOMPRESS_CHUNK_SIZE)
            except isal_zlib.error as error:  # type: ignore[misc]
                raise self._make_damage_error(f"the record is corrupt ({error})") from error
            if member.eof:
                self._length = consumed - len(member.unused_data)
                yield chunk
                return
            yield chunk
            data = b""
            if member.needs_input or not chunk:
                data = self.source.read(
                    self.offset + consumed, min(CHUNK_SIZE, max(2 * consumed, _INITIAL_READ_BYTES))
                )
                consumed += len(data)
                if not data and not chunk:
                    raise self._make_damage_error("the record is truncated", TruncatedRecordError)

    def _make_damage_error(
        self, cause: str, error_type: type[DamagedArchiveError] = DamagedArchiveError
    ) -> DamagedArchiveError:
        return error_type(f"{self.source.name} is damaged at byte {self.offset}: {cause}.")


def _starts_with_record(data: bytes) -> bool:
    return len(data) > 4 and (b"WARC/" in data[:16] or parse_arc_header(data.lstrip(b"\r\n")) is not None)


def get_payload_digest(warc_headers: HeaderBlock) -> str:
    is_all_payload = warc_headers.get("warc-type") == "resource"
    return warc_headers.get("warc-payload-digest") or (
        warc_headers.get("warc-block-digest") if is_all_payload else ""
    )


@dataclass
class ReiterablePayload(Iterable[bytes]):
    """A record's payload as an iterable that can be iterated repeatedly."""

    record: WarcRecord

    def __iter__(self) -> Iterator[bytes]:
        return self.record.iter_payload()
