"""Links a recrawl to the crawl in `since`, and finds the captures that it can revalidate."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import BinaryIO

from browsercrawl.archive.reader import Archive, Capture
from browsercrawl.errors import UsageError
from browsercrawl.model import Headers
from browsercrawl.storage.directory import CrawlDirectory, acquire_directory_lock, add_related_crawl
from browsercrawl.storage.job_file import list_ancestors
from browsercrawl.warc.headers import HeaderBlock
from browsercrawl.warc.records import DamagedArchiveError, WarcRecord

_GZIP_MAGIC = b"\x1f\x8b\x08"
_MAX_REQUEST_RECORD_BYTES = 16 << 10


@dataclass(frozen=True)
class PreviousCapture:
    """A stored response that can be reused if the server responds to a conditional request with 304."""

    capture: Capture
    conditional_headers: Headers  # If-None-Match and If-Modified-Since
    request_headers: Headers = field(default_factory=list)  # of the stored response's request

    @property
    def size(self) -> int:
        return self.capture.original.payload_size

    @contextmanager
    def open(self) -> Iterator[tuple[bytes, BinaryIO]]:
        """Yield the header block and the raw body. Does blocking I/O."""
        with self.capture.open(raw=True) as body:
            yield self.capture.http_headers.raw, body


def validate_previous_crawl(since: Path, output_directory: Path) -> CrawlDirectory:
    """Check that a crawl into `output_directory` can use `since`. Modifies no file."""
    previous = CrawlDirectory.open_existing(since)
    if since.resolve() == output_directory.resolve():
        raise UsageError("--since and --out are the same directory. Give the new crawl a different --out.")
    Archive(since)
    return previous


def link_previous_crawl(directory: CrawlDirectory, since: Path) -> list[CrawlDirectory]:
    """Record in each lineage.jsonl that `directory` depends on `since` and on its ancestors."""
    validate_previous_crawl(since, directory.path)
    ancestors = list_ancestors(since)
    for ancestor in ancestors:
        if os.access(ancestor.path, os.W_OK):  # a read-only crawl cannot be pruned, so it needs no entry
            with acquire_directory_lock(ancestor):
                add_related_crawl(ancestor, "later", directory)
        add_related_crawl(directory, "earlier", ancestor)
    return ancestors


def find_previous_capture(archive: Archive, url: str) -> PreviousCapture | None:
    with suppress(DamagedArchiveError):
        capture = archive.find(url)
        if not (capture and (previous_capture := prepare_revalidation(capture))):
            return None
        # A not-modified revisit has no headers, so the original's request is the relevant one.
        record = capture.record if capture.record.http_headers.raw else capture.original
        if request := _find_request(record):
            capture.original.verify_checksum()
            return replace(previous_capture, request_headers=request.http_headers.fields)
    return None


def prepare_revalidation(capture: Capture) -> PreviousCapture | None:
    """Return None if `capture` has no validator, or its revisit would not replay. Does blocking I/O."""
    with suppress(DamagedArchiveError):
        # A page can need the cookies of a full response, and replay uses the original's headers.
        if (
            capture.status == 200
            and (conditions := _make_conditional_headers(capture.http_headers))
            and not capture.is_truncated
            and not capture.header("set-cookie")
            and capture.original.url == capture.url
        ):
            return PreviousCapture(capture, conditions)
    return None


def _find_request(response: WarcRecord) -> WarcRecord | None:
    """Search backward for the gzip member before `response`, because the index does not list requests."""
    start = max(response.offset - _MAX_REQUEST_RECORD_BYTES, 0)
    preceding = response.source.read(start, response.offset - start)
    index = len(preceding)
    while (index := preceding.rfind(_GZIP_MAGIC, 0, index)) >= 0:
        with suppress(DamagedArchiveError):  # compressed data can contain the magic number
            record = WarcRecord(response.source, start + index, preceding[index:])
            return record if record.id == response.warc_headers.get("warc-concurrent-to") else None
    return None


def _make_conditional_headers(headers: HeaderBlock) -> Headers:
    conditions = [("If-None-Match", headers.get("etag"))]
    last_modified, date = headers.get("last-modified"), headers.get("date")
    with suppress(ValueError, TypeError):
        # If Last-Modified equals Date, a second change within that second would be undetectable.
        if not date or parsedate_to_datetime(last_modified) < parsedate_to_datetime(date):
            conditions.append(("If-Modified-Since", last_modified))
    return [(name, value) for name, value in conditions if value and value.isascii() and value.isprintable()]
