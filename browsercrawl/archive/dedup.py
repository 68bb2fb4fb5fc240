"""Finds payloads that this or an earlier crawl has stored, and builds revisit records for them."""

import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from browsercrawl.model import Headers, RecordLocation
from browsercrawl.util.dates import format_date
from browsercrawl.warc.builder import HTTP_RESPONSE_TYPE, RecordBuilder
from browsercrawl.warc.cdxj import CdxjEntry
from browsercrawl.warc.headers import HeaderBlock
from browsercrawl.warc.records import DamagedArchiveError, WarcRecord, WarcSource

_IDENTICAL_PAYLOAD_PROFILE = "http://netpreserve.org/warc/1.1/revisit/identical-payload-digest"
_NOT_MODIFIED_PROFILE = "http://netpreserve.org/warc/1.1/revisit/server-not-modified"
# Below this size, a revisit saves no space and makes the page depend on another URL's record.
_MIN_CROSS_URL_PAGE_BYTES = 1024


class DedupIndex:
    """Maps payload digests to record locations. It uses a temporary SQLite file, to bound memory use."""

    def __init__(self, open_source: Callable[[Path], WarcSource]) -> None:
        self._open_source = open_source
        self._lock = threading.Lock()
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("PRAGMA journal_mode = OFF")
        self._database.execute("CREATE TABLE originals (key PRIMARY KEY, file, offset, length) WITHOUT ROWID")
        self._file_ids: dict[Path, int] = {}
        self._paths: list[Path] = []

    def load_entries(self, warc_directory: Path, entries: Iterable[CdxjEntry]) -> None:
        for entry in entries:
            if entry.method == "GET" and entry.is_complete and not entry.is_revisit:
                status = entry.status if entry.url.startswith("http") else None
                self._insert_row(_make_dedup_key(entry.digest, status), warc_directory, entry.location)

    def add_record(self, builder: RecordBuilder, warc_directory: Path, location: RecordLocation) -> None:
        key = _make_dedup_key(builder.payload_digest, HeaderBlock(builder.http_header_bytes).status)
        self._insert_row(key, warc_directory, location)

    def find_by_digest(self, digest: str, status: int | None) -> WarcRecord | None:
        """Return a record with this payload, after verifying it: its file may be damaged or deleted."""
        with self._lock_database() as database:
            row = database.execute(
                "SELECT * FROM originals WHERE key = ?", [_make_dedup_key(digest, status)]
            ).fetchone()
        if row is None:
            return None
        _, file_id, offset, length = row
        with suppress(DamagedArchiveError):
            record = self._open_source(self._paths[file_id]).read_record(offset, length)
            record.verify_checksum()
            return record if record.digest == digest else None
        return None

    def find_duplicate(self, builder: RecordBuilder) -> WarcRecord | None:
        http_headers = HeaderBlock(builder.http_header_bytes)
        record = self.find_by_digest(builder.payload_digest, http_headers.status)
        is_small_page = (
            http_headers.media_type == "text/html" and builder.payload_size < _MIN_CROSS_URL_PAGE_BYTES
        )
        if record and is_small_page and ("WARC-Target-URI", record.url) not in builder.warc_headers:
            return None
        # Replay tools decode an original by its own Content-Encoding.
        if record and _get_content_encoding(record.http_headers) != _get_content_encoding(http_headers):
            return None
        return record

    def close(self) -> None:
        self._database.close()

    def _insert_row(self, key: str, warc_directory: Path, location: RecordLocation) -> None:
        path = warc_directory / Path(location.filename).name
        with self._lock_database() as database:
            if path not in self._file_ids:
                self._file_ids[path] = len(self._paths)
                self._paths.append(path)
            row = (key, self._file_ids[path], location.offset, location.length)
            database.execute("REPLACE INTO originals VALUES (?, ?, ?, ?)", row)

    @contextmanager
    def _lock_database(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                yield self._database
        except sqlite3.OperationalError as error:
            raise OSError(f"the deduplication index in the temporary directory failed ({error})") from error


def _make_dedup_key(digest: str, status: int | None) -> str:
    return f"{digest} {status}"


def _get_content_encoding(http_headers: HeaderBlock) -> str:
    return http_headers.get_joined("content-encoding").lower()


def is_deduplicable(builder: RecordBuilder, request: RecordBuilder | None) -> bool:
    """Replay tools look up an original by its URL only, and skip partial responses."""
    return (
        builder.payload_size > 0
        and (request is None or request.http_header_bytes.startswith(b"GET "))
        and HeaderBlock(builder.http_header_bytes).status != 206
        and all(name != "WARC-Truncated" for name, _ in builder.warc_headers)
    )


def build_identical_revisit(builder: RecordBuilder, original: WarcRecord) -> RecordBuilder:
    warc_headers = [
        *builder.warc_headers,
        *_make_revisit_headers(_IDENTICAL_PAYLOAD_PROFILE, original),
        ("WARC-Truncated", "length"),
    ]
    content_type = HTTP_RESPONSE_TYPE if builder.http_header_bytes else ""
    return RecordBuilder(
        "revisit", warc_headers, content_type, builder.http_header_bytes, record_id=builder.record_id
    )


def build_not_modified_revisit(builder: RecordBuilder, original: WarcRecord) -> RecordBuilder:
    """The block is empty, because replay tools would forward a stored 304 to the browser."""
    return RecordBuilder(
        "revisit",
        builder.warc_headers + _make_revisit_headers(_NOT_MODIFIED_PROFILE, original),
        "",
        record_id=builder.record_id,
    )


def make_refers_to_headers(original: WarcRecord) -> Headers:
    return [
        ("WARC-Refers-To", original.id),
        ("WARC-Refers-To-Target-URI", original.url),
        ("WARC-Refers-To-Date", format_date(original.date)),
    ]


def _make_revisit_headers(profile: str, original: WarcRecord) -> Headers:
    return [
        ("WARC-Profile", profile),
        *make_refers_to_headers(original),
        ("WARC-Payload-Digest", original.digest),
    ]
