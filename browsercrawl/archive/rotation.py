"""Writes a sequence of WARC files from one thread, starting a new file by size or age."""

import secrets
import time
from contextlib import suppress
from datetime import UTC, datetime

from browsercrawl.archive.index import get_journal_path
from browsercrawl.model import RecordLocation
from browsercrawl.settings.sections import WarcSettings
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.storage.files import fsync_directory, fsync_file
from browsercrawl.warc.builder import RecordBuilder, build_warcinfo
from browsercrawl.warc.cdxj import CdxjEntry
from browsercrawl.warc.headers import HeaderBlock
from browsercrawl.warc.records import OPEN_SUFFIX


class OpenWarcFile:
    """An open WARC file with its journal of index lines."""

    def __init__(self, directory: CrawlDirectory, name: str, warcinfo_fields: dict[str, str]) -> None:
        self.name = name
        self.opened_at = time.monotonic()
        self._directory = directory
        self._path = directory.warc_directory / (name + OPEN_SUFFIX)
        directory.journal_directory.mkdir(exist_ok=True)
        self._journal = get_journal_path(directory, name).open("xb")
        self._file = self._path.open("xb", buffering=1 << 18)
        self.size = self._synced_size = 0
        self._warcinfo_fields = warcinfo_fields

    def append(self, builder: RecordBuilder, request: RecordBuilder | None) -> RecordLocation:
        if not self.size:
            build_warcinfo(self.name, self._warcinfo_fields).write_to(self._file)
        if request:
            request.write_to(self._file)
        offset = self._file.tell()
        warc_headers = builder.write_to(self._file)
        self._file.flush()
        self.size = self._file.tell()
        location = RecordLocation(self.name, offset, self.size - offset)
        if builder.type != "metadata":
            body = request.payload if request else ()
            request_headers = HeaderBlock(request.http_header_bytes if request else b"")
            http_headers = HeaderBlock(builder.http_header_bytes)
            entry = CdxjEntry.from_headers(warc_headers, http_headers, location, request_headers, body)
            self._journal.write(entry.serialize())
            self._journal.flush()
        return location

    def sync(self) -> None:
        """The journal needs no fsync, because `repair_crawl` rebuilds the index lines of an open file."""
        size = self.size
        if size != self._synced_size:
            fsync_file(self._file.fileno())
            if not self._synced_size:
                fsync_directory(self._directory.warc_directory)
            self._synced_size = size

    def close(self) -> None:
        self.sync()
        fsync_file(self._journal.fileno())
        self._file.close()
        self._journal.close()
        self._path.rename(self._path.with_name(self.name))
        fsync_directory(self._directory.warc_directory)

    def abort(self) -> None:
        """Close the descriptors and leave the `.open` file for `repair_crawl`."""
        for file in (self._file, self._journal):
            with suppress(OSError):
                file.close()


class RotatingWarcWriter:
    def __init__(
        self,
        directory: CrawlDirectory,
        settings: WarcSettings,
        collection: str,
        warcinfo_fields: dict[str, str],
    ) -> None:
        self._directory, self._settings, self._warcinfo_fields = directory, settings, warcinfo_fields
        self._collection = collection
        self._writer_id = secrets.token_hex(4)  # makes file names unique across processes
        self._serial = 0
        self._file: OpenWarcFile | None = None

    def append(self, builder: RecordBuilder, request: RecordBuilder | None = None) -> RecordLocation:
        """Write `request`, if given, and then the record, to the same file."""
        self.rotate_if_due()
        if self._file is None:
            now = datetime.now(UTC)
            name = f"{self._collection}-{now:%Y%m%d%H%M%S}-{self._serial:05}-{self._writer_id}.warc.gz"
            self._serial += 1
            self._file = OpenWarcFile(self._directory, name, dict(self._warcinfo_fields))
        return self._file.append(builder, request)

    def rotate_if_due(self) -> None:
        max_seconds = self._settings.max_seconds
        if self._file and (
            self._file.size >= self._settings.max_bytes
            or (max_seconds is not None and time.monotonic() - self._file.opened_at >= max_seconds)
        ):
            self.close()

    def sync(self) -> None:
        if self._file:
            self._file.sync()

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def abort(self) -> None:
        if self._file:
            self._file.abort()
            self._file = None
