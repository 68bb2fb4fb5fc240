"""The async writer of a crawl's records. Hashing, compression and I/O run on writer threads."""

import asyncio
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol, Self, cast

from browsercrawl import __version__
from browsercrawl.archive.dedup import (
    DedupIndex,
    build_identical_revisit,
    build_not_modified_revisit,
    is_deduplicable,
)
from browsercrawl.archive.index import merge_journals
from browsercrawl.archive.previous_crawl import PreviousCapture, find_previous_capture, link_previous_crawl
from browsercrawl.archive.reader import Archive, Capture, MissingOriginalError
from browsercrawl.archive.rotation import RotatingWarcWriter
from browsercrawl.archive.stores import CrawlDirectoryStore
from browsercrawl.errors import StorageError
from browsercrawl.extract.renditions import REPLAY_BEST_RENDITION
from browsercrawl.model import Headers, RecordLocation
from browsercrawl.settings.sections import WarcSettings
from browsercrawl.storage.directory import CrawlDirectory, get_related_crawls
from browsercrawl.storage.files import make_storage_error, read_complete_lines
from browsercrawl.storage.job_file import is_logged_in
from browsercrawl.util.concurrency import ignore_unretrieved_exception
from browsercrawl.warc.builder import HTTP_RESPONSE_TYPE, RecordBuilder, make_record_id, make_warc_headers
from browsercrawl.warc.cdxj import CdxjEntry
from browsercrawl.warc.headers import HeaderBlock
from browsercrawl.warc.records import WarcRecord, WarcSource
from browsercrawl.warc.streams import chunks_to_stream, iter_chunks

MAX_BYTES_IN_MEMORY = 1 << 20
_STREAM_MANIFESTS = ("application/vnd.apple.mpegurl", "application/x-mpegurl", "application/dash+xml")
# Larger bodies use a second thread and separate files, so that they do not delay small records.
LARGE_BODY_BYTES = 32 << 20


class SpooledBody:
    """Buffers a body in memory, then in an unnamed temporary file, which even SIGKILL cannot leave behind."""

    def __init__(self, directory: Path, translate_error: Callable[[OSError], Exception]) -> None:
        self.size = 0
        self._file = tempfile.SpooledTemporaryFile(MAX_BYTES_IN_MEMORY, dir=str(directory))  # noqa: SIM115
        self._translate_error = translate_error

    def write(self, data: bytes) -> None:
        try:
            self._file.write(data)
        except OSError as error:
            raise self._translate_error(error) from error
        self.size += len(data)

    def rewind(self) -> BinaryIO:
        """Return the buffer at offset 0. Do not close it, and do not call `write` afterwards."""
        try:
            self._file.seek(0)
        except OSError as error:
            raise self._translate_error(error) from error
        return cast(BinaryIO, self._file)

    def __iter__(self) -> Iterator[bytes]:
        return iter_chunks(self.rewind())

    def close(self) -> None:
        with suppress(OSError):  # the final flush can fail on a full disk, and the data is not needed
            self._file.close()


@dataclass
class HttpMessages:
    """A request and its response. Header bytes run from the start line through the blank line."""

    url: str
    started: datetime
    request_header_bytes: bytes
    request_body: SpooledBody
    response_header_bytes: bytes
    response_body: SpooledBody
    ip_address: str | None = None
    protocols: list[str] = field(default_factory=list)
    cipher_suite: str | None = None
    truncated: str | None = None  # length, time, disconnect or unspecified
    extra_warc_headers: Headers = field(default_factory=list)  # added to both records
    response_warc_headers: Headers = field(default_factory=list)
    revalidated_capture: PreviousCapture | None = None  # set if the response is a 304 for this capture


def build_exchange_records(messages: HttpMessages) -> tuple[RecordBuilder, RecordBuilder]:
    """Return the response record and the request record, linked by WARC-Concurrent-To."""
    request_id, response_id = make_record_id(), make_record_id()
    common_headers = make_warc_headers(messages.url, messages.started) + messages.extra_warc_headers
    optional_headers = [
        ("WARC-IP-Address", messages.ip_address),
        *(("WARC-Protocol", protocol) for protocol in messages.protocols),
        ("WARC-Cipher-Suite", messages.cipher_suite),
        ("WARC-Truncated", messages.truncated),
        *messages.response_warc_headers,
    ]
    if HeaderBlock(messages.response_header_bytes).media_type in _STREAM_MANIFESTS:
        optional_headers.append(REPLAY_BEST_RENDITION)
    response = RecordBuilder(
        "response",
        [
            *common_headers,
            ("WARC-Concurrent-To", request_id),
            *((name, value) for name, value in optional_headers if value),
        ],
        HTTP_RESPONSE_TYPE,
        messages.response_header_bytes,
        messages.response_body,
        response_id,
    )
    request = RecordBuilder(
        "request",
        [*common_headers, ("WARC-Concurrent-To", response_id)],
        "application/http; msgtype=request",
        messages.request_header_bytes,
        messages.request_body,
        request_id,
    )
    return response, request


class WriterSettings(Protocol):
    """The settings that `ArchiveWriter` reads."""

    @property
    def warc(self) -> WarcSettings: ...
    @property
    def collection(self) -> str: ...
    @property
    def dedup(self) -> bool: ...
    @property
    def since(self) -> Path | None: ...
    @property
    def logged_in(self) -> bool: ...


class WriteResult(NamedTuple):
    location: RecordLocation  # of the capture's own record, which may be a revisit
    digest: str
    is_revisit: bool


class SharedOutput(NamedTuple):
    """For a crawl with several writers. The coordinator then writes lineage.jsonl and merges the index."""

    crawl_directory: CrawlDirectory
    open_source: Callable[[Path], WarcSource] = WarcSource.from_path  # can read an uploaded file


class _WriterThread(NamedTuple):
    warc_writer: RotatingWarcWriter
    executor: ThreadPoolExecutor


class ArchiveWriter:
    """On exit, closes the WARC files and merges the index. After one failed write, all later writes fail."""

    def __init__(
        self, directory: CrawlDirectory, settings: WriterSettings, shared_output: SharedOutput | None = None
    ) -> None:
        self._directory, self._settings, self._shared_output = directory, settings, shared_output
        self._open_source = shared_output.open_source if shared_output else WarcSource.from_path
        self._warcinfo_fields = {"software": f"browsercrawl/{__version__}", "format": "WARC File Format 1.1"}
        self._first_error: OSError | None = None
        self._default_thread, self._large_thread = (
            _WriterThread(
                RotatingWarcWriter(directory, settings.warc, settings.collection, self._warcinfo_fields),
                ThreadPoolExecutor(1, "warc"),
            )
            for _ in range(2)
        )
        self._dedup_index = DedupIndex(self._open_source)
        self._previous_archive: Archive | None = None
        self._excluded_directories: set[Path] = set()  # WARCs of logged-in crawls, if this one is anonymous
        self._rotation_task: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        await self._run_on_thread(self._default_thread, lambda _: self._initialize())
        if max_seconds := self._settings.warc.max_seconds:
            self._rotation_task = asyncio.create_task(self._rotate_periodically(min(max_seconds / 4, 10)))
        return self

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._rotation_task:
            self._rotation_task.cancel()
        try:
            await self._run_on_thread(self._large_thread, RotatingWarcWriter.close)
            await self._run_on_thread(self._default_thread, RotatingWarcWriter.close)
            if not self._shared_output:
                await self._run_on_thread(self._default_thread, lambda _: merge_journals(self._directory))
        except StorageError:
            if error_type is None:
                raise
        finally:
            for thread in (self._default_thread, self._large_thread):
                thread.executor.submit(thread.warc_writer.abort)
                await asyncio.to_thread(thread.executor.shutdown)
            self._dedup_index.close()

    def _initialize(self) -> None:
        self._directory.warc_directory.mkdir(parents=True, exist_ok=True)
        if not self._settings.dedup:
            return
        if since := self._settings.since:
            self._load_ancestors(since)
        self._load_index_lines(
            read_complete_lines(self._directory.index_file)
            if self._shared_output
            else CrawlDirectoryStore(self._directory).iter_index_lines()
        )

    def _load_ancestors(self, since: Path) -> None:
        if self._shared_output:
            ancestors = get_related_crawls(self._shared_output.crawl_directory, "earlier")
        else:
            ancestors = link_previous_crawl(self._directory, since)
        for ancestor in ancestors:
            if not self._settings.logged_in and is_logged_in(ancestor):
                self._excluded_directories.add(ancestor.warc_directory.resolve())
            else:
                entries = map(CdxjEntry.parse, CrawlDirectoryStore(ancestor).iter_index_lines())
                self._dedup_index.load_entries(ancestor.warc_directory, entries)
        self._previous_archive = Archive(since)

    def _load_index_lines(self, lines: Iterable[bytes]) -> None:
        responses = (entry for entry in map(CdxjEntry.parse, lines) if entry.url.startswith("http"))
        self._dedup_index.load_entries(self._directory.warc_directory, responses)

    async def load_dedup_entries(self, index_lines: Iterable[bytes]) -> None:
        """Deduplicate against records that other writers have synced. `index_lines` is read on a thread."""
        if self._settings.dedup:
            await self._run_on_thread(self._large_thread, lambda _: self._load_index_lines(index_lines))

    async def _rotate_periodically(self, interval: float) -> None:
        with suppress(StorageError):  # the next write reports it
            while True:
                await asyncio.sleep(interval)
                for thread in (self._default_thread, self._large_thread):
                    await self._run_on_thread(thread, RotatingWarcWriter.rotate_if_due)

    @property
    def has_previous_crawl(self) -> bool:
        return self._previous_archive is not None

    async def find_previous_capture(self, url: str) -> PreviousCapture | None:
        """Return the previous crawl's response to a GET of `url`, if it can be revalidated."""
        if self._previous_archive is None:
            return None
        previous = await asyncio.to_thread(find_previous_capture, self._previous_archive, url)
        return None if previous and self._is_excluded(previous.capture.original) else previous

    def _is_excluded(self, original: WarcRecord) -> bool:
        return (
            bool(self._excluded_directories)
            and original.source.path.parent.resolve() in self._excluded_directories
        )

    def update_warcinfo(self, fields: dict[str, str]) -> None:
        """Add `fields` to the warcinfo record of every file that is opened from now on."""
        self._warcinfo_fields.update(fields)

    def create_body(self) -> SpooledBody:
        return SpooledBody(self._directory.warc_directory, self._record_failure)

    async def write_exchange(self, messages: HttpMessages) -> WriteResult:
        """Write a request and its response. Takes ownership of both bodies, and closes them."""
        bodies = [messages.request_body, messages.response_body]
        return await self._submit_write(
            bodies, lambda warc_writer: self._store_exchange(warc_writer, messages)
        )

    async def write_resource(
        self,
        uri: str,
        content_type: str,
        data: bytes | SpooledBody,
        date: datetime,
        fields: Sequence[tuple[str, str]] = (),
    ) -> WriteResult:
        payload = data if isinstance(data, SpooledBody) else [data]
        return await self._submit_write(
            [data] if isinstance(data, SpooledBody) else [],
            lambda warc_writer: self._store_record(
                warc_writer,
                RecordBuilder(
                    "resource", [*make_warc_headers(uri, date), *fields], content_type, payload=payload
                ),
            ),
        )

    async def write_aliased_resource(
        self, uri: str, alias_uri: str, content_type: str, data: bytes, date: datetime, fields: Headers
    ) -> None:
        """Write `data` under both URIs. With `dedup`, the record of `alias_uri` is a revisit."""

        def store_records(warc_writer: RotatingWarcWriter) -> None:
            first, alias = (
                RecordBuilder(
                    "resource", [*make_warc_headers(name, date), *fields], content_type, payload=[data]
                )
                for name in (uri, alias_uri)
            )
            result = self._store_record(warc_writer, first)
            if self._settings.dedup and not result.is_revisit:
                location = result.location
                source = self._open_source(self._directory.warc_directory / location.filename)
                warc_writer.append(
                    build_identical_revisit(alias, source.read_record(location.offset, location.length))
                )
            else:
                self._store_record(warc_writer, alias)

        await self._run_on_thread(self._default_thread, store_records)

    async def write_metadata(self, uri: str, content_type: str, data: bytes, date: datetime) -> None:
        await self._run_on_thread(
            self._default_thread,
            lambda warc_writer: warc_writer.append(
                RecordBuilder("metadata", make_warc_headers(uri, date), content_type, payload=[data])
            ),
        )

    async def sync(self) -> None:
        """Flush all written records to disk. Concurrent callers share one fsync."""
        await self._run_on_thread(self._default_thread, RotatingWarcWriter.sync)

    @contextmanager
    def open_response(self, location: RecordLocation) -> Iterator[tuple[bytes, BinaryIO]]:
        """Yield the header block and the raw body of the response at `location`. Does blocking I/O."""
        capture = self.get_capture(location)
        with chunks_to_stream(capture.original.iter_payload()) as body:
            yield capture.http_headers.raw, body

    def get_capture(self, location: RecordLocation) -> Capture:
        """Read the GET response that was written at `location`. Does blocking I/O."""
        source = self._open_source(self._directory.warc_directory / location.filename)
        return Capture(source.read_record(location.offset, location.length), "GET", self._find_original)

    def _find_original(self, revisit: WarcRecord) -> WarcRecord:
        if revisit.http_headers.raw:
            if original := self._dedup_index.find_by_digest(revisit.digest, revisit.http_headers.status):
                return original
        elif self._previous_archive and (previous_capture := self._previous_archive.find(revisit.url)):
            return previous_capture.original
        raise MissingOriginalError(f"The original record for the revisit of {revisit.url} is missing.")

    def _store_exchange(self, warc_writer: RotatingWarcWriter, messages: HttpMessages) -> WriteResult:
        response, request = build_exchange_records(messages)
        if not messages.revalidated_capture:
            return self._store_record(warc_writer, response, request)
        original = messages.revalidated_capture.capture.original
        location = warc_writer.append(build_not_modified_revisit(response, original), request)
        # With the page's own URL, pywb would replay this record instead of the page.
        uri = f"urn:not-modified:{messages.url}"
        fields = [*make_warc_headers(uri, messages.started), ("WARC-Concurrent-To", response.record_id)]
        warc_writer.append(
            RecordBuilder("metadata", fields, "message/http", payload=[messages.response_header_bytes])
        )
        return WriteResult(location, original.digest, True)

    def _store_record(
        self, warc_writer: RotatingWarcWriter, builder: RecordBuilder, request: RecordBuilder | None = None
    ) -> WriteResult:
        can_deduplicate = self._settings.dedup and is_deduplicable(builder, request)
        original = self._dedup_index.find_duplicate(builder) if can_deduplicate else None
        location = warc_writer.append(
            build_identical_revisit(builder, original) if original else builder, request
        )
        if warc_writer is self._large_thread.warc_writer:
            warc_writer.sync()  # now, so that `sync` never waits behind the next large record
        # Resource records are not added: other tools expect each page to have its own screenshot and text.
        if can_deduplicate and not original and builder.type == "response":
            self._dedup_index.add_record(builder, self._directory.warc_directory, location)
        return WriteResult(location, builder.payload_digest, original is not None)

    async def _submit_write(
        self, bodies: list[SpooledBody], store: Callable[[RotatingWarcWriter], WriteResult]
    ) -> WriteResult:
        is_large = sum(body.size for body in bodies) >= LARGE_BODY_BYTES
        return await self._run_on_thread(
            self._large_thread if is_large else self._default_thread, store, bodies
        )

    async def _run_on_thread[T](
        self,
        thread: _WriterThread,
        function: Callable[[RotatingWarcWriter], T],
        bodies: Sequence[SpooledBody] = (),
    ) -> T:
        def run_guarded() -> T:
            try:
                if self._first_error:
                    raise make_storage_error(self._directory.path, self._first_error)
                return function(thread.warc_writer)
            except OSError as error:
                raise self._record_failure(error) from error
            finally:
                for body in bodies:
                    body.close()

        future = ignore_unretrieved_exception(asyncio.wrap_future(thread.executor.submit(run_guarded)))
        await asyncio.wait([future])  # unlike `await future`, cancelling the caller does not cancel the write
        return future.result()

    def _record_failure(self, error: OSError) -> StorageError:
        self._first_error = self._first_error or error
        return make_storage_error(self._directory.path, error)
