"""Removes records from a crawl's WARC files, and keeps the remaining revisits readable."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from browsercrawl.archive.dedup import make_refers_to_headers
from browsercrawl.archive.pages import get_page_url
from browsercrawl.archive.reader import Archive
from browsercrawl.archive.repair import replace_warcs
from browsercrawl.model import Headers
from browsercrawl.storage.directory import CrawlDirectory, get_related_crawls
from browsercrawl.storage.files import open_temp_file
from browsercrawl.util.dates import format_date
from browsercrawl.warc.builder import COMPUTED_HEADERS, RecordBuilder
from browsercrawl.warc.cdxj import CAPTURE_TYPES
from browsercrawl.warc.records import (
    HOLDS_SECRET_HEADER,
    PAYLOAD_DATE_HEADER,
    ReiterablePayload,
    WarcRecord,
    WarcSource,
)

RecordPredicate = Callable[[WarcRecord], bool]

_REFERS_TO_HEADERS = ("warc-refers-to", "warc-refers-to-target-uri", "warc-refers-to-date")
_REVISIT_HEADERS = (*_REFERS_TO_HEADERS, "warc-profile", "warc-payload-digest", "warc-truncated")


class _OriginalCopy(NamedTuple):
    directory: CrawlDirectory
    url: str
    refers_to_headers: Headers


@dataclass
class RecordRemoval:
    """Plans and performs the removal of the records that match `predicate`. The constructor only reads."""

    directory: CrawlDirectory
    predicate: RecordPredicate
    record_count: int = 0
    byte_count: int = 0
    urls: dict[str, None] = field(default_factory=dict)  # an ordered set

    def __post_init__(self) -> None:
        self._originals: dict[str, tuple[WarcSource, int]] = {}  # by record id
        self._digests: set[str] = set()
        self._copies: dict[str, list[_OriginalCopy]] = {}  # by the original's record ID
        self._files: dict[WarcSource, None] = {}
        store = Archive(self.directory.path).store
        for source in store.sources.values():
            for record in filter(self._is_selected, store.iter_records(source)):
                self._add_record(record)

    def _is_selected(self, record: WarcRecord) -> bool:
        return record.type != "warcinfo" and self.predicate(record)

    def _add_record(self, record: WarcRecord) -> None:
        self.record_count += 1
        self.byte_count += record.length
        self._files[record.source] = None
        if record.type in CAPTURE_TYPES:
            self.urls[get_page_url(record.url)] = None
        if record.type in ("response", "resource"):
            self._originals[record.id] = (record.source, record.offset)
            self._digests.add(record.digest)

    def find_dependent_revisits(self, directory: CrawlDirectory) -> Iterator[WarcRecord]:
        """Yield the revisits in `directory` that remain and whose originals will be removed."""
        archive = Archive(directory.path)
        for entry in archive.entries():
            if entry.is_revisit and entry.digest in self._digests:
                record = archive.read_record(entry)
                if self._is_dependent(directory, record):
                    yield record

    def _is_dependent(self, directory: CrawlDirectory, record: WarcRecord) -> bool:
        is_kept = directory != self.directory or not self.predicate(record)
        original_id = record.warc_headers.get("warc-refers-to")
        return record.type == "revisit" and is_kept and original_id in self._originals

    def copy_originals_to(self, directory: CrawlDirectory) -> None:
        """Rewrite the dependent revisits in `directory`. Call this for each later crawl, oldest first."""
        paths = sorted({record.source.path for record in self.find_dependent_revisits(directory)})
        reachable = {
            directory.path.resolve(),
            *(ancestor.path for ancestor in get_related_crawls(directory, "earlier")),
        }
        for path in paths:
            with open_temp_file(path) as temp_file:
                for record in WarcSource.from_path(path).iter_records():
                    if self._is_dependent(directory, record):
                        self._rebuild_revisit(record, directory, reachable).write_to(temp_file)
                    else:
                        temp_file.writelines(record.iter_stored_bytes())
        if paths:
            replace_warcs(directory, paths)

    def _rebuild_revisit(
        self, revisit: WarcRecord, directory: CrawlDirectory, reachable: set[Path]
    ) -> RecordBuilder:
        """Make `revisit` refer to a copy of its original. If no copy is usable, convert it into one."""
        original_id = revisit.warc_headers.get("warc-refers-to")
        copies = self._copies.setdefault(original_id, [])
        for copy in copies:
            # A revisit without HTTP headers uses those of the copy, which must then have the same URL.
            if copy.directory.path.resolve() in reachable and (
                revisit.http_headers.raw or copy.url == revisit.url
            ):
                warc_headers = _copy_headers_except(revisit, _REFERS_TO_HEADERS) + copy.refers_to_headers
                content_type = revisit.warc_headers.get("content-type")
                return RecordBuilder(
                    "revisit", warc_headers, content_type, revisit.http_headers.raw, record_id=revisit.id
                )
        copies.append(_OriginalCopy(directory, revisit.url, make_refers_to_headers(revisit)))
        source, offset = self._originals[original_id]
        original = source.read_record(offset)
        warc_headers = [
            *_copy_headers_except(revisit, _REVISIT_HEADERS),
            (PAYLOAD_DATE_HEADER, format_date(original.date)),
        ]
        if original.holds_secret and not revisit.holds_secret:
            warc_headers.append((HOLDS_SECRET_HEADER, "payload"))
        header_bytes = revisit.http_headers.raw or original.http_headers.raw
        content_type = original.warc_headers.get("content-type")
        return RecordBuilder(
            original.type, warc_headers, content_type, header_bytes, ReiterablePayload(original), revisit.id
        )

    def remove_records(self) -> None:
        """Remove the selected records. Call `copy_originals_to` for every dependent crawl first."""
        paths = [source.path for source in self._files]
        for path in paths:
            with open_temp_file(path) as temp_file:
                kept_types = set()
                for record in WarcSource.from_path(path).iter_records():
                    if not self._is_selected(record):
                        kept_types.add(record.type)
                        temp_file.writelines(record.iter_stored_bytes())
                if kept_types <= {"warcinfo"}:
                    temp_file.truncate(0)  # rebuilding the index deletes an empty file
        if paths:
            replace_warcs(
                self.directory, paths[::-1]
            )  # newest first, so revisits are removed before originals


def _copy_headers_except(record: WarcRecord, excluded_names: tuple[str, ...]) -> Headers:
    excluded_names += COMPUTED_HEADERS
    return [(name, value) for name, value in record.warc_headers.fields if name.lower() not in excluded_names]
